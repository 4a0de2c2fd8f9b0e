//! The process that stands between an owner and its command.
//!
//! Nothing here allocates or locks, because a reaper may be a fork of a program with many threads.
#![allow(unsafe_code, reason = "fork and signals, which rustix does not wrap")]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::children;

/// This process, in its role as the parent of a command and of all that the command leaves behind.
///
/// [`ProcessTree`](crate::ProcessTree) makes one by forking its caller. A program that is started
/// in order to be a reaper, as a plugin's keeper is, uses this type directly.
pub struct Reaper {
    /// It is `None` once the command has been reaped, after which its id may be reused.
    command: Option<Pid>,
    /// It is opened at the first wait, so that the caller may close every descriptor before that.
    signals: Option<OwnedFd>,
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
        set_signal_mask(libc::sigfillset);
        // SAFETY: this installs no handler. With SIGCHLD ignored, the kernel would discard statuses.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        // The command must not lead the session, since a leader's exit hangs up its `&` jobs.
        // This fails only if the caller asked for a process group, which also keeps signals apart.
        let _ = process::setsid();
        process::set_child_subreaper(Some(process::getpid()))?;
        before_fork()?;
        // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(process::setpgid(None, None).map(|()| None)?),
            command => Ok(Some(Self {
                command: Pid::from_raw(command),
                signals: None,
            })),
        }
    }

    /// Unblocks every signal. The command calls this once it is set up.
    pub fn unblock_signals() {
        set_signal_mask(libc::sigemptyset);
    }

    /// Reaps children until something happens. `owner` is a socket and the events to watch it for.
    pub fn wait(
        &mut self,
        owner: Option<(BorrowedFd<'_>, PollFlags)>,
        timeout: Option<Duration>,
    ) -> io::Result<ReaperEvent> {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        loop {
            if let Some(event) = self.reap() {
                return Ok(event);
            }
            let signals = match &self.signals {
                Some(signals) => signals,
                None => self.signals.insert(open_signalfd()?),
            };
            let mut watched = [(); 2].map(|()| PollFd::new(signals, PollFlags::IN));
            if let Some((socket, events)) = owner {
                watched[1] = PollFd::from_borrowed_fd(socket, events);
            }
            if retry_on_intr(|| poll(&mut watched, timeout.as_ref()))? == 0 {
                return Ok(ReaperEvent::Timeout);
            }
            if owner.is_some() && !watched[1].revents().is_empty() {
                return Ok(ReaperEvent::Owner);
            }
            let mut record = [0; size_of::<libc::signalfd_siginfo>()];
            rustix::io::read(signals, &mut record)?;
            if !record.starts_with(&libc::SIGCHLD.to_ne_bytes()) {
                return Ok(ReaperEvent::StopSignal);
            }
        }
    }

    /// Reaps the children that have ended, without waiting.
    pub(crate) fn reap(&mut self) -> Option<ReaperEvent> {
        loop {
            let Ok(ended) = process::wait(WaitOptions::NOHANG) else {
                return Some(ReaperEvent::Empty);
            };
            let (child, status) = ended?;
            if self.command.take_if(|command| *command == child).is_some() {
                let status = ExitStatus::from_raw(status.as_raw());
                return Some(ReaperEvent::CommandExited(status));
            }
        }
    }

    /// Signals each child, and the process group that it leads. An unreaped child keeps both ids
    /// from being reused. Other descendants are reached once their parents have ended.
    pub fn signal_children(&self, signal: Signal, spare_other_sessions: bool) {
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
    pub fn kill_all(self) {
        // This needs no `/proc`, and stops a whole pipeline at one stroke.
        if let Some(command) = self.command {
            let _ = process::kill_process_group(command, Signal::KILL);
            let _ = process::kill_process(command, Signal::KILL);
        }
        children::kill_all(children::OF_THIS_THREAD, |_| false);
    }
}

fn open_signalfd() -> io::Result<OwnedFd> {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set, and `signalfd` returns a descriptor that is ours alone.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        match libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}

fn set_signal_mask(initialize: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `initialize` is `sigfillset` or `sigemptyset`, which fill `set` before it is read.
    unsafe {
        initialize(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut());
    }
}
