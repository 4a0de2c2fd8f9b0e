//! Gathers one caller's calls between two updates of a console, in bounded memory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bx_core::{Call, Caller, EndedCall, Event, Observer, Registry};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

/// An update lists this many of the newest calls that ended, and of the oldest that have not.
const MAX_LISTED: usize = 100;
const MAX_CAUSE_BYTES: usize = 300;

pub struct Calls {
    caller: Arc<Caller>,
    ended: Mutex<Batch>,
    pub changed: Notify,
}

/// The counts include the calls that the list had no room for.
#[derive(Default)]
struct Batch {
    newest: VecDeque<Row>,
    errors: u64,
    /// How many calls took about so many microseconds.
    durations: BTreeMap<u64, u64>,
}

#[derive(Serialize)]
struct Row {
    id: u64,
    kind: String,
    name: String,
    plugin: Option<String>,
    /// An outcome, or else `running` or `waiting`.
    state: &'static str,
    ms: f64,
    cause: Option<String>,
}

impl Row {
    fn new(call: &Call, state: &'static str, duration: Duration) -> Self {
        Self {
            id: call.id,
            kind: call.kind.to_string(),
            name: call.name.clone(),
            plugin: call.plugin_name().map(String::from),
            state,
            ms: duration.as_secs_f64() * 1000.0,
            cause: None,
        }
    }
}

impl Calls {
    pub fn new(caller: Arc<Caller>) -> Arc<Self> {
        Arc::new(Self {
            caller,
            ended: Mutex::default(),
            changed: Notify::new(),
        })
    }

    /// The calls that are open now, and those that have ended since the last update.
    pub fn take_update(&self, registry: &Registry) -> Value {
        let ended = std::mem::take(&mut *self.ended.lock());
        let mut open = registry.calls_by(&self.caller);
        open.sort_unstable_by_key(|call| call.id);
        let listed = open.iter().take(MAX_LISTED).map(|call| {
            let state = if call.is_running() {
                "running"
            } else {
                "waiting"
            };
            Row::new(call, state, call.started.elapsed())
        });
        json!({
            "open": Vec::from_iter(listed),
            "open_count": open.len(),
            "ended": ended.newest,
            "errors": ended.errors,
            "durations": Vec::from_iter(ended.durations),
        })
    }

    fn add(&self, ended: &EndedCall<'_>) {
        let clip = |cause: &str| cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].to_owned();
        let row = Row {
            cause: ended.cause.map(clip),
            ..Row::new(ended.call, ended.outcome.name(), ended.duration)
        };
        let mut batch = self.ended.lock();
        batch.errors += u64::from(ended.outcome.is_error());
        *batch.durations.entry(bucket(ended.duration)).or_default() += 1;
        if batch.newest.len() == MAX_LISTED {
            batch.newest.pop_front();
        }
        batch.newest.push_back(row);
    }
}

/// Microseconds, cut to two significant digits.
fn bucket(duration: Duration) -> u64 {
    let micros = u64::try_from(duration.as_micros())
        .unwrap_or(u64::MAX)
        .max(1);
    micros - micros % 10_u64.pow(micros.ilog10().saturating_sub(1))
}

impl Observer for Calls {
    fn observe(&self, event: Event<'_>) {
        let is_own = |call: &Call| call.caller.id() == self.caller.id();
        match event {
            Event::CallBegan(call) if is_own(call) => {}
            Event::CallEnded(ended) if is_own(ended.call) => self.add(ended),
            _ => return,
        }
        self.changed.notify_one();
    }
}
