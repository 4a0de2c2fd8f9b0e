//! The error type of handlers and of `setup`.

use std::fmt;

use serde_json::Value;

/// The result of a handler. An error's message is sent to the model unchanged.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a failed call. `?` converts any type that implements `Display` into it.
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
pub struct Error(pub(crate) ErrorKind);

#[derive(Debug)]
pub(crate) enum ErrorKind {
    Failed(String),
    /// The user's settings are invalid, which the host reports differently from a plugin's fault.
    Settings(String),
    /// The handler stopped to ask the client a question. This holds the result to send.
    InputRequired(Box<Value>),
}

impl Error {
    /// The text that the caller will read.
    pub fn message(&self) -> &str {
        match &self.0 {
            ErrorKind::Failed(message) | ErrorKind::Settings(message) => message,
            ErrorKind::InputRequired(_) => "the client must be asked for input first",
        }
    }
}

impl<E: fmt::Display> From<E> for Error {
    fn from(error: E) -> Self {
        // The alternate form makes `anyhow` and similar errors include their causes.
        Self(ErrorKind::Failed(format!("{error:#}")))
    }
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($format:tt)+) => {
        return ::core::result::Result::Err($crate::Error::from(::std::format!($($format)+)))
    };
}
