//! Servers that are listed from the cache, stop when idle, or are slow to start.

use serde_json::json;

use super::*;
use crate::support::assert_contains;
use crate::support::processes::{children, is_running};

#[test]
fn a_known_server_is_listed_at_once_and_starts_at_its_first_call() {
    let sandbox = sandbox();
    let tools = sandbox.write("tools", "run");
    mount(
        &sandbox,
        "a",
        json!({"env": {"TOOLS": format!("@{}", tools.display())}}),
    );
    plugin_list(&sandbox);
    sandbox.write("tools", "newer run");

    let mut client = sandbox.serve(&["--type", "test"]);
    assert_eq!(client.tool_names(), ["run"]);
    assert!(children(client.pid()).is_empty());
    let calls = [(); 5].map(|()| client.start_call("run", json!({})));
    for call in calls {
        assert_eq!(client.finish_call(call).text(), "v1");
    }
    assert_eq!(line_count(&sandbox, "starts"), 2);
    client.await_tools(&["newer", "run"]);
    assert_eq!(
        sandbox.serve(&["--type", "test"]).tool_names(),
        ["newer", "run"]
    );
}

#[test]
fn a_changed_entry_or_script_or_a_damaged_cache_is_not_trusted() {
    let sandbox = sandbox();
    let damage_cache = || {
        for file in fs::read_dir(sandbox.path("home/.cache/bx-mcp/v1/a")).unwrap() {
            sandbox.write(file.unwrap().path(), "[[], 1");
        }
    };
    let changes: [&dyn Fn(); 4] = [
        &|| mount(&sandbox, "a", json!({})),
        &|| mount(&sandbox, "a", json!({"env": {"A": "b"}})),
        &|| drop(sandbox.write(SCRIPT, MOCK.replace("v1", "v2"))),
        &damage_cache,
    ];
    for (index, change) in changes.iter().enumerate() {
        change();
        for _ in 0..2 {
            serve(&sandbox, &["run"]);
            assert_eq!(line_count(&sandbox, "starts"), index + 1);
        }
    }
}

#[test]
fn a_list_is_reused_in_another_work_dir_unless_it_has_resources() {
    let sandbox = sandbox();
    mount(&sandbox, "a", json!({"env": {"TOOLS": "a"}}));
    mount(
        &sandbox,
        "b",
        json!({"env": {"TOOLS": "b", "RESOURCES": "1"}}),
    );
    plugin_list(&sandbox);
    let other = sandbox.path("tmp");
    let mut client = sandbox.serve(&["--type", "test", "--work-dir", other.to_str().unwrap()]);
    wait_for_tools(&mut client, &["a", "b"]);
    assert_eq!(line_count(&sandbox, "starts"), 3);
    let listed = client.request("resources/list", json!({}));
    assert_eq!(
        listed["result"]["resources"][0]["uri"],
        format!("file://{}", other.display())
    );
}

#[test]
fn a_slow_or_dead_server_delays_no_other() {
    let sandbox = sandbox();
    mount(&sandbox, "quick", json!({}));
    plugin_list(&sandbox);
    mount(
        &sandbox,
        "slow",
        json!({"env": {"TOOLS": "slow", "GATE": sandbox.path("gate")}}),
    );
    mount(&sandbox, "dead", json!({"env": {"FAIL": "no such module"}}));
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_eq!(client.tool_names(), ["run"]);
    assert_eq!(client.call("run", json!({})).text(), "v1");
    let refusal = client.log.wait_for("dead.mcp.json is not served");
    assert_contains(&refusal, "exited with status 1");
    // Had the start waited at all, it would have learnt of the refusal before it began to serve.
    let log = client.log.lines_with("");
    let place = |part: &str| log.iter().position(|line| line.contains(part)).unwrap();
    assert!(place("serving 1 tools") < place(&refusal));
    sandbox.write("gate", "");
    client.await_tools(&["run", "slow"]);
}

#[test]
fn a_known_server_that_cannot_start_fails_its_calls_until_it_can() {
    let sandbox = sandbox();
    let tools = sandbox.write("tools", "run");
    let start = r#"test -e "$0" || { echo 'no database' >&2; exit 1; }; exec python3 "$1""#;
    mount(
        &sandbox,
        "a",
        json!({"command": "sh", "args": ["-c", start, tools, sandbox.path(SCRIPT)], "watch": false}),
    );
    plugin_list(&sandbox);
    fs::remove_file(&tools).unwrap();
    let mut client = serve(&sandbox, &["run"]);
    assert_contains(client.call("run", json!({})).error(), "no database");
    sandbox.write("tools", "run");
    eventually("a call works", || !client.call("run", json!({})).is_error());
}

#[test]
fn an_idle_server_stops_and_a_busy_one_does_not() {
    let sandbox = sandbox();
    mount(
        &sandbox,
        "a",
        json!({"idle_seconds": 0.1, "env": {"TOOLS": "a"}}),
    );
    mount(
        &sandbox,
        "b",
        json!({"idle_seconds": 0.5, "env": {"TOOLS": "b"}}),
    );
    mount(
        &sandbox,
        "c",
        json!({"idle_seconds": 0, "env": {"TOOLS": "c"}}),
    );
    let mut client = serve(&sandbox, &["a", "b", "c"]);
    let lasting = pid(&mut client, "c");
    let busy = client.start_call("a", json!({"mark": "began", "wait_for": "go"}));
    sandbox.wait_for_file("work/began");
    let idle = pid(&mut client, "b");
    eventually("the idle server stops", || !is_running(idle));
    let beside = pid(&mut client, "a");
    sandbox.write("work/go", "");
    assert_eq!(client.finish_call(busy).structured()["pid"], beside);
    assert_eq!(client.tool_names(), ["a", "b", "c"]);
    assert_ne!(pid(&mut client, "b"), idle);
    assert_eq!(pid(&mut client, "c"), lasting);
    assert!(client.log.lines_with("crashed").is_empty());
}
