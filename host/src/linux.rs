//! The process and memory calls that only Linux has. Landlock is in `worker::confine`.
#![allow(unsafe_code, reason = "system calls that rustix does not wrap")]

use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::ptr;
use std::sync::OnceLock;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions};

/// This program, even after an upgrade has replaced its file.
pub const OWN_EXECUTABLE: &str = "/proc/self/exe";

static FIRST_DESCRIPTOR_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Each client holds a descriptor, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    let limit = process::getrlimit(Resource::Nofile);
    let raised = Rlimit {
        current: limit.maximum,
        ..limit
    };
    if raised != limit && process::setrlimit(Resource::Nofile, raised).is_ok() {
        let _ = FIRST_DESCRIPTOR_LIMIT.set(limit);
    }
}

/// Programs that use `select` break on a descriptor above 1,023.
pub fn restore_descriptor_limit_in(command: &mut Command) {
    if let Some(&limit) = FIRST_DESCRIPTOR_LIMIT.get() {
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(process::setrlimit(Resource::Nofile, limit)?)) };
    }
}

pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A file in memory, which goes when its last descriptor does.
pub fn memory_file(name: &str) -> io::Result<File> {
    let name = &name[..name.floor_char_boundary(200)];
    Ok(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

pub fn make_immutable(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fcntl_add_seals(
        file,
        SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE,
    )?)
}

/// Gives back the memory that reading `constant` took. It stays readable, from the program's file.
///
/// # Safety
/// It must come from `include_bytes!`.
pub unsafe fn release_pages(constant: &'static [u8]) {
    // No machine has larger pages, and this is a multiple of each size.
    let page = 64 << 10;
    let whole_pages = constant
        .get(constant.as_ptr().align_offset(page)..)
        .unwrap_or_default();
    // SAFETY: it lies in a read-only mapping of a file, so a dropped page is read again, unchanged.
    unsafe {
        libc::madvise(
            whole_pages.as_ptr().cast_mut().cast(),
            whole_pages.len() / page * page,
            libc::MADV_DONTNEED,
        )
    };
}

/// Makes this process the parent of each descendant whose own parent ends.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

pub fn children() -> Vec<Pid> {
    let threads = fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let lists = lists.collect::<Vec<_>>().join(" ");
    lists
        .split_whitespace()
        .filter_map(|pid| Pid::from_raw(pid.parse().ok()?))
        .collect()
}

/// Kills and reaps children until only the spared ones remain. After [`adopt_orphans`], that ends
/// their descendants too. A child's id cannot be reused before it is reaped, so no stranger is hit.
pub fn kill_children(spare: impl Fn(Pid) -> bool) {
    loop {
        let mut killed = children();
        killed.retain(|&child| !spare(child) && process::kill_process(child, Signal::KILL).is_ok());
        if killed.is_empty() {
            return;
        }
        for child in killed {
            let _ = process::waitpid(Some(child), WaitOptions::empty());
        }
    }
}

/// Returns the child's id in the parent. The child dies with its parent.
///
/// # Safety
/// The process must have one thread.
pub unsafe fn fork() -> io::Result<Option<Pid>> {
    let parent = process::getpid();
    // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(parent) {
                return Err(io::Error::other("the parent ended during the fork"));
            }
            Ok(None)
        }
        child => Ok(Pid::from_raw(child)),
    }
}

/// Signals that arrive by being read, for as long as this lives.
pub struct Signals {
    file: File,
    set: libc::sigset_t,
}

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set, and `signalfd` returns a descriptor that is ours alone.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            let mut set = set.assume_init();
            for signal in signals {
                libc::sigaddset(&mut set, signal.as_raw());
            }
            // A launcher that ignores SIGCHLD would have the kernel discard exit statuses.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self {
                    file: File::from_raw_fd(descriptor),
                    set,
                }),
            }
        }
    }

    pub fn next(&self) -> io::Result<i32> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.file).read_exact(&mut record)?;
        let [a, b, c, d, ..] = record;
        Ok(i32::from_ne_bytes([a, b, c, d]))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // SAFETY: the set was initialised in `catch`.
        unsafe { libc::sigprocmask(libc::SIG_UNBLOCK, &self.set, ptr::null_mut()) };
    }
}

/// Ends this process by `signal`, with no core dump.
pub fn die_by(signal: i32) {
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: restoring a signal's default action and raising it touch no memory.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Says how a process ended, in words that follow "it".
pub fn describe_exit(status: std::process::ExitStatus) -> String {
    use std::os::unix::process::ExitStatusExt;
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        // The standard library knows the signals' names, and prints `signal: 11 (SIGSEGV)`.
        _ => format!("was killed by {}", status.to_string().replacen(':', "", 1)),
    }
}
