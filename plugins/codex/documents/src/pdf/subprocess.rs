//! Runs the PDF parser in a forked process with limits on memory and time.
//!
//! A PDF of a few kilobytes can inflate to many gigabytes, or nest without end, inside the parser.
//! In Rust a failed allocation or a stack overflow aborts the process, and only another process can
//! be stopped in the middle of its work. A plugin is a library with no program to run, so it forks.

#![allow(unsafe_code, reason = "fork has no safe wrapper")]

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, kill_process, setrlimit, waitpid,
};

use crate::{IsCancelled, Result};

const MAX_MEMORY_BYTES: u64 = 256 << 20;
const MAX_SECONDS: u64 = 30;

/// The child ends its answer with one of these bytes, which UTF-8 never holds.
const SUCCEEDED: u8 = 0xFE;
const FAILED: u8 = 0xFF;

/// `work` must only compute. Another thread may have held any lock at the time of the fork.
pub(super) fn run(
    work: impl FnOnce() -> Result<String>,
    is_cancelled: IsCancelled,
) -> Result<String> {
    let not_started =
        |error| format!("could not be read, since no process could be started for it ({error})");
    let (reader, writer) = io::pipe().map_err(not_started)?;
    let max_data_bytes = data_bytes_in_use() + MAX_MEMORY_BYTES;
    // SAFETY: the child makes system calls, allocates and runs `work`, and never returns from here.
    // libc keeps its allocator usable across a fork. If the child still waits for a lock, as
    // printing a panic can, it is killed when its time is up.
    let child = match unsafe { libc::fork() } {
        0 => serve(work, writer, max_data_bytes),
        id => Pid::from_raw(id.max(0)).map(Child),
    };
    let _child = child.ok_or_else(|| not_started(io::Error::last_os_error()))?;
    drop(writer);
    let mut answer = read_answer(reader, is_cancelled)?;
    let outcome = answer.pop();
    let text = String::from_utf8_lossy(&answer).into_owned();
    match outcome {
        Some(SUCCEEDED) => Ok(text),
        Some(FAILED) => Err(text),
        _ => Err(format!(
            "is a PDF that is damaged, or needs over {} MiB of memory to read; try other `pages`",
            MAX_MEMORY_BYTES >> 20
        )),
    }
}

/// Kills and reaps the process when dropped. Until it is reaped, its id cannot be reused.
struct Child(Pid);

impl Drop for Child {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::KILL);
        _ = retry_on_intr(|| waitpid(Some(self.0), WaitOptions::empty()));
    }
}

fn serve(work: impl FnOnce() -> Result<String>, mut writer: PipeWriter, max_data_bytes: u64) -> ! {
    // The parent's file locks and pipes would otherwise stay open as long as the child lives.
    // SAFETY: nothing that owns one of the other descriptors is used or dropped in the child.
    unsafe { bx_process::descriptors::close_all_but(writer.as_raw_fd()) };
    // The limit on processor time ends the child even if its parent is gone.
    for (resource, wanted) in [
        (Resource::Data, max_data_bytes),
        (Resource::Cpu, MAX_SECONDS + 1),
        (Resource::Core, 0),
    ] {
        let limit = Some(
            getrlimit(resource)
                .current
                .map_or(wanted, |current| current.min(wanted)),
        );
        _ = setrlimit(
            resource,
            Rlimit {
                current: limit,
                maximum: limit,
            },
        );
    }
    if let Ok(result) = panic::catch_unwind(AssertUnwindSafe(work)) {
        let (text, outcome) = result.map_or_else(|error| (error, FAILED), |text| (text, SUCCEEDED));
        _ = (writer.write_all(text.as_bytes())).and_then(|()| writer.write_all(&[outcome]));
    }
    // SAFETY: this ends the process at once, and runs none of the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

fn read_answer(mut reader: PipeReader, is_cancelled: IsCancelled) -> Result<Vec<u8>> {
    const CHECK_INTERVAL: Timespec = Timespec {
        tv_sec: 0,
        tv_nsec: 50_000_000,
    };
    let deadline = Instant::now() + Duration::from_secs(MAX_SECONDS);
    let (mut answer, mut buffer) = (Vec::new(), [0; 16 << 10]);
    while !is_cancelled() {
        if Instant::now() > deadline {
            return Err(format!(
                "is a PDF that takes over {MAX_SECONDS} s to read; try fewer `pages`"
            ));
        }
        match poll(
            &mut [PollFd::new(&reader, PollFlags::IN)],
            Some(&CHECK_INTERVAL),
        ) {
            Ok(0) | Err(Errno::INTR) => {}
            _ => match reader.read(&mut buffer) {
                Ok(0) | Err(_) => return Ok(answer),
                Ok(count) => answer.extend(&buffer[..count]),
            },
        }
    }
    Err("cancelled".into())
}

/// What already counts toward the limit on data, since the child inherits it. Without `/proc`,
/// this is a generous guess.
fn data_bytes_in_use() -> u64 {
    if !bx_process::platform::has_proc() {
        return MAX_MEMORY_BYTES;
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmData:"));
    let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    kibibytes.map_or(MAX_MEMORY_BYTES, |kibibytes| kibibytes << 10)
}
