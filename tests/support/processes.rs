//! Looks at processes through `/proc` or, on macOS, through `ps`.

use std::fs;
use std::process::Command;

pub use bx_test_support::is_running;
use rustix::process::{Pid, Signal, kill_process};

pub fn children(pid: u32) -> Vec<u32> {
    if !cfg!(target_os = "linux") {
        let table = ps(&["-A", "-o", "pid=", "-o", "ppid="]);
        let rows = table.as_chunks().0.iter();
        return Vec::from_iter(rows.filter(|[_, parent]| *parent == pid).map(|[id, _]| *id));
    }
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

fn ps(arguments: &[&str]) -> Vec<u32> {
    let output = Command::new("ps").args(arguments).output().unwrap().stdout;
    let text = String::from_utf8(output).unwrap();
    Vec::from_iter(text.split_whitespace().map(|it| it.parse().unwrap()))
}

pub fn descendants(pid: u32) -> Vec<u32> {
    children(pid)
        .into_iter()
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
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

/// One of the sizes in a process's `status` file, such as `VmHWM`. macOS gives the resident size.
pub fn memory_mib(pid: u32, name: &str) -> usize {
    if !cfg!(target_os = "linux") {
        return ps(&["-o", "rss=", "-p", &pid.to_string()])[0] as usize >> 10;
    }
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(name)).unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<usize>()
        .unwrap()
        >> 10
}
