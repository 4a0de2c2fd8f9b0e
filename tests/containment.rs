//! Whatever a plugin does, the server lives; and nothing outlives the server.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::plugins::{c_string, scripted};
use crate::support::processes::{children, descendants, is_running, signal};
use crate::support::{Client, Sandbox, assert_contains, eventually};

fn worker(client: &mut Client) -> u32 {
    client.call("whereabouts", json!({})).structured()["pid"]
        .as_u64()
        .unwrap() as u32
}

fn daemon(client: &mut Client) -> u32 {
    client.call("daemonize", json!({})).structured()["result"]
        .as_u64()
        .unwrap() as u32
}

#[test]
fn a_crash_is_an_error_result_and_the_next_call_works() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    for (how, cause) in [
        ("segfault", "SIGSEGV"),
        ("abort", "SIGABRT"),
        ("exit", "exited with status 3"),
        ("overflow", "was killed by signal"),
    ] {
        let daemon = daemon(&mut client);
        let bystander = client.start_call("hold", json!({"name": how}));
        sandbox.wait_for_file(&format!("work/{how}.started"));
        for result in [
            client.call("misbehave", json!({"how": how})),
            client.finish_call(bystander),
        ] {
            assert_contains(result.error(), "The plugin probe failed");
            assert_contains(result.error(), cause);
        }
        assert!(!is_running(daemon));
        assert_eq!(client.call("echo", json!({"text": how})).text(), how);
    }
}

#[test]
fn a_panic_or_a_print_costs_nothing() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let before = worker(&mut client);
    assert_contains(
        client.call("misbehave", json!({"how": "panic"})).error(),
        "panicked: on purpose",
    );
    assert!(!client.call("misbehave", json!({"how": "print"})).is_error());
    client.log.wait_for("not quite");
    assert_eq!(worker(&mut client), before);
    assert_eq!(client.unclaimed, Vec::<Value>::new());
}

#[test]
fn a_garbage_or_missing_result_is_an_error_result() {
    let typed = json!({"tools": [{
        "name": "scripted",
        "inputSchema": {"type": "object"},
        "outputSchema": {"type": "object", "required": ["count"]},
    }]});
    let cases = [
        (vec![c_string("RESULT", "{oops")], "not a JSON object"),
        (vec![r#"RESULT="\xff\xfe""#.into()], "not a JSON object"),
        (vec![c_string("RESULT", "[]")], "not a JSON object"),
        (vec![c_string("RESULT", "{}")], "no `content` list"),
        (
            vec![c_string("RESULT", json!({"content": [{"type": "text"}]}))],
            "malformed content block",
        ),
        (
            vec![c_string("RESULT", json!({"content": [], "isError": "no"}))],
            "malformed",
        ),
        (
            vec!["ON_CALL=return 7".into()],
            "returned status 7 and sent no result",
        ),
        (
            vec![c_string("MANIFEST", &typed)],
            "sent no structuredContent",
        ),
        (
            vec![
                c_string("MANIFEST", &typed),
                c_string("RESULT", json!({"structuredContent": {}})),
            ],
            "`count` is required",
        ),
    ];
    for (macros, message) in cases {
        let sandbox = Sandbox::new();
        sandbox.write(
            "plugins/test/libbad.so",
            scripted(&macros.iter().map(String::as_str).collect::<Vec<_>>()),
        );
        let mut client = sandbox.serve(&["--type", "test"]);
        for _ in 0..2 {
            assert_contains(client.call("scripted", json!({})).error(), message);
        }
    }
}

#[test]
fn a_result_past_the_limit_is_refused() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_contains(
        client
            .call("echo", json!({"text": "12345678", "times": 1 << 20}))
            .error(),
        "limit of 8 MiB",
    );
    assert_eq!(
        client
            .call("echo", json!({"text": "1234567", "times": 1 << 20}))
            .text()
            .len(),
        7 << 20
    );
}

#[test]
fn an_endless_call_times_out_and_its_worker_is_replaced() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test", "--call-timeout", "2"]);
    // On a busy machine, so short a time can also run out for a sound call.
    let working = |client: &mut Client| {
        let mut pid = None;
        eventually("a call works", || {
            pid = client.call("whereabouts", json!({})).0["structuredContent"]["pid"].as_u64();
            pid.is_some()
        });
        pid.unwrap() as u32
    };
    let stuck = working(&mut client);
    assert_contains(
        client.call("misbehave", json!({"how": "loop"})).error(),
        "timed out after 2s",
    );
    working(&mut client);
    eventually("the stuck worker is killed", || !is_running(stuck));
    assert_ne!(working(&mut client), stuck);
}

#[test]
fn a_call_that_heeds_its_cancellation_keeps_the_worker_and_gets_no_answer() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let before = worker(&mut client);
    let call = client.start_call("hold", json!({"name": "a"}));
    sandbox.wait_for_file("work/a.started");
    client.cancel(call);
    sandbox.wait_for_file("work/a.cancelled");
    client.log.wait_for(r#"tool="hold" outcome=cancelled"#);
    assert_eq!(worker(&mut client), before);
    assert_eq!(client.unclaimed, Vec::<Value>::new());
}

#[test]
fn the_others_finish_before_a_worker_that_ignores_cancellation_is_killed() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let old = worker(&mut client);
    let deaf = client.start_call("hold", json!({"name": "deaf", "ignore_cancellation": true}));
    let other = client.start_call("hold", json!({"name": "other"}));
    sandbox.wait_for_file("work/deaf.started");
    sandbox.wait_for_file("work/other.started");
    client.cancel(deaf);
    eventually("new calls go to a fresh worker", || {
        worker(&mut client) != old
    });
    assert!(is_running(old));
    sandbox.write("work/other.go", "");
    assert!(!client.finish_call(other).is_error());
    eventually("the old worker is killed", || !is_running(old));
}

#[test]
fn nothing_is_left_after_the_host_is_killed() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test,todo"]);
    let daemon = daemon(&mut client);
    client.start_call("hold", json!({"name": "a", "ignore_cancellation": true}));
    sandbox.wait_for_file("work/a.started");
    let mut processes = descendants(client.pid());
    // With no subreaper, an orphan is a child of init.
    assert_eq!(processes.contains(&daemon), !bx_test_support::is_portable());
    processes.push(daemon);
    client.kill();
    eventually("every process has ended", || {
        !processes.iter().any(|&pid| is_running(pid))
    });
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn nothing_is_left_after_a_keeper_is_killed() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let daemon = daemon(&mut client);
    signal(children(client.pid())[0], Signal::KILL);
    client.log.wait_for("the plugin probe crashed");
    if bx_test_support::is_portable() {
        // With no subreaper, only the keeper could have ended it.
        signal(daemon, Signal::KILL);
    }
    assert_eq!(descendants(client.pid()), [0; 0]);
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    assert_eq!(
        client.call("echo", json!({"text": "alive"})).text(),
        "alive"
    );
}
