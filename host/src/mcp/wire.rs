//! Reads JSON-RPC messages from bytes. Whatever cannot be served gets an error to send back.

use std::collections::BTreeMap;

use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage,
    ClientRequest, ErrorCode, ErrorData, JsonRpcMessage, JsonRpcVersion2_0, ProtocolVersion,
    RequestId,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::cut_off::{leading_id, trailing_id};
use crate::json::{Budget, Object};

pub const MAX_MESSAGE: usize = 16 << 20;
/// The message's own object, and the 127 levels that serde_json reads inside it.
const MAX_DEPTH: usize = 128;
const MAX_BATCH: usize = 256;

/// rmcp takes a known method with bad parameters for an unknown method.
const KNOWN_METHODS: [&str; 12] = [
    "initialize",
    "completion/complete",
    "logging/setLevel",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "subscriptions/listen",
    "tools/list",
];

pub type Message = Result<Box<ClientJsonRpcMessage>, Rejection>;

pub enum Payload {
    Single(Message),
    Batch(Vec<Message>),
}

/// An error response.
#[derive(Debug)]
pub struct Rejection {
    pub id: Option<RequestId>,
    pub error: Box<ErrorData>,
}

impl Rejection {
    pub fn new(id: Option<RequestId>, code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            id,
            error: ErrorData::new(code, message.into(), None).into(),
        }
    }

    pub fn invalid(id: Option<RequestId>, message: impl Into<String>) -> Self {
        Self::new(id, ErrorCode::INVALID_REQUEST, message)
    }

    pub fn no_batches() -> Self {
        Self::invalid(None, "Only protocol revision 2025-03-26 has batches")
    }

    /// For a message of which only the start and the end were kept.
    pub fn too_large(head: &[u8], tail: &[u8]) -> Self {
        let id = leading_id(head).or_else(|| trailing_id(tail));
        Self::invalid(
            id,
            format!("The request is over the limit of {} MiB", MAX_MESSAGE >> 20),
        )
    }

    /// From 2025-11-25 on an unknown id is left out, where JSON-RPC has null.
    pub fn to_json_for(&self, revision: Option<&ProtocolVersion>) -> String {
        if self.id.is_none() && revision.is_some_and(|it| *it >= ProtocolVersion::V_2025_11_25) {
            return json!({"jsonrpc": "2.0", "error": self.error}).to_string();
        }
        self.to_json()
    }

    pub fn to_json(&self) -> String {
        json!({"jsonrpc": "2.0", "id": self.id, "error": self.error}).to_string()
    }
}

impl Payload {
    pub fn parse(bytes: &[u8]) -> Self {
        let bytes = bytes
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(bytes)
            .trim_ascii();
        let budget = &Budget::default();
        if let Err(excess) = budget.admit(bytes) {
            return Self::Single(Err(Rejection::invalid(
                leading_id(bytes),
                excess.to_string(),
            )));
        }
        if !bytes.starts_with(b"[") {
            return Self::Single(parse_message(bytes, budget));
        }
        Self::Single(Err(match serde_json::from_slice::<Vec<&RawValue>>(bytes) {
            Ok(batch) if (1..=MAX_BATCH).contains(&batch.len()) => {
                return Self::Batch(
                    batch
                        .iter()
                        .map(|message| parse_message(message.get().as_bytes(), budget))
                        .collect(),
                );
            }
            Ok(_) => Rejection::invalid(
                None,
                format!("A batch holds from 1 to {MAX_BATCH} messages"),
            ),
            Err(error) => not_json(&error),
        }))
    }

    pub fn requests(&self) -> impl Iterator<Item = (&RequestId, &ClientRequest)> {
        let messages = match self {
            Self::Single(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        };
        messages
            .iter()
            .flatten()
            .filter_map(|message| match &**message {
                JsonRpcMessage::Request(request) => Some((&request.id, &request.request)),
                _ => None,
            })
    }

    /// Whether its answer waits for a plugin or for an event, and not only for the host.
    pub fn may_take_long(&self) -> bool {
        self.requests().any(|(_, request)| {
            runs_a_plugin(request)
                || matches!(request, ClientRequest::SubscriptionsListenRequest(_))
        })
    }

    /// Turns each of its requests into an error, and keeps its other messages.
    pub fn refuse(self, cause: &str) -> Self {
        let refuse = |message: Message| match message.as_deref() {
            Ok(JsonRpcMessage::Request(request)) => Err(Rejection::new(
                Some(request.id.clone()),
                ErrorCode(-32000),
                cause,
            )),
            _ => message,
        };
        match self {
            Self::Single(message) => Self::Single(refuse(message)),
            Self::Batch(messages) => Self::Batch(messages.into_iter().map(refuse).collect()),
        }
    }
}

pub fn runs_a_plugin(request: &ClientRequest) -> bool {
    use ClientRequest::{
        CallToolRequest, CompleteRequest, GetPromptRequest, ReadResourceRequest, SubscribeRequest,
    };
    matches!(
        request,
        CallToolRequest(_)
            | GetPromptRequest(_)
            | ReadResourceRequest(_)
            | CompleteRequest(_)
            | SubscribeRequest(_)
    )
}

fn not_json(error: &serde_json::Error) -> Rejection {
    Rejection::new(
        None,
        ErrorCode::PARSE_ERROR,
        format!("The message is not valid JSON: {error}"),
    )
}

/// A tool call with nothing to forgive or refuse, read in one pass.
fn parse_usual_call(bytes: &[u8]) -> Option<Box<ClientJsonRpcMessage>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Call {
        #[serde(rename = "jsonrpc")]
        _version: JsonRpcVersion2_0,
        #[serde(rename = "method")]
        _method: CallToolRequestMethod,
        id: RequestId,
        params: Object<CallToolRequestParams>,
    }

