//! Finds the descendants of a reaper and signals them through pidfds.

use std::collections::HashMap;
use std::fs;

use rustix::io::Errno;
use rustix::process::{Pid, RawPid, Signal};

use crate::linux::{open_pidfd, signal_pidfd};
use crate::platform::has_exact_trees;

/// One process. Its id and start time together identify it.
pub struct Descendant {
    pid: RawPid,
    parent: RawPid,
    pub session: RawPid,
    started: u64,
}

impl Descendant {
    pub fn read(pid: RawPid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The program's name comes first, in parentheses, and may hold any byte.
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        Some(Self {
            pid,
            parent: fields.get(1)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }

    pub fn still_holds_its_id(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Signals the process, unless it has ended or belongs to another user.
    pub fn signal(&self, signals: &[Signal]) {
        // The pidfd refers to one process for good, so the check that follows cannot go stale.
        if let Some(pid) = Pid::from_raw(self.pid)
            && let Ok(pidfd) = open_pidfd(pid)
            && self.still_holds_its_id()
        {
            for &signal in signals {
                let _ = signal_pidfd(&pidfd, signal);
            }
        }
    }
}

/// Sends SIGCONT to `reaper` through a pidfd. This fails before Linux 5.3, in sandboxes that filter
/// these calls, and when this process has no descriptor left.
pub fn resume_by_pidfd(reaper: Pid) -> Result<(), Errno> {
    signal_pidfd(&open_pidfd(reaper)?, Signal::CONT)
}

/// Lists everything below `reaper`, which must be a child of this process that is not yet reaped.
///
/// Parents come first, because a shell that is signalled after its child starts its next command.
pub fn below(reaper: Pid) -> Option<Vec<Descendant>> {
    if !has_exact_trees() {
        return None;
    }
    let mut by_parent: HashMap<RawPid, Vec<Descendant>> = HashMap::new();
    let entries = fs::read_dir("/proc").ok()?.flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for process in ids.filter_map(Descendant::read) {
        by_parent.entry(process.parent).or_default().push(process);
    }

    let mut found = by_parent.remove(&reaper.as_raw_pid()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        // The scan takes time, during which the parent's id may have passed to another process.
        if let Some(mut children) = by_parent.remove(&parent.pid)
            && parent.still_holds_its_id()
        {
            children.retain(|child| child.started >= parent.started);
            found.append(&mut children);
        }
        next += 1;
    }
    Some(found)
}

/// Lists the ids below `reaper` without a scan of every process. It may miss one that moves meanwhile.
pub fn ids_below(reaper: u32) -> Vec<u32> {
    if !has_exact_trees() {
        return Vec::new();
    }
    let (mut found, mut next) = (vec![reaper], 0);
    while let Some(parent) = found.get(next) {
        let threads = fs::read_dir(format!("/proc/{parent}/task"));
        for thread in threads.into_iter().flatten().flatten() {
            let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(list.split_whitespace().flat_map(str::parse::<u32>));
        }
        next += 1;
    }
    found.split_off(1)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_that_took_over_an_id_is_not_signalled() {
        if bx_test_support::skip_if_portable("pidfds") {
            return;
        }
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let current = Descendant::read(Pid::from_child(&child).as_raw_pid()).unwrap();
        let earlier_holder = Descendant {
            started: current.started - 1,
            ..current
        };

        earlier_holder.signal(&[Signal::KILL]);
        current.signal(&[Signal::TERM]);

        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
}
