//! Copies lines between one stdio client and the shared server, and outlives that server.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use bx_os::background::ProgramId;
use bx_protocol::Replay;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::OwnedWriteHalf;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::Launcher;
use super::greeting::{Peer, Status};
use crate::stdio::lines::next_line;
use crate::stdio::streams::{self, Input, Output};

const UPGRADE_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// The pause before a reconnection doubles while servers keep ending sooner than `MAX_BACKOFF`.
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// How often a relay that can reach no server tries again, unless its client sends something.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// Relays until the client's input ends and the server has answered, or until `stop` resolves.
pub async fn relay(launcher: Launcher, stop: impl Future<Output = ()>) -> Result<()> {
    let (input, output, _modes) = streams::open()?;
    let relay = Relay {
        requests: Requests::new(input),
        output,
        replay: Mutex::default(),
        launcher,
    };
    tokio::select! {
        outcome = relay.run() => outcome,
        () = stop => Ok(()),
    }
}

struct Relay {
    requests: Requests,
    output: Output,
    replay: Mutex<Replay>,
    launcher: Launcher,
}

enum End {
    /// The server has closed the connection.
    Closed,
    /// There is a new program, and no call is in flight.
    Upgraded,
}

impl Relay {
    async fn run(mut self) -> Result<()> {
        let mut upgrade = Upgrade::since(&self.launcher.program);
        let (mut server, mut status) = self.launcher.connect().await?;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let (pid, log, began) = (status.pid, status.log.display(), Instant::now());
            tracing::info!("relaying to the shared server, process {pid}, whose log is {log}");
            let end = self.converse(&mut server, &mut upgrade).await?;
            let cause = format!(
                "The shared bx-mcp server ended during this request, which may or may not have had its effect. New requests go to a new server. The old one's log is {log}"
            );
            if self.requests.has_ended {
                let errors = self.replay.get_mut().give_up(&cause);
                return match write(&mut self.output, &errors).await {
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
                    _ => Ok(()),
                };
            }
            let errors = self.replay.get_mut().interrupt(&cause);
            write(&mut self.output, &errors).await?;
            if let End::Closed = end {
                tracing::warn!("the shared server, process {pid}, has ended");
                backoff = match began.elapsed() < MAX_BACKOFF {
                    true => MAX_BACKOFF.min(backoff * 2),
                    false => FIRST_BACKOFF,
                };
                sleep(backoff).await;
            }
            upgrade = Upgrade::since(&self.launcher.program);
            match self.reconnect().await? {
                Some(next) => (server, status) = next,
                None => return Ok(()),
            }
        }
    }

    /// Refuses the client's requests while no server can be had. `None` means that the client has left.
    async fn reconnect(&mut self) -> Result<Option<(Peer, Status)>> {
        loop {
            let error = match self.launcher.connect().await {
                Ok(server) => return Ok(Some(server)),
                Err(error) => error,
            };
            tracing::error!("{error:#}");
            let replay = self.replay.get_mut();
            replay.sent(&self.requests.unsent.take().unwrap_or_default());
            let errors = replay.give_up(&format!("There is no shared bx-mcp server: {error:#}"));
            write(&mut self.output, &errors).await?;
            if let Ok(read) = timeout(RETRY_INTERVAL, self.requests.fill()).await {
                read?;
            }
            if self.requests.has_ended {
                return Ok(None);
            }
        }
    }

    /// The two directions never wait for each other, so a cancellation passes while stdout is full.
    async fn converse(&mut self, server: &mut Peer, upgrade: &mut Upgrade) -> io::Result<End> {
        let (replay, output, program) = (&self.replay, &mut self.output, &self.launcher.program);
        let replies = async {
            let mut check = interval(UPGRADE_CHECK_INTERVAL);
            check.set_missed_tick_behavior(MissedTickBehavior::Delay);
            let mut line = Vec::new();
            while !upgrade.is_ready() || replay.lock().has_calls() {
                tokio::select! {
                    biased;
                    _ = server.input.read_until(b'\n', &mut line) => {
                        // A server that dies can leave half a line, which the client must not see.
                        if !line.ends_with(b"\n") {
                            return Ok(End::Closed);
                        }
                        let lines = replay.lock().received(std::mem::take(&mut line));
                        write(output, &lines).await?;
                    }
                    _ = check.tick() => upgrade.observe(ProgramId::of(program)),
                }
            }
            Ok(End::Upgraded)
        };
        let mut replies = pin!(replies);
        let end = tokio::select! {
            biased;
            end = &mut replies => end,
            sent = self.requests.forward(&mut server.output, replay) => {
                sent?;
                replies.await
            }
        };
        match end {
            // A client that closes its input and then its output has simply left.
            Err(_) if self.requests.has_ended => Ok(End::Closed),
            end => end,
        }
    }
}

async fn write(output: &mut Output, lines: &[u8]) -> io::Result<()> {
    output.write_all(lines).await?;
    output.flush().await
}

/// The client's lines. Dropping any future here loses none of them.
struct Requests {
    lines: BoxStream<'static, io::Result<Vec<u8>>>,
    /// A line that no server has had in full, so it is safe to send to the next.
    unsent: Option<Vec<u8>>,
    has_ended: bool,
}

impl Requests {
    fn new(input: Input) -> Self {
        let lines = stream::try_unfold(BufReader::new(input), async |mut input| {
            let line = next_line(&mut input).await?;
            Ok(line.map(|line| (line.into_bytes(), input)))
        });
        Self {
            lines: lines.boxed(),
            unsent: None,
            has_ended: false,
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        if self.unsent.is_none() && !self.has_ended {
            self.unsent = self.lines.try_next().await?;
            self.has_ended = self.unsent.is_none();
        }
        Ok(())
    }

    /// Returns when the input ends, or the server takes no more.
    async fn forward(
        &mut self,
        server: &mut OwnedWriteHalf,
        replay: &Mutex<Replay>,
    ) -> io::Result<()> {
        let resumption = replay.lock().resume();
        let mut written = server.write_all(&resumption).await;
        while written.is_ok() {
            self.fill().await?;
            let Some(line) = &self.unsent else {
                let _ = server.shutdown().await;
                break;
            };
            written = server.write_all(line).await;
            if written.is_ok() {
                replay.lock().sent(line);
                self.unsent = None;
            }
        }
        Ok(())
    }
}

/// Notices a new program. It must look the same twice, since an installer may still be writing it.
struct Upgrade {
    /// What was installed when the relay last connected.
    current: Option<ProgramId>,
    seen: [Option<ProgramId>; 2],
}

impl Upgrade {
    fn since(program: &Path) -> Self {
        let (current, seen) = (ProgramId::of(program), [None; 2]);
        Self { current, seen }
    }

    fn observe(&mut self, installed: Option<ProgramId>) {
        self.seen = [self.seen[1], installed];
    }

    fn is_ready(&self) -> bool {
        let [before, last] = self.seen;
        last.is_some() && before == last && last != self.current
    }
}
