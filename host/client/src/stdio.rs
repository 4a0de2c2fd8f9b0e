//! A local server, which speaks on its stdin and stdout.

use std::io;
use std::process::{self, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use bx_process::ProcessTree;
use futures::{StreamExt, stream};
use rmcp::model::ServerJsonRpcMessage;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use crate::ClientError;
use crate::transport::{Incoming, Monitor, decode};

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

/// A server's stdin and stdout. They outlive a transport, so that a refused handshake can be
/// followed by another. The server's input is closed when the last clone is dropped.
#[derive(Clone)]
pub struct Pipes {
    /// `None` closes the input.
    outgoing: UnboundedSender<Option<String>>,
    pub incoming: Incoming,
}

impl Pipes {
    pub fn new(
        stdin: process::ChildStdin,
        stdout: process::ChildStdout,
        monitor: &Arc<Monitor>,
    ) -> io::Result<Self> {
        let (stdin, stdout) = (ChildStdin::from_std(stdin)?, ChildStdout::from_std(stdout)?);
        let (outgoing, queue) = mpsc::unbounded_channel();
        tokio::spawn(write_messages(stdin, queue));
        let state = (BufReader::with_capacity(32 << 10, stdout), monitor.clone());
        let messages = stream::unfold(state, |mut state| async {
            Some((read_message(&mut state.0, &state.1).await?, state))
        });
        let incoming = Arc::new(messages.fuse().boxed().into());
        Ok(Self { outgoing, incoming })
    }

    /// A server that has exited is noticed at the end of its output, after its last message.
    pub fn send(&self, message: String) {
        let _ = self.outgoing.send(Some(message + "\n"));
    }

    pub fn close_input(&self) {
        let _ = self.outgoing.send(None);
    }
}

pub struct ServerProcess {
    tree: ProcessTree,
    stderr: JoinHandle<Vec<u8>>,
}

impl ServerProcess {
    pub fn spawn(mut command: Command, monitor: &Arc<Monitor>) -> io::Result<(Self, Pipes)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        let mut tree = ProcessTree::spawn(command)?;
        let no_pipe = io::ErrorKind::BrokenPipe;
        let stdin = tree.stdin.take().ok_or(no_pipe)?;
        let pipes = Pipes::new(stdin, tree.stdout.take().ok_or(no_pipe)?, monitor)?;
        let stderr = ChildStderr::from_std(tree.stderr.take().ok_or(no_pipe)?)?;
        let stderr = tokio::spawn(read_tail(stderr));
        Ok((Self { tree, stderr }, pipes))
    }

    /// Gives a server whose input is closed [`EXIT_GRACE`] to exit, and ends whatever is left.
    pub async fn stop(self) -> ServerExit {
        let mut tree = self.tree;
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
    mut queue: UnboundedReceiver<Option<String>>,
) -> io::Result<()> {
    while let Some(Some(line)) = queue.recv().await {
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
        monitor.count(length, line.len()).ok()?;
        if length > 0 && !line.ends_with(b"\n") {
            continue;
        }
        let whole = std::mem::take(&mut line);
        let text = whole.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&whole);
        if monitor.divert(text, None).is_none()
            && let Ok(message) = decode(text)
        {
            return Some(message);
        }
        if length == 0 {
            break;
        }
    }
    monitor.record(&ClientError::OutputClosed);
    None
}

/// Reads to the end, so that the server never blocks on a full pipe, and returns the last lines.
pub async fn read_tail(mut stderr: ChildStderr) -> Vec<u8> {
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
