//! Makes a thread's transactions meet a disk that lacks features, fails, or is where they die.

use std::cell::Cell;
use std::io;

use cap_std::fs::{Dir, MetadataExt};
use rustix::io::Errno;
use rustix::process::{Signal, getpid, kill_process};

use crate::transaction::sys::SystemCall;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disk {
    Usual,
    /// No rename or link leaves its folder, as under the first version of Landlock.
    NoMoves,
    /// No hard links and no anonymous files, as on FAT.
    NoLinks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// One call fails.
    Once,
    /// That call and all later ones fail. The disk is left just as a kill leaves it.
    FromThenOn,
    /// The process gets SIGKILL.
    Kill,
}

/// A file of this name acts as a bind mount: nothing can be renamed onto it.
pub const MOUNTED: &str = "mounted";

thread_local! {
    pub static DISK: Cell<Disk> = const { Cell::new(Disk::Usual) };
    /// The fault, and how many calls succeed before it.
    static PLAN: Cell<Option<(Fault, usize)>> = const { Cell::new(None) };
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work` with `fault` after `calls` calls, and tells whether it got that far.
pub fn inject<T>(fault: Fault, calls: usize, work: impl FnOnce() -> T) -> (T, bool) {
    PLAN.set(Some((fault, calls)));
    CALLS.set(0);
    let outcome = work();
    PLAN.set(None);
    (outcome, CALLS.get() > calls)
}

pub fn intercept(call: SystemCall) -> io::Result<()> {
    let done = CALLS.replace(CALLS.get() + 1);
    match PLAN.get() {
        Some((Fault::Once, at)) if done == at => return Err(Errno::IO.into()),
        Some((Fault::FromThenOn, at)) if done >= at => return Err(Errno::IO.into()),
        Some((Fault::Kill, at)) if done == at => kill_process(getpid(), Signal::KILL)?,
        _ => {}
    }
    let inode = |folder: &Dir| folder.dir_metadata().unwrap().ino();
    Err(match (DISK.get(), call) {
        (Disk::NoMoves, SystemCall::Rename(from, to, _) | SystemCall::Link(from, to))
            if inode(from) != inode(to) =>
        {
            Errno::XDEV
        }
        (Disk::NoLinks, SystemCall::Link(..)) => Errno::PERM,
        (Disk::NoLinks, SystemCall::Anonymous) => Errno::OPNOTSUPP,
        (_, SystemCall::Rename(_, _, name)) if name == MOUNTED => Errno::BUSY,
        _ => return Ok(()),
    }
    .into())
}
