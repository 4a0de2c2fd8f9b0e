//! What is asked of the dispatcher, and what it asks of a plugin in turn.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Identity;
use crate::catalog::Kind;

/// A use of a tool, a prompt or a resource.
#[derive(Clone)]
pub struct Request {
    pub kind: Kind,
    /// The name, or a resource's URI.
    pub key: String,
    pub arguments: Map<String, Value>,
    pub conversation: Conversation,
}

/// What a plugin needs in order to ask the client questions.
#[derive(Clone, Default, Serialize)]
pub struct Conversation {
    #[serde(skip_serializing_if = "Value::is_null")]
    pub client_capabilities: Value,
    #[serde(rename = "inputResponses", skip_serializing_if = "Map::is_empty")]
    pub responses: Map<String, Value>,
    #[serde(rename = "requestState", skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
}

impl Request {
    pub fn new(kind: Kind, key: impl Into<String>, arguments: Map<String, Value>) -> Self {
        Self {
            kind,
            key: key.into(),
            arguments,
            conversation: Conversation::default(),
        }
    }
}

/// The call's own part of the JSON that a plugin receives.
#[derive(Serialize)]
pub(super) struct PluginRequest<'a, Rest> {
    pub method: &'a str,
    pub name: &'a str,
    pub arguments: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<&'a Identity>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Serialize)]
pub(super) struct UseDetails<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<&'a str>,
    #[serde(flatten)]
    pub conversation: &'a Conversation,
}
