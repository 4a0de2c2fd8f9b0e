//! The process that stands between an owner and its command.
//!
//! Nothing here allocates or locks, because a reaper may be a fork of a program with many threads.
#![allow(unsafe_code, reason = "fork and signals, which rustix does not wrap")]

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::session::Session;
use crate::signals::{self, SignalPipe};
use crate::{children, linux, platform};

/// How often to look whether orphans have ended, which no event reports without a subreaper.
const ORPHAN_CHECK: Duration = Duration::from_millis(50);
/// How often to watch a socket anew for its hang-up, and the pause before that.
const HANG_UP_CHECK: Duration = Duration::from_millis(500);
const HANG_UP_PAUSE: Duration = Duration::from_millis(5);

/// This process, in its role as the parent of a command and of all that the command leaves behind.
///
/// [`ProcessTree`](crate::ProcessTree) makes one by forking its caller. A program that is started
/// in order to be a reaper, as a plugin's keeper is, uses this type directly.
pub struct Reaper {
    /// It is `None` once the command has been reaped, after which its id may be reused.
    command: Option<Pid>,
    /// It is opened at the first wait, so that the caller may close every descriptor before that.
    signals: Option<SignalPipe>,
    reach: Reach,
}

/// Which processes a reaper can find.
enum Reach {
    /// Every descendant, since it is a subreaper and can list its children.
    Descendants,
    /// The descendants that have not left its session.
    Session(Session),
    /// The command's process group, for as long as the command runs.
    Group,
}

/// What [`Reaper::wait`] woke for.
#[derive(Debug)]
pub enum ReaperEvent {
    /// The command has ended. What it started may still run.
    CommandExited(ExitStatus),
    /// Nothing is left below the reaper.
    Empty,
    /// The owner's socket is ready.
    Owner,
    /// The reaper was sent SIGTERM, SIGINT or SIGHUP.
    StopSignal,
    /// The time ran out.
    Timeout,
}

