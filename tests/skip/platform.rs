//! What tests need in order to run on either back end.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The variable that forces the portable back end, if it is set. Give it to each program that is
/// started with a cleared environment.
pub fn switch() -> Option<(&'static str, &'static str)> {
    const NAME: &str = "BX_PORTABLE";
    let is_set = env::var_os(NAME).is_some_and(|value| !value.is_empty() && value != "0");
    is_set.then_some((NAME, "1"))
}

/// Whether the code under test uses the portable back end.
pub fn is_portable() -> bool {
    !cfg!(target_os = "linux") || switch().is_some()
}

/// A zombie does not run: one whose parent has died waits for init, which may never reap it.
pub fn is_running(pid: u32) -> bool {
    if cfg!(target_os = "linux") {
        let stat = fs::read(format!("/proc/{pid}/stat"));
        return stat.is_ok_and(|stat| !String::from_utf8_lossy(&stat).contains(") Z "));
    }
    let mut ps = Command::new("ps");
    let state = ps.args(["-o", "stat=", "-p", &pid.to_string()]).output();
    state.is_ok_and(|it| it.status.success() && !it.stdout.contains(&b'Z'))
}

/// macOS has had `mkfifoat` only since version 13, so this runs the program.
///
/// # Panics
///
/// If the FIFO cannot be made.
pub fn make_fifo(path: &Path) {
    let status = Command::new("mkfifo").arg(path).status();
    assert!(status.is_ok_and(|it| it.success()), "no FIFO at {path:?}");
}

/// cap-std uses `openat2` whenever it can, whatever the switch says. Under the switch, this takes
/// that call from the current thread and all that it starts, so that paths resolve as on macOS.
pub fn deny_openat2_if_portable() {
    #[cfg(target_os = "linux")]
    if is_portable() {
        deny_calls(&[libc::SYS_openat2], libc::ENOSYS);
    }
}

/// Makes system calls fail with `error` on this thread and in all that it starts, as an old kernel
/// or a container does.
///
/// # Panics
///
/// If the kernel has no seccomp.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "seccomp")]
pub fn deny_calls(calls: &[libc::c_long], error: libc::c_int) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let fail = step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | error as u32);
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for &call in calls {
        filter.extend([step(BPF_JMP | BPF_JEQ, 1, call as u32), fail]);
    }
    filter.push(step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: the program points at `filter`, which outlives the calls.
    let outcome = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program)
    };
    assert_eq!(outcome, 0, "this kernel has no seccomp");
}

/// The start of a shell command that runs a program as far from its shell as the back end can follow:
/// in a session of its own or, on the portable back end, in a process group of its own.
pub fn apart() -> &'static str {
    match is_portable() {
        true => "perl -e 'setpgrp; exec @ARGV'",
        false => "setsid",
    }
}

/// Whether [`apart`] can run. If it cannot, the current test is reported as skipped.
#[must_use]
pub fn has_apart() -> bool {
    crate::has_program(apart().split(' ').next().unwrap_or_default())
}
