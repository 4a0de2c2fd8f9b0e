//! Logs what a plugin prints, and keeps the end of it for the message about a crash.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::watch;

use crate::sandbox::Sandbox;
use crate::secrets;

const MAX_LINE: u64 = 4096;
const KEPT_LINES: usize = 20;
const KEPT_BYTES: usize = 4096;
/// A process that could not be killed may hold the pipe open for ever.
const END_PATIENCE: Duration = Duration::from_millis(500);

/// The last lines that a worker printed, with secrets hidden.
#[derive(Clone)]
pub struct Output(watch::Receiver<VecDeque<String>>);

impl Output {
    pub fn follow(stderr: Option<ChildStderr>, sandbox: Arc<Sandbox>) -> Self {
        let (sender, receiver) = watch::channel(VecDeque::new());
        if let Some(stderr) = stderr {
            tokio::spawn(log_lines(stderr, sandbox, sender));
        }
        Self(receiver)
    }

    pub fn last_lines(&self) -> String {
        self.0
            .borrow()
            .iter()
            .cloned()
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Waits until all that a worker printed before it ended has been read.
    pub async fn wait_for_end(&mut self) {
        let end = async { while self.0.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(END_PATIENCE, end).await;
    }
}

async fn log_lines(
    stderr: ChildStderr,
    sandbox: Arc<Sandbox>,
    kept: watch::Sender<VecDeque<String>>,
) {
    let activity = sandbox.settings.activity_of(&sandbox.plugin);
    // The keeper holds the pipe open for as long as it lives.
    let _running = activity.begin_running();
    let mut stderr = BufReader::new(stderr).take(MAX_LINE);
    let mut buffer = Vec::new();
    while stderr.read_until(b'\n', &mut buffer).await.is_ok() && !buffer.is_empty() {
        let is_cut = !buffer.ends_with(b"\n") && stderr.limit() == 0;
        let text = secrets::take_redacted(&mut buffer, is_cut);
        let line = text.trim_end();
        tracing::info!("{} printed: {line}", sandbox.plugin);
        activity.log("output", line);
        sandbox.log_denials_in(line);
        kept.send_modify(|lines| {
            lines.extend((!line.is_empty()).then(|| line.to_owned()));
            let size = |lines: &VecDeque<String>| lines.iter().map(String::len).sum::<usize>();
            while lines.len() > KEPT_LINES || lines.len() > 1 && size(lines) > KEPT_BYTES {
                lines.pop_front();
            }
        });
        stderr.set_limit(MAX_LINE);
        // Buffered lines never wait, and a plugin that prints without end must not starve calls.
        tokio::task::coop::consume_budget().await;
    }
}
