//! What a request's head says.

use axum::http::header::{ACCEPT, AUTHORIZATION};
use axum::http::request::Parts;

use crate::auth::Token;
use crate::mcp::http::{SESSION_HEADER, names_stateless_revision};

pub struct Head {
    pub parts: Parts,
    pub is_local: bool,
    pub token: Option<Token>,
    pub session_id: Option<String>,
    /// As the clients of legacy SSE name it.
    pub names_session_in_url: bool,
}

impl Head {
    pub fn new(parts: Parts, is_local: bool) -> Self {
        let parameter = |name: &str| {
            let mut pairs = url::form_urlencoded::parse(parts.uri.query()?.as_bytes());
            pairs
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.into_owned())
        };
        let header = |name: &str| {
            Some(String::from_utf8_lossy(parts.headers.get(name)?.as_bytes()).into_owned())
        };
        let bearer = header(AUTHORIZATION.as_str()).and_then(|value| {
            let (scheme, token) = value.split_once(' ')?;
            Token::new(token).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
        });
        let in_url = parameter("session_id");
        // A stateless request has no session, and so none of a session's rights.
        let in_header =
            header(SESSION_HEADER).filter(|_| !names_stateless_revision(&parts.headers));
        Self {
            is_local,
            token: bearer.or_else(|| Token::new(&parameter("api_key")?)),
            names_session_in_url: in_url.is_some(),
            session_id: in_url.or(in_header).filter(|id| !id.is_empty()),
            parts,
        }
    }

    pub fn accepts_stream(&self) -> bool {
        let values = self
            .parts
            .headers
            .get_all(ACCEPT)
            .into_iter()
            .flat_map(|value| value.to_str());
        values.flat_map(|list| list.split(',')).any(|range| {
            let mut pieces = range.split(';').map(str::trim);
            pieces
                .next()
                .is_some_and(|name| name.eq_ignore_ascii_case("text/event-stream"))
                && !pieces.any(|it| {
                    it.strip_prefix("q=")
                        .is_some_and(|weight| weight.parse() == Ok(0.0))
                })
        })
    }
}
