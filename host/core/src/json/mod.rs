//! Checks on JSON that serde_json leaves to its caller.

mod budget;
mod object;
mod surrogates;

pub use budget::{Budget, LimitError};
pub use object::Object;
pub use surrogates::replace_lone_surrogates;
