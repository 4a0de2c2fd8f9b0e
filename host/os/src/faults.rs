//! Makes SIGSEGV and SIGBUS fatal even when they are sent, as by `raise` or `kill`.
//!
//! Rust handles both, to name a stack overflow. For any other cause it restores the default action
//! and returns, since a real fault then happens again. A signal that was sent is simply lost.
#![allow(unsafe_code, reason = "signal handlers have no safe interface")]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Rust has one handler for both signals.
static RUSTS_HANDLER: OnceLock<Handler> = OnceLock::new();

/// Call it once, before any library is loaded.
pub fn make_fatal() {
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: all zeros is a valid `sigaction`, and one with `SA_SIGINFO` holds a `Handler`.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            if action.sa_flags & libc::SA_SIGINFO != 0 && action.sa_sigaction > libc::SIG_IGN {
                let _ = RUSTS_HANDLER.set(mem::transmute::<usize, Handler>(action.sa_sigaction));
                action.sa_sigaction = handle as Handler as usize;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the arguments are the kernel's, and a handler may call `signal` and `raise`.
    unsafe {
        if let Some(handler) = RUSTS_HANDLER.get() {
            handler(signal, info, context);
        }
        libc::signal(signal, libc::SIG_DFL);
        // It is delivered when this returns, so a core dump still shows where the fault was.
        libc::raise(signal);
    }
}
