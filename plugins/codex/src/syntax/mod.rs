//! Syntax trees. A text search picks the files to parse, so there is no index to go stale.

mod budget;
mod damage;
mod definitions;
mod detect;
mod errors;
pub mod go;
mod language;
mod lines;
mod literals;
pub mod map;
pub mod mentions;
pub mod metavariables;
mod name;
pub mod pattern;
mod preprocessor;
pub mod query;
pub mod search;
mod shapes;
pub mod show;
mod source;
pub mod splice;
pub mod structural;
mod usage;
mod workarounds;

pub use damage::Doubt;
pub use definitions::Definition;
pub use errors::SyntaxError;
pub use language::{Kind, Language, SUPPORTED};
pub use lines::Lines;
pub use name::Symbol;
pub use source::Source;
