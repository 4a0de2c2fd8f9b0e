//! The request that the host sends, and the [`Context`] through which a handler reads it.

use std::collections::BTreeMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use bx_plugin_abi::{BxCall, kind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::ask::RequestState;
use crate::{Plugin, Result};

pub(crate) const CANCELLED: &str = "The call was cancelled.";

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
    #[serde(rename = "_meta")]
    pub meta: BTreeMap<String, Value>,
    /// Tells apart the tests that share a process. A host does not send it.
    pub test_instance: u64,
}

#[derive(Deserialize)]
pub(crate) struct Caller {
    id: String,
    name: String,
}

/// Gives a handler the call's work dir, settings and caller, and lets it talk to the host. It can be
/// shared between threads.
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
    pub(crate) call: &'call BxCall<'call>,
    pub(crate) plugin: &'call Plugin,
    pub(crate) request: Request,
    pub(crate) open_sections: AtomicU32,
    pub(crate) state: Mutex<RequestState>,
    pub(crate) refresh_wanted: AtomicBool,
    pub(crate) notes: Mutex<Vec<String>>,
    pub(crate) kept: Mutex<Vec<Box<dyn Send>>>,
}

// The plugin's handlers would rule these out, but a context changes nothing of the plugin in steps.
impl UnwindSafe for Context<'_> {}
impl RefUnwindSafe for Context<'_> {}

/// The severity of a log message, from lowest to highest.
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
    pub(crate) fn new(call: &'call BxCall<'call>, plugin: &'call Plugin, request: Request) -> Self {
        let state = Mutex::new(RequestState::restore(&request));
        Self {
            call,
            plugin,
            request,
            open_sections: AtomicU32::new(0),
            state,
            refresh_wanted: AtomicBool::new(false),
            notes: Mutex::default(),
            kept: Mutex::default(),
        }
    }

    /// The absolute path of the folder that the user works in.
    pub fn work_dir(&self) -> &Path {
        &self.request.work_dir
    }

    /// This plugin's own folder for persistent data. It may not exist yet.
    pub fn data_dir(&self) -> &Path {
        &self.request.data_dir
    }

    /// bx-mcp's own plugin dirs, config and data. A tool should refuse a caller's request to write
    /// there, since that would let the caller run code or change the server's settings.
    pub fn protected_paths(&self) -> &[PathBuf] {
        &self.request.protected_paths
    }

    /// The plugin's table in `bx-mcp.toml`. Declare its type with [`Plugin::declare_settings`].
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&self.request.settings)?)
    }

    /// The authenticated caller's id, which is never reused for another caller. It is `None` on
    /// stdio, and for local callers who send no key.
    pub fn caller(&self) -> Option<&str> {
        self.request
            .caller
            .as_ref()
            .map(|caller| caller.id.as_str())
    }

    /// The authenticated caller's key name or login. A name can later belong to someone else, so
    /// use [`Context::caller`] for access control.
    pub fn caller_name(&self) -> Option<&str> {
        self.request
            .caller
            .as_ref()
            .map(|caller| caller.name.as_str())
    }

    /// The call's W3C trace context, as the names and values of HTTP headers: `traceparent`,
    /// `tracestate` and `baggage`. Add them to your requests, and those join the caller's trace.
    pub fn trace_headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = ["traceparent", "tracestate", "baggage"].into_iter();
        names.filter_map(|name| Some((name, self.request.meta.get(name)?.as_str()?)))
    }

    /// Whether the call was cancelled or timed out. This check is cheap. If the call runs on for
    /// two more seconds, the host kills the plugin's process, and its state in memory is lost.
    pub fn is_cancelled(&self) -> bool {
        self.call.send(kind::IS_CANCELLED, "") == 1
    }

    /// Returns an error if the call was cancelled or timed out, for use with `?`.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled() {
            Err(CANCELLED.into())
        } else {
            Ok(())
        }
    }

    /// Reports progress, if the client asked for it. `done` must grow with each report.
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

    /// Asks the host to run `setup` again after this call succeeds, and to tell clients what changed.
    pub fn refresh(&self) {
        self.refresh_wanted.store(true, Ordering::Relaxed);
    }

    /// Tells the model and the log of something that happened on the way, such as a repair. It is
    /// added in square brackets after the tool's result, whether that is an error or not.
    pub fn note(&self, message: impl AsRef<str>) {
        self.log(Level::Warning, &message);
        if let Ok(mut notes) = self.notes.lock() {
            notes.push(format!("[{}]", message.as_ref()));
        }
    }

    /// Drops `value` only once the host has taken the result. The host makes large results wait
    /// while it is behind, so a semaphore's permit that is kept here bounds their memory too.
    pub fn keep_until_sent(&self, value: impl Send + 'static) {
        if let Ok(mut kept) = self.kept.lock() {
            kept.push(Box::new(value));
        }
    }

    /// Writes to the server's log, and to a client that asked for messages of this level.
    pub fn log(&self, level: Level, message: impl AsRef<str>) {
        let entry = json!({"level": level, "message": message.as_ref()});
        self.call.send(kind::LOG, &entry.to_string());
    }
}
