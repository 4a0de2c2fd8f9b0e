//! Runs a child process from a blocking tool.
//!
//! The caller's thread does all the work: reading the child's output also feeds its input,
//! collects its stderr and looks for cancellation. The child has no terminal to prompt on, and is
//! always reaped. Its output ends when it exits, even if a daemon that it started keeps the pipes.
//!
//! ```
//! use bx_plugin_kit::process::Process;
//!
//! let sort = Process::spawn(std::process::Command::new("sort"), b"b\na\n", || false)?;
//! let output = sort.output(1024)?;
//! assert!(output.exit.status.success());
//! assert_eq!(output.stdout, b"a\nb\n");
//! # std::io::Result::Ok(())
//! ```

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process_group, pidfd_open, waitid,
};

use ends::Ends;
use pipe::Pipe;

mod ends;
mod pipe;
#[cfg(test)]
mod tests;

/// How often a silent child's caller is asked whether to cancel. Output and exit wake it at once.
const CANCEL_CHECK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};
/// The time between SIGTERM and SIGKILL, in which a child can remove its lock files.
const GRACE: Duration = Duration::from_millis(500);

/// A running child. Read its stdout through [`Read`], then call [`finish`](Self::finish).
///
/// Dropping it sooner stops the child and its process group: SIGTERM, then SIGKILL within 500 ms.
pub struct Process<'a> {
    child: Child,
    /// Becomes readable on exit. Without it (before Linux 5.3) an exit is seen at the next check.
    pidfd: Option<OwnedFd>,
    status: Option<ExitStatus>,
    stdin: Option<File>,
    input: &'a [u8],
    stdout: Pipe,
    stderr: Pipe,
    errors: Ends,
    is_cancelled: Box<dyn Fn() -> bool + 'a>,
}

/// How a child ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exit {
    /// Its exit code or signal.
    pub status: ExitStatus,
    /// The first and last 8 KiB of its stderr, with a note of how much lay between them.
    pub stderr: String,
}

/// What [`Process::output`] collected.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// The start of stdout, up to the limit.
    pub stdout: Vec<u8>,
    /// How many bytes of stdout came after the limit.
    pub omitted: u64,
    /// How the child ended.
    pub exit: Exit,
}

impl<'a> Process<'a> {
    /// Starts `command` with `input` as its whole stdin.
    ///
    /// Once `is_cancelled` returns true, reading and finishing fail with the error "cancelled".
    /// For a time limit, compare with a deadline there.
    pub fn spawn(
        mut command: Command,
        input: &'a [u8],
        is_cancelled: impl Fn() -> bool + 'a,
    ) -> io::Result<Self> {
        detach(&mut command);
        let stdin = if input.is_empty() {
            Stdio::null()
        } else {
            Stdio::piped()
        };
        let mut child = command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let process = Self {
            pidfd: pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok(),
            status: None,
            stdin: child.stdin.take().map(|pipe| OwnedFd::from(pipe).into()),
            input,
            stdout: Pipe::new(child.stdout.take()),
            stderr: Pipe::new(child.stderr.take()),
            errors: Ends::default(),
            is_cancelled: Box::new(is_cancelled),
            child,
        };
        if let Some(stdin) = &process.stdin {
            ioctl_fionbio(stdin, true)?;
        }
        Ok(process)
    }

    /// Waits for the child to exit, discarding any stdout not yet read.
    pub fn finish(mut self) -> io::Result<Exit> {
        io::copy(&mut self, &mut io::sink())?;
        loop {
            if let Some(status) = self.status {
                while self.stderr.fd().is_some() {
                    self.collect_stderr()?;
                }
                return Ok(Exit {
                    status,
                    stderr: std::mem::take(&mut self.errors).into_text(),
                });
            }
            self.wait_for_stdout()?;
        }
    }

    /// Waits for the child to exit, keeping at most `limit` bytes of its stdout.
    pub fn output(mut self, limit: usize) -> io::Result<Output> {
        let mut stdout = Vec::new();
        self.by_ref().take(limit as u64).read_to_end(&mut stdout)?;
        let omitted = io::copy(&mut self, &mut io::sink())?;
        Ok(Output {
            stdout,
            omitted,
            exit: self.finish()?,
        })
    }

    /// Serves one round of events, and says whether stdout can now be read without blocking.
    fn wait_for_stdout(&mut self) -> io::Result<bool> {
        if (self.is_cancelled)() {
            return Err(io::Error::other("cancelled"));
        }
        let [stdout, stderr, stdin, exited] = ready([
            (self.stdout.fd(), PollFlags::IN),
            (self.stderr.fd(), PollFlags::IN),
            (self.stdin.as_ref().map(File::as_fd), PollFlags::OUT),
            (self.pidfd.as_ref().map(OwnedFd::as_fd), PollFlags::IN),
        ])?;
        if stderr {
            self.collect_stderr()?;
        }
        if stdin {
            self.feed_stdin();
        }
        if exited || self.pidfd.is_none() {
            self.status = self.child.try_wait()?;
            if self.status.is_some() {
                self.stdout.end_after_buffered()?;
                self.stderr.end_after_buffered()?;
            }
        }
        Ok(stdout)
    }

    fn collect_stderr(&mut self) -> io::Result<()> {
        let mut buffer = [0; 8192];
        let count = self.stderr.read(&mut buffer)?;
        self.errors.push(&buffer[..count]);
        Ok(())
    }

    fn feed_stdin(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        match stdin.write(self.input) {
            Ok(count) => self.input = &self.input[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // A child may close its input early; its exit status says whether that is a failure.
            Err(_) => self.input = &[],
        }
        if self.input.is_empty() {
            self.stdin = None;
        }
    }
}

impl Read for Process<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.status.is_none() && self.stdout.fd().is_some() && !self.wait_for_stdout()? {}
        self.stdout.read(buffer)
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        // The child is reaped only after the last signal, so its id cannot have passed to another.
        let pid = Pid::from_child(&self.child);
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if self.status.is_some() || waitid(WaitId::Pid(pid), peek).is_err() {
            return;
        }
        let _ = kill_process_group(pid, Signal::TERM);
        let started = Instant::now();
        while matches!(waitid(WaitId::Pid(pid), peek), Ok(None)) && started.elapsed() < GRACE {
            let _ = ready([(self.pidfd.as_ref().map(OwnedFd::as_fd), PollFlags::IN)]);
        }
        let _ = kill_process_group(pid, Signal::KILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Gives the child a process group of its own, and no terminal.
#[expect(
    unsafe_code,
    reason = "the standard library cannot yet start a session"
)]
fn detach(command: &mut Command) {
    // `pre_exec` costs a full fork, so it is used only where there is a terminal to leave.
    if File::open("/dev/tty").is_err() {
        command.process_group(0);
        return;
    }
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Waits until one of the descriptors is ready or it is time to look for cancellation.
fn ready<const N: usize>(
    watched: [(Option<BorrowedFd<'_>>, PollFlags); N],
) -> io::Result<[bool; N]> {
    let mut open: Vec<_> = watched
        .iter()
        .filter_map(|&(fd, events)| Some(PollFd::from_borrowed_fd(fd?, events)))
        .collect();
    match poll(&mut open, Some(&CANCEL_CHECK)) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut events = open.iter().map(|fd| !fd.revents().is_empty());
    Ok(watched.map(|(fd, _)| fd.is_some() && events.next() == Some(true)))
}
