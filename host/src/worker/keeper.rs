//! Makes sure that nothing a plugin started outlives it or the host.
//!
//! The process that runs plugin code cannot do this: reaping would steal the exit codes of the
//! plugin's children, and a segfault would end the clean-up before it began.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::{env, io};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use crate::linux::{self, Signals};

/// Runs `loader` in a child, and ends as that child ended, so that the host learns how.
pub fn keep(socket: &UnixStream, loader: impl FnOnce() -> Result<()>) -> Result<ExitCode> {
    // Out of reach of a Ctrl-C or a kill aimed at the host's group, and with no terminal to prompt on.
    process::setsid()?;
    linux::adopt_orphans()?;
    let signals = Signals::catch(&[Signal::CHILD, Signal::TERM, Signal::INT, Signal::HUP])?;
    // The host chose this name. Most plugins work without the folder, so a failure is not fatal.
    let temp_dir =
        Some(env::temp_dir()).filter(|path| DirBuilder::new().mode(0o700).create(path).is_ok());

    #[allow(unsafe_code, reason = "fork")]
    // SAFETY: `main` enters worker mode before it starts any thread.
    let Some(child) = (unsafe { linux::fork() })? else {
        drop(signals);
        // A plugin that signals its own group must not hit the keeper.
        process::setpgid(None, None)?;
        return loader().map(|()| ExitCode::SUCCESS);
    };

    let status = wait_for_either_end(socket, &signals, child);
    linux::kill_children(|_| false);
    if let Some(temp_dir) = temp_dir {
        let _ = fs::remove_dir_all(temp_dir);
    }
    drop(signals);
    let status = status?;
    if let Some(signal) = status.and_then(WaitStatus::terminating_signal) {
        linux::die_by(signal);
    }
    Ok(ExitCode::from(
        status.and_then(WaitStatus::exit_status).unwrap_or(0) as u8,
    ))
}

/// Returns the loader's status if it ended before the host hung up.
fn wait_for_either_end(
    socket: &UnixStream,
    signals: &Signals,
    loader: Pid,
) -> io::Result<Option<WaitStatus>> {
    loop {
        let mut watched = [
            PollFd::new(socket, PollFlags::RDHUP),
            PollFd::new(signals, PollFlags::IN),
        ];
        retry_on_intr(|| poll(&mut watched, None))?;
        if !watched[0].revents().is_empty() {
            return Ok(None);
        }
        if signals.next()? != Signal::CHILD.as_raw() {
            process::kill_process(loader, Signal::KILL)?;
        }
        while let Some((child, status)) = process::wait(WaitOptions::NOHANG)? {
            if child == loader {
                return Ok(Some(status));
            }
        }
    }
}
