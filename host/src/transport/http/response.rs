//! The three shapes of a response: JSON, a refusal, and a stream of events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use futures::{Stream, StreamExt, stream};
use tokio::time::sleep;

use crate::auth::Denial;
use crate::mcp::http::{Id, error_json};

/// The JSON-RPC error of a caller who is kept out.
pub const DENIED: i32 = -32001;
const BUSY: i32 = -32000;
const INVALID_REQUEST: i32 = -32600;
/// Well within the minute of silence after which proxies hang up.
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

pub type Response = axum::http::Response<Body>;

#[derive(Clone)]
pub struct Refusal {
    status: StatusCode,
    code: i32,
    message: String,
    id: Id,
}

impl Refusal {
    fn new(status: StatusCode, code: i32, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
            id: None,
        }
    }

    pub fn invalid(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, INVALID_REQUEST, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, DENIED, message)
    }

    pub fn busy(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, BUSY, message)
    }

    pub fn no_such_session() -> Self {
        Self::invalid(
            StatusCode::NOT_FOUND,
            "Session not found; it has ended, so connect and initialize again",
        )
    }

    pub fn answering(self, id: Id) -> Self {
        Self { id, ..self }
    }

    pub fn to_json(&self) -> String {
        error_json(self.id.clone(), self.code, &self.message)
    }

    pub fn into_response(self) -> Response {
        let mut response = json(self.status, self.to_json());
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer realm=\"bx-mcp\""),
            StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
            _ => return response,
        };
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Unknown(cause) => Self::new(StatusCode::UNAUTHORIZED, DENIED, cause),
            // On a 401 clients begin an OAuth login, which would hide the cause of an outage.
            Denial::Forbidden(cause) | Denial::Outage(cause) => Self::forbidden(cause),
        }
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::busy(error.to_string())
    }
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub fn typed(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json(status: StatusCode, text: String) -> Response {
    let mut response = typed("application/json", text);
    *response.status_mut() = status;
    response
}

/// `data` is one line.
pub fn event(name: &str, data: &str) -> String {
    format!("event: {name}\ndata: {data}\n\n")
}

pub fn message(json: String) -> String {
    event("message", &json)
}

/// Ends with `events`, or once `end` has resolved and no event is waiting.
pub fn event_stream(
    events: impl Stream<Item = String> + Send + 'static,
    end: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let chunks = stream::unfold(
        (events.boxed(), Box::pin(end)),
        |(mut events, mut end)| async {
            let chunk = tokio::select! {
                biased;
                event = events.next() => event?,
                () = &mut end => return None,
                () = sleep(KEEP_ALIVE_INTERVAL) => ": keep-alive\n\n".to_owned(),
            };
            Some((Ok::<_, Infallible>(chunk), (events, end)))
        },
    );
    let mut response = typed("text/event-stream", Body::from_stream(chunks));
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // nginx would otherwise hold events back until its buffer is full.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
