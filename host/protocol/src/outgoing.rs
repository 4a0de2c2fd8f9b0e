//! Messages on their way to a client. A result that the memory budget has no room for waits in a
//! temp file, so a client that reads slowly loses nothing and costs little.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};

use crate::memory::{LIMIT_FOR_RESULTS, Reservation};
use crate::{ErrorCode, RpcError};

/// A message up to this size always stays in memory. The limits on open calls bound their number.
const SMALL_MESSAGE: usize = 16 << 10;
const CHUNK: usize = 256 << 10;
/// How many notifications and questions can wait in an outbox before their senders have to.
const OUTBOX_CAPACITY: usize = 16;

/// The kibibytes that may be in temp files at once.
static DISK: Semaphore = Semaphore::const_new(4 << 20);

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
        let mut message = Self::default();
        message.keep_in_memory(json.to_string().into_bytes());
        message.memory.grow_within(message.size, usize::MAX);
        message
    }

    /// Parameters that are null are left out.
    pub(crate) fn notification(method: &str, mut params: Value) -> Self {
        let mut message = json!({"jsonrpc": "2.0", "method": method});
        if let Value::Object(fields) = &mut params {
            fields.retain(|_, value| !value.is_null());
            if !fields.is_empty() {
                message["params"] = params;
            }
        }
        Self::message(&message)
    }

    pub(crate) fn reply(json: Vec<u8>) -> io::Result<Self> {
        let mut reply = Self {
            is_reply: true,
            ..Self::default()
        };
        reply.append(json)?;
        Ok(reply)
    }

    /// JSON that may wait long to be asked for. Unless it is small, it waits in a temp file, so that
    /// it leaves the budget to results in flight.
    pub(crate) fn kept(json: &Value) -> io::Result<Self> {
        let (bytes, mut kept) = (serde_json::to_vec(json)?, Self::default());
        if bytes.len() <= SMALL_MESSAGE || kept.keep_in_file(&bytes).is_err() {
            kept.append(bytes)?;
        }
        Ok(kept)
    }

    pub(crate) fn to_json(&self) -> io::Result<Value> {
        Ok(serde_json::from_slice(&self.to_bytes()?)?)
    }

    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let Some(file) = &self.file else {
            return Ok(self.bytes.clone());
        };
        let mut bytes = vec![0; self.size];
        file.read_exact_at(&mut bytes, 0).map(|()| bytes)
    }

    pub(crate) fn append(&mut self, more: Vec<u8>) -> io::Result<()> {
        let size = self.size + more.len();
        let limit = match size {
            0..=SMALL_MESSAGE => usize::MAX,
            _ => LIMIT_FOR_RESULTS,
        };
        if self.file.is_some() || !self.memory.grow_within(size, limit) {
            let written = self.keep_in_file(&more);
            // With no usable temp folder, a result may take the room of a request.
            if written.is_ok() || self.file.is_some() || !self.memory.try_grow_to(size) {
                return written;
            }
        }
        self.keep_in_memory(more);
        Ok(())
    }

    fn keep_in_memory(&mut self, more: Vec<u8>) {
        self.size += more.len();
        match self.bytes.is_empty() {
            true => self.bytes = more,
            false => self.bytes.extend(more),
        }
    }

    fn keep_in_file(&mut self, more: &[u8]) -> io::Result<()> {
        let space = DISK.try_acquire_many((self.bytes.len() + more.len()).div_ceil(1024) as u32);
        let space = space.map_err(|_| io::Error::other("unread results already take 4 GiB"))?;
        if let Some(file) = &mut self.file {
            file.write_all(more)?;
        } else {
            let mut file = tempfile::tempfile()?;
            file.write_all(&self.bytes)?;
            file.write_all(more)?;
            (self.file, self.bytes, self.memory) = (Some(file), Vec::new(), Reservation::default());
        }
        self.size += more.len();
        self.hold(space);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// A copy of a reply, without its guards. It has its own place in the budget or on disk.
    pub fn copy_reply(&self) -> io::Result<Self> {
        Self::reply(self.to_bytes()?)
    }

    /// Keeps `guard` alive until the message has been sent.
    pub fn hold(&mut self, guard: impl Send + Sync + 'static) {
        self.guards.push(Box::new(guard));
    }

    /// The message between `prefix` and `suffix`, in pieces that are cheap to keep.
    pub fn into_chunks(
        mut self,
        prefix: impl AsRef<str> + Send,
        suffix: &'static str,
    ) -> impl Iterator<Item = io::Result<Vec<u8>>> + Send {
        (0..self.size).step_by(CHUNK).map(move |start| {
            let end = (start + CHUNK).min(self.size);
            let mut chunk = self.take_range(start, end)?;
            chunk.splice(..0, prefix.as_ref().bytes().take_while(|_| start == 0));
            chunk.extend(suffix.bytes().take_while(|_| end == self.size));
            Ok(chunk)
        })
    }

    fn take_range(&mut self, start: usize, end: usize) -> io::Result<Vec<u8>> {
        match &self.file {
            Some(file) => {
                let mut chunk = vec![0; end - start];
                file.read_exact_at(&mut chunk, start as u64).map(|()| chunk)
            }
            None if end - start == self.size => Ok(std::mem::take(&mut self.bytes)),
            None => Ok(self.bytes[start..end].to_vec()),
        }
    }
}

pub(crate) fn result_lost(error: io::Error) -> RpcError {
    let cause = "earlier ones have not been read, and it cannot wait in a temp file";
    RpcError::internal(format!("The result is lost: {cause}: {error}"))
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
    pub async fn send(&self, mut message: Outgoing) -> bool {
        message.hold(self.room.clone().acquire_owned().await);
        self.push(message)
    }

    /// Drops the message if the client is behind.
    pub fn try_send(&self, mut message: Outgoing) {
        if let Ok(permit) = self.room.clone().try_acquire_owned() {
            message.hold(permit);
            self.push(message);
        }
    }

    /// Never waits, so the caller must bound what it pushes.
    pub fn push(&self, message: Outgoing) -> bool {
        self.messages.send(message.into()).is_ok()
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
