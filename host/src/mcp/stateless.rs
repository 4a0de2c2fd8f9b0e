//! The HTTP rules of the stateless revision, 2026-07-28.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, GetMeta, JsonRpcMessage, JsonRpcRequest,
    ProtocolVersion,
};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};

use super::Server;
use super::announce::Watch;
use super::direct::DirectCall;
use super::http::{REVISION_HEADER, names_stateless_revision};
use super::wire::{Payload, Rejection};
use crate::catalog::Kind;

const METHOD_HEADER: &str = "mcp-method";
const NAME_HEADER: &str = "mcp-name";
/// The keys of `_meta` by which a request asks for progress and for log messages.
const NOTIFICATION_KEYS: [&str; 2] = ["progressToken", "io.modelcontextprotocol/logLevel"];
/// Unknown to the stateless revision whatever their parameters, as `initialize` is.
const REMOVED_METHODS: [&str; 3] = [
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
];

pub enum Served {
    Json(StatusCode, String),
    /// It may be a stream.
    ByRmcp(Response<Body>),
}

/// Checks the headers against the message, and serves it. Dropping the future or the response
/// cancels the request.
pub async fn serve_stateless(
    server: Server,
    mut head: Parts,
    payload: Payload,
    may_stream: bool,
) -> Served {
    let method = head.headers.get(METHOD_HEADER);
    let removed = REMOVED_METHODS
        .iter()
        .find(|name| method.is_some_and(|it| it == **name));
    if let Some(method) = removed.or(payload.is_initialize().then_some(&"initialize"))
        && names_stateless_revision(&head.headers)
    {
        let cause = format!("There is no {method} from protocol revision 2026-07-28 on");
        let error = Rejection::new(payload.id(), ErrorCode::METHOD_NOT_FOUND, cause);
        return Served::Json(StatusCode::NOT_FOUND, error.to_json());
    }
    let message = match payload {
        Payload::Single(message) => message,
        Payload::Batch(_) => Err(Rejection::no_batches()),
    };
    let message = match message {
        Ok(message) => message,
        Err(rejection) => return Served::Json(StatusCode::BAD_REQUEST, rejection.to_json()),
    };
    let message = match plain_call(&server, &head.headers, message) {
        Ok(call) => return answer_directly(call, &server).await,
        Err(message) => message,
    };
    if let Some(watch) = Watch::begin(&server, &message).await {
        head.extensions.insert(watch);
    }
    let body = if may_stream {
        json!(message)
    } else {
        without_notifications(&message)
    };
    drop(message);
    // rmcp refuses the headers that curl sends.
    head.headers.insert(
        ACCEPT,
        HeaderValue::from_static("application/json, text/event-stream"),
    );
    head.headers
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // The transport has checked the size, the host and the origin.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(usize::MAX)
        .disable_allowed_hosts()
        .disable_allowed_origins();
    let server = Arc::new(server);
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let request = Request::from_parts(head, Body::from(body.to_string()));
    drop(body);
    Served::ByRmcp(service.handle(request).await.map(Body::new))
}

/// Takes a tool call that asks for no notifications and whose headers plainly agree with it. Any other
/// message is given back, for rmcp to check.
fn plain_call(
    server: &Server,
    headers: &HeaderMap,
    message: Box<ClientJsonRpcMessage>,
) -> Result<Box<DirectCall>, Box<ClientJsonRpcMessage>> {
    let JsonRpcMessage::Request(JsonRpcRequest {
        request: request @ ClientRequest::CallToolRequest(call),
        ..
    }) = &*message
    else {
        return Err(message);
    };
    let says = |name, value: &str| headers.get_all(name).iter().eq([value]);
    let (meta, revision, catalog) = (
        request.get_meta(),
        ProtocolVersion::V_2026_07_28,
        server.dispatcher.catalog(),
    );
    let is_plain = says(REVISION_HEADER, revision.as_str())
        && meta.protocol_version() == Some(revision)
        && says(METHOD_HEADER, "tools/call")
        && says(NAME_HEADER, &call.params.name)
        && NOTIFICATION_KEYS.iter().all(|key| !meta.contains_key(*key))
        && (catalog.get(Kind::Tool, &call.params.name))
            .is_some_and(|tool| !mirrors_arguments(&tool.item.definition["inputSchema"]));
    if is_plain {
        DirectCall::of(message, None)
    } else {
        Err(message)
    }
}

/// Whether a schema has clients repeat an argument in a header.
fn mirrors_arguments(schema: &Value) -> bool {
    match schema {
        Value::Object(keys) => {
            keys.contains_key("x-mcp-header") || keys.values().any(mirrors_arguments)
        }
        Value::Array(items) => items.iter().any(mirrors_arguments),
        _ => false,
    }
}

async fn answer_directly(call: Box<DirectCall>, server: &Server) -> Served {
    match call.answer(server).await {
        Ok(json) => Served::Json(StatusCode::OK, json),
        Err(it) if it.error.code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => {
            Served::Json(StatusCode::BAD_REQUEST, it.to_json())
        }
        Err(it) => Served::Json(StatusCode::OK, it.to_json()),
    }
}

/// A request that asks for neither progress nor log messages is answered with plain JSON.
fn without_notifications(message: &ClientJsonRpcMessage) -> Value {
    let mut message = json!(message);
    if let Some(Value::Object(meta)) = message.pointer_mut("/params/_meta") {
        meta.retain(|key, _| !NOTIFICATION_KEYS.contains(&key.as_str()));
    }
    message
}