impl Reaper {
    /// Makes this process a reaper with every signal blocked, and forks. It returns `None` in the
    /// child, which is the command and has a process group of its own.
    ///
    /// `before_fork` runs once the reaper leads a new session, which has no terminal.
    ///
    /// # Safety
    /// The process must have one thread.
    pub unsafe fn fork(before_fork: impl FnOnce() -> io::Result<()>) -> io::Result<Option<Self>> {
        signals::block_all();
        // SAFETY: this installs no handler. With SIGCHLD ignored, the kernel would discard statuses.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        // The command must not lead the session, since a leader's exit hangs up its `&` jobs.
        // This fails only if the caller asked for a process group, which also keeps signals apart.
        let _ = process::setsid();
        let reach = match linux::become_subreaper() {
            Ok(()) if platform::has_exact_trees() => Reach::Descendants,
            _ => Session::own().map_or(Reach::Group, Reach::Session),
        };
        before_fork()?;
        // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(process::setpgid(None, None).map(|()| None)?),
            command => {
                let command = Pid::from_raw(command);
                // The child may not have run yet, and only a process in a group of its own is found.
                let _ = process::setpgid(command, command);
                Ok(Some(Self {
                    command,
                    signals: None,
                    reach,
                }))
            }
        }
    }

    /// Unblocks every signal. The command calls this once it is set up.
    pub fn unblock_signals() {
        signals::unblock_all();
    }

    /// Reaps children until something happens. `owner` is a socket and the events to watch it for.
    pub fn wait(
        &mut self,
        owner: Option<(BorrowedFd<'_>, PollFlags)>,
        timeout: Option<Duration>,
    ) -> io::Result<ReaperEvent> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        // macOS stops watching a socket for its hang-up once data arrives, and may return at once.
        let may_miss_hang_up =
            platform::is_portable() && owner.is_some_and(|(_, events)| events == PollFlags::HUP);
        loop {
            if let Some(event) = self.reap() {
                return Ok(event);
            }
            let has_orphans = self.command.is_none() && matches!(self.reach, Reach::Session(_));
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            let checks = [
                has_orphans.then_some(ORPHAN_CHECK),
                may_miss_hang_up.then_some(HANG_UP_CHECK),
            ];
            let pause = checks.into_iter().chain([left]).flatten().min();
            let pause = pause.and_then(|pause| Timespec::try_from(pause).ok());

            let signals = match &self.signals {
                Some(signals) => signals,
                None => self.signals.insert(SignalPipe::open()?),
            };
            let mut watched = [(); 2].map(|()| PollFd::new(signals, PollFlags::IN));
            if let Some((socket, events)) = owner {
                watched[1] = PollFd::from_borrowed_fd(socket, events);
            }
            let watched = &mut watched[..1 + usize::from(owner.is_some())];
            match signals.receiving(|| poll(watched, pause.as_ref())) {
                Ok(0) if deadline.is_some_and(|it| Instant::now() >= it) => {
                    return Ok(ReaperEvent::Timeout);
                }
                Ok(0) if may_miss_hang_up => std::thread::sleep(HANG_UP_PAUSE),
                Ok(_) if watched.get(1).is_some_and(|it| !it.revents().is_empty()) => {
                    return Ok(ReaperEvent::Owner);
                }
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            if signals.take_stop_request() {
                return Ok(ReaperEvent::StopSignal);
            }
        }
    }

    /// Reaps the children that have ended, without waiting.
    pub(crate) fn reap(&mut self) -> Option<ReaperEvent> {
        let has_children = loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((child, status))) if Some(child) == self.command => {
                    self.command = None;
                    let status = ExitStatus::from_raw(status.as_raw());
                    return Some(ReaperEvent::CommandExited(status));
                }
                Ok(Some(_)) => {}
                outcome => break outcome.is_ok(),
            }
        };
        let is_in_use = match &mut self.reach {
            Reach::Descendants => has_children,
            Reach::Session(session) => self.command.is_some() || session.is_in_use(),
            Reach::Group => self.command.is_some(),
        };
        (!is_in_use).then_some(ReaperEvent::Empty)
    }

    /// Signals each child, and the process group that it leads. An unreaped child keeps both ids
    /// from being reused. Other descendants are reached once their parents have ended.
    ///
    /// On the portable back end, it signals all of the reaper's session instead.
    pub fn signal_children(&mut self, signal: Signal, spare_other_sessions: bool) {
        match (&mut self.reach, self.command) {
            (Reach::Descendants, _) => self.signal_listed(signal, spare_other_sessions),
            (Reach::Session(session), command) => session.signal(signal, command),
            (Reach::Group, Some(command)) => _ = process::kill_process_group(command, signal),
            (Reach::Group, None) => {}
        }
    }

    fn signal_listed(&self, signal: Signal, spare_other_sessions: bool) {
        let session = process::getsid(None);
        let send = |child| {
            if spare_other_sessions && process::getsid(Some(child)) != session {
                return;
            }
            let _ = match process::getpgid(Some(child)) {
                Ok(group) if group == child => process::kill_process_group(child, signal),
                Ok(group) if Some(group) == self.command => Ok(()),
                _ => process::kill_process(child, signal),
            };
        };
        self.command.into_iter().for_each(send);
        children::for_each(children::OF_THIS_THREAD, |child| {
            if Some(child) != self.command {
                send(child);
            }
        });
    }

    /// Kills and reaps everything below the reaper.
    pub fn kill_all(mut self) {
        // This needs no `/proc`, and stops a whole pipeline at one stroke.
        if let Some(command) = self.command {
            let _ = process::kill_process_group(command, Signal::KILL);
            // A command that has become another user cannot be killed, and must not be awaited.
            self.command =
                (process::kill_process(command, Signal::KILL).is_ok()).then_some(command);
        }
        if matches!(self.reach, Reach::Descendants) {
            return children::kill_all(children::OF_THIS_THREAD, |_| false);
        }
        self.signal_children(Signal::KILL, false);
        if let Some(command) = self.command {
            let _ = retry_on_intr(|| process::waitpid(Some(command), WaitOptions::empty()));
        }
        self.finish();
    }

    /// Waits for killed processes that are not children of the reaper to be gone.
    pub(crate) fn finish(self) {
        if let Reach::Session(mut session) = self.reach {
            session.await_deaths(|| while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {});
        }
    }
}
