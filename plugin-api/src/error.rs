use std::fmt;

use serde_json::Value;

/// A result whose error reaches the model in its own words.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call has no result. `?` makes one from anything that can be displayed.
///
/// It does not implement `Display` itself, as that would rule out the conversion; use
/// [`Error::message`].
///
/// ```
/// fn port(text: &str) -> bx_plugin::Result<u16> {
///     if text.is_empty() {
///         bx_plugin::bail!("give a port, such as {}", 8080);
///     }
///     Ok(text.parse()?)
/// }
///
/// assert_eq!(port("").unwrap_err().message(), "give a port, such as 8080");
/// ```
#[derive(Debug)]
pub struct Error(pub(crate) Cause);

#[derive(Debug)]
pub(crate) enum Cause {
    Failed(String),
    Settings(String),
    /// Holds the input-required result to send.
    InputRequired(Box<Value>),
}

impl Error {
    /// The text that the caller will read.
    pub fn message(&self) -> &str {
        match &self.0 {
            Cause::Failed(message) | Cause::Settings(message) => message,
            Cause::InputRequired(_) => "the client must be asked for input first",
        }
    }
}

impl<E: fmt::Display> From<E> for Error {
    fn from(error: E) -> Self {
        // The alternate form makes `anyhow` and its kin include their causes.
        Self(Cause::Failed(format!("{error:#}")))
    }
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($format:tt)+) => {
        return ::core::result::Result::Err($crate::Error::from(::std::format!($($format)+)))
    };
}
