//! Bounds the results that a worker holds, since calls can make them faster than the host reads them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::frame::{self, Kind, MAX_RESULT};

const MAX_UNSENT: usize = 2 * MAX_RESULT;
/// A result up to this size never waits. The limit on running calls bounds their number.
const SMALL_RESULT: usize = 32 << 10;
/// How often a thread that waits looks whether its call was cancelled.
const POLL: Duration = Duration::from_millis(100);

static UNSENT: Mutex<usize> = Mutex::new(0);
static SENT: Condvar = Condvar::new();

/// The frame of a result, which counts as unsent until it is dropped.
pub struct ResultFrame {
    pub bytes: Vec<u8>,
    counted: usize,
}

impl ResultFrame {
    /// Waits for room before it copies a large result.
    pub fn new(id: u64, json: &[u8], cancelled: &AtomicBool) -> Result<Self, String> {
        let (size, limit) = (json.len(), MAX_RESULT >> 20);
        if size > MAX_RESULT {
            return Err(format!(
                "its result of {size} bytes is over the limit of {limit} MiB"
            ));
        }
        let counted = if size > SMALL_RESULT { size } else { 0 };
        if counted > 0 {
            let mut unsent = UNSENT.lock();
            while *unsent + counted > MAX_UNSENT {
                if cancelled.load(Relaxed) {
                    return Err("it was cancelled".into());
                }
                SENT.wait_for(&mut unsent, POLL);
            }
            *unsent += counted;
        }
        let bytes = frame::encode(Kind::Result, id, json);
        Ok(Self { bytes, counted })
    }
}

impl Drop for ResultFrame {
    fn drop(&mut self) {
        if self.counted > 0 {
            self.bytes = Vec::new();
            *UNSENT.lock() -= self.counted;
            SENT.notify_all();
        }
    }
}
