//! Syntax trees. A text search picks the files to parse, so there is no index to go stale.

mod definitions;
mod errors;
mod language;
mod lines;
pub mod mentions;
mod name;
pub mod search;
mod shapes;
pub mod show;
mod source;
pub mod splice;

pub use definitions::Definition;
pub use errors::SyntaxError;
pub use language::{Kind, Language, SUPPORTED};
pub use lines::Lines;
pub use name::Symbol;
pub use source::Source;
