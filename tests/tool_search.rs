//! `bx_list_tools` with a query, and the setting that lists only the two fixed tools.

use serde_json::{Value, json};

use crate::support::http::Server;
use crate::support::plugins::{c_string, scripted};
use crate::support::{Client, Sandbox, assert_contains, eventually};

const FIXED: [&str; 2] = ["bx_call_tool", "bx_list_tools"];

fn find(client: &mut Client, arguments: Value) -> Value {
    client.call("bx_list_tools", arguments).structured().clone()
}

fn names(listing: &Value) -> Vec<&str> {
    let tools = listing["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[test]
fn a_few_words_find_the_bundled_tool_for_a_task() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.serve(&["--type", "all,todo", "--late-tools"]);
    eventually("all sets are served", || {
        let names = client.tool_names();
        let some = ["read_file", "git_log", "list_sessions", "list_todos"];
        some.iter().all(|name| names.contains(&(*name).into()))
    });
    for name in client.tool_names() {
        let found = find(&mut client, json!({"query": name}));
        assert_eq!(names(&found)[0] == name, !FIXED.contains(&&*name), "{name}");
    }
    for (query, expected) in [
        ("remove a file", "delete_file"),
        ("commit history", "git_log"),
        ("search text in files", "grep_search"),
        ("where is this function defined", "find_symbol"),
        ("TODO comments", "list_todos"),
    ] {
        let found = find(&mut client, json!({"query": query, "limit": 3}));
        let found = names(&found);
        assert!(
            found.len() <= 3 && found.contains(&expected),
            "{query}: {found:?}"
        );
    }
}

#[test]
fn the_setting_lists_two_tools_that_reach_only_what_is_served() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("late_tools_only = true\ndisable = ['edition']");
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_eq!(client.tool_names(), FIXED);
    let found = find(&mut client, json!({"query": "ECHO"}));
    assert_eq!(
        found["tools"][0]["inputSchema"]["required"],
        json!(["text"])
    );
    let call = json!({"name": "echo", "arguments": {"text": "hi"}});
    assert_eq!(client.call("bx_call_tool", call).text(), "hi");
    assert_eq!(client.call("echo", json!({"text": "hi"})).text(), "hi");

    let missed = find(&mut client, json!({"query": "edition"}));
    assert_contains(&missed["note"].to_string(), "No tool matches");
    assert_contains(&missed["more"].to_string(), "echo");
    assert!(!missed.to_string().contains("edition"));
    let called = sandbox
        .run(&["call", "bx_list_tools", "--type", "test"])
        .success();
    assert!(called.contains("\"echo\"") && !called.contains("read_file"));
    let listed = sandbox.run(&["tools", "--type", "test"]).success();
    assert_eq!(listed.lines().count(), FIXED.len());
}

#[test]
fn the_flag_applies_over_http() {
    let sandbox = Sandbox::with_probe();
    let server = Server::start(sandbox.http_command().arg("--late-tools-only"));
    assert_eq!(server.post().tool_names(), FIXED);
}

#[test]
fn hundreds_of_tools_give_a_bounded_answer_and_each_can_be_found() {
    let sandbox = Sandbox::new();
    for plugin in 0..3 {
        let tools = Value::from_iter((0..100).map(|number| {
            let (name, description) = (format!("task_{plugin}_{number}"), "Works. ".repeat(70));
            json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
        }));
        let library = scripted(&[&c_string("MANIFEST", json!({"tools": tools}))]);
        sandbox.write(format!("plugins/test/libmany{plugin}.so"), library);
    }
    let mut client = sandbox.serve(&["--type", "test", "--late-tools"]);
    eventually("all are served", || client.tool_names().len() == 302);
    for (arguments, limit) in [
        (json!({}), 90_000),
        (json!({"query": "task", "limit": 1000}), 40_000),
        (json!({"query": "works ".repeat(100_000)}), 10_000),
    ] {
        let found = find(&mut client, arguments);
        assert!(found.to_string().len() < limit);
        let left_out = 300 - names(&found).len();
        assert_contains(&found["note"].to_string(), &format!("{left_out} more"));
    }
    let found = find(&mut client, json!({"query": "task_2_99"}));
    assert_eq!(names(&found)[0], "task_2_99");
}
