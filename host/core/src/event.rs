//! One stream of what happens in this process. The log, the audit file, the exporter of spans and
//! the console all read it.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;

use crate::{Call, Registry};

/// It borrows all that it says, so an event that nobody keeps costs no allocation. Its text is not
/// redacted.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    CallBegan(&'a Arc<Call>),
    CallEnded(&'a EndedCall<'a>),
    /// A request was turned away before it became a call, as with a wrong key.
    Refused {
        peer: Option<IpAddr>,
        cause: &'a str,
    },
    Plugin {
        name: &'a str,
        work_dir: &'a Path,
        /// `reloaded`, `added`, `removed`, `failed` or `crashed`.
        change: &'static str,
        cause: Option<&'a str>,
    },
    Key {
        name: &'a str,
        id: &'a str,
        /// `added`, `changed`, `rotated`, `revoked` or `expired`.
        change: &'static str,
    },
    /// The settings were read again. With an `error`, the old ones stay.
    Settings {
        /// The keys whose values differ, without those values.
        changed: &'a [String],
        error: Option<&'a str>,
    },
}

pub struct EndedCall<'a> {
    pub call: &'a Arc<Call>,
    /// As the client sent them.
    pub arguments: &'a Value,
    pub outcome: Outcome,
    /// What went wrong, at any length.
    pub cause: Option<&'a str>,
    pub duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    InputRequired,
    /// The plugin answered with an error.
    Error,
    /// The plugin crashed, timed out or sent a bad result.
    Failed,
    Invalid,
    Unknown,
    /// The caller was over the rate limit, or the call could not be recorded.
    Refused,
    Cancelled,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::InputRequired => "input_required",
            Self::Error => "error",
            Self::Failed => "failed",
            Self::Invalid => "invalid",
            Self::Unknown => "unknown",
            Self::Refused => "refused",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn is_error(self) -> bool {
        !matches!(self, Self::Ok | Self::InputRequired | Self::Cancelled)
    }
}

/// Resolves when calls may run again, or with the reason why they may not.
pub type CatchUp = BoxFuture<'static, Result<(), String>>;

pub trait Observer: Send + Sync {
    /// Runs on the thread that emits the event. It must be quick, and must neither emit events nor
    /// add or remove an observer.
    fn observe(&self, event: Event<'_>);

    /// An observer that may lose no event returns a future while it is behind. New calls wait for it.
    fn catch_up(&self) -> Option<CatchUp> {
        None
    }

    /// Whether calls need a [`Span`](crate::Span) for this observer.
    fn needs_spans(&self) -> bool {
        false
    }
}

/// Removes its observer when dropped. No event reaches the observer after that.
#[must_use]
pub struct Subscription {
    registry: Arc<Registry>,
    observer: Arc<dyn Observer>,
}

impl Registry {
    pub fn subscribe(self: &Arc<Self>, observer: Arc<dyn Observer>) -> Subscription {
        self.observers.write().push(observer.clone());
        let registry = self.clone();
        Subscription { registry, observer }
    }

    pub fn emit(&self, event: Event<'_>) {
        for observer in self.observers.read().iter() {
            observer.observe(event);
        }
    }

    pub(crate) fn catch_up(&self) -> Option<CatchUp> {
        self.observers.read().iter().find_map(|it| it.catch_up())
    }

    pub fn needs_spans(&self) -> bool {
        self.observers.read().iter().any(|it| it.needs_spans())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let is_other = |it: &Arc<dyn Observer>| !Arc::ptr_eq(it, &self.observer);
        self.registry.observers.write().retain(is_other);
    }
}
