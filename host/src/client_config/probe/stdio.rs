//! Probes a local server.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Take};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::session::{self, Channel};
use super::{Deadline, Failure, MAX_BYTES};
use crate::client_config::target::Local;
use crate::client_config::variables::Scope;
use crate::linux;

/// What the MCP SDKs pass on to a server, where the editor does not pass everything.
const BASIC_VARIABLES: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];
/// How long a server has to exit once its input is closed.
const GRACE: Duration = Duration::from_secs(2);
const KEPT_STDERR_BYTES: usize = 64 << 10;

pub async fn list_tools(
    local: &Local,
    scope: &Scope,
    deadline: Deadline,
) -> Result<Vec<String>, Failure> {
    let mut child = spawn(local, scope)?;
    let (Some(stdin), Some(stdout), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Failure::inconclusive(
            "the server's pipes could not be opened",
        ));
    };
    let pipes = Pipes {
        stdin,
        stdout: BufReader::new(stdout).take(MAX_BYTES as u64),
        has_ended: false,
    };
    let conversation = converse(pipes, &mut child, deadline);
    tokio::pin!(conversation);

    let mut log = Vec::new();
    let outcome = tokio::select! {
        outcome = &mut conversation => {
            // What the server wrote last may be unread; a process it left behind may hold the pipe open.
            if outcome.is_err() {
                let _ = tokio::time::timeout(GRACE, keep_tail(&mut stderr, &mut log)).await;
            }
            outcome
        }
        () = keep_tail(&mut stderr, &mut log) => conversation.await,
    };
    outcome.map_err(|failure| {
        if failure.quoted.is_empty() {
            failure.quoting(String::from_utf8_lossy(&log))
        } else {
            failure
        }
    })
}

fn spawn(local: &Local, scope: &Scope) -> Result<Child, Failure> {
    if !local.cwd.is_dir() {
        return Err(Failure::new(
            "its working folder does not exist",
            "create the folder, or correct `cwd`",
        ));
    }
    let word = |value: &str| {
        if scope.client.expands_tilde && Path::new(value).starts_with("~") {
            scope.path(value)
        } else {
            PathBuf::from(value)
        }
    };
    let mut command = Command::new(word(&local.command.value));
    if !scope.client.inherits_environment {
        command.env_clear().envs(
            scope
                .environment
                .iter()
                .filter(|(name, _)| BASIC_VARIABLES.contains(&name.as_str())),
        );
    }
    command
        .args(local.args.iter().map(|arg| word(&arg.value)))
        .envs(&local.env)
        .current_dir(&local.cwd);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    // In a group of its own, a wrapper script's `kill 0` cannot reach the checker or its caller.
    command
        .process_group(0)
        .spawn()
        .map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::new(
                "the command was not found",
                "install it, or give its absolute path",
            ),
            _ => Failure::new(
                format!("the command could not be started: {error}"),
                "check that it is an executable program",
            ),
        })
}

async fn converse(
    mut pipes: Pipes,
    child: &mut Child,
    deadline: Deadline,
) -> Result<Vec<String>, Failure> {
    let mut outcome = deadline.bound(session::list_tools(&mut pipes)).await;
    let has_ended = pipes.has_ended;
    drop(pipes);
    match tokio::time::timeout(GRACE, child.wait()).await {
        Ok(Ok(status)) => {
            if let Err(failure) = &mut outcome
                && has_ended
            {
                failure.cause += &format!(" (it {})", linux::describe_exit(status));
            }
        }
        _ => drop(child.kill().await),
    }
    outcome
}

/// Reads to the end, so that the server never blocks, and keeps the last whole lines.
async fn keep_tail(stderr: &mut ChildStderr, log: &mut Vec<u8>) {
    let mut chunk = [0; 8192];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        log.extend_from_slice(&chunk[..length]);
        if log.len() > KEPT_STDERR_BYTES {
            // Half a secret would not be recognised, so the cut falls between lines or takes no start away.
            let half = log.len() / 2;
            match memchr::memchr(b'\n', &log[half..]) {
                Some(offset) => drop(log.drain(..=half + offset)),
                None => log.truncate(half),
            }
        }
    }
}

struct Pipes {
    stdin: ChildStdin,
    stdout: Take<BufReader<ChildStdout>>,
    has_ended: bool,
}

impl Channel for Pipes {
    async fn send(&mut self, message: &Value) -> Result<(), Failure> {
        // A server that has gone shows as the end of its output, after whatever it had to say.
        let _ = self
            .stdin
            .write_all(format!("{message}\n").as_bytes())
            .await;
        Ok(())
    }

    async fn receive(&mut self) -> Result<Value, Failure> {
        let mut line = Vec::new();
        while let Ok(1..) = self.stdout.read_until(b'\n', &mut line).await {
            // Editors pass over a banner or a log line too.
            if let Ok(message) = serde_json::from_slice(&line) {
                return Ok(message);
            }
            line.clear();
        }
        if self.stdout.limit() == 0 {
            return Err(Failure::too_much());
        }
        self.has_ended = true;
        Err(Failure::new(
            "the server gave no answer",
            "run its command in a terminal to see why",
        ))
    }
}
