//! `--type all` as an agent uses it: one server for a whole change.

use serde_json::{Value, json};

use crate::support::{Client, Sandbox, assert_contains};

const PRICES: &str = "# 总价 = 单价 × 数量\ntotal() {\n    echo $(($1 + $2))\n}\n";
const TEST: &str = r#". ./src/prices.sh
[ "$(total 3 4)" = 12 ] || { echo "FAILED: total 3 4 is $(total 3 4)" >&2; exit 1; }
echo passed
"#;

/// A server whose work dir is a repository with one commit and one bug.
fn serve_project(sandbox: &Sandbox) -> Client {
    sandbox.write(
        "home/.gitconfig",
        "[user]\nname = Ann\nemail = ann@example.com\n",
    );
    sandbox.write("work/src/prices.sh", PRICES);
    sandbox.write("work/test.sh", TEST);
    let mut command = sandbox.stdio_command(&["--type", "all"]);
    let mut client = Client::connect(command.env("GIT_CONFIG_NOSYSTEM", "1"));
    let created = run(
        &mut client,
        "git init -q -b main && git add . && git commit -qm 'Add prices'",
    );
    assert_eq!(created["exit_code"], 0, "{created}");
    client
}

fn run(client: &mut Client, command: &str) -> Value {
    let arguments = json!({"command": command, "wait_ms": 50_000});
    client
        .call("run_terminal_command", arguments)
        .structured()
        .clone()
}

#[test]
fn a_bug_is_found_fixed_tested_and_committed() {
    let sandbox = Sandbox::new();
    let mut client = serve_project(&sandbox);

    let found = client.call("grep_search", json!({"query": "total()", "literal": true}));
    assert_contains(found.text(), "src/prices.sh:2:total() {");
    let read = client.call("read_file", json!({"path": "src/prices.sh"}));
    assert_contains(read.text(), "$1 + $2");

    let failed = run(&mut client, "sh test.sh");
    assert_eq!(failed["exit_code"], 1);
    assert_contains(failed["output"].as_str().unwrap(), "FAILED: total 3 4 is 7");

    let edit = json!({"path": "src/prices.sh", "old_string": "$1 + $2", "new_string": "$1 * $2"});
    assert_contains(client.call("edit_file", edit).text(), "$1 * $2");
    let passed = run(&mut client, "sh test.sh");
    assert_eq!(passed["exit_code"], 0);
    assert_contains(passed["output"].as_str().unwrap(), "passed");

    let change = "-    echo $(($1 + $2))\n+    echo $(($1 * $2))";
    assert_contains(
        client.call("git_status", json!({})).text(),
        "modified: src/prices.sh",
    );
    assert_contains(client.call("git_diff", json!({})).text(), change);

    for (tool, arguments, reply) in [
        (
            "git_branch",
            json!({"action": "create", "name": "fix"}),
            "Created fix",
        ),
        (
            "git_branch",
            json!({"action": "switch", "name": "fix"}),
            "Switched to fix",
        ),
        ("git_add", json!({"files": ["src/prices.sh"]}), "Staged"),
        (
            "git_commit",
            json!({"message": "Multiply, 不是相加"}),
            "Committed on fix",
        ),
    ] {
        assert_contains(client.call(tool, arguments).text(), reply);
    }

    let log = client.call("git_log", json!({"revision": "main..fix"}));
    assert_eq!(log.text().lines().count(), 1);
    let id = log.text().split(' ').next().unwrap();
    let commit = client.call("git_show", json!({"revision": id}));
    for part in [
        "Author: Ann <ann@example.com>",
        "Multiply, 不是相加",
        change,
    ] {
        assert_contains(commit.text(), part);
    }
    assert_contains(client.call("git_status", json!({})).text(), "clean");
    assert!(client.close().success());
}

#[test]
fn a_read_only_server_still_reads_a_repository() {
    let sandbox = Sandbox::new();
    serve_project(&sandbox).close();
    sandbox.write("work/test.sh", "exit 0\n");
    let mut client = sandbox.serve(&["--type", "all", "--read-only"]);
    assert!(!client.tool_names().contains(&"git_commit".into()));
    for (tool, part) in [
        ("git_status", "modified: test.sh"),
        ("git_diff", "+exit 0"),
        ("git_log", "Add prices"),
        ("git_show", "+total() {"),
    ] {
        assert_contains(client.call(tool, json!({})).text(), part);
    }
}

#[test]
fn the_28_tools_fit_in_20000_bytes() {
    let sandbox = Sandbox::new();
    let list = &sandbox
        .serve(&["--type", "all"])
        .request("tools/list", json!({}))["result"];
    let tools = list["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 28);
    for tool in tools {
        assert!(
            tool["description"]
                .as_str()
                .is_some_and(|text| !text.is_empty()),
            "{tool}"
        );
    }
    let size = list.to_string().len();
    println!("tools/list has {size} bytes");
    assert!(size <= 20_000);
}
