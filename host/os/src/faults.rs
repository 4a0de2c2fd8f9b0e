//! Makes SIGSEGV and SIGBUS fatal even when they are sent, as by `raise` or `kill`, and can report
//! where a fault happened.
//!
//! Rust handles both, to name a stack overflow. For any other cause it restores the default action
//! and returns, since a real fault then happens again. A signal that was sent is simply lost.
#![allow(unsafe_code, reason = "signal handlers have no safe interface")]

use std::backtrace::Backtrace;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
type PlainHandler = unsafe extern "C" fn(c_int);

/// How long a report may take. It never ends if the fault was inside `malloc`.
const REPORT_SECONDS: u32 = 10;

/// Rust has one handler for both signals.
static RUSTS_HANDLER: OnceLock<Handler> = OnceLock::new();
static REPORTER: OnceLock<Box<dyn Fn(Backtrace) + Send + Sync>> = OnceLock::new();
static REPORTED_SIGNAL: OnceLock<c_int> = OnceLock::new();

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

/// Gives `reporter` the frames of a fault or an abort, before the process dies of it.
///
/// This allocates in a signal handler, and so can delay the end by seconds. It is for debugging only.
pub fn report_to(reporter: impl Fn(Backtrace) + Send + Sync + 'static) {
    let _ = REPORTER.set(Box::new(reporter));
    for signal in [libc::SIGABRT, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP] {
        // SAFETY: the function has the signature of a handler.
        unsafe { libc::signal(signal, report_fault as PlainHandler as usize) };
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // This runs on a small stack of its own. The next handler gets the thread's, which a report needs.
    let next = match REPORTER.get() {
        Some(_) => report_fault as PlainHandler as usize,
        None => libc::SIG_DFL,
    };
    // SAFETY: the arguments are the kernel's, and a handler may call `signal` and `raise`.
    unsafe {
        if let Some(handler) = RUSTS_HANDLER.get() {
            handler(signal, info, context);
        }
        libc::signal(signal, next);
        // It is delivered when this returns, so a core dump still shows where the fault was.
        libc::raise(signal);
    }
}

unsafe extern "C" fn report_fault(signal: c_int) {
    let _ = REPORTED_SIGNAL.set(signal);
    // SAFETY: a handler may make these calls, and all zeros is a valid `sigset_t`.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        let mut blocked: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&mut blocked, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &blocked, ptr::null_mut());
        libc::signal(libc::SIGALRM, die as PlainHandler as usize);
        libc::alarm(REPORT_SECONDS);
    }
    if let Some(reporter) = REPORTER.get() {
        reporter(Backtrace::force_capture());
    }
    die(signal);
}

extern "C" fn die(signal: c_int) {
    // SAFETY: a handler may call `raise`.
    unsafe { libc::raise(*REPORTED_SIGNAL.get().unwrap_or(&signal)) };
}

/// Lets a debugger that `ancestor` starts attach to this process, and waits until one has.
/// `announce` runs once that is allowed. Ubuntu, among others, allows it only on such a request.
#[cfg(target_os = "linux")]
pub fn await_debugger(ancestor: rustix::process::Pid, announce: impl FnOnce()) {
    use rustix::process::{PTracer, set_ptracer};

    // This fails on a kernel that needs no request.
    let _ = set_ptracer(PTracer::ProcessID(ancestor));
    announce();
    loop {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        // The kernel names the debugger just before it stops this thread, so the pause comes after the read.
        std::thread::sleep(std::time::Duration::from_millis(20));
        if !status.contains("TracerPid:\t0\n") {
            return;
        }
    }
}

/// Other systems cannot wait for a debugger yet, so the call runs without one.
#[cfg(not(target_os = "linux"))]
pub fn await_debugger(_: rustix::process::Pid, _: impl FnOnce()) {}
