//! Owns a child process and everything that it starts.
//!
//! Each command runs below a small process of its own, the [`Reaper`]. The reaper is a child
//! subreaper, so whatever the command starts stays below it, even after `setsid` or a double fork.
//! That makes "the command's processes" an exact set, and the reaper kills that set when its owner
//! drops the [`ProcessTree`] or dies. No process outside the set is ever signalled, even if it has
//! been given the id of one that was inside.
//!
//! On the [portable back end](platform) the set is the reaper's session, so a process that calls
//! `setsid` leaves it, and runs on.
//!
//! ```
//! use std::process::Command;
//! use std::time::Duration;
//!
//! let mut command = Command::new("sh");
//! command.args(["-c", "sleep 600 & exit 3"]);
//! let mut tree = bx_process::ProcessTree::spawn(command)?;
//! let status = tree.wait_timeout(Duration::from_secs(60))?;
//! assert_eq!(status.and_then(|status| status.code()), Some(3));
//! drop(tree); // This ends `sleep`.
//! # std::io::Result::Ok(())
//! ```
//!
//! The host and the plugin kit both use this crate. It must not know about plugins, MCP or any
//! async runtime.
#![warn(missing_docs)]

mod children;
mod descendants;
pub mod descriptors;
mod linux;
pub mod orphans;
pub mod platform;
mod reaper;
mod session;
mod signals;
mod spawn;
mod subtree;
#[cfg(test)]
mod tests;
mod tree;

use std::process::ExitStatus;

pub use reaper::{Reaper, ReaperEvent};
pub use rustix::process::Signal;
pub use spawn::SpawnOptions;
pub use subtree::Subtree;
pub use tree::{CommandExit, ExitWatcher, ProcessTree};

/// Says how a process ended, such as `exited with status 3` or `was killed by signal 11 (SIGSEGV)`.
pub fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with status {code}"),
        // The standard library knows the signals' names, and prints `signal: 11 (SIGSEGV)`.
        None => format!("was killed by {}", status.to_string().replacen(':', "", 1)),
    }
}
