//! What serde_json leaves to its caller.

mod budget;
mod object;

pub use budget::Budget;
pub use object::Object;
