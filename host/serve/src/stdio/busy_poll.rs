//! Keeps the thread awake for the moment that a small call takes.
//!
//! Waking a core that has gone idle takes about as long as a worker needs to read a small file.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use tokio::task::{self, JoinHandle};

/// The most CPU time that this adds to a slow call.
const LIMIT: Duration = Duration::from_micros(200);

/// With one core, polling would only keep the worker waiting.
static HAS_SPARE_CORE: LazyLock<bool> =
    LazyLock::new(|| thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

#[derive(Default)]
pub struct BusyPoll(Option<JoinHandle<()>>);

impl BusyPoll {
    /// Polls until `call` ends or the limit passes. It does nothing while it polls for another call.
    pub fn during(&mut self, call: JoinHandle<()>) {
        if self.0.as_ref().is_none_or(JoinHandle::is_finished) {
            self.0 = Some(tokio::spawn(poll(call)));
        }
    }
}

async fn poll(call: JoinHandle<()>) {
    let started = Instant::now();
    loop {
        // The runtime runs its other tasks, and then asks the kernel for events without sleeping.
        task::yield_now().await;
        if call.is_finished() || started.elapsed() > LIMIT || !*HAS_SPARE_CORE {
            return;
        }
        // The kernel may have put the worker on this core.
        thread::yield_now();
    }
}
