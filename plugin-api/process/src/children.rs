//! Lists and kills the direct children of this process.
//!
//! A child's id cannot be reused until its parent has reaped it, so these signals need no pidfd.
//! Nothing here allocates, because a reaper may be a fork of a program with many threads.

use std::ffi::CStr;

use rustix::fs::{Mode, OFlags};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

/// The list of the calling thread's children.
pub const OF_THIS_THREAD: &CStr = c"/proc/thread-self/children";

/// Visits each child in `list`, which is the `children` file of one of this process's threads.
pub fn for_each(list: &CStr, mut visit: impl FnMut(Pid)) {
    let Ok(file) = rustix::fs::open(list, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) else {
        return;
    };
    let (mut buffer, mut id) = ([0; 1024], 0);
    while let Ok(count @ 1..) = rustix::io::read(&file, &mut buffer) {
        for &byte in &buffer[..count] {
            if byte.is_ascii_digit() {
                id = id * 10 + i32::from(byte - b'0');
            } else if let Some(pid) = Pid::from_raw(std::mem::take(&mut id))
                && is_child(pid)
            {
                visit(pid);
            }
        }
    }
}

/// The list alone is no proof, since `/proc` may belong to another PID namespace.
pub fn is_child(pid: Pid) -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::Pid(pid), peek).is_ok()
}

/// Kills and reaps children until only the spared ones remain. In a subreaper, the children of each
/// one that dies join the list, so this ends all of their descendants too.
pub fn kill_all(list: &CStr, is_spared: impl Fn(Pid) -> bool) {
    let kill = |child| !is_spared(child) && process::kill_process(child, Signal::KILL).is_ok();
    loop {
        let mut found = false;
        // All are killed before any is awaited, so that none runs on while another is slow to die.
        for_each(list, |child| found |= kill(child));
        if !found {
            return;
        }
        for_each(list, |child| {
            if kill(child) {
                let _ = retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
            }
        });
    }
}
