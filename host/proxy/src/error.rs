//! Why a request was not passed on.

use std::fmt;

/// It prints as whole sentences, which name the host but no more of the URL.
#[derive(Debug)]
pub enum ProxyError {
    /// The plugin's limits forbid the host.
    Denied(String),
    /// The host is allowed, but cannot be reached.
    Unreachable(String),
}

impl ProxyError {
    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Denied(_))
    }
}

impl fmt::Display for ProxyError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Denied(text) | Self::Unreachable(text)) = self;
        formatter.write_str(text)
    }
}

impl std::error::Error for ProxyError {}
