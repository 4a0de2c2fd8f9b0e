//! Starting, feeding and signalling commands. Knows nothing of tools or callers.

mod activity;
mod channel;
mod reaper;
pub mod signal;
mod tree;

pub use activity::{Activity, activity};
pub use channel::{Channel, Input, is_readable};
pub use reaper::{Reaper, Report};
