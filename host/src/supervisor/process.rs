//! Starts keeper processes, and cleans up after one that could not clean up after itself.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};

use super::channel::{Replies, Requests};
use crate::{linux, random, worker};

const MAX_LOG_LINE: u64 = 4096;
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static CHILDREN: Mutex<Children> = Mutex::new(Children {
    keepers: BTreeSet::new(),
    inherited: None,
});

struct Children {
    keepers: BTreeSet<i32>,
    /// Children from before this program's `exec`. `None` unless it adopts orphans.
    inherited: Option<Vec<Pid>>,
}

pub struct Keeper {
    child: Child,
    pid: i32,
    temp_dir: PathBuf,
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
        worker::handover::send(&ours, &snapshot)?;
        let (reader, writer) = io::pipe()?;
        let (requests, replies) = (Requests::new(ours)?, Replies::new(reader)?);
        let unique = random::text::<9>()?;
        let temp_dir = std::path::absolute(std::env::temp_dir())?.join(format!("bx-mcp-{unique}"));
        let mut command = Command::new(linux::OWN_EXECUTABLE);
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
        linux::restore_descriptor_limit_in(command.as_std_mut());
        // Held across the spawn, so that no sweep takes the new child for an orphan.
        let mut children = CHILDREN.lock();
        let mut child = command.spawn()?;
        let pid = child.id().unwrap_or_default().cast_signed();
        children.keepers.insert(pid);
        if let Some(output) = child.stderr.take() {
            tokio::spawn(log_output(plugin.to_owned(), output));
        }
        Ok((
            Self {
                child,
                pid,
                temp_dir,
            },
            requests,
            replies,
        ))
    }

    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Call it after [`Keeper::exited`].
    pub async fn clean_up(mut self) {
        CHILDREN.lock().keepers.remove(&self.pid);
        if self
            .exited()
            .await
            .is_ok_and(|status| status.code().is_none())
        {
            let _ = tokio::task::spawn_blocking(move || {
                kill_orphans();
                std::fs::remove_dir_all(self.temp_dir)
            })
            .await;
        }
    }
}

/// Lets this process end what a killed keeper leaves behind. Only for a process whose only children
/// will be keepers.
pub fn adopt_orphans() -> io::Result<()> {
    CHILDREN.lock().inherited = Some(linux::children());
    linux::adopt_orphans()
}

fn kill_orphans() {
    let children = CHILDREN.lock();
    if let Some(inherited) = &children.inherited {
        linux::kill_children(|pid| {
            inherited.contains(&pid) || children.keepers.contains(&pid.as_raw_pid())
        });
    }
}

/// Once their sockets are closed, gives the keepers a moment to finish before the host exits.
pub fn wait_for_keepers() {
    let deadline = Instant::now() + EXIT_PATIENCE;
    for keeper in std::mem::take(&mut CHILDREN.lock().keepers)
        .into_iter()
        .filter_map(Pid::from_raw)
    {
        while matches!(waitpid(Some(keeper), WaitOptions::NOHANG), Ok(None))
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

async fn log_output(plugin: String, output: ChildStderr) {
    let mut output = BufReader::new(output);
    let mut line = Vec::new();
    while (&mut output)
        .take(MAX_LOG_LINE)
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|size| size > 0)
    {
        tracing::info!(
            "{plugin} printed: {}",
            String::from_utf8_lossy(&line).trim_end()
        );
        line.clear();
        // Buffered lines never wait, and a plugin that prints without end must not starve calls.
        tokio::task::coop::consume_budget().await;
    }
}
