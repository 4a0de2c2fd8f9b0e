//! Reloads, crashes and ends.

use serde_json::json;

use super::*;
use crate::support::assert_contains;
use crate::support::processes::{descendants, is_running};

#[test]
fn a_changed_script_starts_beside_the_old_one_and_no_call_is_lost() {
    let sandbox = sandbox();
    mount(&sandbox, "a", json!({}));
    let mut client = serve(&sandbox, &["run"]);
    let old = pid(&mut client, "run");
    let slow = client.start_call("run", json!({"mark": "began", "wait_for": "go"}));
    sandbox.wait_for_file("work/began");
    for version in ["v2", "v3", "v4"] {
        sandbox.write(SCRIPT, MOCK.replace("v1", version));
        eventually("the new version answers", || {
            client.call("run", json!({})).text() == version
        });
    }
    sandbox.write("work/go", "");
    assert_eq!(client.finish_call(slow).text(), "v1");
    eventually("the old version ends", || !is_running(old));
    assert!(client.log.lines_with("crashed").is_empty());
}

#[test]
fn a_bad_version_leaves_the_good_one_serving() {
    let sandbox = sandbox();
    let file = json!({"mcpServers": {"inner": entry(&sandbox, json!({}))}});
    write(&sandbox, "a", &file);
    let mut client = serve(&sandbox, &["run"]);
    let good = pid(&mut client, "run");

    sandbox.write("plugins/test/a.mcp.json", "{\"mcpServers\":\n{");
    assert_contains(
        &client.log.wait_for("not valid JSON"),
        "the last good version stays: line 2",
    );
    assert_eq!(pid(&mut client, "run"), good);
    write(&sandbox, "a", &file);
    sandbox.write(SCRIPT, "def broken(");
    client.log.wait_for("its server did not start");
    client.log.wait_for("SyntaxError");
    assert_eq!(pid(&mut client, "run"), good);

    sandbox.write(SCRIPT, MOCK.replace("v1", "v2"));
    eventually("the mended version answers", || {
        client.call("run", json!({})).text() == "v2"
    });
}

#[test]
fn an_edit_touches_only_the_server_that_it_is_about() {
    let sandbox = sandbox();
    let with = |tool: &str| entry(&sandbox, json!({"env": {"TOOLS": tool}}));
    let mut file = json!({"mcpServers": {"a": with("a"), "b": with("b"), "c": with("c")}});
    write(&sandbox, "many", &file);
    let mut client = serve(&sandbox, &["a", "b", "c"]);
    let [a, b, c] = ["a", "b", "c"].map(|tool| pid(&mut client, tool));

    file["mcpServers"]["a"]["disabled"] = true.into();
    file["mcpServers"]["b"] = with("b2");
    write(&sandbox, "many", &file);
    wait_for_tools(&mut client, &["b2", "c"]);
    eventually("both old servers end", || !is_running(a) && !is_running(b));
    assert_contains(&plugin_list(&sandbox), "#a\n  not served: it is disabled");

    file["mcpServers"]["a"]["disabled"] = false.into();
    file["mcpServers"].as_object_mut().unwrap().remove("b");
    write(&sandbox, "many", &file);
    wait_for_tools(&mut client, &["a", "c"]);
    assert_eq!(pid(&mut client, "c"), c);

    fs::remove_file(sandbox.path("plugins/test/many.mcp.json")).unwrap();
    wait_for_tools(&mut client, &[]);
    eventually("no process is left", || {
        descendants(client.pid()).is_empty()
    });
}

#[test]
fn watched_folders_and_named_files_reload_the_server() {
    let sandbox = sandbox();
    sandbox.write("plugins/test/src/deep/a.py", "");
    sandbox.write("work/settings.json", "1");
    let args = json!([sandbox.path(SCRIPT), "--config=settings.json"]);
    mount(&sandbox, "a", json!({"args": args, "watch": ["src"]}));
    let mut client = serve(&sandbox, &["run"]);
    for file in [
        "plugins/test/src/deep/a.py",
        "plugins/test/src/new.txt",
        "work/settings.json",
    ] {
        let before = pid(&mut client, "run");
        sandbox.write(file, "2");
        eventually(&format!("{file} reloads it"), || {
            pid(&mut client, "run") != before
        });
    }
}

#[test]
fn files_that_the_server_writes_do_not_reload_it() {
    let sandbox = sandbox();
    let args = json!([
        sandbox.path(SCRIPT),
        sandbox.path("starts"),
        "notes.db",
        "--file",
        "state.json"
    ]);
    mount(&sandbox, "a", json!({"args": args}));
    let mut client = serve(&sandbox, &["run"]);
    let first = pid(&mut client, "run");
    for file in ["notes.db", "state.json", "state.json"] {
        client.call("run", json!({"mark": file})).text();
    }
    // By the time another server has loaded, the files have been looked at again.
    write(
        &sandbox,
        "b",
        &json!({"command": "python3", "args": [sandbox.path(SCRIPT)], "env": {"TOOLS": "b"}}),
    );
    wait_for_tools(&mut client, &["b", "run"]);
    assert_eq!(
        (pid(&mut client, "run"), line_count(&sandbox, "starts")),
        (first, 1)
    );
    assert_eq!(
        sandbox.serve(&["--type", "test"]).tool_names(),
        ["b", "run"]
    );
}

