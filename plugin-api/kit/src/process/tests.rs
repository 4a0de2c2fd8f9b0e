use std::cell::Cell;
use std::io::{BufRead, BufReader};

use bx_test_support::is_running;
use rustix::process::{Pid, getpriority_process};

use super::*;

fn sh(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

fn first_line(process: &mut Process<'_>) -> String {
    BufReader::new(process).lines().next().unwrap().unwrap()
}

#[test]
fn input_and_both_outputs_larger_than_a_pipe_do_not_deadlock() {
    let input = vec![b'x'; 1 << 20];
    let script = "echo first >&2; head -c 300000 /dev/zero >&2; cat; echo last >&2; exit 3";
    let output = Process::spawn(sh(script), &input, || false)
        .unwrap()
        .output(1000)
        .unwrap();
    assert_eq!(output.stdout, input[..1000]);
    assert_eq!(output.omitted, (1 << 20) - 1000);
    assert_eq!(output.exit.status.code(), Some(3));
    let stderr = output.exit.stderr;
    assert!(stderr.starts_with("first\n") && stderr.ends_with("last\n"));
    assert!(stderr.contains("[283627 bytes omitted]") && stderr.len() < 17_000);
}

#[test]
fn a_child_may_ignore_its_input() {
    let input = vec![b'x'; 1 << 20];
    let exit = Process::spawn(sh("exec <&-; echo done"), &input, || false)
        .unwrap()
        .finish();
    assert!(exit.unwrap().status.success());
}

#[test]
fn a_daemon_that_keeps_the_pipes_is_neither_awaited_nor_killed() {
    let process = Process::spawn(sh("sleep 600 & echo $!"), &[], || false).unwrap();
    let pid = String::from_utf8(process.output(100).unwrap().stdout).unwrap();
    assert!(is_running(pid.trim().parse().unwrap()));
    let pid = Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, Signal::KILL).unwrap();
}

#[test]
fn a_daemon_that_keeps_writing_is_not_awaited() {
    let process = Process::spawn(sh("yes & yes >&2 & exit 4"), &[], || false).unwrap();
    assert_eq!(process.finish().unwrap().status.code(), Some(4));
}

#[test]
fn cancelling_ends_and_reaps_a_child_that_ignores_sigterm() {
    let cancelled = Cell::new(false);
    let command = sh("trap '' TERM; echo $$; sleep 600");
    let mut process = Process::spawn(command, &[], || cancelled.get()).unwrap();
    let pid = first_line(&mut process);
    cancelled.set(true);
    assert_eq!(process.finish().unwrap_err().to_string(), "cancelled");
    assert!(getpriority_process(Pid::from_raw(pid.parse().unwrap())).is_err());
}

#[test]
fn dropping_ends_the_descendants_too() {
    let mut process = Process::spawn(sh("sleep 600 & echo $!; wait"), &[], || false).unwrap();
    let pid = first_line(&mut process).parse().unwrap();
    assert!(is_running(pid));
    drop(process);
    assert!(!is_running(pid));
}

#[test]
fn the_child_has_no_terminal() {
    let exit = Process::spawn(sh(": </dev/tty"), &[], || false)
        .unwrap()
        .finish()
        .unwrap();
    assert!(!exit.status.success());
}
