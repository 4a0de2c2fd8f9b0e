//! A reaper's own signals, which reach its `poll` through a pipe.
//!
//! All signals stay blocked outside that `poll`, so no other call is interrupted, and a child of the
//! reaper never runs the handler.
#![allow(unsafe_code, reason = "signal handlers have no safe interface")]

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, ptr};

use rustix::io::ioctl_fionbio;

const WATCHED: [c_int; 4] = [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

static WRITER: AtomicI32 = AtomicI32::new(-1);

/// It is readable once one of the watched signals has come.
pub struct SignalPipe(OwnedFd);

impl SignalPipe {
    pub fn open() -> io::Result<Self> {
        let (reader, writer) = rustix::pipe::pipe()?;
        ioctl_fionbio(&reader, true)?;
        ioctl_fionbio(&writer, true)?;
        WRITER.store(writer.into_raw_fd(), SeqCst);
        for signal in WATCHED {
            // SAFETY: the handler makes one call, which a handler may make.
            unsafe { libc::signal(signal, note as extern "C" fn(c_int) as libc::sighandler_t) };
        }
        Ok(Self(reader))
    }

    /// Lets the watched signals in while `wait` runs.
    pub fn receiving<T>(&self, wait: impl FnOnce() -> T) -> T {
        block_all_but(&WATCHED);
        let outcome = wait();
        block_all();
        outcome
    }

    /// Takes what has come, and returns whether any of it asks the reaper to stop.
    pub fn take_stop_request(&self) -> bool {
        let mut numbers = [0_u8; 64];
        let count = rustix::io::read(&self.0, &mut numbers).unwrap_or(0);
        (numbers[..count].iter()).any(|&number| c_int::from(number) != libc::SIGCHLD)
    }
}

impl AsFd for SignalPipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

extern "C" fn note(signal: c_int) {
    // SAFETY: the descriptor was stored before this handler was installed, and is never closed.
    let writer = unsafe { BorrowedFd::borrow_raw(WRITER.load(SeqCst)) };
    let _ = rustix::io::write(writer, &[signal as u8]);
}

pub fn block_all() {
    block_all_but(&[]);
}

fn block_all_but(signals: &[c_int]) {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigfillset` fills `set` before it is read.
    unsafe {
        libc::sigfillset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigdelset(set.as_mut_ptr(), signal);
        }
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut());
    }
}

pub fn unblock_all() {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` fills `set` before it is read.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut());
    }
}
