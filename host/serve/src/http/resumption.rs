//! Lets a client on 2025-11-25 take up a call's stream again after its connection broke.
//!
//! The stream opens with an event that has an id and no data. A GET with that `Last-Event-ID` gets
//! what has not been sent yet. Nothing is sent twice.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use futures::{StreamExt, stream};
use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::delivery::Messages;
use super::response::{self, Response};
use super::session::LatestReader;

const ID_PREFIX: &str = "call-";
/// How long a stream whose reader has gone waits for another.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);

/// The streams of one session's calls, by number.
#[derive(Default)]
pub struct CallStreams(Mutex<(u64, HashMap<u64, Weak<CallStream>>)>);

struct CallStream {
    /// `None` once all has been sent.
    messages: Mutex<Option<Messages>>,
    reader: LatestReader,
}

/// Keeps an unfinished stream alive for a while after its connection has ended.
struct Reader(Arc<CallStream>);

impl CallStreams {
    pub fn open(&self, messages: Messages) -> Response {
        let stream = Arc::new(CallStream {
            messages: Mutex::new(Some(messages)),
            reader: LatestReader::default(),
        });
        let (count, streams) = &mut *self.0.lock();
        *count += 1;
        streams.retain(|_, stream| stream.strong_count() > 0);
        streams.insert(*count, Arc::downgrade(&stream));
        read(*count, stream)
    }

    /// Returns `None` for an id that is not one of a call's stream.
    pub fn resume(&self, last_event_id: &str) -> Option<Response> {
        let number = last_event_id.strip_prefix(ID_PREFIX)?.parse().ok()?;
        Some(match self.0.lock().1.get(&number).and_then(Weak::upgrade) {
            Some(stream) => read(number, stream),
            // In server-sent events, this status tells a client to stop reconnecting.
            None => response::empty(StatusCode::NO_CONTENT),
        })
    }
}

fn read(number: u64, stream: Arc<CallStream>) -> Response {
    let replaced = stream.reader.take_over();
    let reader = Reader(stream);
    let messages = stream::poll_fn(move |context| {
        let reader = &reader;
        let mut messages = reader.0.messages.lock();
        let next = match &mut *messages {
            Some(messages) => messages.poll_next_unpin(context),
            None => Poll::Ready(None),
        };
        if matches!(&next, Poll::Ready(message) if message.as_ref().is_none_or(|it| it.is_reply)) {
            *messages = None;
        }
        next
    });
    let priming_event = Some(format!("id: {ID_PREFIX}{number}\ndata:\n\n"));
    let messages = messages.take_until(replaced).boxed();
    response::event_stream(priming_event, messages, std::future::pending())
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.0.messages.lock().is_some(), Handle::try_current()) {
            let stream = self.0.clone();
            runtime.spawn(async move {
                tokio::time::sleep(RECONNECT_TIMEOUT).await;
                drop(stream);
            });
        }
    }
}
