//! One client on stdin and stdout, with one message on each line.

pub(crate) mod lines;
pub(crate) mod streams;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bx_core::Session;
use bx_protocol::{Connection, Inbox, Options, Outbox, Payload};
use futures::FutureExt;
use tokio::io::{AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::quota::{Quota, RESERVE};
use lines::next_line;
use streams::{Input, Output};

/// The bytes of the calls that have been read and not answered.
const MAX_BACKLOG: usize = 64 << 20;
/// A call counts for at least this much, which also limits the backlog to 16,384 calls.
const MIN_CALL_COST: usize = 4 << 10;
/// The bytes of the host's own replies, such as those to pings, that the client has not read.
const MAX_UNREAD: usize = 16 << 20;
const MIN_REPLY_COST: usize = 512;
/// How long a full backlog holds up reading. After that, calls are refused so that a ping gets through.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);
/// After the end of input, how long the server waits for each further reply to be written.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long it then spends on telling the client about the calls that did not finish.
const LAST_ERRORS_TIMEOUT: Duration = Duration::from_millis(500);
const BACKLOG_FULL: &str = "Too many requests are waiting: the limit is 16384 of them, or 64 MiB";
const BUFFER_SIZE: usize = 64 << 10;

/// Serves until the input ends, `stop` resolves, or the client closes the output.
pub async fn serve(
    session: Session,
    options: Options,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let (input, output, _modes) = streams::open()?;
    serve_streams((input, output), session, options, stop).await
}

/// Like [`serve`], on streams that stand in for stdin and stdout.
pub(crate) async fn serve_streams(
    (input, output): (Input, Output),
    session: Session,
    options: Options,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let (outbox, inbox) = Outbox::channel();
    let closing = options.closing.clone();
    let connection = Arc::new(Connection::new(session, options));
    let announcer = AbortOnDropHandle::new(tokio::spawn(connection.announce(outbox.clone())));
    let reader = Reader {
        connection: connection.clone(),
        outbox,
        backlog: Quota::new(MAX_BACKLOG, MIN_CALL_COST),
        reserve: Quota::new(RESERVE, MIN_CALL_COST),
        unread: Quota::new(MAX_UNREAD, MIN_REPLY_COST),
        is_stalled: false,
    };
    let progress = Arc::new(Notify::new());
    // Both are tasks, since the runtime polls the kernel once more before it wakes its main future.
    let mut reader = AbortOnDropHandle::new(tokio::spawn(reader.read(input)));
    let mut writer = AbortOnDropHandle::new(tokio::spawn(write(output, inbox, progress.clone())));
    let outcome = tokio::select! {
        outcome = &mut reader => outcome?,
        outcome = &mut writer => return outcome?,
        () = stop => Ok(()),
    };

    // The writer ends when the last call has dropped its outbox and all has been written.
    drop((reader, announcer));
    closing.cancel();
    let silence = async |limit| while timeout(limit, progress.notified()).await.is_ok() {};
    let give_up = async {
        silence(DRAIN_TIMEOUT).await;
        connection.abandon("The server is shutting down, and this request did not finish in time");
        silence(LAST_ERRORS_TIMEOUT).await;
    };
    tokio::select! {
        written = writer => match written? {
            // A client that closes its input and then its output has simply left.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => outcome,
            written => outcome.and(written),
        },
        () = give_up => outcome,
    }
}

struct Reader {
    connection: Arc<Connection>,
    outbox: Outbox,
    backlog: Quota,
    reserve: Quota,
    unread: Quota,
    is_stalled: bool,
}

impl Reader {
    /// Does not wait for the client to read, so that a cancellation is seen while stdout is full.
    async fn read(mut self, input: Input) -> io::Result<()> {
        let mut input = BufReader::with_capacity(BUFFER_SIZE, input);
        while let Some(line) = next_line(&mut input).await? {
            let mut payload = line.parse().await;
            if payload.may_take_long() {
                if let Some(room) = self.room_for(&payload).await {
                    let reply = self.connection.submit(payload, Some(&self.outbox));
                    let outbox = self.outbox.clone();
                    let mut call = reply.map(move |reply| {
                        if let Some(mut reply) = reply {
                            reply.hold(room);
                            outbox.push(reply);
                        }
                    });
                    // The first poll sends the call to its worker, which then runs beside the next read.
                    if (&mut call).now_or_never().is_none() {
                        tokio::spawn(call);
                    }
                    // Lets the calls go on, however fast the client writes.
                    tokio::task::consume_budget().await;
                    continue;
                }
                payload.refuse(BACKLOG_FULL);
            }
            // The host's own replies are queued in order, so that of `initialize` precedes all later ones.
            if let Some(mut reply) = self.connection.submit(payload, None).await {
                reply.hold(self.unread.take(reply.size()).await);
                self.outbox.push(reply);
            }
        }
        Ok(())
    }

    async fn room_for(&mut self, payload: &Payload) -> Option<OwnedSemaphorePermit> {
        let mut room = self.backlog.try_take(payload.size);
        if room.is_none()
            && payload.size <= RESERVE
            && self.connection.is_for_responsive_plugin(payload)
            && let Some(room) = self.reserve.try_take(payload.size)
        {
            return Some(room);
        }
        if room.is_none() && !self.is_stalled {
            let waited = timeout(STALL_TIMEOUT, self.backlog.take(payload.size)).await;
            room = waited.ok().flatten();
        }
        self.is_stalled = room.is_none();
        room
    }
}

/// Signals `progress` whenever a part of a reply has been written.
async fn write(output: Output, mut inbox: Inbox, progress: Arc<Notify>) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER_SIZE, output);
    while let Some(message) = inbox.recv().await {
        let is_reply = message.is_reply;
        for chunk in message.into_chunks("", "\n") {
            output.write_all(&chunk?).await?;
            if is_reply {
                progress.notify_waiters();
            }
        }
        if inbox.is_empty() {
            output.flush().await?;
        }
    }
    Ok(())
}
