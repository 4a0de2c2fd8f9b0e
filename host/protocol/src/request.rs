//! A client's request: its method, its parameters and its `_meta`.

use std::sync::Arc;

use bx_core::json::Budget;
use bx_core::{Completion, Kind};
use rmcp::model::{CompleteRequestParams, LoggingLevel, Reference, SubscriptionFilter};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{ErrorCode, RequestId, Revision, RpcError, clip, known_revision};

const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";
/// What a session keeps of a request outlives the memory budget, so it must be small.
const MAX_KEPT: usize = 64 << 10;
const REMOVED_IN_2026_07_28: [&str; 4] = [
    "ping",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
];

pub struct Request {
    pub id: RequestId,
    pub method: String,
    /// The `api_key` of its `clientInfo`, which is where some older clients put their key.
    pub api_key: Option<String>,
    pub(crate) meta: Arc<Map<String, Value>>,
    /// An error says what is wrong with the parameters.
    pub(crate) action: Result<Action, String>,
}

pub(crate) enum Action {
    /// The revision to agree on, and the client's capabilities.
    Initialize(Revision, Value),
    Discover,
    Ping,
    SetLevel(LoggingLevel),
    List(Kind),
    Unsubscribe(String),
    Deferred(Deferred),
    Unknown,
}

/// An action whose answer waits for a plugin or for an event.
pub(crate) enum Deferred {
    Call(Box<bx_core::Request>),
    Subscribe(String),
    Listen(SubscriptionFilter),
}

/// A request's parameters, from which each is taken out as it is read.
struct Params(Map<String, Value>);

impl Params {
    /// Clients write an unset parameter as null.
    fn take(&mut self, key: &str) -> Option<Value> {
        self.0.swap_remove(key).filter(|value| !value.is_null())
    }

    fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, String> {
        let value = self.take(key).map(serde_json::from_value).transpose();
        value.map_err(|error| format!("`{key}`: {}", clip(&error.to_string())))
    }

    fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, String> {
        let value = self.optional(key)?;
        value.ok_or_else(|| format!("`{key}` is missing"))
    }

    fn object(&mut self, key: &str) -> Result<Map<String, Value>, String> {
        match self.take(key) {
            Some(Value::Object(object)) => Ok(object),
            Some(_) => Err(format!("expected an object `{key}`")),
            None => Ok(Map::new()),
        }
    }
}

impl Request {
    pub(crate) fn parse(id: RequestId, method: String, params: Value, budget: &Budget) -> Self {
        let client = params.get("clientInfo").or(params["_meta"].get(CLIENT_KEY));
        let api_key = client.and_then(|client| Some(client["api_key"].as_str()?.to_owned()));
        let mut params = match params {
            Value::Object(params) => Ok(Params(params)),
            Value::Null => Ok(Params(Map::new())),
            _ => Err("expected an object".to_owned()),
        };
        let mut meta = Map::new();
        params = params.and_then(|mut params| {
            meta = params.object("_meta")?;
            Ok(params)
        });
        let meta = Arc::new(meta);
        let action = params.and_then(|params| parse_action(&method, params, &meta, budget));
        Self {
            id,
            method,
            api_key,
            meta,
            action,
        }
    }

    /// The revision that it names for itself, as each request does from 2026-07-28 on.
    pub fn named_revision(&self) -> Option<&str> {
        self.meta.get(REVISION_KEY)?.as_str()
    }

    /// What it asks a plugin to run, if anything.
    pub fn call(&self) -> Option<&bx_core::Request> {
        match &self.action {
            Ok(Action::Deferred(Deferred::Call(call))) if call.completion.is_none() => Some(call),
            _ => None,
        }
    }

    pub(crate) fn may_take_long(&self) -> bool {
        matches!(self.action, Ok(Action::Deferred(_)))
    }

    pub(crate) fn capabilities(&self) -> Option<&Value> {
        self.meta.get(CAPABILITIES_KEY).filter(|it| it.is_object())
    }

    pub(crate) fn log_level(&self) -> Result<Option<LoggingLevel>, serde_json::Error> {
        Deserialize::deserialize(self.meta.get(LOG_LEVEL_KEY).unwrap_or(&Value::Null))
    }

    /// Returns the revision to serve it on, or the error that makes it malformed. `default` is the
    /// revision of a request that names none, if one has been settled.
    pub fn check(&self, default: Option<Revision>) -> Result<Revision, RpcError> {
        let not_found = |text: String| Err(RpcError::new(ErrorCode::METHOD_NOT_FOUND, text));
        let invalid = |text: String| Err(RpcError::invalid_params(text));
        let known = |name| known_revision(name).ok_or_else(|| RpcError::unsupported_revision(name));
        let method = clip(&self.method);
        let revision = match (method, self.named_revision().map(known).transpose()) {
            ("initialize", _) => Revision::LATEST_WITH_INITIALIZE,
            ("server/discover", named) => named.and(Ok(Revision::V_2026_07_28))?,
            (_, named) => named?
                .or(default)
                .unwrap_or(Revision::LATEST_WITH_INITIALIZE),
        };
        let is_absent = match revision.has_initialize() {
            true => method == "subscriptions/listen",
            false => REMOVED_IN_2026_07_28.contains(&method),
        };
        if is_absent {
            let text = format!("There is no {method} in protocol revision {revision}");
            return not_found(text);
        }
        if !revision.has_initialize() {
            let keys = [
                (REVISION_KEY, self.named_revision().is_some()),
                (CAPABILITIES_KEY, self.capabilities().is_some()),
                (LOG_LEVEL_KEY, self.log_level().is_ok()),
            ];
            if let Some((key, _)) = keys.iter().find(|(_, is_valid)| !is_valid) {
                return invalid(format!("The request's _meta has no valid {key}"));
            }
        }
        match &self.action {
            Ok(Action::Unknown) => not_found(format!("Unknown method `{method}`")),
            Ok(_) => Ok(revision),
            Err(cause) => invalid(format!("Invalid parameters for {method}: {cause}")),
        }
    }
}

