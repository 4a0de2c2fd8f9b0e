//! The registry of calls that are waiting or running, and the record that each leaves.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde_json::{Map, Value};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::rate_limit::RateLimiter;
use crate::{
    CallError, Caller, EndedCall, Event, Kind, Observer, Outcome, Output, PluginId, RateLimit,
    Request, Session, Span, TaskMark, metrics,
};

/// A client can send a name of any length, and the record keeps this much of it.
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
    /// How long after `started` the call is given up, unless it has become a task. Time spent
    /// waiting counts.
    pub timeout: Duration,
    /// A completion, or the host's own read of a watched resource, leaves no record.
    pub is_recorded: bool,
    /// Set while spans are exported.
    pub span: Option<Box<Span>>,
    pub(crate) task: Option<Arc<TaskMark>>,
    /// The plugin's identity and name.
    pub(crate) plugin: OnceLock<(PluginId, String)>,
    pub(crate) is_running: AtomicBool,
    pub(crate) cancelled: Notify,
    is_cancelled: AtomicBool,
}

impl Call {
    /// Ends the call. Its caller gets an error, and its plugin is told to stop.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
        self.cancelled.notify_one();
    }

    /// `None` until the plugin has been found.
    pub fn plugin_name(&self) -> Option<&str> {
        Some(&self.plugin.get()?.1)
    }

    /// Whether the plugin has been given the call. Until then it waits for admission.
    pub fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    pub fn is_task(&self) -> bool {
        self.task
            .as_ref()
            .is_some_and(|it| it.time_left().is_some())
    }

    /// Returns when the call's time is up, and says which limit that was.
    pub(crate) async fn time_out(&self) -> String {
        // The call may become a task meanwhile, whose limit can be longer or shorter.
        let longest_sleep = self.task.as_ref().map_or(Duration::MAX, |it| it.timeout);
        while let Some(left) = Some(self.time_left()).filter(|left| !left.is_zero()) {
            sleep(left.min(longest_sleep)).await;
        }
        let (limit, setting) = match &self.task {
            Some(task) if self.is_task() => (task.timeout, "task_timeout"),
            _ => (self.timeout, "--call-timeout"),
        };
        format!("it timed out after {limit:?} (see {setting})")
    }

    fn time_left(&self) -> Duration {
        let of_task = self.task.as_ref().and_then(|it| it.time_left());
        of_task.unwrap_or_else(|| self.timeout.saturating_sub(self.started.elapsed()))
    }

    fn belongs_to(&self, caller: &Caller) -> bool {
        self.is_recorded && self.caller.id() == caller.id()
    }
}

/// Every call of this process that has not ended, and the stream of [`Event`]s.
#[derive(Default)]
pub struct Registry {
    calls: Mutex<HashMap<u64, Arc<Call>>>,
    next_id: AtomicU64,
    pub(crate) observers: RwLock<Vec<Arc<dyn Observer>>>,
    pub(crate) rate_limiter: RateLimiter,
}

impl Registry {
    /// The registry that a server's sessions use, so that any part of the host can emit an event.
    pub fn global() -> &'static Arc<Self> {
        static GLOBAL: LazyLock<Arc<Registry>> = LazyLock::new(Arc::default);
        &GLOBAL
    }

    pub fn calls(&self) -> Vec<Arc<Call>> {
        self.calls.lock().values().cloned().collect()
    }

    /// One caller's calls, oldest first.
    pub fn calls_by(&self, caller: &Caller) -> Vec<Arc<Call>> {
        let mut calls = self.calls();
        calls.retain(|call| call.belongs_to(caller));
        calls.sort_by_key(|call| call.id);
        calls
    }

    /// Cancels a call, and returns whether this caller had one with that id.
    pub fn cancel(&self, id: u64, caller: &Caller) -> bool {
        let calls = self.calls.lock();
        let call = calls.get(&id).filter(|call| call.belongs_to(caller));
        call.inspect(|call| call.cancel()).is_some()
    }

    pub fn set_rate_limit(&self, limit: RateLimit) {
        self.rate_limiter.set(limit);
    }

    /// At most `limit` of one plugin's calls.
    pub(crate) fn calls_of(&self, plugin: &PluginId, limit: usize) -> Vec<Arc<Call>> {
        let calls = self.calls.lock();
        let is_own = |call: &&Arc<Call>| call.plugin.get().is_some_and(|it| it.0 == *plugin);
        calls.values().filter(is_own).take(limit).cloned().collect()
    }
}

