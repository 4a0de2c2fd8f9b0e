//! Compiles rules about system calls into a seccomp filter, and installs it.
//!
//! `seccompiler` cannot do this job: it has one action for all rules, and none that asks a broker.
#![allow(unsafe_code, reason = "seccomp, which rustix does not wrap")]

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_int, c_long,
    c_ulong, seccomp_data, sock_filter,
};

/// This processor's `AUDIT_ARCH`. All three are 64-bit and little-endian, and have no `socketcall`.
const ARCHITECTURE: Option<u32> = match std::env::consts::ARCH.as_bytes() {
    _ if cfg!(any(target_endian = "big", target_pointer_width = "32")) => None,
    b"x86_64" => Some(0xc000_003e),
    b"aarch64" => Some(0xc000_00b7),
    b"riscv64" => Some(0xc000_00f3),
    _ => None,
};
/// The calls of x86-64's x32 interface are numbered from here.
const FIRST_X32_CALL: u32 = 0x4000_0000;
/// Binds every thread, and fails with an error number if one cannot be bound.
const ALL_THREADS: c_ulong =
    libc::SECCOMP_FILTER_FLAG_TSYNC | libc::SECCOMP_FILTER_FLAG_TSYNC_ESRCH;

#[derive(Clone, Copy)]
pub enum Action {
    Allow,
    Fail(c_int),
    AskBroker,
}

/// A test of 32 bits of an argument.
#[derive(Clone, Copy)]
pub struct Condition {
    offset: usize,
    mask: u32,
    value: u32,
}

/// The argument at `index`, which is an `int`, equals `value`.
pub fn equals(index: usize, value: c_int) -> Condition {
    masked(index, !0, value)
}

/// The bits in `mask` of the argument at `index` equal `value`.
pub fn masked(index: usize, mask: c_int, value: c_int) -> Condition {
    Condition {
        offset: offset_of!(seccomp_data, args) + index * size_of::<u64>(),
        mask: mask.cast_unsigned(),
        value: value.cast_unsigned(),
    }
}

/// The pointer at `index` is null.
pub fn is_null(index: usize) -> [Condition; 2] {
    let low = equals(index, 0);
    let offset = low.offset + size_of::<u32>();
    [low, Condition { offset, ..low }]
}

/// The first rule that matches a call decides it. A call that matches none is allowed.
pub struct Filter(Vec<sock_filter>);

impl Filter {
    /// Refuses the calls of other architectures, whose numbers the rules would misread.
    pub fn new() -> Self {
        Self(vec![
            load(offset_of!(seccomp_data, arch)),
            instruction(BPF_JMP | BPF_JEQ, ARCHITECTURE.unwrap_or_default(), 2),
            load(offset_of!(seccomp_data, nr)),
            instruction(BPF_JMP | BPF_JGE, FIRST_X32_CALL, 1),
            decide(Action::Fail(libc::ENOSYS)),
        ])
    }

    pub fn add(&mut self, call: c_long, conditions: &[Condition], action: Action) {
        const CONDITION_LENGTH: usize = 3;
        // A test that fails skips the conditions that are left, and the decision.
        let test = |value, left| instruction(BPF_JMP | BPF_JEQ, value, left * CONDITION_LENGTH + 1);
        self.0.push(test(call as u32, conditions.len()));
        for (index, condition) in conditions.iter().enumerate() {
            self.0.extend([
                load(condition.offset),
                instruction(BPF_ALU | BPF_AND, condition.mask, 0),
                test(condition.value, conditions.len() - index - 1),
            ]);
        }
        self.0.push(decide(action));
        if !conditions.is_empty() {
            // The next rule expects the call's number, which a condition has overwritten.
            self.0.push(load(offset_of!(seccomp_data, nr)));
        }
    }

    fn install(&self, flags: c_ulong) -> io::Result<c_long> {
        let mut code = [&self.0[..], &[decide(Action::Allow)]].concat();
        let program = libc::sock_fprog {
            len: code.len() as u16,
            filter: code.as_mut_ptr(),
        };
        let operation = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: the kernel only reads `program` and `code`, which outlive the call.
        match unsafe { libc::syscall(libc::SYS_seccomp, operation, flags, &raw const program) } {
            -1 => Err(io::Error::last_os_error()),
            result => Ok(result),
        }
    }
}

fn instruction(code: u32, operand: u32, skip_if_false: usize) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false as u8,
        k: operand,
    }
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0)
}

fn decide(action: Action) -> sock_filter {
    let verdict = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno.cast_unsigned(),
        Action::AskBroker => libc::SECCOMP_RET_USER_NOTIF,
    };
    instruction(BPF_RET, verdict, 0)
}

pub fn is_supported() -> bool {
    let (operation, action) = (libc::SECCOMP_GET_ACTION_AVAIL, libc::SECCOMP_RET_ERRNO);
    // SAFETY: the kernel only reads `action`.
    let answer = unsafe { libc::syscall(libc::SYS_seccomp, operation, 0, &raw const action) };
    ARCHITECTURE.is_some() && answer == 0
}

pub fn install(filter: &Filter) -> io::Result<()> {
    match filter.install(libc::SECCOMP_FILTER_FLAG_TSYNC)? {
        0 => Ok(()),
        _ => Err(io::Error::other("a thread has a seccomp filter of its own")),
    }
}

/// Returns the descriptor on which [`Action::AskBroker`] asks.
pub fn install_with_listener(filter: &Filter) -> io::Result<OwnedFd> {
    let flags = ALL_THREADS | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // From Linux 5.19, a call that the broker has taken can be kept from failing with `EINTR`.
    let installed = filter.install(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    match installed.or_else(|_| filter.install(flags)) {
        // SAFETY: with this flag, the call returns a new descriptor that is ours alone.
        Ok(listener) => Ok(unsafe { OwnedFd::from_raw_fd(listener as c_int) }),
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Err(io::Error::other(
            "bx-mcp runs in a container or sandbox that already uses seccomp notifications",
        )),
        Err(error) => Err(error),
    }
}
