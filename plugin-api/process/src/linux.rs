//! The system calls that only Linux has. Each fails with `ENOSYS` on the portable back end.

pub use calls::*;

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "rustix does not wrap `close_range`")]
mod calls {
    use std::os::fd::{OwnedFd, RawFd};

    use rustix::io::{Errno, Result};
    use rustix::process::{self, Pid, PidfdFlags, Signal};

    fn check_allowed() -> Result<()> {
        match crate::platform::is_portable() {
            true => Err(Errno::NOSYS),
            false => Ok(()),
        }
    }

    pub fn has_subreapers() -> bool {
        check_allowed().is_ok() && process::child_subreaper().is_ok()
    }

    pub fn become_subreaper() -> Result<()> {
        check_allowed()?;
        process::set_child_subreaper(Some(process::getpid()))
    }

    pub fn open_pidfd(pid: Pid) -> Result<OwnedFd> {
        check_allowed()?;
        process::pidfd_open(pid, PidfdFlags::empty())
    }

    pub fn signal_pidfd(pidfd: &OwnedFd, signal: Signal) -> Result<()> {
        process::pidfd_send_signal(pidfd, signal)
    }

    /// Sets the name that `ps` shows.
    pub fn name_process(name: &std::ffi::CStr) -> Result<()> {
        check_allowed()?;
        rustix::thread::set_name(name)
    }

    /// Linux has had this since 5.9, and `at_exec` since 5.11.
    ///
    /// # Safety
    /// Unless `at_exec` is set, nothing may use the descriptors afterwards.
    pub unsafe fn close_range(first: RawFd, last: RawFd, at_exec: bool) -> Result<()> {
        check_allowed()?;
        let flags = u32::from(at_exec) * libc::CLOSE_RANGE_CLOEXEC;
        // SAFETY: the call reads no memory, and the caller vouches for the descriptors.
        match unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) } {
            0 => Ok(()),
            _ => Err(Errno::NOSYS),
        }
    }
}

#[cfg(not(target_os = "linux"))]
#[allow(unsafe_code, reason = "the signatures are the same as on Linux")]
mod calls {
    use std::os::fd::{OwnedFd, RawFd};

    use rustix::io::{Errno, Result};
    use rustix::process::{Pid, Signal};

    pub fn has_subreapers() -> bool {
        false
    }

    pub fn become_subreaper() -> Result<()> {
        Err(Errno::NOSYS)
    }

    pub fn open_pidfd(_: Pid) -> Result<OwnedFd> {
        Err(Errno::NOSYS)
    }

    pub fn signal_pidfd(_: &OwnedFd, _: Signal) -> Result<()> {
        Err(Errno::NOSYS)
    }

    pub fn name_process(_: &std::ffi::CStr) -> Result<()> {
        Err(Errno::NOSYS)
    }

    pub unsafe fn close_range(_: RawFd, _: RawFd, _: bool) -> Result<()> {
        Err(Errno::NOSYS)
    }
}
