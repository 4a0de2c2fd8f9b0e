//! Finds and signals the processes of a reaper's session, with POSIX calls alone.
//!
//! Only a descendant of the reaper can be in its session. But with no subreaper, init reaps the
//! orphans, and their ids can pass to strangers at any moment. So no signal here names an id. A
//! short-lived child joins the process group instead, which the system allows only within one
//! session, and then signals its own group.
//!
//! Nothing here allocates or locks, because a reaper may be a fork of a program with many threads.
#![allow(
    unsafe_code,
    reason = "fork, and calls whose answers rustix cannot take"
)]

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, RawPid, Signal, WaitOptions};

/// macOS has this many process ids, and Linux fewer unless it is set to have more.
const USUAL_IDS: RawPid = 100_000;
/// No system uses up all of its ids in less time.
const SHORTEST_CYCLE: Duration = Duration::from_secs(10);
/// How many ids may be given out during a search.
const SPARE_IDS: RawPid = 256;
const MAX_GROUPS: usize = 1024;
/// How long killed processes may take to go. One that init is slow to reap seems to be still there.
const DYING: Duration = Duration::from_millis(100);

/// The session that this process leads.
pub struct Session {
    id: Pid,
    began: Instant,
    /// The member that was last found. While it lives, no search is needed.
    known_member: Option<Pid>,
    is_killed: bool,
}

impl Session {
    /// It is `None` unless this process leads its session, which may otherwise hold anyone.
    pub fn own() -> Option<Self> {
        let id = process::getpid();
        (session_of(id) == Some(id)).then(|| Self {
            id,
            began: Instant::now(),
            known_member: None,
            is_killed: false,
        })
    }

    /// Whether anything but the leader may still run.
    pub fn is_in_use(&mut self) -> bool {
        !self.is_killed && self.has_members()
    }

    /// Signals each process group once.
    ///
    /// `child` is a child of this process that has not been reaped, so its group is safe to name. That
    /// takes no new process, which matters when a runaway command has used up the user's share.
    pub fn signal(&mut self, signal: Signal, child: Option<Pid>) {
        let (mut signalled, mut count, mut reached_all) = ([None; MAX_GROUPS], 1, true);
        signalled[0] = child.filter(|&it| process::kill_process_group(it, signal).is_ok());
        loop {
            let count_before = count;
            for group in self.members().filter_map(group_of) {
                if group != self.id && count < MAX_GROUPS && !signalled.contains(&Some(group)) {
                    reached_all &= signal_from_within(group, signal);
                    signalled[count] = Some(group);
                    count += 1;
                }
            }
            // A process may start another group just before it is killed.
            if signal != Signal::KILL || count == count_before {
                break;
            }
        }
        self.is_killed |= signal == Signal::KILL && reached_all && count < MAX_GROUPS;
    }

    /// If the members have been killed, gives them a moment to go. `reap` reaps the caller's children.
    pub fn await_deaths(&mut self, reap: impl Fn()) {
        let started = Instant::now();
        while self.is_killed && self.has_members() && started.elapsed() < DYING {
            sleep(Duration::from_millis(1));
            reap();
        }
    }

    fn has_members(&mut self) -> bool {
        if !self.known_member.is_some_and(|it| self.includes(it)) {
            let found = self.members().next();
            self.known_member = found;
        }
        self.known_member.is_some()
    }

    fn includes(&self, process: Pid) -> bool {
        process != self.id && session_of(process) == Some(self.id)
    }

    /// POSIX has no list of processes, so this asks about each id that was given out after the
    /// leader's. Ids rise until they reach the system's limit, and then start again. A member may
    /// come twice.
    fn members(&self) -> impl Iterator<Item = Pid> {
        let own = self.id.as_raw_pid();
        let newest = in_child(|| ()).map_or(0, Pid::as_raw_pid);
        let (last, last_of_next_cycle) = match newest > own {
            true if self.began.elapsed() < SHORTEST_CYCLE => (newest.saturating_add(SPARE_IDS), 0),
            true => (newest.saturating_add(SPARE_IDS), USUAL_IDS),
            false => (own.saturating_add(USUAL_IDS), newest.max(USUAL_IDS)),
        };
        let ids = (own..=last).chain(1..=last_of_next_cycle);
        (ids.filter_map(Pid::from_raw)).filter(|&process| self.includes(process))
    }
}

/// Linux answers 0 for a kernel thread, which rustix does not allow for.
fn session_of(process: Pid) -> Option<Pid> {
    // SAFETY: the call only takes and returns a number.
    Pid::from_raw(unsafe { libc::getsid(process.as_raw_pid()) }.max(0))
}

fn group_of(process: Pid) -> Option<Pid> {
    // SAFETY: the call only takes and returns a number.
    Pid::from_raw(unsafe { libc::getpgid(process.as_raw_pid()) }.max(0))
}

/// Does nothing unless `group` is in this process's session. Returns whether a child could be started.
fn signal_from_within(group: Pid, signal: Signal) -> bool {
    let child = in_child(|| {
        if process::setpgid(None, Some(group)).is_ok() {
            let _ = process::kill_current_process_group(signal);
        }
    });
    child.is_some()
}

/// Runs `work` in a child, and returns the id that the child had.
fn in_child(work: impl FnOnce()) -> Option<Pid> {
    // SAFETY: the child only makes system calls, and ends without running any exit handler.
    let child = unsafe {
        match libc::fork() {
            0 => {
                work();
                libc::_exit(0)
            }
            id => Pid::from_raw(id.max(0))?,
        }
    };
    let wait = |options| retry_on_intr(|| process::waitpid(Some(child), options));
    // A child that has sent SIGSTOP to its group is stopped too. It is not reaped, so the id is its own.
    if matches!(wait(WaitOptions::UNTRACED), Ok(Some((_, status))) if status.stopped()) {
        let _ = process::kill_process(child, Signal::KILL);
        let _ = wait(WaitOptions::empty());
    }
    Some(child)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::Command;

    use super::*;

    #[test]
    fn a_group_of_another_session_is_not_signalled() {
        let start = |prepare: fn() -> std::io::Result<()>| {
            let mut command = Command::new("sleep");
            // SAFETY: `prepare` makes one system call.
            unsafe { command.arg("600").pre_exec(prepare) };
            command.spawn().unwrap()
        };
        let member = start(|| Ok(process::setpgid(None, None)?));
        let stranger = start(|| Ok(process::setsid().map(drop)?));
        for (mut child, ending) in [(member, libc::SIGKILL), (stranger, libc::SIGTERM)] {
            assert!(signal_from_within(Pid::from_child(&child), Signal::KILL));
            let _ = process::kill_process(Pid::from_child(&child), Signal::TERM);
            assert_eq!(child.wait().unwrap().signal(), Some(ending));
        }
    }
}
