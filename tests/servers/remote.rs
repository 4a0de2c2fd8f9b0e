//! Servers behind a URL, which come and go by themselves.

use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::*;
use crate::support::assert_contains;

/// The mock on a loopback port. It answers 503 while the file `down` exists.
struct Remote {
    process: Child,
    url: String,
}

impl Remote {
    fn start(sandbox: &Sandbox) -> Self {
        let mut command = Command::new("python3");
        command
            .args([SCRIPT, "--http", "port"])
            .current_dir(sandbox.path(""));
        let process = command
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        sandbox.wait_for_file("port");
        let port = fs::read_to_string(sandbox.path("port")).unwrap();
        let url = format!("http://127.0.0.1:{port}/mcp");
        Self { process, url }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_forgotten_session_is_opened_again_and_the_call_runs_once() {
    let sandbox = sandbox();
    let remote = Remote::start(&sandbox);
    write(
        &sandbox,
        "a",
        &json!({"url": remote.url, "headers": {"X-Team": "${TEAM:-blue}"}}),
    );
    let mut client = serve(&sandbox, &["run"]);
    let before = client.call("run", json!({"forget": true}));
    let after = client.call("run", json!({"mark": "calls"}));
    let [before, after] = [&before, &after].map(|it| &it.structured()["headers"]);
    assert_ne!(before["mcp-session-id"], after["mcp-session-id"]);
    assert_eq!(after["x-team"], "blue");
    assert_eq!(line_count(&sandbox, "calls"), 1);
}

#[test]
fn a_server_that_is_down_is_served_once_it_is_up() {
    let sandbox = sandbox();
    let remote = Remote::start(&sandbox);
    let down = sandbox.write("down", "");
    write(
        &sandbox,
        "a",
        &json!({"type": "http", "url": format!("{}?token=hunter2-plain", remote.url)}),
    );
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_contains(&client.log.wait_for("its server cannot be reached"), "503");
    fs::remove_file(&down).unwrap();
    wait_for_tools(&mut client, &["run"]);

    sandbox.write("down", "");
    assert_contains(client.call("run", json!({})).error(), "503");
    fs::remove_file(&down).unwrap();
    assert_eq!(client.call("run", json!({})).text(), "v1");
    assert!(client.log.lines_with("hunter2").is_empty());
}

#[test]
fn only_the_limits_on_the_network_are_shown_for_a_remote_server() {
    let sandbox = sandbox();
    let remote = Remote::start(&sandbox);
    write(&sandbox, "a", &json!({"url": remote.url}));
    sandbox.configure("[limits.a]\nsandbox = true\nhosts = ['127.0.0.1']");
    // The second list comes from the cache.
    for _ in 0..2 {
        assert_contains(
            &plugin_list(&sandbox),
            "  confinement: reaches only 127.0.0.1\n",
        );
    }
}
