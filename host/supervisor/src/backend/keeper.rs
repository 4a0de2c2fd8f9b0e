//! Starts a worker's keeper process, and cleans up after one that was killed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use bx_os::descriptors;
use bx_os::keeper::CRITICAL_SECTION_LIMIT;
use bx_process::orphans::{self, Spared};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};

use super::channel::{Replies, Requests};
use super::folders;
use crate::worker;

const MAX_LOG_LINE: u64 = 4096;
/// How long a keeper may take to clean up when the host exits.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// The ids of the keepers that have not been seen to exit.
static RUNNING: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

pub struct Keeper {
    child: Child,
    id: u32,
    spared: Spared,
    pub temp_dir: PathBuf,
}

impl Keeper {
    /// Dropping the [`Requests`] ends the keeper and all below it.
    pub fn spawn(
        plugin: &str,
        snapshot: File,
        interpreter: Option<&Path>,
        work_dir: &Path,
    ) -> io::Result<(Self, Requests, Replies)> {
        let (ours, theirs) = UnixStream::pair()?;
        descriptors::send(&ours, &snapshot)?;
        let (reader, writer) = io::pipe()?;
        let (requests, replies) = (Requests::new(ours)?, Replies::new(reader)?);
        let temp_dir = folders::create_temp_dir()?;
        let mut command = Command::new(bx_os::OWN_EXECUTABLE);
        command
            .arg0("bx-mcp")
            .args([worker::COMMAND, plugin])
            .args(interpreter)
            .current_dir(work_dir)
            .env("TMPDIR", &temp_dir)
            .env_remove("NOTIFY_SOCKET")
            .stdin(OwnedFd::from(theirs))
            .stdout(writer)
            .stderr(Stdio::piped());
        descriptors::restore_limit_in(command.as_std_mut());
        let spawned = orphans::spare(|| {
            let child = command.spawn()?;
            let id = child.id().unwrap_or_default();
            Ok(((child, id), id))
        });
        let ((mut child, id), spared) = spawned.inspect_err(|_| drop(fs::remove_dir(&temp_dir)))?;
        RUNNING.lock().insert(id);
        if let Some(output) = child.stderr.take() {
            tokio::spawn(log_output(plugin.to_owned(), output));
        }
        let keeper = Self {
            child,
            id,
            spared,
            temp_dir,
        };
        Ok((keeper, requests, replies))
    }

    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Waits for the keeper to exit, and does its work for it if it may have been killed.
    pub async fn finish(mut self) -> io::Result<ExitStatus> {
        let status = self.exited().await;
        RUNNING.lock().remove(&self.id);
        drop(self.spared);
        if !status.as_ref().is_ok_and(ExitStatus::success) {
            let clean_up = move || {
                orphans::kill();
                fs::remove_dir_all(self.temp_dir)
            };
            let _ = tokio::task::spawn_blocking(clean_up).await;
        }
        status
    }
}

/// Waits for the keepers to clean up. Call it before the host exits, once the runtime has been dropped.
pub fn wait_for_keepers() {
    let deadline = Instant::now() + CRITICAL_SECTION_LIMIT + EXIT_PATIENCE;
    let ids = std::mem::take(&mut *RUNNING.lock());
    for keeper in ids.iter().filter_map(|id| Pid::from_raw(id.cast_signed())) {
        while matches!(waitpid(Some(keeper), WaitOptions::NOHANG), Ok(None))
            && Instant::now() < deadline
        {
            // It is a child that has not been reaped, so the id is its own. It may have been stopped.
            let _ = kill_process(keeper, Signal::CONT);
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

async fn log_output(plugin: String, output: ChildStderr) {
    let mut output = BufReader::new(output).take(MAX_LOG_LINE);
    let mut line = Vec::new();
    while let Ok(1..) = output.read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(&line);
        tracing::info!("{plugin} printed: {}", text.trim_end());
        line.clear();
        output.set_limit(MAX_LOG_LINE);
        // Buffered lines never wait, and a plugin that prints without end must not starve calls.
        tokio::task::coop::consume_budget().await;
    }
}
