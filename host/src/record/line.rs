//! The lines of the audit file. They are a stored format: a release may add keys and events, and
//! must raise the version to change any.

use std::io::Write;
use std::sync::LazyLock;

use bx_core::{EndedCall, Event, Kind};
use jiff::Timestamp;
use serde::Serialize;

use super::scrub;

const VERSION: u32 = 1;
const MAX_CAUSE: usize = 512;

/// A JSON object that is being written. Its keys need no escaping.
pub struct Line(Vec<u8>);

impl Line {
    pub fn new(event: &str) -> Self {
        let (mut text, time) = (Vec::with_capacity(512), Timestamp::now());
        let _ = write!(text, r#"{{"v":{VERSION},"time":"{time:.3}""#);
        Self(text).with("event", event)
    }

    pub fn start() -> Self {
        Self::new("start").with("version", env!("CARGO_PKG_VERSION"))
    }

    /// With no `cause`, the server itself is stopping.
    pub fn stop(cause: Option<&str>) -> Self {
        Self::new("stop").with_some("cause", cause)
    }

    /// `None` for an event that has no line.
    pub fn of(event: Event<'_>) -> Option<Self> {
        let scrubbed = |cause| scrub::text(cause, MAX_CAUSE);
        Some(match event {
            Event::CallBegan(_) => return None,
            Event::CallEnded(ended) => Self::of_call(ended),
            Event::Refused { peer, cause } => Self::new("refused")
                .with_some("peer", peer)
                .with("cause", scrub::own_text(cause, MAX_CAUSE)),
            Event::Plugin {
                name,
                work_dir,
                change,
                cause,
            } => Self::new("plugin")
                .with("plugin", name)
                .with("work_dir", work_dir.to_string_lossy())
                .with("change", change)
                .with_some("cause", cause.map(scrubbed)),
            Event::Key { name, id, change } => Self::new("key")
                .with("caller", name)
                .with("caller_id", id)
                .with("change", change),
            Event::Settings { changed, error } => Self::new("settings")
                .with("changed", changed)
                .with_some("cause", error.map(scrubbed)),
        })
    }

    fn of_call(ended: &EndedCall<'_>) -> Self {
        let call = ended.call;
        let kind = match call.kind {
            Kind::Tool => "tool",
            Kind::Prompt => "prompt",
            Kind::Resource | Kind::ResourceTemplate => "resource",
        };
        Self::new("call")
            .with("caller", call.caller.name())
            .with_some("caller_id", call.caller.id())
            .with("work_dir", call.work_dir.to_string_lossy())
            .with_some("plugin", call.plugin_name())
            .with(kind, scrub::name(call))
            .with("arguments", scrub::arguments(ended.arguments))
            .with("outcome", ended.outcome.name())
            .with("ms", ended.duration.as_micros() as f64 / 1000.0)
            .with_some("cause", scrub::cause(ended, MAX_CAUSE))
            .with_some("task", call.is_task().then_some(true))
            .with_some("trace_id", call.trace_id().map(|id| format!("{id:032x}")))
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        for part in [",\"", key, "\":"] {
            self.0.extend_from_slice(part.as_bytes());
        }
        // Text, numbers and JSON values always serialize, and a `Vec` takes every write.
        let _ = serde_json::to_writer(&mut self.0, &value);
        self
    }

    fn with_some(self, key: &str, value: Option<impl Serialize>) -> Self {
        value.into_iter().fold(self, |line, it| line.with(key, it))
    }

    pub fn finish(self) -> Vec<u8> {
        // Several servers can share a file. Asking for the id is a system call.
        static PID: LazyLock<u32> = LazyLock::new(std::process::id);
        let mut text = self.with("pid", *PID).0;
        text.extend_from_slice(b"}\n");
        text
    }
}
