//! Messages on their way to a client. A result that the memory budget has no room for waits in a
//! temp file, so a client that reads slowly loses nothing and costs little.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::ErrorCode;
use crate::memory::{LIMIT_FOR_RESULTS, Reservation};

/// A message up to this size always stays in memory. The limits on open calls bound their number.
const SMALL_MESSAGE: usize = 16 << 10;
const CHUNK: usize = 256 << 10;
/// How many notifications and questions can wait in an outbox before their senders have to.
const OUTBOX_CAPACITY: usize = 16;

/// The mebibytes that may be in temp files at once.
static DISK: Semaphore = Semaphore::const_new(4 << 10);

/// One JSON-RPC message, or the replies of one batch, as a single line of JSON.
#[derive(Default)]
pub struct Outgoing {
    /// Set for an error response.
    pub error_code: Option<ErrorCode>,
    /// Whether it answers a request. Otherwise it is a notification or a question.
    pub is_reply: bool,
    size: usize,
    bytes: Vec<u8>,
    memory: Reservation,
    /// If set, it holds the whole message, and `bytes` is empty.
    file: Option<File>,
    guards: Vec<Box<dyn Send + Sync>>,
}

impl Outgoing {
    pub(crate) fn message(json: &Value) -> Self {
        let bytes = json.to_string().into_bytes();
        let mut memory = Reservation::default();
        memory.grow_within(bytes.len(), usize::MAX);
        Self {
            size: bytes.len(),
            bytes,
            memory,
            ..Self::default()
        }
    }

    pub(crate) fn notification(method: &str, params: Option<Value>) -> Self {
        let mut message = json!({"jsonrpc": "2.0", "method": method});
        if let Some(params) = params {
            message["params"] = params;
        }
        Self::message(&message)
    }

    pub(crate) fn error(response: &Value, code: ErrorCode) -> Self {
        Self {
            error_code: Some(code),
            is_reply: true,
            ..Self::message(response)
        }
    }

    pub(crate) fn reply(json: Vec<u8>) -> io::Result<Self> {
        let mut reply = Self {
            is_reply: true,
            ..Self::default()
        };
        reply.append(json)?;
        Ok(reply)
    }

    pub(crate) fn append(&mut self, more: Vec<u8>) -> io::Result<()> {
        let size = self.size + more.len();
        let limit = if size <= SMALL_MESSAGE {
            usize::MAX
        } else {
            LIMIT_FOR_RESULTS
        };
        if self.file.is_some() || !self.memory.grow_within(size, limit) {
            let earlier = std::mem::take(&mut self.bytes);
            self.memory = Reservation::default();
            let mebibytes = (earlier.len() + more.len()).div_ceil(1 << 20) as u32;
            let space = DISK.try_acquire_many(mebibytes);
            self.hold(space.map_err(|_| io::Error::other("unread results already take 4 GiB"))?);
            let file = match &mut self.file {
                Some(file) => file,
                empty => empty.insert(tempfile::tempfile()?),
            };
            file.write_all(&earlier)?;
            file.write_all(&more)?;
        } else if self.bytes.is_empty() {
            self.bytes = more;
        } else {
            self.bytes.extend(more);
        }
        self.size = size;
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Keeps `guard` alive until the message has been sent.
    pub fn hold(&mut self, guard: impl Send + Sync + 'static) {
        self.guards.push(Box::new(guard));
    }

    /// The message between `prefix` and `suffix`, in pieces that are cheap to keep.
    pub fn into_chunks(
        self,
        prefix: &'static str,
        suffix: &'static str,
    ) -> impl Iterator<Item = io::Result<Vec<u8>>> + Send {
        (0..self.size).step_by(CHUNK).map(move |start| {
            // The closure must own the whole message, or its guards would be dropped early.
            let message = &self;
            let Self {
                size, bytes, file, ..
            } = message;
            let end = (start + CHUNK).min(*size);
            let mut chunk = Vec::with_capacity(prefix.len() + end - start + suffix.len());
            chunk.extend(prefix.bytes().filter(|_| start == 0));
            match file {
                Some(file) => {
                    let at = chunk.len();
                    chunk.resize(at + end - start, 0);
                    file.read_exact_at(&mut chunk[at..], start as u64)?;
                }
                None => chunk.extend_from_slice(&bytes[start..end]),
            }
            chunk.extend(suffix.bytes().filter(|_| end == *size));
            Ok(chunk)
        })
    }
}

/// Takes messages to one stream of a client, in order.
#[derive(Clone)]
pub struct Outbox {
    messages: mpsc::UnboundedSender<Box<Outgoing>>,
    room: Arc<Semaphore>,
}

/// The transport's end of an [`Outbox`]. Messages are boxed, since a channel sets aside room for 32.
pub type Inbox = mpsc::UnboundedReceiver<Box<Outgoing>>;

impl Outbox {
    pub fn channel() -> (Self, Inbox) {
        let (messages, inbox) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(OUTBOX_CAPACITY));
        (Self { messages, room }, inbox)
    }

    /// Waits while the client is behind. Returns whether the stream is still open.
    pub async fn send(&self, message: Outgoing) -> bool {
        self.send_with(message, self.room.clone().acquire_owned().await.ok())
    }

    /// Drops the message if the client is behind.
    pub fn try_send(&self, message: Outgoing) {
        self.send_with(message, self.room.clone().try_acquire_owned().ok());
    }

    /// Never waits, so the caller must bound what it pushes.
    pub fn push(&self, message: Outgoing) -> bool {
        self.messages.send(message.into()).is_ok()
    }

    fn send_with(&self, mut message: Outgoing, place: Option<OwnedSemaphorePermit>) -> bool {
        place.is_some_and(|place| {
            message.hold(place);
            self.push(message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_past_the_budget_moves_to_a_file_and_comes_out_whole() {
        let pieces = [b'a', b'b', b'c'].map(|byte| vec![byte; LIMIT_FOR_RESULTS / 2 + 1]);
        let mut reply = Outgoing::reply(pieces[0].clone()).unwrap();
        assert!(reply.file.is_none());
        reply.append(pieces[1].clone()).unwrap();
        reply.append(pieces[2].clone()).unwrap();
        assert!(reply.file.is_some() && reply.bytes.capacity() == 0);

        let guard = Arc::new(());
        reply.hold(guard.clone());
        let mut chunks = reply.into_chunks("<", ">");
        let sent = chunks
            .by_ref()
            .map(Result::unwrap)
            .collect::<Vec<_>>()
            .concat();
        assert!(sent == [b"<", &pieces.concat()[..], b">"].concat());
        assert_eq!(Arc::strong_count(&guard), 2);
        drop(chunks);
        assert_eq!(Arc::strong_count(&guard), 1);
    }
}
