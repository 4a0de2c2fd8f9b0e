//! Keeps this process's descriptors from a child.
//!
//! These are for use after `fork`. They neither allocate nor lock, provided that the parent has called
//! [`is_portable`](crate::platform::is_portable).
#![allow(unsafe_code, reason = "these descriptors are named by number")]

use std::ops::Range;
use std::os::fd::RawFd;

use rustix::process::{Resource, getrlimit};

use crate::linux;

/// The limit on descriptors can be a billion, and each takes a system call to try.
const MOST_TO_TRY: RawFd = 1 << 16;

/// The numbers from `first` up that an open descriptor may have.
pub fn numbers_from(first: RawFd) -> Range<RawFd> {
    let limit = getrlimit(Resource::Nofile).current;
    let limit = limit.and_then(|limit| RawFd::try_from(limit).ok());
    first..limit.map_or(MOST_TO_TRY, |limit| limit.min(MOST_TO_TRY))
}

/// Closes every descriptor but `kept`.
///
/// # Safety
/// The process must never use or drop the others again.
pub unsafe fn close_all_but(kept: RawFd) {
    // SAFETY: the caller has given the descriptors up.
    unsafe {
        let is_closed =
            |first, last| first > last || linux::close_range(first, last, false).is_ok();
        if !(is_closed(0, kept - 1) && is_closed(kept + 1, RawFd::MAX)) {
            for descriptor in numbers_from(0).filter(|&it| it != kept) {
                libc::close(descriptor);
            }
        }
    }
}

/// Has the next `exec` close every descriptor but the three standard streams.
pub fn close_others_at_exec() {
    // SAFETY: this only sets a flag, on those descriptors that are open.
    unsafe {
        if linux::close_range(3, RawFd::MAX, true).is_err() {
            for descriptor in numbers_from(3) {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
}
