//! Secrets in the variables of other MCP servers.

use serde_json::json;

use super::settings::{ask, contents, serve};
use super::{assert_lacks, set};
use crate::support::{Client, Sandbox, assert_contains, eventually};

const FILE: &str = "plugins/test/both.mcp.json";

/// Has the servers `a` and `b` in one file. Only `a` is given the secret `one`.
fn sandbox_with_secret(value: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = sandbox.write("server.py", include_str!("../fixtures/indiscreet.py"));
    let servers = json!({"mcpServers": {
        "a": {"command": "python3", "args": [script, "a"], "env": {"TOKEN": "${secret:one}"}},
        "b": {"command": "python3", "args": [script, "b"]},
    }});
    sandbox.write(FILE, servers.to_string());
    set(&sandbox, "one", value);
    sandbox
}

#[test]
fn a_value_reaches_its_server_and_nothing_else() {
    let sandbox = sandbox_with_secret("hunter22");
    let mut client = serve(&sandbox, &["a", "b"]);
    client.request("logging/setLevel", json!({"level": "debug"}));
    assert_eq!(ask(&mut client, "a").1, "hunter22");
    let notice = client.message("notifications/message").to_string();
    assert_contains(&notice, "${secret:one}");
    assert_eq!(ask(&mut client, "b").1, "none");
    let crash = client.call("a", json!({"crash": true}));
    assert_contains(crash.error(), "printed ${secret:one}");
    client.log.wait_for("printed ${secret:one}");

    let list = sandbox.run(&["plugin", "list", "--type", "test"]);
    let cache = contents(&sandbox.path("home/.cache"));
    assert_contains(&cache, r#""description":"none""#);
    let log = client.log.lines_with("").concat();
    assert_lacks(&format!("{list:?} {notice} {cache} {log}"), "hunter22");
}

#[test]
fn a_changed_secret_restarts_only_the_server_that_uses_it() {
    let sandbox = sandbox_with_secret("first-value");
    let mut client = serve(&sandbox, &["a", "b"]);
    let b = ask(&mut client, "b");
    set(&sandbox, "one", "second-value");
    eventually("a has the new value", || {
        ask(&mut client, "a").1 == "second-value"
    });
    assert_eq!(ask(&mut client, "b"), b);
}

#[test]
fn removing_a_secret_stops_a_last_good_version_too() {
    let sandbox = sandbox_with_secret("first-value");
    let mut client = serve(&sandbox, &["a", "b"]);
    sandbox.write(FILE, "{");
    client.log.wait_for("the last good version stays");
    sandbox.run(&["secret", "remove", "one"]).success();
    eventually("only b is left", || client.tool_names() == ["b"]);
}

#[test]
fn a_value_that_python_quotes_as_it_fails_is_hidden() {
    let sandbox = Sandbox::new();
    let script = "import json, os, sys, urllib.parse as url
t = os.environ['T']
sys.exit(f'{json.dumps(t)} {t!r} {t!a} {t.encode()} {url.quote(t)} {url.quote_plus(t)}')";
    let entry = json!({"command": "python3", "args": ["-c", script], "env": {"T": "${secret:t}"}});
    sandbox.write("plugins/test/a.mcp.json", entry.to_string());
    for value in [
        "QZXJ a/b+c=密\"x",
        "QZXJ'é😀\\",
        "QZXJ'\"\t\u{1}\u{7f}\u{200b}密",
    ] {
        set(&sandbox, "t", value);
        let list = sandbox.run(&["plugin", "list", "--type", "test"]);
        assert_contains(&list.stdout, "${secret:t}");
        assert_lacks(&format!("{list:?}"), "QZXJ");
    }
}

#[test]
fn a_variable_that_a_shared_server_lacks_asks_for_its_restart() {
    let sandbox = Sandbox::new();
    sandbox.configure("shared_idle_timeout = 0.01");
    let mut command = sandbox.command(["start", "--stdio", "--shared", "--type", "test"]);
    let _relay = Client::connect(command.env("LATE", "set"));
    let entry = json!({"command": "python3", "env": {"X": "${LATE}"}});
    sandbox.write(FILE, entry.to_string());
    let folder = sandbox.path("home/.cache/bx-mcp/shared");
    eventually("the log has the remedy", || {
        contents(&folder).contains("restart the shared server")
    });
}
