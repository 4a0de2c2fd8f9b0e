//! Reads JSON-RPC messages from bytes. Whatever cannot be served gets an error to send back.

use std::collections::BTreeMap;

use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientRequest, ErrorCode, ErrorData, JsonRpcMessage,
    ProtocolVersion, RequestId,
};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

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
        if !bytes.starts_with(b"[") {
            return Self::Single(parse_message(bytes));
        }
        Self::Single(Err(match serde_json::from_slice::<Vec<&RawValue>>(bytes) {
            Ok(batch) if (1..=MAX_BATCH).contains(&batch.len()) => {
                return Self::Batch(
                    batch
                        .iter()
                        .map(|message| parse_message(message.get().as_bytes()))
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

fn parse_message(bytes: &[u8]) -> Message {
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
    forgive(&mut message);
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
    // By far the commonest request; the general way buffers it and tries each other kind first.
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
fn forgive(message: &mut Map<String, Value>) {
    if message.get("params").is_some_and(Value::is_null) {
        message.remove("params");
    }
    if let Some(Value::Object(params)) = message.get_mut("params") {
        params.retain(|_, value| !value.is_null());
        // Models write a call's arguments as JSON text, and some clients pass that on as it is.
        if let Some(arguments) = params.get_mut("arguments")
            && let Some(Ok(object)) = arguments.as_str().map(serde_json::from_str::<Map<_, _>>)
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

/// The id of a message that is cut off after it.
fn leading_id(head: &[u8]) -> Option<RequestId> {
    struct Finder<'a>(&'a mut Option<RequestId>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while let Some(key) = fields.next_key::<&str>()? {
                if key == "id" {
                    *self.0 = fields.next_value()?;
                    break;
                }
                fields.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut id = None;
    let _ = serde_json::Deserializer::from_slice(head).deserialize_map(Finder(&mut id));
    id
}

/// The id of a message that ends with it, as the TypeScript client's do.
fn trailing_id(tail: &[u8]) -> Option<RequestId> {
    let tail = String::from_utf8_lossy(tail);
    serde_json::from_str(tail.trim_end().strip_suffix('}')?.rsplit_once("\"id\":")?.1).ok()
}
