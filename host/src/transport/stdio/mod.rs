//! One client on stdin and stdout, a message to a line.

mod streams;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::dispatch::{Caller, Dispatcher};
use crate::mcp::wire::{MAX_MESSAGE, Payload, Rejection};
use crate::mcp::{Connection, Outbox, Server};
use streams::{Input, Output};

/// The bytes of the requests that are read and not answered.
const MAX_BACKLOG: usize = 64 << 20;
/// What a request counts for at least, which makes the limit one of 16,384 requests too.
const MIN_REQUEST_COST: usize = 4 << 10;
/// How long a full backlog holds up reading before calls are refused, so that a ping gets through.
const STALL_PATIENCE: Duration = Duration::from_secs(1);
/// After the end of input, how long the server waits for each further answer.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);
const BUFFER_SIZE: usize = 64 << 10;

/// Serves until the input ends, `stop` resolves, or the client no longer reads.
pub async fn serve(dispatcher: Dispatcher, stop: impl Future<Output = ()>) -> io::Result<()> {
    let (input, output, _modes) = streams::open()?;
    let (outbox, outgoing) = mpsc::channel(16);
    let closing = CancellationToken::new();
    let server = Server::new(dispatcher, Arc::new(Caller::LOCAL), closing.clone());
    let mut session = Session {
        connection: Connection::open(server, outbox.clone()),
        outbox,
        calls: JoinSet::new(),
        backlog: Arc::new(Semaphore::new(MAX_BACKLOG)),
        is_stalled: false,
    };
    let (stopping, finished) = (CancellationToken::new(), CancellationToken::new());
    // Both are tasks, since the runtime polls the kernel once more before it wakes its main future.
    let writer = AbortOnDropHandle::new(tokio::spawn(write(output, outgoing, finished.clone())));
    let stopped = stopping.clone();
    let conversation = AbortOnDropHandle::new(tokio::spawn(async move {
        let outcome = stopped.run_until_cancelled(session.read(input)).await;
        closing.cancel();
        session.drain().await;
        finished.cancel();
        // The writer ends this once it has written what it holds.
        tokio::time::sleep(DRAIN_PATIENCE).await;
        outcome.unwrap_or(Ok(()))
    }));
    let stop = async {
        stop.await;
        stopping.cancel();
        std::future::pending().await
    };
    tokio::select! {
        outcome = conversation => outcome?,
        outcome = writer => outcome?,
        never = stop => never,
    }
}

struct Session {
    connection: Connection,
    outbox: Outbox,
    calls: JoinSet<()>,
    backlog: Arc<Semaphore>,
    is_stalled: bool,
}

impl Session {
    async fn read(&mut self, input: Input) -> io::Result<()> {
        let mut input = BufReader::with_capacity(BUFFER_SIZE, input);
        while let Some((mut payload, size)) = next_payload(&mut input).await? {
            while self.calls.try_join_next().is_some() {}
            let mut room = None;
            if payload.may_take_long() {
                room = self.room_for(size).await;
                if room.is_none() {
                    payload = payload.refuse(
                        "Too many requests are waiting: the limit is 16384 of them, or 64 MiB",
                    );
                }
            }
            let (reply, outbox) = (
                self.connection.submit(payload, &self.outbox),
                self.outbox.clone(),
            );
            let is_quick = room.is_none();
            let answer = async move {
                if let Some(mut reply) = reply.await {
                    let _ = outbox.send(std::mem::take(&mut reply.json)).await;
                }
                drop(room);
            };
            // What the host answers itself is answered in order, so `initialize` precedes all that follows.
            if is_quick {
                answer.await
            } else {
                drop(self.calls.spawn(answer))
            }
        }
        Ok(())
    }

    async fn room_for(&mut self, size: usize) -> Option<OwnedSemaphorePermit> {
        let cost = u32::try_from(size.max(MIN_REQUEST_COST)).ok()?;
        let mut room = self.backlog.clone().try_acquire_many_owned(cost).ok();
        if room.is_none() && !self.is_stalled {
            room = timeout(
                STALL_PATIENCE,
                self.backlog.clone().acquire_many_owned(cost),
            )
            .await
            .ok()
            .and_then(Result::ok);
        }
        self.is_stalled = room.is_none();
        room
    }

    async fn drain(&mut self) {
        self.await_answers().await;
        self.connection
            .abandon("The server is shutting down, and this request did not finish in time");
        self.await_answers().await;
    }

    async fn await_answers(&mut self) {
        while let Ok(Some(_)) = timeout(DRAIN_PATIENCE, self.calls.join_next()).await {}
    }
}

/// Returns the next line that is not blank, and its size.
async fn next_payload(input: &mut BufReader<Input>) -> io::Result<Option<(Payload, usize)>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        // Room for a line that is just at the limit, and its CRLF.
        if input
            .take(MAX_MESSAGE as u64 + 2)
            .read_until(b'\n', &mut line)
            .await?
            == 0
        {
            return Ok(None);
        }
    }
    let content = line
        .strip_suffix(b"\n")
        .map_or(&line[..], |rest| rest.strip_suffix(b"\r").unwrap_or(rest));
    if content.len() <= MAX_MESSAGE {
        return Ok(Some((Payload::parse(content), content.len())));
    }
    let tail = skip_rest_of_line(input, &line).await?;
    Ok(Some((
        Payload::Single(Err(Rejection::too_large(&line, &tail))),
        0,
    )))
}

/// Returns the line's last bytes.
async fn skip_rest_of_line(input: &mut BufReader<Input>, start: &[u8]) -> io::Result<Vec<u8>> {
    const KEPT: usize = 256;
    let mut tail = start[start.len().saturating_sub(KEPT)..].to_vec();
    while !tail.ends_with(b"\n")
        && input
            .take(BUFFER_SIZE as u64)
            .read_until(b'\n', &mut tail)
            .await?
            > 0
    {
        tail.drain(..tail.len().saturating_sub(KEPT));
    }
    Ok(tail)
}

async fn write(
    output: Output,
    mut outgoing: mpsc::Receiver<String>,
    finished: CancellationToken,
) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER_SIZE, output);
    let mut finished = std::pin::pin!(finished.cancelled());
    loop {
        let line = tokio::select! {
            biased;
            Some(line) = outgoing.recv() => line,
            () = &mut finished => return Ok(()),
        };
        output.write_all(line.as_bytes()).await?;
        output.write_all(b"\n").await?;
        if outgoing.is_empty() {
            output.flush().await?;
        }
    }
}
