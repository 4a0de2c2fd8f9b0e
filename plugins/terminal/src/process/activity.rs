//! Whether a command waits for input. Only Linux can tell, so elsewhere the caller must guess.

use bx_process::ProcessTree;

use super::Input;

/// What a command is doing about its input.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    not(target_os = "linux"),
    allow(dead_code, reason = "only Linux knows")
)]
pub enum Activity {
    /// It can do nothing more until input comes.
    Blocked,
    /// It sleeps until input comes or something else happens, as Node's event loop and `ssh` do.
    Listening,
    /// It may be waiting: it listens while it also computes, or it cannot be inspected, like `sudo`.
    Unknown,
    /// Nothing is waiting for the input.
    Busy,
}

pub fn activity(processes: &ProcessTree, input: &Input) -> Activity {
    #[cfg(target_os = "linux")]
    if bx_process::platform::has_exact_trees()
        && let Ok(name) = input.name()
    {
        return super::threads::activity(processes.process_ids(), &name);
    }
    let _ = (processes, input);
    Activity::Unknown
}
