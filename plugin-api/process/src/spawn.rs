//! Puts a reaper between this process and a command, and runs that reaper.
//!
//! The reaper and its owner share a socket. The reaper sends one [`CommandExit`]. The owner sends a
//! byte for each signal that it cannot deliver itself, and hangs up to have everything killed.
#![allow(unsafe_code, reason = "this code runs between fork and exec")]

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::event::PollFlags;
use rustix::process::{self, Signal};
use rustix::stdio::stdin;

use crate::{CommandExit, Reaper, ReaperEvent, descriptors, linux, platform};

/// Added to a signal's number to spare the processes that have left the command's session.
pub const SPARE_OTHER_SESSIONS: u8 = 0x80;

/// The highest number of a standard signal, on Linux and macOS alike.
const LAST_SIGNAL: libc::c_int = 31;

/// What a shell needs besides a plain start.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpawnOptions {
    /// Makes the command's stdin, which must be a pseudo-terminal, its controlling terminal.
    pub controlling_terminal: bool,
    /// Keeps from the command every descriptor above 2 that this process was left with.
    pub close_other_descriptors: bool,
}

/// Returns the reaper and the owner's end of the socket.
pub fn spawn(mut command: Command, options: SpawnOptions) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    platform::pass_switch(&mut command);
    // The hook asks this again, when it may no longer allocate.
    platform::has_exact_trees();
    // SAFETY: the hook only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(move || fork_command(theirs.as_raw_fd(), options)) };
    Ok((command.spawn()?, ours))
}

/// Runs between `fork` and `exec`, and forks again. The child returns, and goes on to `exec`.
fn fork_command(socket: RawFd, options: SpawnOptions) -> io::Result<()> {
    let prepare = || {
        // An ignored signal stays ignored across `exec`, and `nohup` or `&` may have started the owner.
        for signal in 1..=LAST_SIGNAL {
            // SAFETY: this installs no handler. The two signals that cannot be changed give an error.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        if options.controlling_terminal {
            process::ioctl_tiocsctty(stdin())?;
        }
        Ok(())
    };
    // SAFETY: a process that has just been forked has one thread.
    if let Some(reaper) = unsafe { Reaper::fork(prepare) }? {
        keep_only_as_stdin(socket);
        run_reaper(reaper);
        // SAFETY: this ends the process without running the owner's exit handlers.
        unsafe { libc::_exit(0) }
    }
    if options.controlling_terminal {
        rustix::termios::tcsetpgrp(stdin(), process::getpid())?;
    }
    if options.close_other_descriptors {
        descriptors::close_others_at_exec();
    }
    Reaper::unblock_signals();
    Ok(())
}

fn run_reaper(mut reaper: Reaper) {
    let _ = process::chdir(c"/");
    let _ = linux::name_process(c"bx-reaper");
    loop {
        match reaper.wait(Some((stdin(), PollFlags::IN)), None) {
            Ok(ReaperEvent::CommandExited(status)) => {
                let exit = CommandExit {
                    status,
                    others_remain: reaper.reap().is_none(),
                };
                let _ = rustix::io::write(stdin(), &exit.encode());
            }
            Ok(ReaperEvent::Owner) => {
                let mut request = [0_u8];
                if rustix::io::read(stdin(), &mut request) != Ok(1) {
                    return reaper.kill_all();
                }
                let number = request[0] & !SPARE_OTHER_SESSIONS;
                if let Some(signal) = Signal::from_named_raw(number.into()) {
                    reaper.signal_children(signal, number != request[0]);
                }
            }
            Ok(ReaperEvent::StopSignal | ReaperEvent::Timeout) => {}
            Ok(ReaperEvent::Empty) => return reaper.finish(),
            Err(_) => return reaper.kill_all(),
        }
    }
}

/// With no `exec` to close them, the reaper would hold its owner's sockets and other commands' pipes.
fn keep_only_as_stdin(keep: RawFd) {
    // SAFETY: this process never returns to the code that owns these descriptors.
    unsafe {
        libc::dup2(keep, 0);
        descriptors::close_all_but(0);
    }
}
