//! The error type of handlers and of `setup`.

use serde_json::Value;

/// The result of a handler. An error's message is sent to the model unchanged.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a failed call. `?` converts other errors into it.
///
/// With the feature `error-causes`, those are text, any `std::error::Error`, `Box<dyn Error>` and
/// `anyhow::Error`, and the message ends with the error's causes. Without it, they are all types that
/// implement `Display`, and the causes are lost. One conversion cannot do both in stable Rust.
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
    /// This holds the schema that the plugin declared for them, with which the host names every fault.
    Settings(String, Option<Box<Value>>),
    /// The handler stopped to ask the client a question. This holds the result to send.
    InputRequired(Box<Value>),
}

impl Error {
    /// The text that the caller will read.
    pub fn message(&self) -> &str {
        match &self.0 {
            ErrorKind::Failed(message) | ErrorKind::Settings(message, _) => message,
            ErrorKind::InputRequired(_) => "the client must be asked for input first",
        }
    }
}

#[cfg(feature = "error-causes")]
impl<'e, E: Into<Box<dyn std::error::Error + 'e>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self(ErrorKind::Failed(with_causes(&*error.into())))
    }
}

#[cfg(feature = "error-causes")]
fn with_causes(error: &dyn std::error::Error) -> String {
    /// A chain of causes can be a cycle.
    const MAX_CAUSES: usize = 32;
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |it| it.source()).take(MAX_CAUSES) {
        // Many errors already quote their cause.
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}

#[cfg(not(feature = "error-causes"))]
impl<E: std::fmt::Display> From<E> for Error {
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
