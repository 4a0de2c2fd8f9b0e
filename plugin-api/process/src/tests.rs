use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);
/// Prints the id of a process in a group of its own whose parent has ended, and then the id of the shell.
const SCATTER: &str = "trap '' TERM; bash -c 'set -m; sleep 600 & echo $!' 2>/dev/null; echo $$";

fn start(script: &str) -> ProcessTree {
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdout(Stdio::piped());
    ProcessTree::spawn(command).unwrap()
}

fn lines(tree: &mut ProcessTree, count: usize) -> Vec<String> {
    let output = BufReader::new(tree.stdout.as_mut().unwrap());
    output.lines().take(count).map(Result::unwrap).collect()
}

fn runs(pid: impl AsRef<str>) -> bool {
    bx_test_support::is_running(pid.as_ref().parse().unwrap())
}

/// A zombie counts. With no subreaper it is for init to reap, and does not.
fn exists(pid: &String) -> bool {
    runs(pid) || platform::has_exact_trees() && Path::new("/proc").join(pid).exists()
}

/// Runs `test` as it is, as on a kernel before 5.3, and as where subreapers are forbidden.
fn on_each_system(test: fn()) {
    test();
    #[cfg(target_os = "linux")]
    for (calls, error) in [
        ([libc::SYS_pidfd_open, libc::SYS_close_range], libc::ENOSYS),
        ([libc::SYS_prctl, libc::SYS_close_range], libc::EPERM),
    ] {
        let without = std::thread::spawn(move || {
            bx_test_support::deny_calls(&calls, error);
            assert!(!Subtree::is_supported());
            test();
        });
        without.join().unwrap();
    }
}

#[test]
fn a_missing_program_is_an_error() {
    let error = ProcessTree::spawn(Command::new("/no/such/program")).err();
    assert_eq!(error.unwrap().kind(), ErrorKind::NotFound);
}

#[test]
fn dropping_ends_processes_that_detached_and_ignore_sigterm() {
    on_each_system(|| {
        for ending in ["sleep 600", "exit"] {
            let mut tree = start(&format!("{SCATTER}; {ending}"));
            let pids = lines(&mut tree, 2);
            assert!(exists(&pids[0]));
            drop(tree);
            assert!(!pids.iter().any(exists));
        }
    });
}

#[test]
fn a_command_may_clean_up_before_it_is_killed() {
    on_each_system(|| {
        let mut tree = start("trap 'echo clean; exit' TERM; echo; while :; do sleep 0.1; done");
        lines(&mut tree, 1);
        tree.terminate(PATIENCE);
        assert_eq!(lines(&mut tree, 1), ["clean"]);
    });
}

#[test]
fn a_signal_reaches_the_command_and_its_orphans() {
    on_each_system(|| {
        let mut tree = start(&format!("{SCATTER}; exec sleep 600"));
        let pids = lines(&mut tree, 2);
        let listed: Vec<_> = tree.process_ids().iter().map(u32::to_string).collect();
        match platform::has_exact_trees() {
            true => assert!(listed.len() == 2 && pids.iter().all(|pid| listed.contains(pid))),
            false => assert!(listed.is_empty()),
        }
        let watcher = tree.exit_watcher().unwrap();
        tree.signal_all(&[Signal::USR1]);
        assert_eq!(watcher.read().unwrap().status.signal(), Some(libc::SIGUSR1));
        assert!(watcher.read().is_none());
    });
}

#[test]
fn the_exit_says_whether_anything_is_left() {
    on_each_system(|| {
        for (script, others_remain) in [("exit 3", false), ("sleep 600 & exit 3", true)] {
            let tree = start(script);
            let exit = tree.exit_watcher().unwrap().read().unwrap();
            assert_eq!(exit.status.code(), Some(3));
            assert_eq!(exit.others_remain, others_remain);
        }
    });
}

#[test]
fn the_tree_outlives_the_thread_that_started_it() {
    let mut command = Command::new("cat");
    command.stdin(Stdio::piped());
    let thread = std::thread::spawn(|| ProcessTree::spawn(command));
    let mut tree = thread.join().unwrap().unwrap();
    assert_eq!(tree.try_wait().unwrap(), None);
    tree.stdin = None;
    assert!(tree.wait_timeout(PATIENCE).unwrap().unwrap().success());
}

#[test]
fn a_detached_command_runs_on() {
    let mut command = Command::new("sh");
    command.args(["-c", "cat; echo survived"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut tree = ProcessTree::spawn(command).unwrap();
    let (stdin, mut stdout) = (tree.stdin.take(), tree.stdout.take().unwrap());
    tree.detach();
    drop((tree, stdin));
    let mut output = String::new();
    stdout.read_to_string(&mut output).unwrap();
    assert_eq!(output, "survived\n");
}

#[test]
fn only_a_subreaper_ends_a_process_that_has_left_the_session() {
    on_each_system(|| {
        let leave = "import os, sys; os.setsid(); print(os.getpid(), flush=True); sys.stdin.read()";
        let mut command = Command::new("sh");
        command.args(["-c", r#"python3 -c "$0"; exit"#, leave]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut tree = ProcessTree::spawn(command).unwrap();
        // The process ends when this is closed.
        let _stdin = tree.stdin.take();
        let pids = lines(&mut tree, 1);
        drop(tree);
        assert_eq!(runs(&pids[0]), !platform::has_exact_trees());
    });
}

#[test]
fn a_stopped_tree_can_be_continued_and_a_neighbour_is_left_alone() {
    on_each_system(|| {
        let mut trees = [(); 2].map(|()| start(&format!("{SCATTER}; exec sleep 600")));
        let pids = trees.each_mut().map(|tree| lines(tree, 2));
        trees[0].signal_all(&[Signal::STOP, Signal::USR1, Signal::CONT]);
        let status = trees[0].wait_timeout(PATIENCE).unwrap().unwrap();
        assert_eq!(status.signal(), Some(libc::SIGUSR1));
        trees[0].kill();
        assert!(!pids[0].iter().any(exists) && pids[1].iter().all(runs));
    });
}

#[test]
fn a_command_gets_the_switch_but_no_stray_descriptor() {
    on_each_system(|| {
        let stray = rustix::io::dup(std::io::stderr()).unwrap();
        let mut command = Command::new("/bin/sh");
        let script = r#"test -e /dev/fd/$0; echo $? "$BX_PORTABLE""#;
        command.args(["-c", script, &stray.as_raw_fd().to_string()]);
        command.env_clear().stdout(Stdio::piped());
        let options = SpawnOptions {
            close_other_descriptors: true,
            ..SpawnOptions::default()
        };
        let mut tree = ProcessTree::spawn_with(command, options).unwrap();
        let switch = bx_test_support::switch().map_or("", |(_, value)| value);
        assert_eq!(lines(&mut tree, 1), [format!("1 {switch}")]);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_is_signalled_although_no_process_can_be_started() {
    use std::os::unix::process::CommandExt;

    if !bx_test_support::has_program("prlimit") {
        return;
    }
    on_each_system(|| {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            "prlimit --pid $PPID --nproc=0:0; echo $?; exec sleep 600",
        ]);
        // Root is not held to that limit.
        if rustix::process::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        command.env("PATH", "/usr/bin:/bin").stdout(Stdio::piped());
        let mut tree = ProcessTree::spawn(command).unwrap();
        assert_eq!(lines(&mut tree, 1), ["0"]);
        tree.signal_all(&[Signal::TERM]);
        let status = tree.wait_timeout(PATIENCE).unwrap().unwrap();
        assert_eq!(status.signal(), Some(libc::SIGTERM));
    });
}
