use std::io;
use std::sync::Arc;

use reqwest::StatusCode;
use rmcp::model::ErrorData;
use rmcp::service::{ClientInitializeError, ServiceError};

use crate::oauth::LoginError;
use crate::transport::Monitor;

/// Why a request to a server failed.
///
/// Its `Display` holds no URL, header or text from the server, since those may hold secrets.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the command was not found")]
    CommandNotFound,
    #[error("the command could not be started: {0}")]
    Spawn(Arc<io::Error>),
    #[error("the server gave no answer")]
    OutputClosed,
    #[error("a header is not valid in HTTP")]
    InvalidHeader,
    #[error("cannot connect")]
    Connect {
        cause: String,
        is_https: bool,
        /// Whether it failed before any of the request was sent.
        is_unsent: bool,
    },
    #[error("the server answered HTTP {0}")]
    HttpStatus(StatusCode),
    #[error("the server asks for an OAuth sign-in (HTTP 401)")]
    SignInRequired,
    /// A relay's sign-in is missing or does not work.
    #[error("{0}")]
    Login(LoginError),
    #[error("the server names an endpoint on another origin")]
    ForeignEndpoint,
    #[error("the answer broke off or is garbled")]
    BrokenResponse,
    #[error("the response ended without an MCP answer")]
    EmptyResponse,
    #[error("the answer is not JSON-RPC")]
    NotJsonRpc,
    #[error("the server sent over 16 MiB")]
    TooMuchData,
    #[error("the server speaks no revision of MCP that bx-mcp knows")]
    UnknownRevision,
    #[error("the answer to `{0}` is not what MCP describes")]
    InvalidResult(&'static str),
    #[error("`{}` got error {}", .0, .1.code.0)]
    Rpc(&'static str, Box<ErrorData>),
}

impl ClientError {
    /// What the server or a library said of the failure. It may hold secrets.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Rpc(_, error) => Some(&error.message),
            Self::Connect { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub(crate) fn of_handshake(error: ClientInitializeError, monitor: &Monitor) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => Self::Rpc("initialize", error.into()),
            ClientInitializeError::NoCompatibleProtocolVersion { .. } => Self::UnknownRevision,
            ClientInitializeError::TransportError { .. }
            | ClientInitializeError::ConnectionClosed(_) => monitor.take_error(),
            _ => Self::InvalidResult("initialize"),
        }
    }

    pub(crate) fn of_request(method: &'static str, error: ServiceError, monitor: &Monitor) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Rpc(method, error.into()),
            ServiceError::TransportSend(_) | ServiceError::TransportClosed => monitor.take_error(),
            _ => Self::InvalidResult(method),
        }
    }

    /// The specification names these statuses as signs of a server of an older or newer kind.
    pub(crate) fn suggests_other_protocol(&self) -> bool {
        matches!(self, Self::HttpStatus(status) if matches!(status.as_u16(), 400 | 404 | 405))
    }
}

impl From<reqwest::Error> for ClientError {
    fn from(error: reqwest::Error) -> Self {
        let is_https = error.url().is_some_and(|url| url.scheme() == "https");
        let is_unsent = error.is_connect();
        let error: &dyn std::error::Error = &error.without_url();
        let root = std::iter::successors(Some(error), |&error| error.source()).last();
        let cause = root.unwrap_or(error).to_string();
        Self::Connect {
            cause,
            is_https,
            is_unsent,
        }
    }
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::CommandNotFound,
            _ => Self::Spawn(Arc::new(error)),
        }
    }
}
