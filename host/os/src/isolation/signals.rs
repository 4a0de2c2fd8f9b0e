//! Keeps signals inside a worker on kernels whose Landlock cannot, which are those before Linux 6.12.
//!
//! The filter hands each call that names a process to the broker, which allows those below the
//! worker's keeper. The id is in a register, so the caller cannot change it after the check.

use std::path::Path;

use bx_process::Subtree;
use libc::{ENOSYS, EPERM, ESRCH, c_int, c_long};
use rustix::process::{Pid, getpgid, getppid, getsid};

use super::bpf::Action::{Allow, AskBroker, Fail};
use super::bpf::{Filter, equals};

/// The first argument of each is the id of a process or a thread, or for `kill` of a group.
pub const CALLS: [c_long; 5] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];

/// These choose who is signalled when a descriptor is ready. The libc crate lacks most of them.
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;

/// This process's parent, if that leads its session. A process group cannot span sessions, so no
/// group below such a keeper has a member from outside.
pub fn keeper() -> Option<Pid> {
    getppid().filter(|&parent| getsid(None) == Ok(parent) && Subtree::is_supported())
}

pub fn add_rules(filter: &mut Filter, keeper: Pid) {
    // The caller's own group is safe to signal as long as it cannot join the keeper's.
    filter.add(libc::SYS_kill, &[equals(0, 0)], Allow);
    let keepers_group = equals(1, keeper.as_raw_pid());
    filter.add(libc::SYS_setpgid, &[keepers_group], Fail(EPERM));
    for call in CALLS {
        filter.add(call, &[], AskBroker);
    }
    // A descriptor could be swapped after a check. Programs fall back to `kill`.
    filter.add(libc::SYS_pidfd_send_signal, &[], Fail(ENOSYS));
    for (call, command) in [
        (libc::SYS_fcntl, libc::F_SETOWN),
        (libc::SYS_fcntl, F_SETOWN_EX),
        (libc::SYS_ioctl, FIOSETOWN),
        (libc::SYS_ioctl, SIOCSPGRP),
    ] {
        filter.add(call, &[equals(1, command)], Fail(EPERM));
    }
}

/// Whether the thread `caller` may signal `target`, or else the error for its call.
pub fn check(worker: Option<&Subtree>, caller: u32, target: c_int) -> Result<(), c_int> {
    let has_thread =
        |process: u32, thread: u32| Path::new(&format!("/proc/{process}/task/{thread}")).exists();
    let group_of = |process: u32| getpgid(Some(Pid::from_raw(process.try_into().ok()?)?)).ok();
    let own = || worker.and_then(Subtree::process_ids).into_iter().flatten();
    let id = target.unsigned_abs();
    let is_in_group = |process| group_of(process).is_some_and(|it| it.as_raw_pid() == id as c_int);
    match target {
        // Go signals its own threads all the time, so that case is tried first.
        1.. if has_thread(id, caller) || own().any(|process| has_thread(process, id)) => Ok(()),
        1.. if group_of(id).is_none() => Err(ESRCH),
        -1.. => Err(EPERM),
        _ if own().any(is_in_group) => Ok(()),
        _ => Err(ESRCH),
    }
}
