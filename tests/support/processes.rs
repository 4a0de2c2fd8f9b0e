//! Looks at processes through `/proc`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: Vec<_> = threads
        .filter_map(|it| fs::read_to_string(it.path().join("children")).ok())
        .collect();
    lists
        .join(" ")
        .split_whitespace()
        .map(|child| child.parse().unwrap())
        .collect()
}

pub fn descendants(pid: u32) -> Vec<u32> {
    children(pid)
        .into_iter()
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

/// A zombie does not run: one whose parent has died waits for init, which may never reap it.
pub fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Only for a process that the test started, or a descendant of one.
pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

/// The sum of the peaks of a process and its descendants, which is at least their joint peak.
pub fn peak_of_tree_mib(pid: u32) -> usize {
    let tree = descendants(pid).into_iter().chain([pid]);
    tree.map(|pid| memory_mib(pid, "VmHWM")).sum()
}

/// One of the sizes in a process's `status` file, such as `VmHWM`.
pub fn memory_mib(pid: u32, name: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(name)).unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<usize>()
        .unwrap()
        >> 10
}
