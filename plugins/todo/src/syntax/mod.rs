//! Tells comments and docstrings from code and strings. It knows nothing of markers or tools.

mod languages;
mod lexer;
mod literals;
mod place;
mod rule;
mod table;

pub use languages::Language;
pub use lexer::comments;

/// Whether the byte can be part of an ASCII identifier.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
