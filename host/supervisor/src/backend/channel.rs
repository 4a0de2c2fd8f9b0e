//! Moves bytes to and from a worker, with one system call each way for a small call.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWriteExt, Interest, ReadBuf};
use tokio::sync::Notify;

/// The socket that takes frames to the worker. Dropping it ends the worker.
pub struct Requests {
    socket: UnixStream,
    unsent: Mutex<Unsent>,
    fell_behind: Notify,
}

/// The core's admission of calls bounds both parts.
#[derive(Default)]
struct Unsent {
    /// The frames that the socket had no room for.
    backlog: Option<VecDeque<Vec<u8>>>,
    /// Later frames, which wait to go in one write.
    batch: Vec<u8>,
}

/// The pipe that brings the worker's frames. A socket would add a tenth to a small call's time.
pub struct Replies(AsyncFd<PipeReader>);

impl Requests {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            unsent: Mutex::default(),
            fell_behind: Notify::new(),
        })
    }

    /// Sends the batch, and then `frame`.
    pub fn send(&self, frame: Vec<u8>) {
        let Unsent { backlog, batch } = &mut *self.unsent.lock();
        for mut bytes in [std::mem::take(batch), frame] {
            match backlog {
                _ if bytes.is_empty() => {}
                Some(waiting) => waiting.push_back(bytes),
                None => {
                    let sent = (&self.socket).write(&bytes).unwrap_or(0);
                    if sent < bytes.len() {
                        bytes.drain(..sent);
                        *backlog = Some([bytes].into());
                        self.fell_behind.notify_one();
                    }
                }
            }
        }
    }

    /// Keeps `frame` until the next [`send`](Self::send) or [`flush`](Self::flush).
    pub fn add_to_batch(&self, frame: &[u8]) {
        self.unsent.lock().batch.extend_from_slice(frame);
    }

    pub fn has_batch(&self) -> bool {
        !self.unsent.lock().batch.is_empty()
    }

    pub fn flush(&self) {
        self.send(Vec::new());
    }

    /// Returns when a write fails, since a frame cut short leaves the worker of no use.
    pub async fn write_backlog(&self) {
        loop {
            self.fell_behind.notified().await;
            match self.catch_up().await {
                // The worker is gone. The reader reports that, after any last results.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Err(_) => return,
                Ok(()) => {}
            }
        }
    }

    async fn catch_up(&self) -> io::Result<()> {
        // The socket is polled only while there is a backlog, or each read by the worker would wake the host.
        let mut socket = tokio::net::UnixStream::from_std(self.socket.try_clone()?)?;
        while let Some(frame) = self.next_waiting() {
            socket.write_all(&frame).await?;
        }
        Ok(())
    }

    fn next_waiting(&self) -> Option<Vec<u8>> {
        let backlog = &mut self.unsent.lock().backlog;
        backlog.take_if(|waiting| waiting.is_empty());
        backlog.as_mut()?.pop_front()
    }
}

impl Replies {
    pub fn new(pipe: PipeReader) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        #[allow(unsafe_code, reason = "registering a descriptor with the runtime")]
        // SAFETY: the pipe owns its descriptor, and is only ever lent out by shared reference.
        let pipe = unsafe { AsyncFd::register_with_interest(pipe, Interest::READABLE) };
        Ok(Self(pipe?))
    }
}

impl AsyncRead for Replies {
    /// A short read is taken to mean that the pipe is empty. tokio's own pipe would read once more.
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut readiness = ready!(self.0.poll_read_ready(context))?;
            let free = buffer.initialize_unfilled();
            if let Ok(count) = readiness.try_io(|pipe| pipe.get_ref().read(free)) {
                buffer.advance(count?);
                if buffer.remaining() > 0 {
                    readiness.clear_ready();
                }
                return Poll::Ready(Ok(()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_waits_for_a_flush_and_is_never_overtaken() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(true).unwrap();
        let requests = Requests::new(ours).unwrap();
        let mut arrived = || {
            let mut text = [0; 16];
            let count = theirs.read(&mut text).unwrap_or(0);
            text[..count].to_vec()
        };
        requests.add_to_batch(b"a");
        requests.add_to_batch(b"b");
        assert_eq!(arrived(), b"");
        requests.flush();
        assert_eq!(arrived(), b"ab");
        requests.add_to_batch(b"c");
        requests.send(b"d".into());
        assert_eq!(arrived(), b"cd");
        assert!(!requests.has_batch());
    }
}
