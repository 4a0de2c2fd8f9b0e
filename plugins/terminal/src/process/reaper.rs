//! A small process between the plugin and each command.
//!
//! It is a child subreaper, so whatever the command starts stays below it, even after `setsid` or
//! a double fork. That makes "the command's processes" an exact set: the reaper's descendants. It
//! reports how the shell ended, and exits once nothing is left below it.

#![allow(unsafe_code)]

use std::io::{self, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{self, Pid, Resource, Signal, WaitOptions};
use rustix::stdio::stdin;

use super::tree;

/// The plugin's handle on a reaper.
pub struct Reaper {
    /// Until it is waited for, its process id cannot pass to another process.
    child: Mutex<Option<Child>>,
}

/// The reaper's one message, sent when the shell ends. The pipe closes when the reaper does.
pub struct Report {
    pub status: ExitStatus,
    pub jobs_remain: bool,
}

impl Report {
    /// Reads the report, or `None` if the reaper has gone.
    pub fn read(pipe: &mut PipeReader) -> Option<Self> {
        let mut message = [0; 5];
        pipe.read_exact(&mut message).ok()?;
        let [status @ .., jobs_remain] = message;
        Some(Self {
            status: ExitStatus::from_raw(i32::from_ne_bytes(status)),
            jobs_remain: jobs_remain != 0,
        })
    }

    fn encode(status: i32, jobs_remain: bool) -> [u8; 5] {
        let [a, b, c, d] = status.to_ne_bytes();
        [a, b, c, d, u8::from(jobs_remain)]
    }
}

impl Reaper {
    /// Starts `command` below a new reaper. With `tty`, its stdin becomes its controlling terminal.
    pub fn spawn(mut command: Command, tty: bool) -> io::Result<(Self, PipeReader)> {
        let (reports, writer) = io::pipe()?;
        // SAFETY: the hook only makes system calls: it neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || split(writer.as_raw_fd(), tty)) };
        let child = Mutex::new(Some(command.spawn()?));
        Ok((Self { child }, reports))
    }

    /// Sends `signals` to every process of the command.
    pub fn signal_all(&self, signals: &[Signal]) {
        if let Some(child) = &*self.child.lock() {
            let reaper = Pid::from_child(child);
            // A stopped reaper would leave zombies.
            let _ = process::kill_process(reaper, Signal::CONT);
            for descendant in tree::descendants(reaper) {
                descendant.signal(signals);
            }
        }
    }

    /// Does what Ctrl-C does on a terminal, which spares processes that have detached.
    pub fn interrupt(&self) {
        if let Some(child) = &*self.child.lock() {
            let reaper = Pid::from_child(child);
            for descendant in tree::descendants(reaper) {
                if descendant.is_in_session_of(reaper) {
                    descendant.signal(&[Signal::INT]);
                }
            }
        }
    }

    pub fn pids(&self) -> Vec<u32> {
        let child = self.child.lock();
        let below = child
            .iter()
            .flat_map(|it| tree::descendants(Pid::from_child(it)));
        below.map(|process| process.pid.cast_unsigned()).collect()
    }

    /// Waits for the reaper to exit.
    pub fn collect(&self) {
        let child = self.child.lock().take();
        if let Some(mut child) = child {
            let _ = child.wait();
        }
    }
}

/// Runs between `fork` and `exec`. Forks again: the child goes on to `exec`, the parent reaps.
///
/// The reaper leads the session, because the exit of a session's leader hangs up its `&` jobs.
fn split(reports: RawFd, tty: bool) -> io::Result<()> {
    set_signal_mask(libc::sigfillset);
    // An ignored signal stays ignored across `exec`, and `nohup` or `&` may have started the server.
    for signal in 1..=libc::SIGSYS {
        // SAFETY: installs no handler; the two signals that cannot be changed give a harmless error.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let reaper = process::setsid()?;
    process::set_child_subreaper(Some(reaper))?;
    if tty {
        process::ioctl_tiocsctty(stdin())?;
    }
    // SAFETY: this process has one thread, and both sides go on to make only system calls.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            process::setpgid(None, None)?;
            if tty {
                rustix::termios::tcsetpgrp(stdin(), process::getpid())?;
            }
            // Whatever started the server may have left descriptors open in it.
            close_range_from(3, libc::CLOSE_RANGE_CLOEXEC);
            set_signal_mask(libc::sigemptyset);
            Ok(())
        }
        shell => reap(shell, reports),
    }
}

fn reap(shell: libc::pid_t, reports: RawFd) -> ! {
    keep_only_as_stdin(reports);
    let _ = process::chdir(c"/");
    // SAFETY: the name is a C string within the kernel's 16 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"bx-reaper".as_ptr()) };
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::empty()) {
        if pid.as_raw_pid() == shell {
            let _ = rustix::io::write(stdin(), &Report::encode(status.as_raw(), has_live_child()));
        }
    }
    // SAFETY: ends the process without running the plugin's exit handlers.
    unsafe { libc::_exit(0) }
}

fn has_live_child() -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// With no `exec` to close them, the reaper would hold the worker's socket and other commands' pipes.
fn keep_only_as_stdin(keep: RawFd) {
    // SAFETY: this process never returns to the code that owns these descriptors.
    unsafe {
        libc::dup2(keep, 0);
        if !close_range_from(1, 0) {
            // Linux before 5.9.
            let limit = process::getrlimit(Resource::Nofile).current;
            for descriptor in 1..limit.and_then(|n| n.try_into().ok()).unwrap_or(1 << 20) {
                libc::close(descriptor);
            }
        }
    }
}

/// Returns whether the kernel supports it.
fn close_range_from(first: libc::c_uint, flags: libc::c_uint) -> bool {
    // SAFETY: only called after `fork`, in a process that never uses the closed descriptors again.
    unsafe { libc::syscall(libc::SYS_close_range, first, libc::c_uint::MAX, flags) == 0 }
}

fn set_signal_mask(initialize: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `initialize` is `sigfillset` or `sigemptyset`, which fill `set` before it is read.
    unsafe {
        initialize(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), std::ptr::null_mut());
    }
}
