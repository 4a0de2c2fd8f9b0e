//! Starting, watching and stopping a server.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{self, Command};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::http::{Reply, Server, closed_port};
use crate::support::plugins::{BINARY, answering};
use crate::support::processes::signal;
use crate::support::{Sandbox, assert_contains};

#[test]
fn the_type_all_opens_three_ports_with_their_own_tools() {
    let sandbox = Sandbox::new();
    // The ports are fixed, so the loopback address is this run's own.
    let address = Ipv4Addr::from_bits(0x7f40_0000 + process::id());
    let _unopened = [9194, 9195, 9196].map(|port| closed_port(address, port));
    let host = address.to_string();
    let server = Server::start(&mut sandbox.command(["start", "--type", "all", "--host", &host]));
    let status = sandbox.run(&["status", "--host", &host]).success();
    for (port, name, count) in [(9191, "all", 28), (9192, "codex", 15), (9193, "old", 8)] {
        server
            .output
            .wait_for(&format!("{count} tools ({name}) on http://{host}:{port}/"));
        assert_eq!(server.post().on_port(port).tool_names().len(), count);
        assert_contains(
            &status,
            &format!("{port}  up    type {name}, {count} tools"),
        );
    }
    assert!(status.ends_with("\n9194  down\n9195  down\n9196  down\n"));
    assert_eq!(
        server
            .open_session(server.post())
            .on_port(9192)
            .ping()
            .status(),
        404
    );
}

#[test]
fn a_port_that_cannot_be_had_is_a_clear_error() {
    let (sandbox, taken) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    assert_contains(
        &sandbox.run(&["start", "--port", &port]).failure(),
        &format!("port {port} is already in use"),
    );
    assert_contains(
        &sandbox.run(&["start", "--type", "git,todo"]).failure(),
        "no default port; pass --port",
    );
    assert_contains(
        &sandbox.run(&["status", "--port", &port]).success(),
        "does not answer",
    );
}

#[test]
fn status_shows_details_only_to_those_allowed() {
    let sandbox = Sandbox::with_probe();
    let token_file = sandbox.write(
        "token",
        format!("\u{feff}{}\r\n", sandbox.add_key(&["ann"])),
    );
    let server = Server::start(sandbox.http_command().env("MCP_REQUIRE_AUTH", "1"));
    let status = |port: u16, more: &[&str]| -> Value {
        let output = sandbox
            .run(&[&["status", "--json", "--port", &port.to_string()], more].concat())
            .success();
        serde_json::from_str::<Value>(&output).unwrap()[0].take()
    };
    let port = server.address.port();
    let stranger = status(port, &[]);
    assert!(
        stranger["up"] == true && stranger.get("plugins").is_none(),
        "{stranger}"
    );
    let allowed = status(port, &["--token-file", token_file.to_str().unwrap()]);
    assert_eq!(
        (&allowed["type"], &allowed["plugins"]),
        (&json!("test"), &json!(["probe"]))
    );
    let closed = closed_port(Ipv4Addr::LOCALHOST, 0);
    assert_eq!(
        status(closed.local_addr().unwrap().port(), &[])["up"],
        false
    );
}

#[test]
fn calls_reloads_and_crashes_are_counted_and_calls_are_audited() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    for (tool, arguments) in [
        ("echo", json!({"text": "private"})),
        ("echo", json!({})),
        ("made_up", json!({})),
        ("misbehave", json!({"how": "abort"})),
    ] {
        server.post().call(tool, arguments).send();
    }
    sandbox.write("plugins/test/libnew.so", answering("new", "here"));
    server.log.wait_for("libnew.so");
    let page = server.get("/metrics").send().text();
    for sample in [
        "bx_mcp_tool_calls_total{tool=\"echo\"} 2\n",
        "bx_mcp_tool_errors_total{tool=\"echo\"} 1\n",
        "bx_mcp_tool_duration_seconds_count{tool=\"echo\"} 2\n",
        "bx_mcp_tool_errors_total{tool=\"(other)\"} 1\n",
        "bx_mcp_plugin_crashes_total{plugin=\"probe\"} 1\n",
        "bx_mcp_plugin_reloads_total{plugin=\"probe\"} 0\n",
        "bx_mcp_plugin_reloads_total{plugin=\"new\"} 1\n",
    ] {
        assert_contains(&page, sample);
    }
    assert_eq!(
        server
            .log
            .lines_with("call caller=\"local\" tool=\"echo\" outcome=ok ms=")
            .len(),
        1
    );
    assert_eq!(server.log.lines_with("private"), [""; 0]);
}

#[test]
fn sigterm_lets_calls_finish_and_ends_idle_streams() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("shutdown_timeout = 600");
    let mut server = sandbox.serve_http();
    let _idle = server.open_session(server.post()).method("GET").send();
    let _listening = server
        .stateless("subscriptions/listen", json!({"notifications": {}}))
        .send();
    let _silent = TcpStream::connect(server.address).unwrap();
    let bare = server.post().call("hold", json!({"name": "bare"})).start();
    let (mut stream, endpoint) = server.open_legacy("/sse");
    endpoint.call("hold", json!({"name": "legacy"})).send();
    sandbox.wait_for_file("work/bare.started");
    sandbox.wait_for_file("work/legacy.started");

    signal(server.pid(), Signal::TERM);
    server.log.wait_for("shutting down");
    sandbox.write("work/bare.go", "");
    assert_eq!(Reply::read(bare).result().text(), "EDITION-0000");
    sandbox.write("work/legacy.go", "");
    assert_eq!(
        stream.message()["result"]["content"][0]["text"],
        "EDITION-0000"
    );
    assert!(server.wait_for_exit().success());
}

#[test]
fn a_call_that_outlasts_the_shutdown_is_told_so() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("shutdown_timeout = 0.2");
    let mut server = sandbox.serve_http();
    let call = server
        .post()
        .call("hold", json!({"name": "a", "ignore_cancellation": true}))
        .start();
    sandbox.wait_for_file("work/a.started");
    signal(server.pid(), Signal::TERM);
    Reply::read(call).assert_refusal(503, "shutting down");
    assert!(server.wait_for_exit().success());
}

#[test]
fn the_server_raises_its_descriptor_limit_and_not_its_workers() {
    let sandbox = Sandbox::with_probe();
    let start = sandbox.http_command();
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"ulimit -Sn 200 && exec "$0" "$@""#, BINARY])
        .args(start.get_args());
    limited.env_clear().envs(
        start
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let server = Server::start(limited.current_dir(sandbox.path("work")));
    let soft_limit = |pid: &dyn ToString| {
        let limits = fs::read_to_string(format!("/proc/{}/limits", pid.to_string())).unwrap();
        let line = limits
            .lines()
            .find(|line| line.contains("open files"))
            .unwrap();
        line.split_whitespace()
            .nth(3)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let worker = server
        .post()
        .call("whereabouts", json!({}))
        .send()
        .result()
        .structured()["pid"]
        .clone();
    assert!(soft_limit(&server.pid()) > 200);
    assert_eq!(soft_limit(&worker), 200);
}
