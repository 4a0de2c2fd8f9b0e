//! The keeper: the reaper of a worker, which sees that nothing a plugin started outlives it or the host.
//!
//! The process that runs plugin code, the loader, cannot do this job. Reaping would steal the exit
//! codes of the plugin's children, and a segfault would end the clean-up before it began.
#![allow(unsafe_code, reason = "fork, shared memory and signals")]

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use bx_process::{Reaper, ReaperEvent};
use rustix::event::PollFlags;
use rustix::process::{self, Resource, Rlimit, Signal};

/// The longest that a keeper waits for critical sections to end before it kills the loader.
pub const CRITICAL_SECTION_LIMIT: Duration = Duration::from_secs(10);
const CRITICAL_SECTION_POLL: Duration = Duration::from_millis(5);
/// How long another program has to notice that its stdin is closed, and then to act on SIGTERM.
const EXIT_GRACE: Duration = Duration::from_millis(300);
const TERMINATION_GRACE: Duration = Duration::from_millis(700);

/// What the loader is given before it is killed.
#[derive(Clone, Copy, PartialEq)]
pub enum Shutdown {
    /// Time to leave its critical sections.
    CriticalSections,
    /// Time to exit, and then SIGTERM. This is what MCP servers expect.
    Terminate,
}

/// Counts the steps under way in the loader that must finish or roll back before it is killed.
///
/// The count is in memory that the loader shares with the keeper, so it works without the host.
#[derive(Clone, Copy)]
pub struct CriticalSections(&'static AtomicU32);

impl CriticalSections {
    /// This bit is set once the keeper wants to kill the loader.
    const CLOSED: u32 = 1 << 31;

    fn new() -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: the new page is aligned and zeroed, is never unmapped, and is only used atomically.
        unsafe {
            match libc::mmap(ptr::null_mut(), size_of::<u32>(), access, flags, -1, 0) {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                page => Ok(Self(AtomicU32::from_ptr(page.cast()))),
            }
        }
    }

    /// Returns false, and enters nothing, if the worker is being stopped.
    pub fn enter(self) -> bool {
        let add = |count| (count & Self::CLOSED == 0).then_some(count + 1);
        self.0.fetch_update(SeqCst, SeqCst, add).is_ok()
    }

    /// Ends a section for which [`enter`](Self::enter) returned true.
    pub fn leave(self) {
        self.0.fetch_sub(1, SeqCst);
    }

    /// Refuses new sections, and waits up to [`CRITICAL_SECTION_LIMIT`] for the open ones to end.
    /// `pause` waits for the time given, and returns whether to go on.
    pub fn close(self, mut pause: impl FnMut(Duration) -> bool) {
        let started = Instant::now();
        while self.0.fetch_or(Self::CLOSED, SeqCst) & !Self::CLOSED != 0
            && started.elapsed() < CRITICAL_SECTION_LIMIT
            && pause(CRITICAL_SECTION_POLL)
        {}
    }
}

/// Runs `loader` in a child until it ends or the `host` hangs up. Then it kills all that is left,
/// removes `temp_dir`, and ends as the loader ended, so that the host learns how that was.
///
/// It returns in both processes. Call it before any thread starts.
pub fn run(
    host: &UnixStream,
    temp_dir: &Path,
    shutdown: Shutdown,
    loader: impl FnOnce(CriticalSections) -> io::Result<()>,
) -> io::Result<ExitCode> {
    // Only Linux can count threads.
    let is_alone = match bx_process::platform::has_proc() {
        true => fs::read_dir("/proc/self/task")?.count() == 1,
        false => thread::current().name() == Some("main"),
    };
    if !is_alone {
        return Err(io::Error::other("a keeper must start before any thread"));
    }
    let (keeper, sections) = (process::getpid(), CriticalSections::new()?);
    // SAFETY: the process has one thread, as was just checked.
    let Some(mut reaper) = (unsafe { Reaper::fork(|| Ok(())) })? else {
        // Without this, the loader of a killed keeper ends when the host hangs up.
        #[cfg(target_os = "linux")]
        if !crate::is_portable() {
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        }
        if process::getppid() != Some(keeper) {
            return Err(io::Error::other("the keeper ended during the fork"));
        }
        Reaper::unblock_signals();
        return loader(sections).map(|()| ExitCode::SUCCESS);
    };
    // systemd-tmpfiles does not clean a folder that is locked.
    let _lock = File::open(temp_dir).inspect(|folder| drop(folder.try_lock_shared()));

    let event = reaper.wait(Some((host.as_fd(), PollFlags::HUP)), None);
    let is_running = !matches!(event, Ok(ReaperEvent::CommandExited(_)));
    if is_running && shutdown == Shutdown::Terminate {
        if let Ok(ReaperEvent::Timeout) = reaper.wait(None, Some(EXIT_GRACE)) {
            reaper.signal_children(Signal::TERM, false);
            // A launcher such as `npx` may end before the server that it started.
            if let Ok(ReaperEvent::CommandExited(_)) = reaper.wait(None, Some(TERMINATION_GRACE)) {
                let _ = reaper.wait(None, Some(EXIT_GRACE));
            }
        }
    } else if is_running {
        sections.close(|time| {
            let event = reaper.wait(None, Some(time));
            matches!(event, Ok(ReaperEvent::Timeout | ReaperEvent::StopSignal))
        });
    }
    reaper.kill_all();
    let _ = fs::remove_dir_all(temp_dir);
    Ok(match event? {
        ReaperEvent::CommandExited(status) => exit_like(status),
        ReaperEvent::StopSignal => exit_like(ExitStatus::from_raw(libc::SIGKILL)),
        _ => ExitCode::SUCCESS,
    })
}

/// Returns the exit code of `status`, or ends this process by its signal with no core dump.
fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        let (current, maximum) = (Some(0), Some(0));
        let _ = process::setrlimit(Resource::Core, Rlimit { current, maximum });
        // Linux ignores that limit where it hands core dumps to a program.
        #[cfg(target_os = "linux")]
        if !crate::is_portable() {
            let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
        }
        // SAFETY: restoring a signal's default action and raising it touch no memory.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
        Reaper::unblock_signals();
    }
    ExitCode::from(status.code().unwrap_or(1) as u8)
}
