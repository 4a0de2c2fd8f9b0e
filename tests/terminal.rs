//! What becomes of the terminal plugin's commands under a real server.

use std::fs;

use bx_test_support::{apart, has_apart};
use rustix::process::Signal;
use serde_json::json;

use crate::support::plugins::{answering, built};
use crate::support::processes::{descendants, is_running, signal};
use crate::support::{Client, Sandbox, assert_contains, eventually};

/// Leaves a job, a detached orphan that ignores SIGTERM, and the shell, with their ids in `pids`.
fn scatter_command() -> String {
    let apart = apart();
    format!(
        "
    sleep 600 & echo $! >>pids
    (trap '' TERM; {apart} sleep 600 & echo $! >>pids)
    echo $$ $PPID >>pids
    touch scattered
    cat
"
    )
}

fn serve() -> (Sandbox, Client) {
    let sandbox = Sandbox::new();
    sandbox.install("terminal", "terminal");
    let client = sandbox.serve(&["--type", "terminal"]);
    (sandbox, client)
}

/// The processes of [`scatter_command`] and its reaper, once they all run.
fn scattered(sandbox: &Sandbox) -> Vec<u32> {
    sandbox.wait_for_file("work/scattered");
    let text = fs::read_to_string(sandbox.path("work/pids")).unwrap();
    let pids: Vec<_> = text
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .collect();
    assert_eq!(pids.iter().filter(|&&pid| is_running(pid)).count(), 4);
    pids
}

/// Starts [`scatter_command`] in the background, and returns its session and processes.
fn scatter(sandbox: &Sandbox, client: &mut Client) -> (u64, Vec<u32>) {
    let started = client.call(
        "run_terminal_command",
        json!({"command": scatter_command(), "wait_ms": 0}),
    );
    (
        started.structured()["session_id"].as_u64().unwrap(),
        scattered(sandbox),
    )
}

fn await_end(pids: &[u32]) {
    eventually("the command's processes end", || {
        !pids.iter().copied().any(is_running)
    });
}

/// The process that runs the plugin, which is the parent of each command's reaper.
fn loader(client: &mut Client) -> u32 {
    let found = client.call(
        "run_terminal_command",
        json!({"command": "cut -d' ' -f4 /proc/$PPID/stat 2>/dev/null || ps -o ppid= -p $PPID"}),
    );
    let pid = found.structured()["output"]
        .as_str()
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    assert!(descendants(client.pid()).contains(&pid));
    pid
}

#[test]
fn no_command_survives_a_crash_of_the_plugin() {
    if !has_apart() {
        return;
    }
    let (sandbox, mut client) = serve();
    let (session, pids) = scatter(&sandbox, &mut client);
    let waiting = client.start_call(
        "run_terminal_command",
        json!({"command": "touch waiting; cat"}),
    );
    sandbox.wait_for_file("work/waiting");

    signal(loader(&mut client), Signal::KILL);

    assert_contains(client.finish_call(waiting).error(), "terminal");
    await_end(&pids);
    let read = client.call("read_process_output", json!({"session_id": session}));
    assert_contains(read.error(), "No session");
}

#[test]
fn no_command_survives_a_reload_of_the_plugin() {
    if !has_apart() {
        return;
    }
    let (sandbox, mut client) = serve();
    let (_, pids) = scatter(&sandbox, &mut client);

    let changed = [fs::read(built("terminal")).unwrap(), vec![0]].concat();
    fs::rename(
        sandbox.write("changed", changed),
        sandbox.path("plugins/terminal/libterminal.so"),
    )
    .unwrap();

    await_end(&pids);
    assert_eq!(
        client.call("list_sessions", json!({})).text(),
        "No sessions."
    );
}

#[test]
fn no_command_survives_the_host() {
    if !has_apart() {
        return;
    }
    let ways: [fn(&mut Client); 2] = [Client::kill, |client| assert!(client.close().success())];
    for end in ways {
        let (sandbox, mut client) = serve();
        let (_, pids) = scatter(&sandbox, &mut client);
        end(&mut client);
        await_end(&pids);
    }
}

