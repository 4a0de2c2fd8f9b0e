use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);
/// Prints the id of a process whose parent has ended, and then the id of the shell.
const SCATTER: &str = "trap '' TERM; (set -m; sleep 600 & echo $!) 2>/dev/null; echo $$";

fn start(script: &str) -> ProcessTree {
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdout(Stdio::piped());
    ProcessTree::spawn(command).unwrap()
}

fn lines(tree: &mut ProcessTree, count: usize) -> Vec<String> {
    let output = BufReader::new(tree.stdout.as_mut().unwrap());
    output.lines().take(count).map(Result::unwrap).collect()
}

fn exists(pid: &String) -> bool {
    Path::new("/proc").join(pid).exists()
}

/// Makes `pidfd_open` fail on this thread and in what it starts, as an old kernel does.
#[allow(unsafe_code, reason = "seccomp")]
fn deny_pidfds() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_pidfd_open as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: the program points at `filter`, which outlives the calls.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program);
    }
    assert!(descendants::resume_by_pidfd(rustix::process::getpid()).is_err());
}

fn with_and_without_pidfds(test: fn()) {
    test();
    let without = std::thread::spawn(move || {
        deny_pidfds();
        test();
    });
    without.join().unwrap();
}

#[test]
fn a_missing_program_is_an_error() {
    let error = ProcessTree::spawn(Command::new("/no/such/program")).err();
    assert_eq!(error.unwrap().kind(), ErrorKind::NotFound);
}

#[test]
fn dropping_ends_processes_that_detached_and_ignore_sigterm() {
    with_and_without_pidfds(|| {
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
    with_and_without_pidfds(|| {
        let mut tree = start("trap 'echo clean; exit' TERM; echo; while :; do sleep 0.1; done");
        lines(&mut tree, 1);
        tree.terminate(PATIENCE);
        assert_eq!(lines(&mut tree, 1), ["clean"]);
    });
}

#[test]
fn a_signal_reaches_the_command_and_its_orphans() {
    with_and_without_pidfds(|| {
        let mut tree = start(&format!("{SCATTER}; exec sleep 600"));
        let pids = lines(&mut tree, 2);
        let listed: Vec<_> = tree.process_ids().iter().map(u32::to_string).collect();
        assert!(listed.len() == 2 && pids.iter().all(|pid| listed.contains(pid)));
        let watcher = tree.exit_watcher().unwrap();
        tree.signal_all(&[Signal::USR1]);
        assert_eq!(watcher.read().unwrap().status.signal(), Some(libc::SIGUSR1));
        assert!(watcher.read().is_none());
    });
}

#[test]
fn the_exit_says_whether_anything_is_left() {
    for (script, others_remain) in [("exit 3", false), ("sleep 600 & exit 3", true)] {
        let tree = start(script);
        let exit = tree.exit_watcher().unwrap().read().unwrap();
        assert_eq!(exit.status.code(), Some(3));
        assert_eq!(exit.others_remain, others_remain);
    }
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
