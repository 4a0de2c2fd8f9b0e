//! Cleans up after a reaper that was itself killed.
//!
//! This is for a program whose children are all reapers, since it takes any other for an orphan.

use std::ffi::CString;
use std::io;

use parking_lot::Mutex;
use rustix::process::Pid;

use crate::{children, linux, platform};

/// The children that are not orphans. It is `None` until [`adopt`] is called.
static SPARED: Mutex<Option<Vec<Pid>>> = Mutex::new(None);

/// Makes this process the parent of whatever a killed reaper leaves behind. Children that it already
/// has, as a shell can hand over with `exec`, are never taken for orphans.
///
/// On the portable back end it does nothing, and orphans pass to init.
pub fn adopt() -> io::Result<()> {
    if !platform::has_exact_trees() || linux::become_subreaper().is_err() {
        return Ok(());
    }
    let mut spared = SPARED.lock();
    let spared = spared.get_or_insert_default();
    children::for_each(&main_thread_list(), |child| spared.push(child));
    Ok(())
}

/// Kills and reaps the adopted processes and their descendants. Without [`adopt`] it does nothing.
pub fn kill() {
    if let Some(spared) = &*SPARED.lock() {
        children::kill_all(&main_thread_list(), |child| spared.contains(&child));
    }
}

/// The kernel gives orphans to the main thread.
fn main_thread_list() -> CString {
    CString::new(format!("/proc/self/task/{}/children", std::process::id())).unwrap_or_default()
}

/// Keeps [`kill`] away from one child until it is dropped.
pub struct Spared(Option<Pid>);

/// Starts a reaper with `spawn`, which returns its handle and its process id.
pub fn spare<T>(spawn: impl FnOnce() -> io::Result<(T, u32)>) -> io::Result<(T, Spared)> {
    // The lock is held across the spawn, so that `kill` cannot see the child before it is listed.
    let mut guard = Some(SPARED.lock()).filter(|spared| spared.is_some());
    let (child, id) = spawn()?;
    let pid = Pid::from_raw(id.cast_signed());
    if let Some(Some(spared)) = guard.as_deref_mut() {
        spared.extend(pid);
    }
    Ok((child, Spared(pid)))
}

impl Drop for Spared {
    fn drop(&mut self) {
        if let Some(spared) = &mut *SPARED.lock()
            && let Some(index) = spared.iter().position(|&pid| Some(pid) == self.0)
        {
            spared.swap_remove(index);
        }
    }
}
