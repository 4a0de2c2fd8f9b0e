//! What a request's URL and headers say.

use bx_protocol::{Revision, known_revision};
use hyper::header::{ACCEPT, AUTHORIZATION};
use hyper::http::request::Parts;

use crate::auth::Token;

pub const SESSION_HEADER: &str = "mcp-session-id";
pub const REVISION_HEADER: &str = "mcp-protocol-version";

pub struct Head {
    pub parts: Parts,
    pub is_local: bool,
    pub token: Option<Token>,
    pub session_id: Option<String>,
    /// Clients of legacy SSE name their session in the URL.
    pub names_session_in_url: bool,
    /// Whether the headers name a revision other than those that have sessions.
    pub names_stateless_revision: bool,
}

/// The revision that the headers name, if this server speaks it.
pub fn revision(parts: &Parts) -> Option<Revision> {
    known_revision(parts.headers.get(REVISION_HEADER)?.to_str().ok()?)
}

impl Head {
    /// With `strict_auth`, a token counts only in the `Authorization` header.
    pub fn new(parts: Parts, is_local: bool, strict_auth: bool) -> Self {
        let parameter = |name: &str| {
            let mut pairs = url::form_urlencoded::parse(parts.uri.query()?.as_bytes());
            Some(pairs.find(|(key, _)| key == name)?.1.into_owned())
        };
        let header = |name| Some(String::from_utf8_lossy(parts.headers.get(name)?.as_bytes()));
        let bearer = header(AUTHORIZATION.as_str()).and_then(|value| {
            let (scheme, token) = value.split_once(' ')?;
            Token::new(token).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
        });
        let names_stateless_revision = parts.headers.contains_key(REVISION_HEADER)
            && revision(&parts).is_none_or(|it| !it.has_initialize());
        let in_url = parameter("session_id");
        // A stateless request has no session, and so none of a session's rights.
        let in_header = header(SESSION_HEADER).filter(|_| !names_stateless_revision);
        let in_header = in_header.map(String::from);
        Self {
            is_local,
            token: bearer.or_else(|| Token::new(&parameter("api_key").filter(|_| !strict_auth)?)),
            names_session_in_url: in_url.is_some(),
            session_id: in_url.or(in_header).filter(|id| !id.is_empty()),
            names_stateless_revision,
            parts,
        }
    }

    pub fn accepts_stream(&self) -> bool {
        let values = self.parts.headers.get_all(ACCEPT).into_iter();
        let lists = values.flat_map(|value| value.to_str());
        lists.flat_map(|list| list.split(',')).any(|range| {
            let mut pieces = range.split(';').map(str::trim);
            let name = pieces.next().unwrap_or_default();
            let mut weights = pieces.filter_map(|it| it.strip_prefix("q="));
            name.eq_ignore_ascii_case("text/event-stream")
                && !weights.any(|it| it.parse() == Ok(0.0))
        })
    }
}
