//! Checks on JSON that serde_json leaves to its caller.

mod object;
mod surrogates;

pub use bx_schema::{Budget, LimitError};
pub use object::Object;
pub use surrogates::replace_lone_surrogates;
