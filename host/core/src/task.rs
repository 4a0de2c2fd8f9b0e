//! What the core knows of a task, which is a call that its client has stopped waiting for.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

/// Goes with a request that may become a task. Once it has, all its rounds of questions share the
/// task's time limit, in place of each having a call's.
pub struct TaskMark {
    pub timeout: Duration,
    began: OnceLock<Instant>,
    is_cancelled: AtomicBool,
}

impl TaskMark {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            began: OnceLock::new(),
            is_cancelled: AtomicBool::new(false),
        }
    }

    /// Makes the request a task.
    pub fn begin(&self) {
        self.began.get_or_init(Instant::now);
    }

    /// `None` while the request is not a task.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.timeout.saturating_sub(self.began.get()?.elapsed()))
    }

    /// Whether its call was cancelled through the registry.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    pub(crate) fn note_cancellation(&self) {
        self.is_cancelled.store(true, Relaxed);
    }
}
