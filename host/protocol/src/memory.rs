//! One budget of memory for all requests and results in flight, on every transport.
//!
//! Each use may fill the budget only up to its own limit. So results, which can wait on disk
//! instead, never crowd out requests, and large requests never crowd out small ones.
//! Callers who are not authenticated have a budget of their own, so that they crowd out nobody else.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::share::{Account, Charge};

const LIMIT_FOR_STRANGERS: usize = 64 << 20;
pub(crate) const LIMIT_FOR_RESULTS: usize = 64 << 20;
pub(crate) const LIMIT_FOR_LARGE_REQUESTS: usize = 256 << 20;
const LIMIT_FOR_SMALL_REQUESTS: usize = 320 << 20;
/// The most memory that a small request takes.
pub(crate) const SMALL_REQUEST: usize = 256 << 10;
/// How long a large request waits for room, if it has an HTTP connection to itself.
const UPLOAD_WAIT: Duration = Duration::from_secs(5);
/// How long it waits on stdio, where every later message waits behind it.
const LINE_WAIT: Duration = Duration::from_millis(200);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub const OVER_BUDGET: &str =
    "The requests and results in flight already hold the limit of 256 MiB; try again";

static USED: AtomicUsize = AtomicUsize::new(0);
static USED_BY_STRANGERS: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
/// Whether the last large request found no room. The next ones then do not wait in vain too, which
/// on stdio would hold up every message behind them.
static IS_STALLED: AtomicBool = AtomicBool::new(false);

/// A part of the budget, which is given back when this is dropped.
#[derive(Default)]
pub struct Reservation {
    bytes: usize,
    is_upload: bool,
    is_for_stranger: bool,
    charge: Option<Charge>,
}

impl Reservation {
    /// An empty reservation for the body of a POST. A stranger is a caller who is not authenticated.
    pub fn for_upload(is_for_stranger: bool) -> Self {
        Self {
            bytes: 0,
            is_upload: true,
            is_for_stranger,
            charge: None,
        }
    }

    /// Counts it against a plugin's share too, if that has room.
    pub(crate) fn try_charge(&mut self, account: Account) -> bool {
        self.charge = account.try_charge(self.bytes);
        self.charge.is_some()
    }

    /// Grows to `bytes` for a request, if the budget has room.
    pub fn try_grow_to(&mut self, bytes: usize) -> bool {
        let limit = match bytes {
            _ if self.is_for_stranger => LIMIT_FOR_STRANGERS,
            0..=SMALL_REQUEST => LIMIT_FOR_SMALL_REQUESTS,
            _ => LIMIT_FOR_LARGE_REQUESTS,
        };
        self.grow_within(bytes, limit)
    }

    /// Does the same, but waits a while for room, unless it is for a stranger.
    pub(crate) async fn grow_to(&mut self, bytes: usize) -> bool {
        let started = Instant::now();
        let max_wait = if self.is_upload {
            UPLOAD_WAIT
        } else {
            LINE_WAIT
        };
        while !self.try_grow_to(bytes) {
            if self.is_for_stranger || IS_STALLED.load(Relaxed) {
                return false;
            }
            sleep(RETRY_INTERVAL).await;
            IS_STALLED.fetch_or(started.elapsed() >= max_wait, Relaxed);
        }
        IS_STALLED.store(false, Relaxed);
        true
    }

    pub(crate) fn grow_within(&mut self, bytes: usize, limit: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let add = |used: usize| Some(used + more).filter(|total| more == 0 || *total <= limit);
        let Ok(used) = self.counter().fetch_update(Relaxed, Relaxed, add) else {
            return false;
        };
        PEAK.fetch_max(used + more, Relaxed);
        self.bytes += more;
        true
    }

    fn counter(&self) -> &'static AtomicUsize {
        match self.is_for_stranger {
            true => &USED_BY_STRANGERS,
            false => &USED,
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.counter().fetch_sub(self.bytes, Relaxed);
        }
    }
}

/// How far the use of the budget has fallen from its peak since this was last called.
pub fn take_freed() -> usize {
    let used = USED.load(Relaxed);
    PEAK.swap(used, Relaxed).saturating_sub(used)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_use_up_only_their_own_budget() {
        let strangers = (0..).map_while(|_| {
            let mut upload = Reservation::for_upload(true);
            upload.try_grow_to(64 << 10).then_some(upload)
        });
        let strangers: Vec<_> = strangers.collect();
        assert_eq!(strangers.len(), LIMIT_FOR_STRANGERS / (64 << 10));
        assert!(Reservation::default().try_grow_to(1 << 20));
    }
}
