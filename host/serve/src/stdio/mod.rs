//! One client on stdin and stdout, with one message on each line.

mod busy_poll;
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

use crate::backlog::Backlog;
use crate::quota::Quota;
use busy_poll::BusyPoll;
use lines::next_line;
use streams::{Input, Output};

/// The calls of one plugin that have been read and not answered.
const MAX_OPEN_CALLS: usize = 16_384;
/// The bytes of the host's own replies, such as those to pings, that the client has not read.
const MAX_UNREAD: usize = 16 << 20;
const MIN_REPLY_COST: usize = 512;
/// The longest that a call which has no room holds up reading.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// After the end of input, how long the server waits for each further reply to be written.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long it then spends on telling the client about the calls that did not finish.
const LAST_ERRORS_TIMEOUT: Duration = Duration::from_millis(500);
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
        backlog: Backlog::new(MAX_OPEN_CALLS, MAX_WAIT),
        unread: Quota::new(MAX_UNREAD, MIN_REPLY_COST),
        busy_poll: BusyPoll::default(),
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
    backlog: Backlog,
    unread: Quota,
    busy_poll: BusyPoll,
}

impl Reader {
    /// Does not wait for the client to read, so that a cancellation is seen while stdout is full.
    async fn read(mut self, input: Input) -> io::Result<()> {
        let mut input = BufReader::with_capacity(BUFFER_SIZE, input);
        while let Some(line) = next_line(&mut input).await? {
            let mut payload = line.parse().await;
            if payload.may_take_long() {
                match self.backlog.admit(&self.connection, &mut payload).await {
                    Ok(room) => {
                        self.start(payload, room);
                        // Lets the calls go on, however fast the client writes.
                        tokio::task::consume_budget().await;
                        continue;
                    }
                    Err(cause) => payload.refuse(&cause),
                }
            }
            // The host's own replies are queued in order, so that of `initialize` precedes all later ones.
            if let Some(mut reply) = self.connection.submit(payload, None).await {
                reply.hold(self.unread.take(reply.size()).await);
                self.outbox.push(reply);
            }
        }
        Ok(())
    }

    fn start(&mut self, payload: Payload, room: OwnedSemaphorePermit) {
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
            self.busy_poll.during(tokio::spawn(call));
        }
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
