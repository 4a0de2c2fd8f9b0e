//! Starts a worker's keeper process, and cleans up after one that was killed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bx_os::descriptors;
use bx_os::keeper::CRITICAL_SECTION_LIMIT;
use bx_process::describe_exit;
use bx_process::orphans::{self, Spared};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tokio::process::{Child, Command};

use super::folders;
use super::output::Output;
use crate::sandbox::Sandbox;
use crate::{ErrorKind, PluginError, worker};

/// How long a keeper may take to clean up when the host exits.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// The ids of the keepers that have not been seen to exit.
static RUNNING: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

pub struct Keeper {
    child: Child,
    pub id: u32,
    spared: Spared,
    temp_dir: PathBuf,
    pub output: Output,
}

impl Keeper {
    /// Returns the keeper, the socket for requests, and its stdout. Closing the socket ends the keeper
    /// and all below it. [`worker`] describes `file` and `kind`.
    pub fn spawn(
        sandbox: &Arc<Sandbox>,
        file: File,
        kind: Option<&OsStr>,
        current_dir: &Path,
    ) -> io::Result<(Self, UnixStream, PipeReader)> {
        let (ours, theirs) = UnixStream::pair()?;
        descriptors::send(&ours, &file)?;
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(bx_os::own_executable()?);
        let temp_dir = folders::create_temp_dir(sandbox.settings.sheltered_temp_base())?;
        command
            .arg0("bx-mcp")
            .args([worker::COMMAND, &sandbox.plugin])
            .args(kind)
            .current_dir(current_dir)
            .envs([sandbox.settings.private_files_variable()])
            .envs(worker::debugging::variable())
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
        sandbox.attach(id, &temp_dir);
        let keeper = Self {
            output: Output::follow(child.stderr.take(), sandbox.clone()),
            child,
            id,
            spared,
            temp_dir,
        };
        Ok((keeper, ours, reader))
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

/// Says how a keeper's process ended.
pub fn cause_of_exit(status: io::Result<ExitStatus>) -> PluginError {
    match status {
        Err(error) => format!("it ended: {error}").into(),
        // SIGKILL comes from outside, as from the kernel when memory runs out.
        Ok(status) if status.signal() == Some(Signal::KILL.as_raw()) => {
            ErrorKind::System.because(format!("it {}", describe_exit(status)))
        }
        Ok(status) => format!("it {}", describe_exit(status)).into(),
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
