//! One budget of memory for all requests and results in flight, on every transport.
//!
//! Each use may fill the budget only up to its own limit. So results, which can wait on disk
//! instead, never crowd out requests, and large requests never crowd out small ones.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep};

pub(crate) const LIMIT_FOR_RESULTS: usize = 64 << 20;
const LIMIT_FOR_LARGE_REQUESTS: usize = 256 << 20;
const LIMIT_FOR_SMALL_REQUESTS: usize = 320 << 20;
/// The most memory that a small request takes.
pub(crate) const SMALL_REQUEST: usize = 256 << 10;
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub const OVER_BUDGET: &str =
    "The requests and results in flight already hold the limit of 256 MiB; try again";

static USED: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// A part of the budget, which is given back when this is dropped.
#[derive(Default)]
pub struct Reservation(usize);

impl Reservation {
    /// Grows to `bytes` for a request, if the budget has room.
    pub fn try_grow_to(&mut self, bytes: usize) -> bool {
        let is_small = bytes <= SMALL_REQUEST;
        let limit = if is_small {
            LIMIT_FOR_SMALL_REQUESTS
        } else {
            LIMIT_FOR_LARGE_REQUESTS
        };
        self.grow_within(bytes, limit)
    }

    /// Does the same, waiting up to `patience` for room.
    pub(crate) async fn grow_to(&mut self, bytes: usize, patience: Duration) -> bool {
        let mut deadline = None;
        while !self.try_grow_to(bytes) {
            if *deadline.get_or_insert_with(|| Instant::now() + patience) <= Instant::now() {
                return false;
            }
            sleep(RETRY_INTERVAL).await;
        }
        true
    }

    pub(crate) fn grow_within(&mut self, bytes: usize, limit: usize) -> bool {
        let more = bytes.saturating_sub(self.0);
        let add = |used: usize| Some(used + more).filter(|total| *total <= limit);
        let Ok(used) = USED.fetch_update(Relaxed, Relaxed, add) else {
            return false;
        };
        PEAK.fetch_max(used + more, Relaxed);
        self.0 += more;
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        USED.fetch_sub(self.0, Relaxed);
    }
}

/// How far the use of the budget has fallen from its peak since this was last called.
pub fn take_freed() -> usize {
    let used = USED.load(Relaxed);
    PEAK.swap(used, Relaxed).saturating_sub(used)
}
