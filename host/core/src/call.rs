//! The registry of calls that are waiting or running, and the record that each leaves.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::{CallError, Caller, Kind, Output, PluginId, Request, Session, metrics};

/// A client can send a name of any length, and the log keeps this much of it.
const MAX_NAME: usize = 128;

/// A call that has not ended. It holds no arguments, since those can be secrets.
pub struct Call {
    /// Unique within this process.
    pub id: u64,
    pub caller: Arc<Caller>,
    pub work_dir: Arc<Path>,
    pub kind: Kind,
    pub name: String,
    pub meta: Arc<Map<String, Value>>,
    pub started: Instant,
    /// How long after `started` the call is given up. Time spent waiting counts.
    pub timeout: Duration,
    pub(crate) plugin: OnceLock<PluginId>,
    pub(crate) is_running: AtomicBool,
    pub(crate) cancelled: Notify,
}

impl Call {
    /// Ends the call. Its caller gets an error, and its plugin is told to stop.
    pub fn cancel(&self) {
        self.cancelled.notify_one();
    }
}

/// Every call of this process that has not ended.
#[derive(Default)]
pub struct Registry {
    calls: Mutex<HashMap<u64, Arc<Call>>>,
    next_id: AtomicU64,
}

impl Registry {
    pub fn calls(&self) -> Vec<Arc<Call>> {
        self.calls.lock().values().cloned().collect()
    }

    /// At most `limit` of one plugin's calls.
    pub(crate) fn calls_of(&self, plugin: &PluginId, limit: usize) -> Vec<Arc<Call>> {
        let calls = self.calls.lock();
        let own = calls.values().filter(|it| it.plugin.get() == Some(plugin));
        own.take(limit).cloned().collect()
    }
}

impl Session {
    pub(crate) fn register(&self, request: &Request) -> Registration<'_> {
        let registry = &self.dispatcher.registry;
        let call = Arc::new(Call {
            id: registry.next_id.fetch_add(1, Relaxed),
            caller: self.caller.clone(),
            work_dir: self.work_dir.lock().clone(),
            kind: request.kind,
            name: request.key[..request.key.floor_char_boundary(MAX_NAME)].to_owned(),
            meta: request.meta.clone(),
            started: Instant::now(),
            timeout: self.dispatcher.settings.call_timeout,
            plugin: OnceLock::new(),
            is_running: AtomicBool::new(false),
            cancelled: Notify::new(),
        });
        registry.calls.lock().insert(call.id, call.clone());
        Registration {
            registry,
            call,
            outcome: Some("cancelled"),
        }
    }
}

/// Removes its call from the registry and records it when dropped, so that a call whose future is
/// dropped is recorded too.
pub(crate) struct Registration<'a> {
    registry: &'a Registry,
    pub call: Arc<Call>,
    /// `None` leaves the call out of the log and the metrics.
    pub outcome: Option<&'static str>,
}

impl Registration<'_> {
    pub fn finish(mut self, result: Result<&Output, &CallError>) {
        self.outcome = self.outcome.and(Some(match result {
            Ok(output) if output.is_error() => "error",
            Ok(output) if output.is_input_required() => "input_required",
            Ok(_) => "ok",
            Err(CallError::Unknown(_)) => "unknown",
            Err(CallError::InvalidArguments(_)) => "invalid",
            Err(CallError::Relayed(_)) => "error",
            Err(CallError::Failed(_)) => "failed",
        }));
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let Call { id, kind, name, .. } = &*self.call;
        self.registry.calls.lock().remove(id);
        let Some(outcome) = self.outcome else { return };
        let time = self.call.started.elapsed();
        if *kind == Kind::Tool {
            // A caller can make up any number of names, so unknown ones share a label.
            let is_unknown = outcome == "unknown";
            let label = if is_unknown { metrics::OTHER } else { name };
            let is_error = !matches!(outcome, "ok" | "input_required" | "cancelled");
            metrics::count_call(label, is_error, time);
        }
        let (caller, ms) = (self.call.caller.name(), time.as_secs_f64() * 1000.0);
        tracing::info!("call caller={caller:?} {kind}={name:?} outcome={outcome} ms={ms:.1}");
    }
}
