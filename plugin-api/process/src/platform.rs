//! Chooses between Linux's own calls and the portable back end, which needs only POSIX.
//!
//! The host and every plugin ask here, so that they agree. Where a call of Linux turns out to be
//! missing or forbidden, its caller takes the portable way for that one job.

use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

/// The variable that forces the portable back end, unless it is empty or `0`.
pub const SWITCH: &str = "BX_PORTABLE";

static IS_FORCED: LazyLock<bool> =
    LazyLock::new(|| env::var_os(SWITCH).is_some_and(|value| !value.is_empty() && value != "0"));

/// Whether to make no call that only Linux has.
pub fn is_portable() -> bool {
    !cfg!(target_os = "linux") || *IS_FORCED
}

/// Whether `/proc/self` may be used.
pub fn has_proc() -> bool {
    static HAS_PROC: LazyLock<bool> =
        LazyLock::new(|| !is_portable() && fs::read_link("/proc/self").is_ok());
    *HAS_PROC
}

/// Has `command` use the same back end as this process, even if its environment has been cleared.
pub fn pass_switch(command: &mut Command) {
    if *IS_FORCED {
        command.env(SWITCH, "1");
    }
}

/// Whether a reaper can adopt all that its command starts, and list it. Only the first call allocates.
pub fn has_exact_trees() -> bool {
    static LISTS_CHILDREN: LazyLock<bool> = LazyLock::new(|| {
        // If `/proc` shows another PID namespace, its ids are of no use here.
        let is_own = |id: std::path::PathBuf| id.as_os_str() == &*std::process::id().to_string();
        !is_portable()
            && fs::read_link("/proc/self").is_ok_and(is_own)
            && fs::metadata("/proc/thread-self/children").is_ok()
    });
    *LISTS_CHILDREN && crate::linux::has_subreapers()
}
