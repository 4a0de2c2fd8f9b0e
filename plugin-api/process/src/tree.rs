//! The owner's handle on a command and all that it starts.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::SendFlags;
use rustix::process::{self, Pid, Signal};

use crate::orphans::{self, Spared};
use crate::spawn::{self, SPARE_OTHER_SESSIONS, SpawnOptions};
use crate::{children, descendants};

/// The time between SIGTERM and SIGKILL at a drop, in which a command can remove its lock files.
const DROP_GRACE: Duration = Duration::from_millis(500);

#[cfg(not(target_vendor = "apple"))]
const WITHOUT_WAITING: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);
/// A Rust program ignores SIGPIPE in any case.
#[cfg(target_vendor = "apple")]
const WITHOUT_WAITING: SendFlags = SendFlags::DONTWAIT;

/// A running command and all of its descendants. It has no terminal unless it is given one.
///
/// Dropping it sends them all SIGTERM, then SIGKILL within 500 ms, and returns when they are gone.
/// They are also killed if this process dies. The thread that started them may end at any time.
pub struct ProcessTree {
    /// The command's stdin, if it was piped.
    pub stdin: Option<ChildStdin>,
    /// The command's stdout, if it was piped.
    pub stdout: Option<ChildStdout>,
    /// The command's stderr, if it was piped.
    pub stderr: Option<ChildStderr>,
    status: Option<ExitStatus>,
    /// It is `None` once the reaper has been waited for, after which its id may be reused.
    reaper: Mutex<Option<ReaperHandle>>,
}

struct ReaperHandle {
    child: Child,
    socket: ExitWatcher,
    _spared: Spared,
}

/// How a command ended.
#[derive(Clone, Copy, Debug)]
pub struct CommandExit {
    /// Its exit code or signal.
    pub status: ExitStatus,
    /// Whether something that it started was still running.
    pub others_remain: bool,
}

/// A descriptor to poll, which is readable when the command ends and again when the whole tree has.
#[derive(Clone)]
pub struct ExitWatcher(Arc<UnixStream>);

