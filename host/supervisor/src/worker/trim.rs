//! Returns the memory that calls have freed to the system, soon after they end.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

/// Under steady load memory is trimmed this often, and in an idle worker never.
const DELAY: Duration = Duration::from_secs(2);

static IS_SCHEDULED: AtomicBool = AtomicBool::new(false);

/// Call it after each call. It costs one atomic load while a trim is already scheduled.
pub fn schedule() {
    if IS_SCHEDULED.load(Relaxed) || IS_SCHEDULED.swap(true, Relaxed) {
        return;
    }
    let trim = || {
        thread::sleep(DELAY);
        IS_SCHEDULED.store(false, Relaxed);
        bx_os::release_free_memory();
    };
    if thread::Builder::new().spawn(trim).is_err() {
        IS_SCHEDULED.store(false, Relaxed);
    }
}
