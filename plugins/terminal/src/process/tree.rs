//! Finds and signals a process's descendants, never a stranger that was given a used process id.

use std::collections::HashMap;
use std::fs;

use rustix::process::{Pid, PidfdFlags, RawPid, Signal, pidfd_open, pidfd_send_signal};

/// One process. Its id and start time together identify it.
pub struct Process {
    pub pid: RawPid,
    parent: RawPid,
    session: RawPid,
    started: u64,
}

impl Process {
    fn read(pid: RawPid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The program's name comes first, in parentheses, and may hold any byte.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let fields: Vec<_> = str::from_utf8(after_name)
            .ok()?
            .split_whitespace()
            .collect();
        Some(Self {
            pid,
            parent: fields.get(1)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }

    fn still_holds_its_id(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
    }

    pub fn is_in_session_of(&self, leader: Pid) -> bool {
        self.session == leader.as_raw_pid()
    }

    /// Signals the process, unless it has gone or belongs to another user.
    pub fn signal(&self, signals: &[Signal]) {
        // The descriptor pins one process, so the check that follows it cannot go stale.
        if let Some(pid) = Pid::from_raw(self.pid)
            && let Ok(pinned) = pidfd_open(pid, PidfdFlags::empty())
            && self.still_holds_its_id()
        {
            for &signal in signals {
                let _ = pidfd_send_signal(&pinned, signal);
            }
        }
    }
}

/// Everything below `root`, which the caller must not have waited for yet.
///
/// Parents come first: a shell signalled after its child would go on to its next command.
pub fn descendants(root: Pid) -> Vec<Process> {
    let mut by_parent: HashMap<RawPid, Vec<Process>> = HashMap::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in entries.filter_map(|e| Process::read(e.file_name().to_str()?.parse().ok()?)) {
        by_parent.entry(process.parent).or_default().push(process);
    }

    let mut found = by_parent.remove(&root.as_raw_pid()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        // The scan takes time, during which the parent's id may have changed hands.
        if let Some(mut children) = by_parent.remove(&parent.pid)
            && parent.still_holds_its_id()
        {
            children.retain(|child| child.started >= parent.started);
            found.append(&mut children);
        }
        next += 1;
    }
    found
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_that_took_over_an_id_is_not_signalled() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let current = Process::read(Pid::from_child(&child).as_raw_pid()).unwrap();
        let earlier_holder = Process {
            started: current.started - 1,
            ..current
        };

        earlier_holder.signal(&[Signal::KILL]);
        current.signal(&[Signal::TERM]);

        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
}
