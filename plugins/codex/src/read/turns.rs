//! Limits how many large reads run at once, so that memory does not grow with the number of calls.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use bx_plugin::{Context, Result};

/// How often a thread that waits looks whether its call was cancelled.
const POLL: Duration = Duration::from_millis(50);

/// Images, PDFs and notebooks, each of which is loaded whole and grows as it is decoded.
pub static DOCUMENTS: Turns = Turns::new(2);
/// Reads of over [`LARGE_TEXT_BYTES`] of text files, each of which takes a few megabytes.
pub static LARGE_TEXTS: Turns = Turns::new(8);
pub const LARGE_TEXT_BYTES: u64 = 128 << 10;

/// A semaphore whose wait can be cancelled.
pub struct Turns {
    free: Mutex<usize>,
    released: Condvar,
}

/// It ends when it is dropped.
pub struct Turn(&'static Turns);

impl Turns {
    const fn new(count: usize) -> Self {
        Self {
            free: Mutex::new(count),
            released: Condvar::new(),
        }
    }

    pub fn wait(&'static self, context: &Context) -> Result<Turn> {
        loop {
            context.check_cancelled()?;
            let free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
            let waited = (self.released).wait_timeout_while(free, POLL, |free| *free == 0);
            let (mut free, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if *free > 0 {
                *free -= 1;
                return Ok(Turn(self));
            }
        }
    }

    /// Takes a turn for the rest of the call. Large results would otherwise pile up on their way out.
    pub fn take_until_sent(&'static self, context: &Context) -> Result<()> {
        context.keep_until_sent(self.wait(context)?);
        Ok(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *self.0.free.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.0.released.notify_one();
    }
}
