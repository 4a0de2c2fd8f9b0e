//! What the HTTP transport must know of the protocol.

use axum::http::{HeaderMap, HeaderValue};
use rmcp::model::{ClientRequest, ErrorCode, GetMeta, ProtocolVersion, RequestId};
use serde::Deserialize;

pub use super::stateless::{Served, serve_stateless};
use super::wire::{Payload, Rejection};

/// The id of the request that an error answers, where it is known.
pub type Id = Option<RequestId>;

pub const SESSION_HEADER: &str = "mcp-session-id";
pub(super) const REVISION_HEADER: &str = "mcp-protocol-version";

pub fn error_json(id: Id, code: i32, message: &str) -> String {
    Rejection::new(id, ErrorCode(code), message).to_json()
}

/// Whether the headers name a revision other than those that have sessions.
pub fn names_stateless_revision(headers: &HeaderMap) -> bool {
    let has_sessions = |name: &HeaderValue| {
        ProtocolVersion::KNOWN_VERSIONS
            .iter()
            .any(|known| known.has_initialize() && name == known.as_str())
    };
    headers
        .get(REVISION_HEADER)
        .is_some_and(|name| !has_sessions(name))
}

/// The `api_key` of a message's `clientInfo`, which the protocol's types have no place for.
pub fn api_key(message: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Message {
        params: Holder,
    }
    #[derive(Deserialize)]
    struct Holder {
        #[serde(rename = "clientInfo", alias = "io.modelcontextprotocol/clientInfo")]
        client: Option<Client>,
        #[serde(rename = "_meta")]
        meta: Option<Box<Holder>>,
    }
    #[derive(Deserialize)]
    struct Client {
        api_key: Option<String>,
    }

    memchr::memmem::find(message, b"api_key")?;
    let message = message.strip_prefix(b"\xef\xbb\xbf").unwrap_or(message);
    let params = serde_json::from_slice::<Message>(message).ok()?.params;
    params.client.or_else(|| params.meta?.client)?.api_key
}

impl Payload {
    fn single_request(&self) -> Option<(&RequestId, &ClientRequest)> {
        self.requests()
            .next()
            .filter(|_| matches!(self, Self::Single(_)))
    }

    pub fn id(&self) -> Id {
        match self {
            Self::Single(Err(rejection)) => rejection.id.clone(),
            _ => self.single_request().map(|(id, _)| id.clone()),
        }
    }

    /// The error for what is no message at all. A request with bad parameters is a message.
    pub fn malformation(&self) -> Option<String> {
        match self {
            Self::Single(Err(it)) if it.error.code != ErrorCode::INVALID_PARAMS => {
                Some(it.to_json())
            }
            _ => None,
        }
    }

    pub fn is_initialize(&self) -> bool {
        matches!(
            self.single_request(),
            Some((_, ClientRequest::InitializeRequest(_)))
        )
    }

    /// Whether it names its own revision, as each request does from 2026-07-28 on.
    pub fn is_stateless(&self) -> bool {
        self.single_request().is_some_and(|(_, request)| {
            matches!(request, ClientRequest::DiscoverRequest(_))
                || request.get_meta().protocol_version().is_some()
        })
    }

    pub fn needs_a_stream(&self) -> bool {
        matches!(
            self.single_request(),
            Some((_, ClientRequest::SubscriptionsListenRequest(_)))
        )
    }
}
