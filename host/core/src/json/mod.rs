//! Checks on JSON that serde_json leaves to its caller.

mod budget;
mod object;

pub use budget::{Budget, LimitError};
pub use object::Object;
