//! The three shapes of a response: JSON, an error, and a stream of events.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use bx_protocol::{BUSY, DENIED, ErrorCode, Outgoing, RequestId, Revision, RpcError};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::{Bytes, Frame};
use hyper::header::{self, HeaderName, HeaderValue};
use tokio::time::sleep;

use super::delivery::Messages;
use crate::auth::AuthError;

/// Well within the minute of silence after which proxies and clients hang up.
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

pub type Response = hyper::Response<UnsyncBoxBody<Bytes, io::Error>>;

/// A JSON-RPC error with the HTTP status that it is sent under.
pub struct HttpError {
    pub status: StatusCode,
    pub error: RpcError,
    /// The value of `WWW-Authenticate`, where it says more than the default.
    challenge: Option<Box<HeaderValue>>,
}

impl HttpError {
    pub fn new(status: StatusCode, code: ErrorCode, message: impl Into<String>) -> Self {
        Self::with_status(status, RpcError::new(code, message))
    }

    fn with_status(status: StatusCode, error: RpcError) -> Self {
        Self {
            status,
            error,
            challenge: None,
        }
    }

    pub fn invalid(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, ErrorCode::INVALID_REQUEST, message)
    }

    pub fn bad_request(message: &str) -> Self {
        Self::invalid(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, DENIED, message)
    }

    pub fn busy(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, BUSY, message)
    }

    pub fn no_such_session() -> Self {
        let advice = "Session not found; it has ended, so connect and initialize again";
        Self::invalid(StatusCode::NOT_FOUND, advice)
    }

    pub fn with_id(mut self, id: Option<RequestId>) -> Self {
        self.error.id = id;
        self
    }

    pub fn into_response(self, revision: Option<&Revision>) -> Response {
        let mut response = json(self.status, self.error.encode(revision));
        if let Some(challenge) = self.challenge {
            (response.headers_mut()).insert(header::WWW_AUTHENTICATE, *challenge);
            return response;
        }
        let challenge = "Bearer realm=\"bx-mcp\"";
        match self.status {
            StatusCode::UNAUTHORIZED => with_header(response, header::WWW_AUTHENTICATE, challenge),
            StatusCode::SERVICE_UNAVAILABLE => with_header(response, header::RETRY_AFTER, "1"),
            _ => response,
        }
    }
}

impl From<RpcError> for HttpError {
    fn from(error: RpcError) -> Self {
        let status = match error.code {
            ErrorCode::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::with_status(status, error)
    }
}

impl From<AuthError> for HttpError {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::Unknown(cause) => Self::new(StatusCode::UNAUTHORIZED, DENIED, cause),
            // On a 401, clients begin an OAuth login, which would hide the cause of an outage.
            AuthError::Forbidden(cause) | AuthError::Outage(cause) => Self::forbidden(cause),
            AuthError::Challenge {
                cause,
                error,
                header,
            } => {
                let status = match error {
                    Some(AuthError::INSUFFICIENT_SCOPE) => StatusCode::FORBIDDEN,
                    _ => StatusCode::UNAUTHORIZED,
                };
                Self {
                    challenge: HeaderValue::try_from(header).ok().map(Box::new),
                    ..Self::new(status, DENIED, cause)
                }
            }
        }
    }
}

impl From<io::Error> for HttpError {
    fn from(error: io::Error) -> Self {
        Self::busy(error.to_string())
    }
}

pub fn with_header(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    let value = HeaderValue::from_static(value);
    response.headers_mut().insert(name, value);
    response
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

fn streamed(
    content_type: &'static str,
    size: Option<usize>,
    chunks: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static,
) -> Response {
    let body = StreamBody::new(chunks.map_ok(|chunk| Frame::data(chunk.into())));
    let mut response = Response::new(body.boxed_unsync());
    let length = size.map(|size| (header::CONTENT_LENGTH, size.into()));
    response.headers_mut().extend(length);
    with_header(response, header::CONTENT_TYPE, content_type)
}

pub fn text(content_type: &'static str, text: String) -> Response {
    let size = Some(text.len());
    streamed(content_type, size, stream::iter([Ok(text.into())]))
}

pub fn json(status: StatusCode, message: Outgoing) -> Response {
    let size = Some(message.size());
    let chunks = stream::iter(message.into_chunks("", ""));
    let mut response = streamed("application/json", size, chunks);
    *response.status_mut() = status;
    response
}

/// A stream of server-sent events: `opening`, then each of `messages`. It ends with them, or once
/// `end` has resolved and no message is waiting.
pub fn event_stream(
    opening: Option<String>,
    messages: Messages,
    end: impl Future<Output = ()> + Send + 'static,
) -> Response {
    event_stream_with_reply_id(opening, messages, None, end)
}

/// The same, but the event of a reply has the id `reply_id`.
pub fn event_stream_with_reply_id(
    opening: Option<String>,
    messages: Messages,
    reply_id: Option<String>,
    end: impl Future<Output = ()> + Send + 'static,
) -> Response {
    const PREFIX: &str = "event: message\ndata: ";
    let messages = messages.map(move |message| {
        let prefix = match &reply_id {
            Some(id) if message.is_reply => Cow::Owned(format!("id: {id}\n{PREFIX}")),
            _ => Cow::Borrowed(PREFIX),
        };
        message.into_chunks(prefix, "\n\n")
    });
    let events = stream::unfold((messages, end.boxed()), |(mut messages, mut end)| async {
        let event = tokio::select! {
            biased;
            chunks = messages.next() => stream::iter(chunks?).left_stream(),
            () = &mut end => return None,
            () = sleep(KEEP_ALIVE_INTERVAL) => stream::iter([Ok(": keep-alive\n\n".into())]).right_stream(),
        };
        Some((event, (messages, end)))
    });
    let chunks = stream::iter(opening.map(|text| Ok(text.into()))).chain(events.flatten());
    encoded_events(chunks)
}

/// Server-sent events that are already encoded.
pub fn encoded_events(
    chunks: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static,
) -> Response {
    let response = streamed("text/event-stream", None, chunks);
    let response = with_header(response, header::CACHE_CONTROL, "no-store");
    // nginx would otherwise hold events back until its buffer is full.
    with_header(response, HeaderName::from_static("x-accel-buffering"), "no")
}
