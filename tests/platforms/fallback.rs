//! The real server on a Linux that lacks or forbids the calls that it would rather use.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use bx_test_support::{deny_calls, has_program, is_running, skip};
use serde_json::json;

use super::{in_place_of, portable};
use crate::support::plugins::answering;
use crate::support::processes::descendants;
use crate::support::{Client, Finished, Sandbox, assert_contains, eventually};

const FLAGS: [&str; 2] = ["--type", "test,codex,terminal"];

/// Does a little of all that rests on the calls of Linux.
fn exercise(sandbox: &Sandbox, mut server: Command) {
    let tool = "TOOL_DEFINITION = {'name': 'snake', 'inputSchema': {'type': 'object'}}
def handle(req_id, arguments): return {'content': [{'type': 'text', 'text': 'hiss'}]}";
    sandbox.write("plugins/test/snake.py", tool);
    sandbox.write("plugins/test/liba.so", answering("a", "first"));
    sandbox.write("home/secret", "secret");
    symlink("../home", sandbox.path("work/out")).unwrap();
    let mut client = Client::connect(server.env_remove("BX_PORTABLE"));
    eventually("Python has started", || {
        client.tool_names().contains(&"snake".into())
    });
    assert_eq!(client.call("snake", json!({})).text(), "hiss");

    assert_eq!(client.call("a", json!({})).text(), "first");
    sandbox.write("plugins/test/liba.so", answering("a", "second"));
    eventually("it is reloaded", || {
        client.call("a", json!({})).text() == "second"
    });

    for content in ["old", "new"] {
        let write = json!({"path": "d/f.txt", "content": content});
        assert!(!client.call("write_file", write).is_error());
    }
    assert!(!client.call("undo", json!({})).is_error());
    let found = client.call("grep_search", json!({"pattern": "old|secret"}));
    assert!(found.text().contains("f.txt") && !found.text().contains("out/"));
    let read = client.call("read_file", json!({"path": "out/secret"}));
    assert_contains(read.error(), "outside");

    for tty in [false, true] {
        let command = "set -m; sleep 600 & echo $! >pid";
        let ran = client.call(
            "run_terminal_command",
            json!({"command": command, "tty": tty}),
        );
        assert_eq!(ran.structured()["exit_code"], 0);
        let job = fs::read_to_string(sandbox.path("work/pid")).unwrap();
        let job = job.trim().parse().unwrap();
        assert!(is_running(job));
        let session = &ran.structured()["session_id"];
        client.call("kill_process", json!({"session_id": session}));
        assert!(!is_running(job));
    }

    let processes = descendants(client.pid());
    client.kill();
    eventually("every process has ended", || {
        !processes.iter().copied().any(is_running)
    });
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

fn exercise_without(calls: &[libc::c_long], error: libc::c_int) {
    let sandbox = Sandbox::new();
    // The filter stays with the thread, which the test runner may use again.
    std::thread::scope(|scope| {
        scope.spawn(|| {
            deny_calls(calls, error);
            exercise(&sandbox, sandbox.stdio_command(&FLAGS));
        });
    });
}

const RECENT_CALLS: [libc::c_long; 6] = [
    libc::SYS_close_range,
    libc::SYS_faccessat2,
    libc::SYS_memfd_create,
    libc::SYS_openat2,
    libc::SYS_pidfd_open,
    libc::SYS_pidfd_send_signal,
];

#[test]
fn it_serves_on_a_kernel_that_lacks_recent_calls() {
    let confinement = [libc::SYS_landlock_create_ruleset, libc::SYS_seccomp];
    exercise_without(&[&RECENT_CALLS[..], &confinement].concat(), libc::ENOSYS);
}

#[test]
fn it_serves_in_a_container_that_forbids_them_and_prctl() {
    let others = [libc::SYS_prctl, libc::SYS_landlock_create_ruleset];
    exercise_without(&[&RECENT_CALLS[..], &others].concat(), libc::EPERM);
}

#[test]
fn it_serves_without_proc() {
    const HIDE: [&str; 6] = [
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs none /proc && exec "$@""#,
        "sh",
    ];
    if !has_program("unshare") {
        return;
    }
    if Finished::of(Command::new("unshare").args(HIDE).arg("true")).code != Some(0) {
        return skip("this user may not make a mount namespace");
    }
    let sandbox = Sandbox::new();
    let server = sandbox.stdio_command(&FLAGS);
    let mut hidden = in_place_of(&server, "unshare");
    (hidden.args(HIDE).arg(server.get_program())).args(server.get_args());
    exercise(&sandbox, hidden);
}

#[test]
fn under_the_switch_a_worker_holds_nothing_that_only_linux_has() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("limits.probe = { env = [], writes = [] }");
    for is_forced in [false, true] {
        let mut server = portable(sandbox.stdio_command(&["--type", "test"]));
        server.env("BX_PORTABLE", u8::from(is_forced).to_string());
        let mut client = Client::connect(&mut server);
        let pid = client.call("whereabouts", json!({})).structured()["pid"].clone();
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        let held = Vec::from_iter(descriptors.flat_map(|it| it.path().read_link()));
        for kind in ["memfd:", "eventpoll"] {
            assert_eq!(format!("{held:?}").contains(kind), !is_forced, "{held:?}");
        }
    }
}