#[test]
fn a_server_follows_a_work_dir_that_is_replaced() {
    let sandbox = sandbox();
    mount(&sandbox, "a", json!({}));
    let mut client = serve(&sandbox, &["run"]);
    let old = pid(&mut client, "run");
    fs::rename(sandbox.path("work"), sandbox.path("work.old")).unwrap();
    fs::create_dir(sandbox.path("work")).unwrap();
    assert_eq!(
        facts(&mut client, "run")["cwd"],
        json!(sandbox.path("work"))
    );
    eventually("the old server ends", || !is_running(old));
}

#[test]
fn a_change_that_the_server_announces_is_filtered_and_passed_on() {
    let sandbox = sandbox();
    mount(
        &sandbox,
        "a",
        json!({"prefix": "a_", "disabledTools": ["hidden"]}),
    );
    let mut client = serve(&sandbox, &["a_run"]);
    client.call("a_run", json!({"add_tool": "hidden"})).text();
    client.call("a_run", json!({"add_tool": "shown"})).text();
    client.await_tools(&["a_run", "a_shown"]);
}

#[test]
fn a_crash_fails_only_its_calls_and_none_is_repeated() {
    let sandbox = sandbox();
    mount(&sandbox, "a", json!({"env": {"TOOLS": "a"}}));
    mount(&sandbox, "b", json!({"env": {"TOOLS": "b"}}));
    let mut client = serve(&sandbox, &["a", "b"]);
    let [same, other] =
        ["a", "b"].map(|it| client.start_call(it, json!({"mark": it, "wait_for": "go"})));
    sandbox.wait_for_file("work/a");
    let crash = client.call("a", json!({"mark": "crashes", "crash": "out of cheese"}));
    for result in [crash, client.finish_call(same)] {
        assert_contains(result.error(), "exited with status 3");
        assert_contains(result.error(), "out of cheese");
    }
    assert_eq!(client.call("a", json!({})).text(), "v1");
    sandbox.write("work/go", "");
    assert_eq!(client.finish_call(other).text(), "v1");
    assert_eq!(
        [
            line_count(&sandbox, "work/a"),
            line_count(&sandbox, "work/crashes")
        ],
        [1, 1]
    );
    client.log.wait_for("the plugin a crashed");
    assert_eq!(client.log.lines_with("crashed").len(), 1);
}

#[test]
fn a_server_that_is_stuck_in_a_cancelled_call_is_replaced() {
    let sandbox = sandbox();
    sandbox.configure("load_timeout = 2");
    mount(&sandbox, "a", json!({"env": {"SERIAL": "1"}}));
    let mut client = serve(&sandbox, &["run"]);
    let stuck = pid(&mut client, "run");
    let call = client.start_call("run", json!({"mark": "began", "wait_for": "never"}));
    sandbox.wait_for_file("work/began");
    client.cancel(call);
    eventually("the stuck server ends", || !is_running(stuck));
    assert_eq!(client.call("run", json!({})).text(), "v1");
}

#[test]
fn nothing_outlives_the_host() {
    for is_killed in [false, true] {
        let sandbox = sandbox();
        mount(&sandbox, "a", json!({}));
        mount(&sandbox, "starting", json!({"env": {"GATE": "never"}}));
        let mut client = serve(&sandbox, &["run"]);
        eventually("both have begun", || line_count(&sandbox, "starts") == 2);
        // The mock then ignores SIGTERM and the end of its input, and has a child in another session.
        client.call("run", json!({"dig_in": true})).text();
        let processes = descendants(client.pid());
        assert!(processes.len() >= 5, "{processes:?}");
        if is_killed {
            client.kill();
        } else {
            assert!(client.close().success());
        }
        eventually("all have ended", || {
            !processes.iter().copied().any(is_running)
        });
    }
}

#[test]
fn a_version_that_is_still_starting_ends_when_a_newer_one_comes() {
    let sandbox = sandbox();
    mount(&sandbox, "a", json!({"env": {"GATE": "never"}}));
    let mut client = serve(&sandbox, &[]);
    eventually("it has begun", || line_count(&sandbox, "starts") == 1);
    let stuck = fs::read_to_string(sandbox.path("starts")).unwrap();
    mount(&sandbox, "a", json!({}));
    wait_for_tools(&mut client, &["run"]);
    eventually("it ends", || !is_running(stuck.trim().parse().unwrap()));
}
