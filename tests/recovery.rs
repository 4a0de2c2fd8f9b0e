//! A plugin comes back whole after a crash, a cancellation, a burst of work or the loss of a folder.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::json;

use crate::support::plugins::{c_string, scripted};
use crate::support::processes::{descendants, is_running, signal};
use crate::support::{Client, Finished, Sandbox, assert_contains, eventually};

fn with_scripted(macros: &[&str]) -> (Sandbox, Client) {
    let sandbox = Sandbox::new();
    let macros = Vec::from_iter(macros.iter().map(|it| it.replace('\n', " ")));
    let library = scripted(&Vec::from_iter(macros.iter().map(String::as_str)));
    sandbox.write("plugins/test/libscripted.so", library);
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("it has loaded", || client.tool_names() == ["scripted"]);
    (sandbox, client)
}

fn loader(client: &Client) -> u32 {
    descendants(client.pid())[1]
}

fn crash(client: &Client) {
    signal(loader(client), Signal::KILL);
    client.log.wait_for("crashed");
}

/// It lists one more tool if `changed` exists when it starts.
fn changeable(on_call: &str) -> (Sandbox, Client) {
    let manifest = |name, tools: &[&str]| {
        let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        c_string(
            name,
            json!({"tools": Vec::from_iter(tools.iter().map(tool))}),
        )
    };
    with_scripted(&[
        on_call,
        &manifest("BEFORE", &["scripted"]),
        &manifest("AFTER", &["added", "scripted"]),
        r#"MANIFEST=exists("changed") ? AFTER : BEFORE"#,
    ])
}

#[test]
fn the_catalog_follows_a_crash_in_a_call_with_no_further_call() {
    let (sandbox, mut client) = changeable("ON_CALL=abort()");
    sandbox.write("work/changed", "");
    assert_contains(client.call("scripted", json!({})).error(), "SIGABRT");
    client.await_tools(&["added", "scripted"]);
}

#[test]
fn a_fault_signal_that_a_plugin_raises_is_a_crash() {
    for name in ["SIGSEGV", "SIGBUS"] {
        let on_call = format!("ON_CALL=raise({name})");
        let (_sandbox, mut client) = with_scripted(&[&on_call]);
        assert_contains(client.call("scripted", json!({})).error(), name);
    }
}

#[test]
fn the_catalog_follows_a_plugin_that_lists_other_tools_after_a_crash() {
    let (sandbox, mut client) = changeable("ON_CALL=");
    sandbox.write("work/changed", "");
    crash(&client);
    assert!(!client.call("scripted", json!({})).is_error());
    client.await_tools(&["added", "scripted"]);
}

#[test]
fn a_relaunch_finishes_after_the_call_that_began_it_is_cancelled() {
    let on_load = r#"ON_LOAD=if (exists("slow")) touch("loading"), await("go"), touch("loaded")"#;
    let (sandbox, mut client) = with_scripted(&[on_load]);
    sandbox.write("work/slow", "");
    crash(&client);
    let call = client.start_call("scripted", json!({}));
    sandbox.wait_for_file("work/loading");
    let relaunched = loader(&client);
    client.cancel(call);
    client.log.wait_for("outcome=cancelled");

    sandbox.write("work/go", "");
    sandbox.wait_for_file("work/loaded");
    assert!(!client.call("scripted", json!({})).is_error());
    assert_eq!(loader(&client), relaunched);
}

/// It rolls back in a critical section once it is cancelled, which takes until `go` exists.
const SLOW_ROLLBACK: &str = r#"ON_CALL=ask(call, BX_ENTER_CRITICAL); touch("entered");
    while (!ask(call, BX_IS_CANCELLED)) usleep(5000);
    if (ask(call, BX_ENTER_CRITICAL) == 1) touch("cancelled");
    await("go"); touch("rolled_back"); ask(call, BX_LEAVE_CRITICAL); for (;;) pause()"#;

/// Returns the id of the call, and that of the process that runs it.
fn in_a_critical_section() -> (Sandbox, Client, u64, u32) {
    let (sandbox, mut client) = with_scripted(&[SLOW_ROLLBACK]);
    let call = client.start_call("scripted", json!({}));
    sandbox.wait_for_file("work/entered");
    let loader = loader(&client);
    (sandbox, client, call, loader)
}

#[test]
fn a_critical_section_ends_before_its_worker_is_killed() {
    let endings: [fn(&mut Client, u64); 3] = [
        |client, call| {
            client.cancel(call);
            client.log.wait_for("so it gets a new worker");
        },
        |client, _| signal(client.pid(), Signal::TERM),
        |client, _| client.kill(),
    ];
    for end in endings {
        let (sandbox, mut client, call, loader) = in_a_critical_section();
        end(&mut client, call);
        sandbox.wait_for_file("work/cancelled");
        sandbox.write("work/go", "");
        eventually("the worker is killed", || !is_running(loader));
        assert!(sandbox.path("work/rolled_back").exists());
    }
}

