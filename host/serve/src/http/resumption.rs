//! Lets a client on 2025-11-25 take up a call's stream again after its connection broke.
//!
//! The stream opens with an event that has an id and no data. A GET with that `Last-Event-ID` gets
//! what has not been sent yet. A reply that was written may still have been lost on the way, so a
//! copy of it is kept. Its event has an id of its own, by which a client shows that it has arrived.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};
use std::task::{Poll, ready};
use std::time::Duration;

use bx_protocol::Outgoing;
use futures::{StreamExt, stream};
use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::delivery::Messages;
use super::response::{self, Response};
use super::session::LatestReader;
use crate::quota::Quota;

const ID_PREFIX: &str = "call-";
const REPLY_ID_SUFFIX: &str = "-end";
/// How long a stream whose reader has gone waits for another.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);

/// The copies of replies, over all sessions: 32 MiB, and at most 2,048 of them.
static KEPT: LazyLock<Quota> = LazyLock::new(|| Quota::new(32 << 20, 16 << 10));

/// The streams of one session's calls, by number.
#[derive(Default)]
pub struct CallStreams(Mutex<(u64, HashMap<u64, Weak<CallStream>>)>);

struct CallStream {
    state: Mutex<State>,
    reader: LatestReader,
}

enum State {
    Open(Messages),
    /// All has been sent. It holds a copy of the reply, if there was room for one.
    Ended(Option<Outgoing>),
}

/// Keeps a stream that has more to give alive for a while after its connection has ended.
struct Reader(Arc<CallStream>);

impl CallStreams {
    pub fn open(&self, messages: Messages) -> Response {
        let stream = Arc::new(CallStream {
            state: Mutex::new(State::Open(messages)),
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
        let id = last_event_id.strip_prefix(ID_PREFIX)?;
        let of_reply = id.strip_suffix(REPLY_ID_SUFFIX);
        let number = of_reply.unwrap_or(id).parse().ok()?;
        Some(match self.0.lock().1.get(&number).and_then(Weak::upgrade) {
            Some(stream) if of_reply.is_none() && stream.has_more() => read(number, stream),
            // In server-sent events, this status tells a client to stop reconnecting.
            _ => response::empty(StatusCode::NO_CONTENT),
        })
    }
}

impl CallStream {
    fn has_more(&self) -> bool {
        !matches!(*self.state.lock(), State::Ended(None))
    }
}

fn read(number: u64, stream: Arc<CallStream>) -> Response {
    let replaced = stream.reader.take_over();
    let (reader, mut has_ended) = (Reader(stream), false);
    let messages = stream::poll_fn(move |context| {
        let reader = &reader;
        let mut state = reader.0.state.lock();
        let next = match &mut *state {
            _ if has_ended => None,
            State::Open(messages) => ready!(messages.poll_next_unpin(context)),
            State::Ended(kept) => (kept.as_ref()).and_then(|it| it.copy_reply().ok().map(Box::new)),
        };
        has_ended = next.as_ref().is_none_or(|it| it.is_reply);
        if has_ended && matches!(*state, State::Open(_)) {
            *state = State::Ended(next.as_deref().and_then(keep));
        }
        Poll::Ready(next)
    });
    let priming_event = Some(format!("id: {ID_PREFIX}{number}\ndata:\n\n"));
    let reply_id = Some(format!("{ID_PREFIX}{number}{REPLY_ID_SUFFIX}"));
    let messages = messages.take_until(replaced).boxed();
    response::event_stream_with_reply_id(priming_event, messages, reply_id, std::future::pending())
}

/// Keeps a copy, since the reply itself holds its call's place among the session's running calls.
fn keep(reply: &Outgoing) -> Option<Outgoing> {
    let room = KEPT.try_take(reply.size())?;
    let mut copy = reply.copy_reply().ok()?;
    copy.hold(room);
    Some(copy)
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.0.has_more(), Handle::try_current()) {
            let stream = self.0.clone();
            runtime.spawn(async move {
                tokio::time::sleep(RECONNECT_TIMEOUT).await;
                drop(stream);
            });
        }
    }
}
