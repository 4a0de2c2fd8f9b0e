//! Keeping a command's output and turning it into text. Knows nothing of processes.

mod echo;
mod excerpt;
mod filter;
mod plain;
mod screen;
mod transcript;

pub use echo::Echo;
pub use excerpt::{Excerpt, one_line};
pub use plain::render;
pub use screen::{COLUMNS, ROWS, Screen};
pub use transcript::Transcript;
