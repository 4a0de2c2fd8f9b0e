//! The interface between the core and whatever runs a plugin's code.

use std::path::Path;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use crate::{Completion, Conversation, Identity, Notice, TraceContext};

/// Has an item for each change of a resource. Dropping it ends the subscription.
pub type Updates = BoxStream<'static, ()>;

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

    /// Asks the plugin to announce the changes of a resource. The core subscribes again when the
    /// stream ends, and polls the resource if there is none.
    fn subscribe<'a>(
        &'a self,
        _uri: &'a str,
        _work_dir: &'a Path,
    ) -> BoxFuture<'a, Option<Updates>> {
        Box::pin(async { None })
    }

    /// Called when a result says that the plugin's manifest has changed.
    fn refresh_manifest(&self);
}

/// One call, as a backend sees it.
pub struct Invocation<'a> {
    pub request: PluginRequest<'a>,
    /// The work dir of the caller's session. It selects the instance of the plugin that runs the call.
    pub work_dir: &'a Path,
    /// The `_meta` that the client sent. While spans are exported, its `traceparent` is the call's own.
    pub meta: &'a Map<String, Value>,
    /// Takes what the plugin says during the call. Its reply waits until every clone is dropped.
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
    #[serde(rename = "_meta", skip_serializing_if = "TraceContext::is_empty")]
    pub trace: TraceContext<'a>,
    #[serde(flatten)]
    pub conversation: &'a Conversation,
    #[serde(flatten)]
    pub completion: Option<&'a Completion>,
}
