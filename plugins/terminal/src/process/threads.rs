//! Finds out whether a command waits for input, from the system calls that its threads sleep in.
//!
//! Silence alone cannot tell a prompt from a slow statement. Linux shows each thread's current call
//! and arguments in `/proc/PID/task/TID/syscall`, to those who would be allowed to debug it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::Activity;

/// The most descriptors of one call that are looked at. Programs open their input early.
const MAX_DESCRIPTORS: usize = 256;

/// What one thread is doing.
#[derive(Clone, Copy, PartialEq)]
enum Thread {
    /// Waits for the input alone, with no time limit.
    Reads,
    /// Waits for the input, and for a timer or other descriptors.
    Listens,
    /// Waits for a child, a lock or a pipe, so it moves only after another thread has.
    Follows,
    /// Waits for something else, such as a timer or the network.
    Sleeps,
    Runs,
    Hidden,
}

/// `input` is the name that `/proc` gives to the command's stdin, such as `/dev/pts/3`.
pub fn activity(pids: impl IntoIterator<Item = u32>, input: &Path) -> Activity {
    let threads: Vec<_> = pids
        .into_iter()
        .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok())
        .flatten()
        .flatten()
        .map(|entry| {
            let folder = entry.path();
            Task { folder, input }.inspect()
        })
        .collect();
    let any = |kind| threads.contains(&kind);
    if !any(Thread::Reads) && !any(Thread::Listens) {
        if any(Thread::Hidden) {
            Activity::Unknown
        } else {
            Activity::Busy
        }
    } else if any(Thread::Runs) {
        Activity::Unknown
    } else if any(Thread::Listens) || any(Thread::Sleeps) || any(Thread::Hidden) {
        Activity::Listening
    } else {
        Activity::Blocked
    }
}

/// A thread's folder in `/proc`.
struct Task<'a> {
    folder: PathBuf,
    input: &'a Path,
}

impl Task<'_> {
    fn inspect(&self) -> Thread {
        match fs::read_to_string(self.folder.join("syscall")) {
            Ok(call) if call.starts_with("running") => Thread::Runs,
            Ok(call) => self.inspect_call(&call).unwrap_or(Thread::Hidden),
            Err(_) if self.is_asleep() => Thread::Hidden,
            Err(_) => Thread::Runs,
        }
    }

    fn is_asleep(&self) -> bool {
        // The state follows the program's name, which is in parentheses and may hold any byte.
        let stat = fs::read(self.folder.join("stat")).unwrap_or_default();
        let after_name = stat.rsplit(|&byte| byte == b')').next();
        after_name.is_some_and(|fields| fields.starts_with(b" S"))
    }

    /// `call` is the call's number, then its arguments in hexadecimal.
    fn inspect_call(&self, call: &str) -> Option<Thread> {
        let mut fields = call.split_whitespace();
        let number: libc::c_long = fields.next()?.parse().ok()?;
        let arguments: Vec<u64> = fields
            .filter_map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok())
            .collect();
        let [first, second, third, fourth, fifth, ..] = arguments[..] else {
            // It is in no call: it has ended, or waits for a page of memory.
            return Some(Thread::Sleeps);
        };
        let (watched, has_timeout) = match number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => return self.reading(first),
            libc::SYS_pselect6 => (self.select_set(first, second)?, fifth != 0),
            libc::SYS_ppoll => (self.poll_set(first, second)?, third != 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => (self.select_set(first, second)?, fifth != 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => (self.poll_set(first, second)?, third as i32 >= 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => (self.epoll_set(first)?, fourth as i32 >= 0),
            libc::SYS_epoll_pwait => (self.epoll_set(first)?, fourth as i32 >= 0),
            libc::SYS_epoll_pwait2 => (self.epoll_set(first)?, fourth != 0),
            libc::SYS_futex if fourth == 0 => return Some(Thread::Follows),
            libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_rt_sigsuspend => {
                return Some(Thread::Follows);
            }
            // These do not show what they wait for.
            libc::SYS_restart_syscall | libc::SYS_io_uring_enter => return None,
            _ => return Some(Thread::Sleeps),
        };
        let is_input =
            |&descriptor: &u64| self.target(descriptor).is_some_and(|it| self.is_input(&it));
        Some(if !watched.iter().any(is_input) {
            Thread::Sleeps
        } else if has_timeout || !watched.iter().all(is_input) {
            Thread::Listens
        } else {
            Thread::Reads
        })
    }

    fn reading(&self, descriptor: u64) -> Option<Thread> {
        let target = self.target(descriptor)?;
        Some(if self.is_input(&target) {
            Thread::Reads
        } else if target.to_string_lossy().starts_with("pipe:") {
            Thread::Follows
        } else {
            Thread::Sleeps
        })
    }

    fn target(&self, descriptor: u64) -> Option<PathBuf> {
        fs::read_link(self.folder.join(format!("fd/{descriptor}"))).ok()
    }

    fn is_input(&self, target: &Path) -> bool {
        target == self.input || (target == "/dev/tty" && self.input.starts_with("/dev"))
    }

    /// The descriptors below `count` in the `fd_set` at `address`.
    fn select_set(&self, count: u64, address: u64) -> Option<Vec<u64>> {
        let count = if address == 0 { 0 } else { capped(count) };
        let bytes = self.memory(address, count.div_ceil(64) * 8)?;
        let (words, _) = bytes.as_chunks();
        let is_set = |&bit: &usize| u64::from_ne_bytes(words[bit / 64]) >> (bit % 64) & 1 == 1;
        Some((0..count).filter(is_set).map(|bit| bit as u64).collect())
    }

    /// The descriptors to be read among the `count` values of `struct pollfd` at `address`.
    fn poll_set(&self, address: u64, count: u64) -> Option<Vec<u64>> {
        let bytes = self.memory(address, capped(count) * 8)?;
        let (entries, _) = bytes.as_chunks();
        let readers = entries.iter().filter_map(|&[a, b, c, d, e, f, _, _]| {
            let descriptor = u64::try_from(i32::from_ne_bytes([a, b, c, d])).ok();
            descriptor.filter(|_| i16::from_ne_bytes([e, f]) & libc::POLLIN != 0)
        });
        Some(readers.collect())
    }

    /// The descriptors to be read in an epoll instance, from lines such as `tfd: 0 events: 19 …`.
    fn epoll_set(&self, epoll: u64) -> Option<Vec<u64>> {
        let info = fs::read_to_string(self.folder.join(format!("fdinfo/{epoll}"))).ok()?;
        let readers = info.lines().filter_map(|line| {
            let mut fields = line.strip_prefix("tfd:")?.split_whitespace();
            let descriptor = fields.next()?.parse().ok()?;
            let events = u32::from_str_radix(fields.nth(1)?, 16).ok()?;
            (events & libc::EPOLLIN.cast_unsigned() != 0).then_some(descriptor)
        });
        Some(readers.take(MAX_DESCRIPTORS).collect())
    }

    fn memory(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let memory = File::open(self.folder.join("mem")).ok()?;
        memory.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }
}

fn capped(count: u64) -> usize {
    count.min(MAX_DESCRIPTORS as u64) as usize
}
