//! A local server, which speaks on its stdin and stdout.

use std::io;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use bx_process::ProcessTree;
use futures::{FutureExt, StreamExt, future, stream};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use crate::ClientError;
use crate::transport::{Incoming, Monitor, Transport, decode};

/// How long a server has to exit once its input is closed.
pub const EXIT_GRACE: Duration = Duration::from_secs(2);
const KEPT_STDERR_BYTES: usize = 64 << 10;

/// How a local server ended.
#[derive(Default)]
pub struct ServerExit {
    /// Such as `exited with status 3`. `None` if it had to be killed.
    pub status: Option<String>,
    /// The last whole lines of its stderr, which may hold secrets.
    pub stderr: String,
}

pub struct StdioServer {
    tree: ProcessTree,
    outgoing: UnboundedSender<ClientJsonRpcMessage>,
    incoming: Incoming,
    stderr: JoinHandle<Vec<u8>>,
}

impl StdioServer {
    pub fn spawn(mut command: Command, monitor: &Arc<Monitor>) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        let mut tree = ProcessTree::spawn(command)?;
        let no_pipe = io::ErrorKind::BrokenPipe;
        let stdin = ChildStdin::from_std(tree.stdin.take().ok_or(no_pipe)?)?;
        let stdout = ChildStdout::from_std(tree.stdout.take().ok_or(no_pipe)?)?;
        let stderr = ChildStderr::from_std(tree.stderr.take().ok_or(no_pipe)?)?;
        let (outgoing, queue) = mpsc::unbounded_channel();
        tokio::spawn(write_messages(stdin, queue));
        let state = (BufReader::new(stdout), monitor.clone());
        let messages = stream::unfold(state, |mut state| async {
            Some((read_message(&mut state.0, &state.1).await?, state))
        });
        let incoming = Arc::new(messages.fuse().boxed().into());
        let stderr = tokio::spawn(read_tail(stderr));
        Ok(Self {
            tree,
            outgoing,
            incoming,
            stderr,
        })
    }

    /// The pipes outlive a transport, so that a refused handshake can be followed by another.
    pub fn transport(&self) -> Transport {
        let outgoing = self.outgoing.clone();
        let send = move |message| {
            // A server that has exited is noticed at the end of its output, after its last message.
            let _ = outgoing.send(message);
            future::ok(()).boxed()
        };
        Transport::Duplex(Box::new(send), self.incoming.clone())
    }

    /// Closes the server's input, gives it [`EXIT_GRACE`] to exit, and ends whatever is left.
    pub async fn stop(self) -> ServerExit {
        let mut tree = self.tree;
        drop((self.outgoing, self.incoming));
        let status = spawn_blocking(move || tree.wait_timeout(EXIT_GRACE).ok().flatten()).await;
        let stderr = timeout(EXIT_GRACE, self.stderr).await;
        let stderr = stderr.ok().and_then(Result::ok).unwrap_or_default();
        ServerExit {
            status: status.ok().flatten().map(bx_process::describe_exit),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        }
    }
}

/// Runs as a task of its own, so that a cancelled request never leaves half a message in the pipe.
async fn write_messages(
    mut stdin: ChildStdin,
    mut queue: UnboundedReceiver<ClientJsonRpcMessage>,
) -> io::Result<()> {
    while let Some(message) = queue.recv().await {
        let line = serde_json::to_string(&message)? + "\n";
        stdin.write_all(line.as_bytes()).await?;
    }
    Ok(())
}

/// Skips banners and log lines, as editors do.
async fn read_message(
    stdout: &mut BufReader<ChildStdout>,
    monitor: &Monitor,
) -> Option<ServerJsonRpcMessage> {
    let mut line = Vec::new();
    // A line is read in pieces, so that the limit also stops one that never ends.
    while let Ok(length) = stdout.take(1 << 16).read_until(b'\n', &mut line).await {
        monitor.count(length).ok()?;
        if length == 0 || line.ends_with(b"\n") {
            match decode(&line) {
                Ok(message) => return Some(message),
                Err(_) if length == 0 => break,
                Err(_) => line.clear(),
            }
        }
    }
    monitor.record(&ClientError::OutputClosed);
    None
}

/// Reads to the end, so that the server never blocks on a full pipe, and returns the last lines.
async fn read_tail(mut stderr: ChildStderr) -> Vec<u8> {
    let (mut tail, mut chunk) = (Vec::new(), [0; 8192]);
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        tail.extend_from_slice(&chunk[..length]);
        if tail.len() > KEPT_STDERR_BYTES {
            // A secret without its start could not be recognized, so a line never loses its start.
            let half = tail.len() / 2;
            match tail[half..].iter().position(|&byte| byte == b'\n') {
                Some(offset) => drop(tail.drain(..=half + offset)),
                None => tail.truncate(half),
            }
        }
    }
    tail
}
