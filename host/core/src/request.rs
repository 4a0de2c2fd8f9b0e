//! What a client asks of a session, and the ways in which that can fail.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{ClientHandle, ErrorObject, Kind, TaskMark};

/// A request to call a tool, get a prompt or read a resource.
#[derive(Clone)]
pub struct Request {
    pub kind: Kind,
    /// The name of the tool or prompt, or the URI of the resource.
    pub key: String,
    /// A JSON object, as the client sent it.
    pub arguments: Value,
    pub meta: Arc<Map<String, Value>>,
    pub conversation: Conversation,
    /// If set, the request asks for suggestions for one argument, and runs nothing else.
    pub completion: Option<Completion>,
}

/// What a plugin needs in order to ask the client questions.
#[derive(Clone, Default, Serialize)]
pub struct Conversation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_capabilities: Option<Arc<Value>>,
    #[serde(rename = "inputResponses", skip_serializing_if = "Map::is_empty")]
    pub responses: Map<String, Value>,
    #[serde(rename = "requestState", skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    #[serde(skip)]
    pub client: ClientHandle,
    /// Whether the client describes itself in each request, and takes questions as results.
    #[serde(skip)]
    pub is_stateless: bool,
    /// The least severe of [`LOG_LEVELS`](crate::LOG_LEVELS) that the client has asked for, as an index.
    #[serde(skip)]
    pub log_level: Option<usize>,
    /// Counts the times that the client has said that its roots changed.
    #[serde(skip)]
    pub roots_version: u64,
    /// Whether the host itself repeats the request with answers, which the rate limit does not count.
    #[serde(skip)]
    pub is_next_round: bool,
    /// Set if the request may become a task.
    #[serde(skip)]
    pub task: Option<Arc<TaskMark>>,
    /// The protocol's revision and the request's id, for its span. Set while spans are exported.
    #[serde(skip)]
    pub envelope: Option<Arc<(String, String)>>,
}

/// The argument to suggest values for, in the form that plugins receive.
#[derive(Clone, Serialize)]
pub struct Completion {
    pub r#ref: Value,
    pub argument: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// There is no such item, or the caller may not see it.
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    InvalidArguments(String),
    /// The call was not run, and may be tried again later.
    #[error("{0}")]
    Refused(String),
    /// The plugin crashed, timed out, sent a bad result or reported an error.
    #[error("{0}")]
    Failed(String),
    /// Another server answered with this error, which the client should get unchanged.
    #[error("{}", .0.message)]
    Relayed(Box<ErrorObject>),
}

impl Request {
    pub fn new(kind: Kind, key: impl Into<String>, arguments: Map<String, Value>) -> Self {
        Self {
            kind,
            key: key.into(),
            arguments: arguments.into(),
            meta: Arc::default(),
            conversation: Conversation::default(),
            completion: None,
        }
    }
}
