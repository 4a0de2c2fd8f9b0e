//! What the HTTP transport must know of the protocol, and the stateless revision's own HTTP rules.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, GetMeta, ProtocolVersion, RequestId,
};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use super::announce::Watch;
use super::wire::{Payload, Rejection};

/// The id of the request that an error answers, where it is known.
pub type Id = Option<RequestId>;

pub const SESSION_HEADER: &str = "mcp-session-id";
const REVISION_HEADER: &str = "mcp-protocol-version";
const METHOD_HEADER: &str = "mcp-method";
/// Unknown to the stateless revision whatever their parameters, as `initialize` is.
const REMOVED_METHODS: [&str; 3] = [
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
];

pub fn error_json(id: Id, code: i32, message: &str) -> String {
    Rejection::new(id, ErrorCode(code), message).to_json()
}

/// Whether the headers name a revision other than those that have sessions.
pub fn names_stateless_revision(headers: &HeaderMap) -> bool {
    let has_sessions = |name: &HeaderValue| {
        ProtocolVersion::KNOWN_VERSIONS
            .iter()
            .any(|known| known.has_initialize() && name == known.as_str())
    };
    headers
        .get(REVISION_HEADER)
        .is_some_and(|name| !has_sessions(name))
}

/// The `api_key` of a message's `clientInfo`, which the protocol's types have no place for.
pub fn api_key(message: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Message {
        params: Holder,
    }
    #[derive(Deserialize)]
    struct Holder {
        #[serde(rename = "clientInfo", alias = "io.modelcontextprotocol/clientInfo")]
        client: Option<Client>,
        #[serde(rename = "_meta")]
        meta: Option<Box<Holder>>,
    }
    #[derive(Deserialize)]
    struct Client {
        api_key: Option<String>,
    }

    memchr::memmem::find(message, b"api_key")?;
    let message = message.strip_prefix(b"\xef\xbb\xbf").unwrap_or(message);
    let params = serde_json::from_slice::<Message>(message).ok()?.params;
    params.client.or_else(|| params.meta?.client)?.api_key
}

impl Payload {
    fn single_request(&self) -> Option<(&RequestId, &ClientRequest)> {
        self.requests()
            .next()
            .filter(|_| matches!(self, Self::Single(_)))
    }

    pub fn id(&self) -> Id {
        match self {
            Self::Single(Err(rejection)) => rejection.id.clone(),
            _ => self.single_request().map(|(id, _)| id.clone()),
        }
    }

    /// The error for what is no message at all. A request with bad parameters is a message.
    pub fn malformation(&self) -> Option<String> {
        match self {
            Self::Single(Err(it)) if it.error.code != ErrorCode::INVALID_PARAMS => {
                Some(it.to_json())
            }
            _ => None,
        }
    }

    pub fn is_initialize(&self) -> bool {
        matches!(
            self.single_request(),
            Some((_, ClientRequest::InitializeRequest(_)))
        )
    }

    /// Whether it names its own revision, as each request does from 2026-07-28 on.
    pub fn is_stateless(&self) -> bool {
        self.single_request().is_some_and(|(_, request)| {
            matches!(request, ClientRequest::DiscoverRequest(_))
                || request.get_meta().protocol_version().is_some()
        })
    }

    pub fn needs_a_stream(&self) -> bool {
        matches!(
            self.single_request(),
            Some((_, ClientRequest::SubscriptionsListenRequest(_)))
        )
    }
}

/// Checks the headers against the message, and serves it. Dropping the future or the response
/// cancels the request. `Err` holds a JSON-RPC error.
pub async fn serve_stateless(
    server: impl Fn() -> Server + Send + Sync + 'static,
    mut head: Parts,
    payload: Payload,
    may_stream: bool,
) -> Result<Response<Body>, (StatusCode, String)> {
    let method = head.headers.get(METHOD_HEADER);
    let removed = REMOVED_METHODS
        .iter()
        .find(|name| method.is_some_and(|it| it == **name));
    if let Some(method) = removed.or(payload.is_initialize().then_some(&"initialize"))
        && names_stateless_revision(&head.headers)
    {
        let cause = format!("There is no {method} from protocol revision 2026-07-28 on");
        let error = Rejection::new(payload.id(), ErrorCode::METHOD_NOT_FOUND, cause);
        return Err((StatusCode::NOT_FOUND, error.to_json()));
    }
    let message = match payload {
        Payload::Single(message) => message,
        Payload::Batch(_) => Err(Rejection::invalid(
            None,
            "Only protocol revision 2025-03-26 has batches",
        )),
    };
    let message = message.map_err(|rejection| (StatusCode::BAD_REQUEST, rejection.to_json()))?;
    if let Some(watch) = Watch::begin(&server(), &message).await {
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
    let service = StreamableHttpService::new(
        move || Ok(server()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let request = Request::from_parts(head, Body::from(body.to_string()));
    drop(body);
    Ok(service.handle(request).await.map(Body::new))
}

/// A request that asks for neither progress nor log messages is answered with plain JSON.
fn without_notifications(message: &ClientJsonRpcMessage) -> Value {
    let mut message = json!(message);
    if let Some(Value::Object(meta)) = message.pointer_mut("/params/_meta") {
        meta.remove("progressToken");
        meta.remove("io.modelcontextprotocol/logLevel");
    }
    message
}
