//! Why a plugin did not load, or did not answer.

/// The cause speaks of the plugin as "it", as in "it was killed by signal 11".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct PluginError {
    pub cause: String,
    pub kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The plugin is broken.
    Plugin,
    /// The user's settings are wrong. This stops a server that is starting.
    Config,
    /// The plugin needs settings that the user has not given. It is left out, and the server starts.
    MissingSettings,
    /// The system got in the way, as with a kill or a lack of descriptors. Another try may work.
    System,
    /// The file is a helper module, and not a broken plugin.
    NotAPlugin,
    /// The user has turned the plugin off, so no earlier version stays.
    Disabled,
    /// The user asked for limits where they have no effect. No version of the server runs without them.
    MisplacedLimits,
    /// A remote server did not answer. It is tried again until it does.
    Unreachable,
    /// A remote server wants the user to run `plugin login`. It is tried again once they have.
    SignIn,
}

impl ErrorKind {
    pub(crate) fn because(self, cause: impl Into<String>) -> PluginError {
        let cause = crate::secrets::redact(&cause.into()).into_owned();
        PluginError { cause, kind: self }
    }
}

impl PluginError {
    pub(crate) fn unreadable(error: std::io::Error) -> Self {
        format!("it cannot be read: {error}").into()
    }
}

impl From<String> for PluginError {
    fn from(cause: String) -> Self {
        ErrorKind::Plugin.because(cause)
    }
}

/// Runs `work` on a thread where it may block.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, PluginError> + Send + 'static,
) -> Result<T, PluginError> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| ErrorKind::System.because(error.to_string()))?
}