impl ProcessTree {
    /// Starts `command`. It fails as [`Command::spawn`] does.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_with(command, SpawnOptions::default())
    }

    /// Starts `command` with `options`.
    pub fn spawn_with(command: Command, options: SpawnOptions) -> io::Result<Self> {
        let ((mut child, socket), _spared) = orphans::spare(|| {
            let (child, socket) = spawn::spawn(command, options)?;
            let id = child.id();
            Ok(((child, socket), id))
        })?;
        Ok(Self {
            stdin: child.stdin.take(),
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            status: None,
            reaper: Mutex::new(Some(ReaperHandle {
                child,
                socket: ExitWatcher(Arc::new(socket)),
                _spared,
            })),
        })
    }

    /// Returns the command's status if it has ended. What it started may still run.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.wait_timeout(Duration::ZERO)
    }

    /// Waits up to `timeout` for the command to end.
    pub fn wait_timeout(&mut self, timeout: Duration) -> io::Result<Option<ExitStatus>> {
        let lost = || io::Error::other("the command was killed, or its bx-reaper parent was");
        if self.status.is_none() {
            let watcher = self.exit_watcher().ok_or_else(lost)?;
            if watcher.is_ready_within(timeout) {
                self.status = Some(watcher.read().ok_or_else(lost)?.status);
            }
        }
        Ok(self.status)
    }

    /// For a caller with a poll loop of its own. It is `None` after [`kill`](Self::kill).
    pub fn exit_watcher(&self) -> Option<ExitWatcher> {
        Some(self.reaper.lock().as_ref()?.socket.clone())
    }

    /// The ids of the tree's processes, parents first. They are for looking at and never for
    /// signalling, since a process may end and its id be reused at any time. The portable back end
    /// lists none.
    pub fn process_ids(&self) -> Vec<u32> {
        let reaper = self.reaper.lock();
        let list = |reaper: &ReaperHandle| descendants::ids_below(reaper.child.id());
        reaper.as_ref().map(list).unwrap_or_default()
    }

    /// Sends `signals` to every process of the tree.
    ///
    /// Without pidfds they reach the command's process group and each process whose parent has
    /// ended, so repeated rounds of SIGKILL still end everything. On the portable back end they reach
    /// each process that has not left the session.
    pub fn signal_all(&self, signals: &[Signal]) {
        self.signal(signals, false);
    }

    /// Does what Ctrl-C does on a terminal, which spares the processes that have left the session.
    pub fn interrupt(&self) {
        self.signal(&[Signal::INT], true);
    }

    fn signal(&self, signals: &[Signal], spare_other_sessions: bool) {
        let reaper = self.reaper.lock();
        let Some((reaper, pid)) = reaper.as_ref().and_then(|it| Some((it, it.resume()?))) else {
            return;
        };
        let has_pidfds = descendants::resume_by_pidfd(pid).is_ok();
        if let Some(found) = has_pidfds.then(|| descendants::below(pid)).flatten() {
            for descendant in found {
                if !spare_other_sessions || descendant.session == pid.as_raw_pid() {
                    descendant.signal(signals);
                }
            }
            return;
        }
        for signal in signals {
            let flag = u8::from(spare_other_sessions) * SPARE_OTHER_SESSIONS;
            let request = [signal.as_raw() as u8 | flag];
            let _ = rustix::net::send(&reaper.socket, &request, WITHOUT_WAITING);
        }
    }

    /// Sends SIGTERM to every process, and kills those that are left after `grace`.
    pub fn terminate(&self, grace: Duration) {
        if let Some(watcher) = self.exit_watcher() {
            // A stopped process would not act on SIGTERM.
            self.signal_all(&[Signal::TERM, Signal::CONT]);
            let started = Instant::now();
            while watcher.is_ready_within(grace.saturating_sub(started.elapsed()))
                && watcher.read().is_some()
            {}
        }
        self.kill();
    }

    /// Kills whatever is left, waits until it is gone, and closes the tree's own descriptor.
    pub fn kill(&self) {
        let reaper = self.reaper.lock().take();
        if let Some(mut reaper) = reaper {
            let _ = reaper.socket.0.shutdown(Shutdown::Write);
            reaper.resume();
            let _ = reaper.child.wait();
        }
    }

    /// Lets whatever is left run on. It passes to the next reaper above this process, or to init.
    pub fn detach(&self) {
        let reaper = self.reaper.lock().take();
        if let Some(mut reaper) = reaper
            && reaper.resume().is_some()
        {
            let _ = reaper.child.kill();
            let _ = reaper.child.wait();
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.terminate(DROP_GRACE);
    }
}

impl ReaperHandle {
    /// Continues the reaper in case it was stopped, and returns its id. There is none if other code
    /// in this process has reaped it, as happens when SIGCHLD is ignored.
    fn resume(&self) -> Option<Pid> {
        let pid = Some(Pid::from_child(&self.child)).filter(|&pid| children::is_child(pid))?;
        let _ = process::kill_process(pid, Signal::CONT);
        Some(pid)
    }
}

impl ExitWatcher {
    /// Waits for the command's exit. The next read waits for the whole tree, and returns `None`.
    ///
    /// The exit is sent once, so use either this or [`ProcessTree::try_wait`].
    pub fn read(&self) -> Option<CommandExit> {
        let mut message = [0; 5];
        (&*self.0).read_exact(&mut message).ok()?;
        let [status @ .., others_remain] = message;
        Some(CommandExit {
            status: ExitStatus::from_raw(i32::from_ne_bytes(status)),
            others_remain: others_remain != 0,
        })
    }

    fn is_ready_within(&self, timeout: Duration) -> bool {
        let timeout = Timespec::try_from(timeout).ok();
        retry_on_intr(|| poll(&mut [PollFd::new(self, PollFlags::IN)], timeout.as_ref())) == Ok(1)
    }
}

impl AsFd for ExitWatcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl CommandExit {
    pub(crate) fn encode(self) -> [u8; 5] {
        let [a, b, c, d] = self.status.into_raw().to_ne_bytes();
        [a, b, c, d, self.others_remain.into()]
    }
}
