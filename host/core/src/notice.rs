//! What a plugin says to a client, besides a call's result.

use std::sync::Weak;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::oneshot;
use tracing::Level;

use crate::parse_log_level;

#[derive(Debug)]
pub enum Notice {
    Progress(Progress),
    Log(Log),
    Question(Question),
    /// The user has finished a URL elicitation. It holds the notification's parameters.
    ElicitationComplete(Map<String, Value>),
}

#[derive(Debug, Deserialize)]
pub struct Progress {
    pub progress: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
    /// The parameters as another server sent them. They are passed on unchanged.
    #[serde(skip)]
    pub relayed: Map<String, Value>,
}

#[derive(Debug, Deserialize)]
pub struct Log {
    pub level: String,
    pub message: String,
    /// The backend fills this in, so that one plugin cannot speak as another.
    #[serde(skip)]
    pub plugin: String,
    /// The parameters as another server sent them. They are passed on unchanged.
    #[serde(skip)]
    pub relayed: Map<String, Value>,
}

impl Log {
    /// Writes the message to the host's own log.
    pub fn record(&self) {
        let (plugin, message) = (&self.plugin, &self.message);
        match parse_log_level(&self.level).unwrap_or(Level::INFO) {
            Level::ERROR => tracing::error!("{plugin}: {message}"),
            Level::WARN => tracing::warn!("{plugin}: {message}"),
            Level::INFO => tracing::info!("{plugin}: {message}"),
            _ => tracing::debug!("{plugin}: {message}"),
        }
    }
}

/// A request to the client from a call that goes on running. A plugin that can repeat its call
/// returns an input-required result instead.
#[derive(Debug)]
pub struct Question {
    pub method: String,
    pub params: Map<String, Value>,
    /// The plugin withdraws the question by dropping the receiver.
    pub answer: oneshot::Sender<Result<Value, ErrorObject>>,
}

/// A JSON-RPC error that passes between a client and another server.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ErrorObject {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl ErrorObject {
    /// The key under which a backend returns such an error in place of a result.
    pub const KEY: &str = "bx-mcp/error";

    pub fn new(code: i32, message: impl Into<String>) -> Self {
        let message = message.into();
        let data = None;
        Self {
            code,
            message,
            data,
        }
    }
}

/// Takes notices to a client at any time, even between its calls. It drops those that the client
/// has no open stream for.
pub trait Listener: Send + Sync {
    fn notify(&self, notice: Notice);
}

/// Tells one client from another, and reaches it for as long as it is connected. The default
/// stands for the host itself.
#[derive(Clone, Default)]
pub struct ClientHandle(Option<Weak<dyn Listener>>);

impl ClientHandle {
    pub fn new(listener: Weak<dyn Listener>) -> Self {
        Self(Some(listener))
    }

    pub fn is_host(&self) -> bool {
        self.0.is_none()
    }

    pub fn notify(&self, notice: Notice) {
        if let Some(listener) = self.0.as_ref().and_then(Weak::upgrade) {
            listener.notify(notice);
        }
    }
}

impl PartialEq for ClientHandle {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(one), Some(other)) => one.ptr_eq(other),
            (one, other) => one.is_none() && other.is_none(),
        }
    }
}
