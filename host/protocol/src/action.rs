//! The methods that the server knows, and the parameters of each.

use std::sync::Arc;

use bx_core::json::Budget;
use bx_core::{Completion, Kind, Request};
use rmcp::model::{CompleteRequestParams, LoggingLevel, Reference, SubscriptionFilter};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::tasks::TaskAction;
use crate::{Revision, clip, known_revision};

/// What a session keeps of a request is outside the memory budget, so it must be small.
const MAX_KEPT: usize = 64 << 10;

pub type Meta = Arc<Map<String, Value>>;

pub enum Action {
    /// The revision to agree on, and the client's capabilities.
    Initialize(Revision, Value),
    Discover,
    Ping,
    SetLevel(LoggingLevel),
    List(Kind),
    Unsubscribe(String),
    /// It holds the task's id.
    Task(String, TaskAction),
    Deferred(Deferred),
    Unknown,
}

/// An action whose answer waits for a plugin or for an event.
pub enum Deferred {
    Call(Box<Request>),
    Subscribe(String),
    Listen(Filter),
}

/// What a `subscriptions/listen` asks to hear of.
#[derive(Deserialize, Serialize)]
pub struct Filter {
    #[serde(flatten)]
    pub changes: SubscriptionFilter,
    #[serde(rename = "taskIds", skip_serializing_if = "Option::is_none")]
    pub task_ids: Option<Vec<String>>,
}

/// A request's parameters, from which each is taken out as it is read.
pub struct Params(Map<String, Value>);

impl Params {
    /// Separates `_meta` from the other parameters.
    pub fn split(params: Value) -> Result<(Meta, Self), String> {
        let mut params = match params {
            Value::Object(params) => Self(params),
            Value::Null => Self(Map::new()),
            _ => return Err("expected an object".to_owned()),
        };
        Ok((params.object("_meta")?.into(), params))
    }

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

    pub fn into_action(
        mut self,
        method: &str,
        meta: Meta,
        budget: &Budget,
    ) -> Result<Action, String> {
        let call =
            |request: Request| Action::Deferred(Deferred::Call(Request { meta, ..request }.into()));
        Ok(match method {
            "tools/call" => call(self.call(Kind::Tool, "name", budget)?),
            "prompts/get" => call(self.call(Kind::Prompt, "name", budget)?),
            "resources/read" => call(self.call(Kind::Resource, "uri", budget)?),
            "completion/complete" => call(self.completion()?),
            "tools/list" => self.list(Kind::Tool)?,
            "prompts/list" => self.list(Kind::Prompt)?,
            "resources/list" => self.list(Kind::Resource)?,
            "resources/templates/list" => self.list(Kind::ResourceTemplate)?,
            "initialize" => self.initialize()?,
            "server/discover" => Action::Discover,
            "ping" => Action::Ping,
            "logging/setLevel" => Action::SetLevel(self.required("level")?),
            "resources/subscribe" => {
                let uri: String = self.required("uri")?;
                check_kept("uri", &uri)?;
                Action::Deferred(Deferred::Subscribe(uri))
            }
            "resources/unsubscribe" => Action::Unsubscribe(self.required("uri")?),
            "subscriptions/listen" => {
                Action::Deferred(Deferred::Listen(self.required("notifications")?))
            }
            "tasks/get" => Action::Task(self.required("taskId")?, TaskAction::Get),
            "tasks/cancel" => Action::Task(self.required("taskId")?, TaskAction::Cancel),
            "tasks/update" => {
                let answers = self.required("inputResponses")?;
                Action::Task(self.required("taskId")?, TaskAction::Update(answers))
            }
            _ => Action::Unknown,
        })
    }

    /// Hand-written clients leave out any part of the handshake. A client that asks for an unknown
    /// revision is offered the newest one that has a handshake.
    fn initialize(mut self) -> Result<Action, String> {
        let wanted: Option<String> = self.optional("protocolVersion")?;
        let known = wanted.map_or(Some(Revision::V_2024_11_05), |name| known_revision(&name));
        let revision = known.filter(Revision::has_initialize);
        let revision = revision.unwrap_or(Revision::LATEST_WITH_INITIALIZE);
        let capabilities = Value::from(self.object("capabilities")?);
        check_kept("capabilities", &capabilities.to_string())?;
        Ok(Action::Initialize(revision, capabilities))
    }

    fn call(mut self, kind: Kind, key: &str, budget: &Budget) -> Result<Request, String> {
        // Models write a call's arguments as JSON text, and some clients pass that on as it is.
        if let Some(arguments) = self.0.get_mut("arguments")
            && let Some(text) = arguments.as_str()
            && budget.admit(text.as_bytes()).is_ok()
            && let Ok(object) = serde_json::from_str::<Map<_, _>>(text)
        {
            *arguments = object.into();
        }
        let name: String = self.required(key)?;
        let mut request = Request::new(kind, name, self.object("arguments")?);
        request.conversation.responses = self.object("inputResponses")?;
        request.conversation.state = self.optional("requestState")?;
        Ok(request)
    }

    fn completion(self) -> Result<Request, String> {
        let params: CompleteRequestParams = serde_path_to_error::deserialize(Value::from(self.0))
            .map_err(|error| clip(&error.to_string()).to_owned())?;
        let (kind, key) = match &params.r#ref {
            Reference::Prompt(prompt) => (Kind::Prompt, &prompt.name),
            Reference::Resource(resource) => (Kind::ResourceTemplate, &resource.uri),
            _ => return Err("`ref` names neither a prompt nor a resource".into()),
        };
        let known = params.context.and_then(|it| it.arguments);
        let known = known.unwrap_or_default().into_iter();
        let known = known.map(|(name, value)| (name, value.into())).collect();
        let mut request = Request::new(kind, key, known);
        let (r#ref, argument) = (json!(params.r#ref), json!(params.argument));
        request.completion = Some(Completion { r#ref, argument });
        Ok(request)
    }

    /// Some clients read only the first page of a list, so there is only one, and no cursor is valid.
    fn list(mut self, kind: Kind) -> Result<Action, String> {
        match self.optional::<String>("cursor")? {
            // Some clients write an unset parameter as an empty string.
            Some(cursor) if !cursor.is_empty() => {
                Err("this server gave out no such `cursor`; the list has one page".into())
            }
            _ => Ok(Action::List(kind)),
        }
    }
}

fn check_kept(key: &str, text: &str) -> Result<(), String> {
    let too_large = || format!("`{key}` is over the limit of {} KiB", MAX_KEPT >> 10);
    (text.len() <= MAX_KEPT).then_some(()).ok_or_else(too_large)
}