#[test]
fn reloading_another_plugin_disturbs_no_command() {
    if !has_apart() {
        return;
    }
    let (sandbox, mut client) = serve();
    let (session, pids) = scatter(&sandbox, &mut client);

    for answer in ["first", "second"] {
        let next = sandbox.write("next", answering("other", answer));
        fs::rename(next, sandbox.path("plugins/terminal/libother.so")).unwrap();
        client.message("notifications/tools/list_changed");
        assert_eq!(client.call("other", json!({})).text(), answer);
    }

    assert!(pids.into_iter().all(is_running));
    client.call(
        "write_stdin",
        json!({"session_id": session, "chars": "still here\n"}),
    );
    let read = client.call(
        "read_process_output",
        json!({"session_id": session, "offset": 0, "wait_for": "here"}),
    );
    assert_eq!(read.structured()["output"], "still here\n");
}

#[test]
fn cancelling_a_call_kills_its_command_and_no_other() {
    if !has_apart() {
        return;
    }
    let (sandbox, mut client) = serve();
    let other = client.call(
        "run_terminal_command",
        json!({"command": "cat", "wait_ms": 0}),
    );
    let call = client.start_call(
        "run_terminal_command",
        json!({"command": scatter_command(), "wait_ms": 200_000}),
    );
    let pids = scattered(&sandbox);

    client.cancel(call);

    await_end(&pids);
    let read = client.call(
        "read_process_output",
        json!({"session_id": other.structured()["session_id"]}),
    );
    assert_contains(read.text(), "still running");
}

#[test]
fn ctrl_c_works_although_the_server_ignores_sigint() {
    let sandbox = Sandbox::new();
    let server = sandbox.stdio_command(&["--type", "terminal"]);
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", r#"trap '' INT; exec "$0" "$@""#])
        .arg(server.get_program())
        .args(server.get_args())
        .current_dir(sandbox.path("work"))
        .env_clear()
        .envs(
            server
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
    let mut client = Client::connect(&mut command);
    let started = client.call(
        "run_terminal_command",
        json!({"command": "exec cat", "wait_ms": 0}),
    );
    let session = &started.structured()["session_id"];
    // An answer shows that `cat` runs: a shell can lose a SIGINT during `exec`.
    client.call(
        "write_stdin",
        json!({"session_id": session, "chars": "ready\n"}),
    );
    client.call(
        "read_process_output",
        json!({"session_id": session, "offset": 0, "wait_for": "ready"}),
    );

    client.call(
        "write_stdin",
        json!({"session_id": session, "chars": "\u{3}"}),
    );

    let read = client.call(
        "read_process_output",
        json!({"session_id": session, "wait_ms": 50_000}),
    );
    assert_eq!(read.structured()["signal"], "SIGINT");
}

/// What the host and the plugin's process hold.
#[derive(Debug)]
struct Usage {
    processes: usize,
    descriptors: usize,
    memory_kib: usize,
}

impl Usage {
    fn of(host: u32, loader: u32) -> Self {
        let descriptors = |pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
        Self {
            processes: descendants(host).len(),
            descriptors: descriptors(host) + descriptors(loader),
            memory_kib: status_kib(host, "RssAnon:") + status_kib(loader, "RssAnon:"),
        }
    }
}

fn status_kib(pid: u32, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap();
    value.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
fn a_thousand_commands_leave_processes_descriptors_and_memory_level() {
    let (_sandbox, mut client) = serve();
    let (host, loader) = (client.pid(), loader(&mut client));
    let mut run = |count| {
        for number in 0..count {
            // Every other one has so much output that its session is kept.
            let width = if number % 2 == 0 { 40_000 } else { 1 };
            let arguments =
                json!({"command": format!("printf %{width}s x"), "tty": number % 3 == 0});
            assert_eq!(
                client.call("run_terminal_command", arguments).structured()["exit_code"],
                0
            );
        }
        Usage::of(host, loader)
    };

    let (before, after) = (run(100), run(1000));

    println!("{before:?}\n{after:?}");
    // The host's scan of the plugin folders holds a descriptor now and then.
    eventually("processes and descriptors are level", || {
        let now = Usage::of(host, loader);
        now.processes <= before.processes && now.descriptors <= before.descriptors
    });
    assert!(after.memory_kib < before.memory_kib + 4096);
}

#[test]
fn a_flood_of_output_takes_bounded_memory() {
    let (_sandbox, mut client) = serve();
    let loader = loader(&mut client);
    let before = status_kib(loader, "VmHWM:");

    let flood = client.call(
        "run_terminal_command",
        json!({"command": "yes | head -c 200000000", "wait_ms": 55_000}),
    );

    assert_eq!(flood.structured()["exit_code"], 0);
    assert!(status_kib(loader, "VmHWM:") < before + 16 * 1024);
}
