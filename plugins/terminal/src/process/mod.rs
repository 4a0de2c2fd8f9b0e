//! A command's streams, signals and state. `bx_process` owns its processes.
//! Knows nothing of tools or callers.

mod activity;
mod channel;
pub mod signal;
#[cfg(target_os = "linux")]
mod threads;

pub use activity::{Activity, activity};
pub use channel::{Channel, Input, is_readable};
