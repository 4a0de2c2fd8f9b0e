//! Runs a child process from a blocking tool.
//!
//! No thread is started. While the caller reads the child's stdout, the same thread feeds its
//! stdin, collects its stderr and checks for cancellation. The child has no terminal to prompt on,
//! and is always reaped. Its output ends when it exits, even if a daemon that it started keeps the
//! pipes open.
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
//!
//! For a child that outlives the call, such as a language server, use [`ProcessTree`].

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Command, ExitStatus, Stdio};

pub use bx_process::{CommandExit, ExitWatcher, ProcessTree, Signal, SpawnOptions, platform};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};

use head_tail::HeadTailBuffer;
use pipe::Pipe;

mod head_tail;
mod pipe;
#[cfg(test)]
mod tests;

/// How often to check for cancellation while the child is silent. Output or an exit ends the wait
/// at once.
const CANCEL_CHECK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};

/// A running child. Read its stdout through [`Read`], then call [`finish`](Self::finish).
///
/// Dropping it sooner stops the child and all that it started: SIGTERM, then SIGKILL within 500 ms.
pub struct Process<'a> {
    tree: ProcessTree,
    status: Option<ExitStatus>,
    stdin: Option<File>,
    input: &'a [u8],
    stdout: Pipe,
    stderr: Pipe,
    errors: HeadTailBuffer,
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
        let stdin = if input.is_empty() {
            Stdio::null()
        } else {
            Stdio::piped()
        };
        command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut tree = ProcessTree::spawn(command)?;
        let process = Self {
            status: None,
            stdin: tree.stdin.take().map(|pipe| OwnedFd::from(pipe).into()),
            input,
            stdout: Pipe::new(tree.stdout.take()),
            stderr: Pipe::new(tree.stderr.take()),
            errors: HeadTailBuffer::default(),
            is_cancelled: Box::new(is_cancelled),
            tree,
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

    /// Polls the child's pipes once and handles the events. Returns whether stdout can now be read
    /// without blocking.
    fn wait_for_stdout(&mut self) -> io::Result<bool> {
        if (self.is_cancelled)() {
            return Err(io::Error::other("cancelled"));
        }
        let watcher = self.tree.exit_watcher();
        let [stdout, stderr, stdin, exited] = ready([
            (self.stdout.fd(), PollFlags::IN),
            (self.stderr.fd(), PollFlags::IN),
            (self.stdin.as_ref().map(File::as_fd), PollFlags::OUT),
            (watcher.as_ref().map(AsFd::as_fd), PollFlags::IN),
        ])?;
        if stderr {
            self.collect_stderr()?;
        }
        if stdin {
            self.feed_stdin();
        }
        if exited {
            self.status = self.tree.try_wait()?;
            if self.status.is_some() {
                // A daemon that the child left on purpose, such as `git gc`, ends with the worker.
                self.tree.detach();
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
