//! Notebooks, PDFs and images, as the codex tools show them to a model.
//!
//! Everything here works on bytes in memory, and knows nothing of paths or tools.

#![warn(missing_docs)]

mod format;
pub mod image;
pub mod notebook;
pub mod pdf;
mod selection;

pub use format::{Format, describe_binary};

/// An error is worded to follow a file's name, as in `a.png: is cut short`.
pub type Result<T> = std::result::Result<T, String>;

/// Asked now and then during long work, which ends with an error once it says yes.
pub type IsCancelled<'a> = &'a dyn Fn() -> bool;

/// The start of `text` that fits in `max_bytes`.
fn start_of(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
