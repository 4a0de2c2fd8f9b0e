//! The interface between the core and whatever runs a plugin's code.

use std::path::Path;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use crate::{Completion, Conversation, Identity};

/// Runs the calls of one version of a plugin.
pub trait Backend: Send + Sync {
    /// Returns the plugin's result, as JSON that the core has yet to check. Dropping the future
    /// cancels the call.
    ///
    /// An error completes the sentence "The plugin P failed in TOOL: ...", as in "it was killed by
    /// signal 11".
    fn call<'a>(&'a self, invocation: Invocation<'a>) -> BoxFuture<'a, Result<Vec<u8>, String>>;

    /// Says that a call in `work_dir` is coming, so that its instance can start meanwhile.
    fn prepare(&self, _work_dir: &Path) {}

    /// Called when a result says that the plugin's manifest has changed.
    fn refresh_manifest(&self);
}

/// One call, as a backend sees it.
pub struct Invocation<'a> {
    pub request: PluginRequest<'a>,
    /// The work dir of the caller's session. It selects the instance of the plugin that runs the call.
    pub work_dir: &'a Path,
    /// The `_meta` that the client sent.
    pub meta: &'a Map<String, Value>,
    /// Takes progress reports and log messages. They are dropped if there is no room for them.
    pub notices: Option<mpsc::Sender<Notice>>,
}

/// Serializes to the call's own keys of the request that `docs/abi.md` describes.
#[derive(Serialize)]
pub struct PluginRequest<'a> {
    pub method: &'static str,
    pub name: &'a str,
    /// Valid under the schema of the tool or prompt.
    pub arguments: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<&'a Identity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<&'a str>,
    #[serde(flatten)]
    pub conversation: &'a Conversation,
    #[serde(flatten)]
    pub completion: Option<&'a Completion>,
}

/// Something that a plugin says during a call.
#[derive(Debug)]
pub enum Notice {
    Progress(Progress),
    Log(Log),
}

#[derive(Debug, Deserialize)]
pub struct Progress {
    pub progress: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Log {
    pub level: String,
    pub message: String,
    /// The backend fills this in, so that one plugin cannot speak as another.
    #[serde(skip)]
    pub plugin: String,
}
