//! Chooses how the reply to a POST travels: as plain JSON, or at the end of a stream.

use std::future::{pending, ready};

use bx_protocol::{Inbox, Outgoing, Revision};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use hyper::StatusCode;
use tokio::task::JoinError;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::response::{self, HttpError, KEEP_ALIVE_INTERVAL, Response};

/// A request's reply, if one is owed.
pub type Outcome = Result<Option<Outgoing>, HttpError>;
pub type Messages = BoxStream<'static, Box<Outgoing>>;

pub enum Delivery {
    Json(Option<Outgoing>),
    Stream(Messages),
}

/// Chooses plain JSON, unless something must be sent before the reply or the reply is slow to come.
/// A stream sends keep-alives, without which some clients give up after a minute.
pub async fn choose(
    reply: impl Future<Output = Outcome> + Send + 'static,
    inbox: Option<Inbox>,
    revision: Option<Revision>,
) -> Result<Delivery, HttpError> {
    let Some(mut inbox) = inbox else {
        return reply.await.map(Delivery::Json);
    };
    let mut reply = reply.boxed();
    let (outcome, first) = tokio::select! {
        biased;
        outcome = &mut reply => (Some(outcome), None),
        Some(message) = inbox.recv() => (None, Some(message)),
        () = sleep(KEEP_ALIVE_INTERVAL) => (None, None),
    };
    // As a task, the call keeps to its time limit even if the client stops reading.
    let task = |reply| AbortOnDropHandle::new(tokio::spawn(reply));
    let reply = match outcome {
        Some(outcome) if inbox.is_empty() => return outcome.map(Delivery::Json),
        Some(outcome) => ready(outcome).boxed(),
        None => task(reply).map(flatten).boxed(),
    };
    let last = reply.map(move |outcome| {
        let reply = outcome.unwrap_or_else(|it| Some(it.error.encode(revision.as_ref())));
        stream::iter(reply.map(Box::new))
    });
    // The inbox closes when the call ends.
    let earlier = stream::iter(first).chain(messages(inbox));
    Ok(Delivery::Stream(Box::pin(
        earlier.chain(last.flatten_stream()),
    )))
}

impl Delivery {
    pub fn into_response(self) -> Response {
        match self {
            Self::Json(Some(reply)) => response::json(StatusCode::OK, reply),
            Self::Json(None) => response::empty(StatusCode::ACCEPTED),
            Self::Stream(messages) => response::event_stream(None, messages, pending()),
        }
    }
}

pub fn messages(mut inbox: Inbox) -> Messages {
    stream::poll_fn(move |context| inbox.poll_recv(context)).boxed()
}

pub fn flatten(joined: Result<Outcome, JoinError>) -> Outcome {
    let cause = "bx-mcp failed while serving this request; see its log";
    joined.unwrap_or_else(|_| Err(HttpError::busy(cause)))
}