    let Object(Call {
        id,
        params: Object(mut params),
        ..
    }) = serde_json::from_str(str::from_utf8(bytes).ok()?).ok()?;
    let meta = params.meta.take();
    let mut request = CallToolRequest::new(params);
    if let Some(meta) = meta {
        request.extensions.insert(meta);
    }
    Some(JsonRpcMessage::request(ClientRequest::CallToolRequest(request), id).into())
}

fn parse_message(bytes: &[u8], budget: &Budget) -> Message {
    if let Some(call) = parse_usual_call(bytes) {
        return Ok(call);
    }
    // Raw values are skipped without recursion, so the id is known even if the rest is too deep.
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(bytes).map_err(|_| {
        match serde_json::from_slice::<&RawValue>(bytes) {
            Ok(_) => Rejection::invalid(None, "A JSON-RPC message is a JSON object"),
            Err(error) => not_json(&error),
        }
    })?;
    let id = fields
        .get("id")
        .map(|id| serde_json::from_str::<RequestId>(id.get()))
        .transpose();
    let is_call = fields.contains_key("method");
    let id = match id {
        Err(_) if is_call => {
            return Err(Rejection::invalid(None, "An id is a string or an integer"));
        }
        id => id.ok().flatten(),
    };
    // An error that bore the id of a bad response would pass for the answer to a request of that id.
    let id = id.filter(|_| !fields.contains_key("result") && !fields.contains_key("error"));
    let invalid = |text: String| Rejection::invalid(id.clone(), text);
    let mut message = Map::new();
    for (key, raw) in fields {
        let value = serde_json::from_str(raw.get()).map_err(|error| match error.to_string() {
            text if text.starts_with("recursion limit") => invalid(format!(
                "The request is nested deeper than the limit of {MAX_DEPTH}"
            )),
            _ => Rejection {
                id: id.clone(),
                ..not_json(&error)
            },
        })?;
        message.insert(key, value);
    }
    if message
        .get("jsonrpc")
        .is_none_or(|version| version != "2.0")
    {
        return Err(invalid("A message needs \"jsonrpc\": \"2.0\"".into()));
    }
    forgive(&mut message, budget);
    match (
        id.clone(),
        message
            .get("method")
            .and_then(Value::as_str)
            .map(String::from),
    ) {
        (Some(id), Some(method)) => match parse_request(&method, message) {
            Ok(request) => Ok(JsonRpcMessage::request(request, id).into()),
            Err(cause) => Err(Rejection::new(
                Some(id),
                ErrorCode::INVALID_PARAMS,
                format!("Invalid parameters for {method}: {cause}"),
            )),
        },
        _ => serde_json::from_value(message.into())
            .map_err(|_| invalid("The message is no request, notification or response".into())),
    }
}

fn parse_request(method: &str, message: Map<String, Value>) -> Result<ClientRequest, String> {
    if method == "tools/call" {
        let call = serde_json::from_value::<CallToolRequest>(message.into());
        return call
            .map(ClientRequest::CallToolRequest)
            .map_err(|_| "expected a string `name` and an object `arguments`".into());
    }
    match serde_json::from_value(message.into()) {
        Ok(ClientRequest::CustomRequest(_)) if KNOWN_METHODS.contains(&method) => {
            Err("one is missing or of the wrong type".into())
        }
        request => request.map_err(|_| "expected an object".into()),
    }
}

/// Takes null for absent and JSON text for arguments, and fills in what hand-written clients leave out of `initialize`.
fn forgive(message: &mut Map<String, Value>, budget: &Budget) {
    if message.get("params").is_some_and(Value::is_null) {
        message.remove("params");
    }
    if let Some(Value::Object(params)) = message.get_mut("params") {
        params.retain(|_, value| !value.is_null());
        // Models write a call's arguments as JSON text, and some clients pass that on as it is.
        if let Some(arguments) = params.get_mut("arguments")
            && let Some(text) = arguments.as_str()
            && budget.admit(text.as_bytes()).is_ok()
            && let Ok(object) = serde_json::from_str::<Map<_, _>>(text)
        {
            *arguments = object.into();
        }
    }
    if message
        .get("method")
        .is_some_and(|method| method == "initialize")
        && let Value::Object(params) = message.entry("params").or_insert(json!({}))
    {
        params
            .entry("protocolVersion")
            .or_insert(ProtocolVersion::V_2024_11_05.as_str().into());
        params.entry("capabilities").or_insert(json!({}));
        if let Value::Object(client) = params.entry("clientInfo").or_insert(json!({})) {
            client.entry("name").or_insert("unknown".into());
            client.entry("version").or_insert("unknown".into());
        }
    }
}