impl Session {
    pub(crate) fn register<'a>(
        &'a self,
        request: &'a Request,
        is_recorded: bool,
    ) -> Registration<'a> {
        let registry = &self.dispatcher.registry;
        let has_span = is_recorded && registry.needs_spans();
        let call = Arc::new(Call {
            id: registry.next_id.fetch_add(1, Relaxed),
            caller: self.caller.clone(),
            work_dir: self.work_dir.lock().clone(),
            kind: request.kind,
            name: request.key[..request.key.floor_char_boundary(MAX_NAME)].to_owned(),
            meta: request.meta.clone(),
            started: Instant::now(),
            timeout: self.settings().call_timeout,
            is_recorded,
            span: has_span.then(|| Span::begin(request)).flatten(),
            task: request.conversation.task.clone(),
            plugin: OnceLock::new(),
            is_running: AtomicBool::new(false),
            cancelled: Notify::new(),
            is_cancelled: AtomicBool::new(false),
        });
        registry.calls.lock().insert(call.id, call.clone());
        if is_recorded {
            registry.emit(Event::CallBegan(&call));
        }
        Registration {
            registry,
            call,
            arguments: &request.arguments,
            outcome: Outcome::Cancelled,
            cause: None,
        }
    }
}

/// Removes its call from the registry and records it when dropped, so that a call whose future is
/// dropped is recorded too.
pub(crate) struct Registration<'a> {
    registry: &'a Registry,
    pub call: Arc<Call>,
    arguments: &'a Value,
    outcome: Outcome,
    cause: Option<String>,
}

impl Registration<'_> {
    pub fn finish(mut self, result: Result<&Output, &CallError>) {
        self.outcome = match result {
            Ok(output) if output.is_error() => Outcome::Error,
            Ok(output) if output.is_input_required() => Outcome::InputRequired,
            Ok(_) => Outcome::Ok,
            Err(CallError::Unknown(_)) => Outcome::Unknown,
            Err(CallError::InvalidArguments(_)) => Outcome::Invalid,
            Err(CallError::Refused(_)) => Outcome::Refused,
            Err(CallError::Relayed(_)) => Outcome::Error,
            Err(CallError::Failed(_)) if self.call.is_cancelled.load(Relaxed) => Outcome::Cancelled,
            Err(CallError::Failed(_)) => Outcome::Failed,
        };
        if self.outcome.is_error() {
            self.cause = result.map_or_else(|it| Some(it.to_string()), Output::first_text);
        }
        if let (Outcome::Cancelled, Some(task)) = (self.outcome, &self.call.task) {
            task.note_cancellation();
        }
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let (call, outcome) = (&self.call, self.outcome);
        self.registry.calls.lock().remove(&call.id);
        if !call.is_recorded {
            return;
        }
        let duration = call.started.elapsed();
        if call.kind == Kind::Tool {
            // A caller can make up any number of names, so those that no plugin has share a label.
            let is_made_up = outcome == Outcome::Unknown
                || outcome == Outcome::Refused && call.plugin_name().is_none();
            let label = if is_made_up {
                metrics::OTHER
            } else {
                &call.name
            };
            metrics::count_call(label, outcome.is_error(), duration);
        }
        self.registry.emit(Event::CallEnded(&EndedCall {
            call,
            arguments: self.arguments,
            outcome,
            cause: self.cause.as_deref(),
            duration,
        }));
    }
}
