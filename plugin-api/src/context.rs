use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use bx_plugin_abi::{BxCall, kind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Result;
use crate::ask::Kept;

/// The JSON that the host sends to `describe` and to `handle`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Request {
    pub method: String,
    pub name: String,
    pub uri: String,
    pub arguments: Map<String, Value>,
    #[serde(rename = "ref")]
    pub reference: Value,
    pub argument: Value,
    pub work_dir: PathBuf,
    pub data_dir: PathBuf,
    pub protected_paths: Vec<PathBuf>,
    pub settings: Map<String, Value>,
    pub caller: Option<Caller>,
    pub client_capabilities: Value,
    #[serde(rename = "inputResponses")]
    pub input_responses: Map<String, Value>,
    #[serde(rename = "requestState")]
    pub request_state: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Caller {
    id: String,
    name: String,
}

/// One call's surroundings, and its line to the host. Threads may share it.
///
/// ```
/// use bx_plugin::{Context, Level, Result};
///
/// /// Works in steps.
/// #[bx_plugin::tool(read_only)]
/// fn work(steps: u32, context: &Context) -> Result<()> {
///     context.log(Level::Info, format!("working in {}", context.work_dir().display()));
///     for step in 1..=steps {
///         context.check_cancelled()?;
///         context.progress(step.into(), Some(steps.into()), None);
///     }
///     Ok(())
/// }
///
/// bx_plugin::export!(work);
///
/// fn main() {
///     let reply = bx_plugin::test_plugin!().call("work", bx_plugin::json!({"steps": 3}));
///     assert_eq!(reply.progress().len(), 3);
/// }
/// ```
pub struct Context<'call> {
    call: &'call BxCall<'call>,
    pub(crate) request: Request,
    pub(crate) kept: Mutex<Kept>,
    pub(crate) refresh_wanted: AtomicBool,
}

/// How much a log message matters, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// Detail for the plugin's author.
    Debug,
    /// Ordinary work.
    Info,
    /// Ordinary, but worth a look.
    Notice,
    /// Something may be wrong.
    Warning,
    /// Something failed.
    Error,
    /// A part of the system failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system is unusable.
    Emergency,
}

impl<'call> Context<'call> {
    pub(crate) fn new(call: &'call BxCall<'call>, request: Request) -> Self {
        let kept = Mutex::new(Kept::restore(&request));
        Self {
            call,
            request,
            kept,
            refresh_wanted: AtomicBool::new(false),
        }
    }

    /// The absolute path of the folder that the user works in.
    pub fn work_dir(&self) -> &Path {
        &self.request.work_dir
    }

    /// This plugin's own folder for data that lasts. It may not exist yet.
    pub fn data_dir(&self) -> &Path {
        &self.request.data_dir
    }

    /// bx-mcp's plugin dirs, config and data. No tool should write there at a caller's word.
    pub fn protected_paths(&self) -> &[PathBuf] {
        &self.request.protected_paths
    }

    /// The plugin's table in `bx-mcp.toml`. Declare its type with [`Plugin::settings`](crate::Plugin::settings).
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&self.request.settings)?)
    }

    /// An id that stands for one authenticated caller for good. `None` on stdio, and for local
    /// callers who bring no key.
    pub fn caller(&self) -> Option<&str> {
        self.request
            .caller
            .as_ref()
            .map(|caller| caller.id.as_str())
    }

    /// The key's name or the login of an authenticated caller. Names can change hands, so base
    /// rights on [`Context::caller`].
    pub fn caller_name(&self) -> Option<&str> {
        self.request
            .caller
            .as_ref()
            .map(|caller| caller.name.as_str())
    }

    /// Whether the call was cancelled or timed out. It is cheap to ask. A call that goes on for two
    /// more seconds costs the plugin its process, and so its memory.
    pub fn is_cancelled(&self) -> bool {
        self.call.send(kind::IS_CANCELLED, "") == 1
    }

    /// [`Context::is_cancelled`] as an error, for `?`.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled() {
            Err("The call was cancelled.".into())
        } else {
            Ok(())
        }
    }

    /// Tells a client that asked for it how far the call is. `done` must grow with each report.
    pub fn progress(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let mut report = json!({"progress": done});
        if let Some(total) = total {
            report["total"] = total.into();
        }
        if let Some(message) = message {
            report["message"] = message.into();
        }
        self.call.send(kind::PROGRESS, &report.to_string());
    }

    /// Has the host run `setup` again once this call has succeeded, and announce what changed.
    pub fn refresh(&self) {
        self.refresh_wanted.store(true, Ordering::Relaxed);
    }

    /// Writes to the server's log, and to a client that asked for messages of this level.
    pub fn log(&self, level: Level, message: impl AsRef<str>) {
        let entry = json!({"level": level, "message": message.as_ref()});
        self.call.send(kind::LOG, &entry.to_string());
    }
}
