//! Starting, feeding and signalling commands. Knows nothing of tools or callers.

mod channel;
mod reaper;
pub mod signal;
mod tree;

pub use channel::{Channel, Input};
pub use reaper::{Reaper, Report};
