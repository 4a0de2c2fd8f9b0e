//! A client's request, and the checks that depend on its revision.

use bx_core::json::Budget;
use rmcp::model::LoggingLevel;
use serde::Deserialize;
use serde_json::Value;

use crate::action::{Action, Deferred, Meta, Params};
use crate::{ErrorCode, RequestId, Revision, RpcError, clip, known_revision};

const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";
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
    pub(crate) meta: Meta,
    /// An error says what is wrong with the parameters.
    pub(crate) action: Result<Action, String>,
}

impl Request {
    pub(crate) fn parse(id: RequestId, method: String, params: Value, budget: &Budget) -> Self {
        let client = params.get("clientInfo").or(params["_meta"].get(CLIENT_KEY));
        let api_key = client.and_then(|client| Some(client["api_key"].as_str()?.to_owned()));
        let (meta, action) = match Params::split(params) {
            Ok((meta, params)) => (meta.clone(), params.into_action(&method, meta, budget)),
            Err(cause) => (Meta::default(), Err(cause)),
        };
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

    /// The task that it is about, if any.
    pub fn task_id(&self) -> Option<&str> {
        match &self.action {
            Ok(Action::Task(id, _)) => Some(id),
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
            true => method == "subscriptions/listen" || method.starts_with("tasks/"),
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
