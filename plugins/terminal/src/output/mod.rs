//! Keeping a command's output and turning it into text. Knows nothing of processes.

mod excerpt;
mod screen;
mod transcript;

pub use excerpt::{Excerpt, one_line};
pub use screen::render;
pub use transcript::Transcript;
