//! Reads a request's body within limits of size, time and memory.

use std::time::Duration;

use bx_protocol::MAX_MESSAGE;
use bx_protocol::memory::{OVER_BUDGET, Reservation};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::response::HttpError;

/// The body of a caller who is not authenticated is read only for its id, and for a token in `clientInfo`.
const MAX_STRANGERS_BODY: usize = 64 << 10;
/// A body up to this size is read even when the budget is full, since it may be a cancellation.
const UNCOUNTED_BODY: usize = 4 << 10;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

type Read = Result<(Vec<u8>, Reservation), HttpError>;

/// The part of a body that has not been read.
pub struct Upload(Option<Incoming>);

impl Upload {
    pub fn new(body: Incoming) -> Self {
        Self((!body.is_end_stream()).then_some(body))
    }

    pub async fn read(mut self, is_stranger: bool, time_limit: Duration) -> Read {
        let read = timeout(time_limit, self.collect(is_stranger)).await;
        read.unwrap_or_else(|_| {
            self.0 = None;
            let cause =
                format!("The request's body did not arrive within the limit of {time_limit:?}");
            Err(HttpError::invalid(StatusCode::REQUEST_TIMEOUT, cause))
        })
    }

    async fn collect(&mut self, is_stranger: bool) -> Read {
        let (mut bytes, mut memory) = (Vec::new(), Reservation::for_upload(is_stranger));
        let limit = match is_stranger {
            true => MAX_STRANGERS_BODY,
            false => MAX_MESSAGE,
        };
        let Some(body) = &mut self.0 else {
            return Ok((bytes, memory));
        };
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| HttpError::bad_request("The request's body broke off"))?;
            let chunk = frame.into_data().unwrap_or_default();
            let size = bytes.len() + chunk.len();
            if size > limit {
                return Err(too_large());
            }
            if size > UNCOUNTED_BODY && !memory.try_grow_to(size) {
                return Err(HttpError::busy(OVER_BUDGET));
            }
            bytes.extend_from_slice(&chunk);
        }
        self.0 = None;
        Ok((bytes, memory))
    }
}

/// Discards the rest of the body. Closing a socket that has unread data resets it, and a client that
/// is still sending would then never see the error.
impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut rest), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(timeout(DISCARD_TIMEOUT, async move {
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
    }
}

fn too_large() -> HttpError {
    let cause = format!("The request is over the limit of {} MiB", MAX_MESSAGE >> 20);
    HttpError::invalid(StatusCode::PAYLOAD_TOO_LARGE, cause)
}