#[test]
fn a_critical_section_that_never_ends_does_not_keep_its_worker() {
    let (sandbox, mut client, _, loader) = in_a_critical_section();
    client.kill();
    eventually("the worker is killed", || !is_running(loader));
    assert!(!sandbox.path("work/rolled_back").exists());
}

#[test]
fn a_worker_gives_back_the_memory_of_a_burst() {
    if !cfg!(target_os = "linux") {
        return bx_test_support::skip("only glibc is asked to give memory back");
    }
    // The block that is kept lies above the others, so that `free` alone returns none of them.
    let on_call = r#"ON_CALL=void *blocks[2000];
        for (int i = 0; i < 2000; i++) blocks[i] = memset(malloc(50000), 1, 50000);
        touch("full"); await("go");
        for (int i = 0; i < 1999; i++) free(blocks[i])"#;
    let (sandbox, mut client) = with_scripted(&[on_call]);
    let status = format!("/proc/{}/status", loader(&client));
    let megabytes = || {
        let status = fs::read_to_string(&status).unwrap();
        let mut words = status.split("RssAnon:").nth(1).unwrap().split_whitespace();
        words.next().unwrap().parse::<u64>().unwrap() >> 10
    };
    let call = client.start_call("scripted", json!({}));
    sandbox.wait_for_file("work/full");
    assert!(megabytes() > 90);
    sandbox.write("work/go", "");
    assert!(!client.finish_call(call).is_error());
    eventually("the memory is back", || megabytes() < 20);
}

/// Has the probe write in its temp folder, and returns that folder and the probe's process id.
fn use_temp_dir(client: &mut Client) -> (PathBuf, u64) {
    let found = client.call("whereabouts", json!({})).structured().clone();
    let folder = PathBuf::from(found["temp_dir"].as_str().unwrap());
    let path = folder.join("scribble");
    assert!(!client.call("scribble", json!({"path": path})).is_error());
    (folder, found["pid"].as_u64().unwrap())
}

#[test]
fn a_temp_folder_that_a_cleaner_removes_comes_back() {
    for config in ["", "limits.probe.writes = []"] {
        let sandbox = Sandbox::with_probe();
        sandbox.configure(config);
        let mut client = sandbox.serve(&["--type", "test"]);
        let (folder, before) = use_temp_dir(&mut client);
        fs::remove_dir_all(folder).unwrap();
        let (_, after) = use_temp_dir(&mut client);
        // Only a confined worker is tied to the folder that was removed.
        assert_eq!(before == after, config.is_empty());
    }
}

#[test]
fn a_worker_outlives_the_removal_of_all_of_tmpdir() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let before = use_temp_dir(&mut client);
    fs::remove_dir_all(sandbox.path("tmp")).unwrap();
    assert_eq!(use_temp_dir(&mut client), before);
}

#[test]
fn plugins_have_a_temp_folder_when_tmpdir_is_missing() {
    let sandbox = Sandbox::with_probe();
    fs::remove_dir(sandbox.path("tmp")).unwrap();
    let mut client = sandbox.serve(&["--type", "test"]);
    let (folder, _) = use_temp_dir(&mut client);
    assert_contains(&client.log.wait_for("TMPDIR"), "No such file or directory");
    client.close();
    assert!(!folder.exists());
}

#[test]
fn a_full_temp_folder_is_not_blamed_on_python() {
    let sandbox = Sandbox::new();
    sandbox.write("plugins/test/a.py", "TOOL_DEFINITION = {}");
    // A limit on the size of files fails the same write as a full disk does.
    let script = r#"trap '' XFSZ; ulimit -f 2; exec "$@""#;
    let server = sandbox.command(["plugin", "list", "--type", "test"]);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(server.get_program());
    shell.args(server.get_args()).env_clear();
    shell.envs(
        server
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let listing = Finished::of(shell.current_dir(sandbox.path("work"))).success();
    assert_contains(&listing, "cannot be copied to the temp folder");
    assert!(!listing.contains("needs Python"));
}

#[test]
fn the_server_runs_when_home_is_a_file() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("file", "");
    let mut command = sandbox.stdio_command(&["--type", "test"]);
    let mut client = Client::connect(command.env("HOME", sandbox.path("file")));
    assert_eq!(client.call("echo", json!({"text": "hi"})).text(), "hi");
}