fn parse_action(
    method: &str,
    mut params: Params,
    meta: &Arc<Map<String, Value>>,
    budget: &Budget,
) -> Result<Action, String> {
    let call = |mut request: bx_core::Request| {
        request.meta = meta.clone();
        Action::Deferred(Deferred::Call(request.into()))
    };
    Ok(match method {
        "tools/call" => call(parse_call(Kind::Tool, "name", params, budget)?),
        "prompts/get" => call(parse_call(Kind::Prompt, "name", params, budget)?),
        "resources/read" => call(parse_call(Kind::Resource, "uri", params, budget)?),
        "completion/complete" => call(parse_completion(params)?),
        "tools/list" => parse_list(Kind::Tool, params)?,
        "prompts/list" => parse_list(Kind::Prompt, params)?,
        "resources/list" => parse_list(Kind::Resource, params)?,
        "resources/templates/list" => parse_list(Kind::ResourceTemplate, params)?,
        "initialize" => parse_initialize(params)?,
        "server/discover" => Action::Discover,
        "ping" => Action::Ping,
        "logging/setLevel" => Action::SetLevel(params.required("level")?),
        "resources/subscribe" => {
            let uri: String = params.required("uri")?;
            check_kept("uri", &uri)?;
            Action::Deferred(Deferred::Subscribe(uri))
        }
        "resources/unsubscribe" => Action::Unsubscribe(params.required("uri")?),
        "subscriptions/listen" => {
            Action::Deferred(Deferred::Listen(params.required("notifications")?))
        }
        _ => Action::Unknown,
    })
}

fn check_kept(key: &str, text: &str) -> Result<(), String> {
    let too_large = || format!("`{key}` is over the limit of {} KiB", MAX_KEPT >> 10);
    (text.len() <= MAX_KEPT).then_some(()).ok_or_else(too_large)
}

/// Hand-written clients leave out any part of the handshake. A client that asks for an unknown
/// revision is offered the newest one that has a handshake.
fn parse_initialize(mut params: Params) -> Result<Action, String> {
    let wanted: Option<String> = params.optional("protocolVersion")?;
    let known = wanted.map_or(Some(Revision::V_2024_11_05), |name| known_revision(&name));
    let revision = known.filter(Revision::has_initialize);
    let revision = revision.unwrap_or(Revision::LATEST_WITH_INITIALIZE);
    let capabilities = Value::from(params.object("capabilities")?);
    check_kept("capabilities", &capabilities.to_string())?;
    Ok(Action::Initialize(revision, capabilities))
}

fn parse_call(
    kind: Kind,
    key: &str,
    mut params: Params,
    budget: &Budget,
) -> Result<bx_core::Request, String> {
    // Models write a call's arguments as JSON text, and some clients pass that on as it is.
    if let Some(arguments) = params.0.get_mut("arguments")
        && let Some(text) = arguments.as_str()
        && budget.admit(text.as_bytes()).is_ok()
        && let Ok(object) = serde_json::from_str::<Map<_, _>>(text)
    {
        *arguments = object.into();
    }
    let name: String = params.required(key)?;
    let mut request = bx_core::Request::new(kind, name, params.object("arguments")?);
    request.conversation.responses = params.object("inputResponses")?;
    request.conversation.state = params.optional("requestState")?;
    Ok(request)
}

fn parse_completion(params: Params) -> Result<bx_core::Request, String> {
    let params: CompleteRequestParams = serde_path_to_error::deserialize(Value::from(params.0))
        .map_err(|error| clip(&error.to_string()).to_owned())?;
    let (kind, key) = match &params.r#ref {
        Reference::Prompt(prompt) => (Kind::Prompt, &prompt.name),
        Reference::Resource(resource) => (Kind::ResourceTemplate, &resource.uri),
        _ => return Err("`ref` names neither a prompt nor a resource".into()),
    };
    let known = params.context.and_then(|it| it.arguments);
    let known = known.unwrap_or_default().into_iter();
    let known = known.map(|(name, value)| (name, value.into())).collect();
    let mut request = bx_core::Request::new(kind, key, known);
    let (r#ref, argument) = (json!(params.r#ref), json!(params.argument));
    request.completion = Some(Completion { r#ref, argument });
    Ok(request)
}

/// Some clients read only the first page of a list, so there is only one, and no cursor is valid.
fn parse_list(kind: Kind, mut params: Params) -> Result<Action, String> {
    match params.optional::<String>("cursor")? {
        // Some clients write an unset parameter as an empty string.
        Some(cursor) if !cursor.is_empty() => {
            Err("this server gave out no such `cursor`; the list has one page".into())
        }
        _ => Ok(Action::List(kind)),
    }
}
