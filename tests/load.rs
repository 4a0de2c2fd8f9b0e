//! Under load, one plugin's or client's trouble costs only its own calls, and memory is bounded.

mod large_reads;
mod shares;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdin, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::http::{Reply, Request, Server};
use crate::support::plugins::{answering, c_string, scripted};
use crate::support::processes::{memory_mib, peak_of_tree_mib, signal};
use crate::support::{Client, Log, Sandbox, assert_contains, eventually};

const MIB: usize = 1 << 20;
const MEMORY_LIMIT_MIB: usize = 300;

/// Has a plugin whose calls never return, and a healthy one.
fn sandbox_with_frozen_plugin() -> Sandbox {
    let sandbox = Sandbox::new();
    let manifest = json!({
        "tools": [{"name": "frozen", "inputSchema": {"type": "object"}}],
        "resourceTemplates": [{"name": "item", "uriTemplate": "frozen://{id}"}],
    });
    let frozen = scripted(&[&c_string("MANIFEST", manifest), "ON_CALL=for (;;) pause()"]);
    sandbox.write("plugins/test/libfrozen.so", frozen);
    sandbox.write("plugins/test/libhealthy.so", answering("healthy", "fine"));
    sandbox
}

fn call(id: usize, tool: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
}

/// A batch of calls whose results take 4 MiB each, as a 3 MB image does.
fn large_batch(first_id: usize, count: usize) -> Value {
    (first_id..first_id + count)
        .map(|id| call(id, "large", json!({})))
        .collect()
}

/// The plugin answers from one constant, so the memory that is measured is bx-mcp's own.
fn sandbox_with_large_results() -> Sandbox {
    let sandbox = Sandbox::with_probe();
    let fill = r#"ON_LOAD=strcpy(text, "{\"content\": [{\"type\": \"text\", \"text\": \""); memset(text + strlen(text), 'x', 4 << 20); strcat(text, "\"}]}")"#;
    let macros = [
        &c_string("TOOL", "large"),
        "GLOBALS=static char text[5 << 20];",
        fill,
        "RESULT=text",
    ];
    sandbox.write("plugins/test/liblarge.so", scripted(&macros));
    sandbox
}

fn health(server: &Server) -> Value {
    server.get("/status").send().json()["health"].take()
}

/// A stdio server whose stdout nobody reads until the test does.
struct Unread {
    server: Child,
    input: ChildStdin,
    log: Log,
}

impl Unread {
    fn start(sandbox: &Sandbox) -> Self {
        Self::serving(sandbox, "test")
    }

    fn serving(sandbox: &Sandbox, set: &str) -> Self {
        let mut command = sandbox.stdio_command(&["--type", set]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = Log::follow(server.stderr.take().unwrap());
        let input = server.stdin.take().unwrap();
        Self { server, input, log }
    }

    fn send(&mut self, message: Value) {
        self.input
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }

    fn await_calls(&self, count: usize) {
        eventually("the calls have run", || {
            self.log.lines_with("outcome=ok").len() >= count
        });
    }

    /// The sizes of its next lines.
    fn read_lines(&mut self, count: usize) -> Vec<usize> {
        let lines =
            BufReader::with_capacity(MIB, self.server.stdout.as_mut().unwrap()).split(b'\n');
        lines.take(count).map(|line| line.unwrap().len()).collect()
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[test]
fn hung_calls_on_stdio_hold_up_no_other_plugin() {
    let sandbox = sandbox_with_frozen_plugin();
    let mut client = sandbox.serve(&["--type", "test"]);
    for _ in 0..300 {
        client.start_call("frozen", json!({}));
    }
    assert_eq!(client.call("healthy", json!({})).text(), "fine");
    assert_eq!(client.unclaimed, Vec::<Value>::new());
}

#[test]
fn hung_calls_cannot_use_up_the_memory_budget_of_other_plugins() {
    let sandbox = sandbox_with_frozen_plugin();
    let mut client = sandbox.serve(&["--type", "test"]);
    // Each counts as about 240 KiB, so together they are over the whole budget.
    let arguments = json!({"list": vec![0; 400]});
    for _ in 0..1500 {
        client.start_call("frozen", arguments.clone());
    }
    assert_eq!(client.call("healthy", arguments).text(), "fine");
    assert_eq!(client.unclaimed[0]["error"]["code"], -32000);
}

#[test]
fn a_backlog_full_of_hung_calls_lets_those_of_other_plugins_through() {
    let sandbox = sandbox_with_frozen_plugin();
    let mut client = sandbox.serve(&["--type", "test"]);
    for _ in 0..16_400 {
        client.start_call("frozen", json!({}));
    }
    assert_eq!(client.call("healthy", json!({})).text(), "fine");
    assert_contains(&client.unclaimed[0].to_string(), "Too many requests");

    let server = sandbox.serve_http();
    let batches = (1..=16).map(|batch| {
        let calls = (0..256).map(|id| call(batch * 256 + id, "frozen", json!({})));
        Value::from_iter(calls).to_string()
    });
    let (mut stream, endpoint) = server.open_legacy("/sse");
    for batch in batches {
        assert_eq!(endpoint.body(batch).status(), 202);
    }
    // Stalled batches make way for others, so the count rises until it meets the session's limit.
    eventually("they run", || health(&server)["frozen"]["running"] == 256);
    let status = |tool| endpoint.call(tool, json!({})).status();
    assert_eq!(["frozen", "healthy"].map(status), [503, 202]);
    assert_contains(&stream.message().to_string(), "fine");
}

#[test]
fn a_session_keeps_no_large_part_of_a_request() {
    let sandbox = sandbox_with_frozen_plugin();
    let mut client = sandbox.serve(&["--type", "test"]);
    let large = "x".repeat(MIB);
    for (method, params) in [
        ("initialize", json!({"capabilities": {"a": large}})),
        (
            "resources/subscribe",
            json!({"uri": format!("frozen://{large}")}),
        ),
    ] {
        let error = client.request(method, params)["error"].take();
        assert_contains(&error.to_string(), "over the limit of 64 KiB");
    }
}

#[test]
fn results_wait_in_memory_when_there_is_no_temp_folder() {
    let sandbox = sandbox_with_large_results();
    let mut command = sandbox.stdio_command(&["--type", "test"]);
    let mut client = Client::connect_as(
        command.env("TMPDIR", sandbox.path("absent")),
        "2025-03-26",
        json!({}),
    );
    client.send_line(large_batch(100, 20).to_string());
    assert_eq!(client.receive(|_| true).as_array().map(Vec::len), Some(20));
}

#[test]
fn hung_calls_and_subscriptions_over_http_hold_up_no_other_plugin_and_show_in_the_status() {
    let sandbox = sandbox_with_frozen_plugin();
    let server = sandbox.serve_http();
    let subscribe = |id| json!({"jsonrpc": "2.0", "id": id, "method": "resources/subscribe", "params": {"uri": format!("frozen://{id}")}});
    let mut streams = Vec::new();
    for session in 0..12 {
        let (stream, endpoint) = server.open_legacy("/sse");
        for id in 0..100 {
            let request = if session == 0 {
                call(id, "frozen", json!({}))
            } else {
                subscribe(id)
            };
            assert_eq!(endpoint.body(request.to_string()).status(), 202);
        }
        streams.push(stream);
    }
    eventually("the plugin is full", || {
        health(&server)["frozen"]["waiting"] == 176
    });
    assert_eq!(
        server
            .post()
            .call("healthy", json!({}))
            .send()
            .result()
            .text(),
        "fine"
    );
    let health = health(&server);
    assert_eq!(
        health["frozen"]["problem"],
        "1024 of its calls have not ended"
    );
    assert_eq!(health["healthy"].get("problem"), None);
    let status = sandbox.run(&["status", "--port", &server.address.port().to_string()]);
    assert_contains(&status.success(), "frozen is sick: 1024 of its calls");
}

#[test]
fn hung_batches_hold_up_no_later_batch() {
    let sandbox = sandbox_with_frozen_plugin();
    let mut client = Client::spawn(&mut sandbox.stdio_command(&["--type", "test"]));
    // At a second for every four of these, the last batch would outlast the test's patience.
    for id in 0..300 {
        client.send_line(json!([call(id, "frozen", json!({}))]).to_string());
    }
    client.send_line(json!([call(1000, "healthy", json!({}))]).to_string());
    let replies = client.receive(Value::is_array);
    assert_eq!(replies[0]["id"], 1000);
    assert_eq!(replies[0]["result"]["content"][0]["text"], "fine");
}

#[test]
fn a_frozen_resource_holds_up_no_other_part_of_a_listen() {
    let sandbox = sandbox_with_frozen_plugin();
    sandbox.configure("call_timeout = 86400");
    let mut command = sandbox.stdio_command(&["--type", "test"]);
    let mut client = Client::connect_as(&mut command, "2026-07-28", json!({}));
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["frozen://1"]});
    client.send("subscriptions/listen", json!({"notifications": filter}));
    let acknowledgement = client.message("notifications/subscriptions/acknowledged");
    assert_eq!(acknowledgement["params"]["notifications"], filter);
    sandbox.write("plugins/test/liblater.so", answering("later", "fine"));
    client.await_tools(&["frozen", "healthy", "later"]);
}

#[test]
fn a_large_batch_is_answered_whole_in_bounded_memory() {
    let sandbox = sandbox_with_large_results();
    let mut client = Unread::start(&sandbox);
    client.send(large_batch(0, 64));
    assert_eq!(client.read_lines(1)[0] / (4 * MIB), 64);
    assert!(peak_of_tree_mib(client.server.id()) < MEMORY_LIMIT_MIB);
    eventually("the memory is given back", || {
        memory_mib(client.server.id(), "RssAnon") < 20
    });
}

#[test]
fn results_that_a_client_does_not_read_wait_in_bounded_memory() {
    let sandbox = sandbox_with_large_results();
    let mut client = Unread::start(&sandbox);
    for batch in 0..8 {
        client.send(large_batch(batch * 16, 16));
    }
    for id in 1000..1032 {
        client.send(call(id, "large", json!({})));
    }
    // Four batches run, and the others wait until those have been read.
    client.await_calls(4 * 16 + 32);
    let sizes = client.read_lines(8 + 32);
    assert_eq!(
        sizes.iter().map(|size| size / (4 * MIB)).sum::<usize>(),
        8 * 16 + 32
    );
    assert!(peak_of_tree_mib(client.server.id()) < MEMORY_LIMIT_MIB);
}

#[test]
fn unread_replies_over_http_share_one_budget() {
    let sandbox = sandbox_with_large_results();
    let server = sandbox.serve_http();
    let batch = server.post().body(large_batch(0, 8).to_string());
    let sockets: Vec<_> = (0..16).map(|_| batch.start()).collect();
    eventually("the calls have run", || {
        server.log.lines_with("outcome=ok").len() == 16 * 8
    });
    for socket in sockets {
        assert_eq!(Reply::read(socket).text().len() / (4 * MIB), 8);
    }
    assert!(server.peak_memory() < MEMORY_LIMIT_MIB);
}

#[test]
fn dense_requests_share_that_budget() {
    let sandbox = sandbox_with_frozen_plugin();
    let server = sandbox.serve_http();
    let dense = server
        .post()
        .call("frozen", json!({"list": vec![json!({"a": 0}); 124_000]}));
    let _first = dense.start();
    eventually("the first runs", || {
        health(&server)["frozen"]["running"] == 1
    });
    let others: Vec<TcpStream> = (0..8).map(|_| dense.start()).collect();
    for socket in others {
        assert_eq!(Reply::read(socket).assert_refusal(503, "256 MiB")["id"], 1);
    }
    assert_eq!(
        server
            .post()
            .call("healthy", json!({}))
            .send()
            .result()
            .text(),
        "fine"
    );
    assert!(server.peak_memory() < MEMORY_LIMIT_MIB);
}

#[test]
fn while_stdout_is_full_a_cancellation_is_seen_and_sigterm_ends_the_server() {
    let sandbox = sandbox_with_large_results();
    let mut client = Unread::start(&sandbox);
    client.send(call(0, "hold", json!({"name": "a"})));
    sandbox.wait_for_file("work/a.started");
    for id in 1..=20 {
        client.send(call(id, "large", json!({})));
    }
    client.await_calls(20);
    for id in 100..200 {
        client.send(json!({"jsonrpc": "2.0", "id": id, "method": "ping"}));
    }
    client.send(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}}),
    );
    sandbox.wait_for_file("work/a.cancelled");
    signal(client.server.id(), Signal::TERM);
    eventually("the server exits", || {
        client.server.try_wait().unwrap().is_some()
    });
}

#[test]
fn a_resource_is_polled_only_while_its_session_has_a_stream() {
    let sandbox = Sandbox::new();
    // Each read appends a byte to a file, and the answer is the file's size.
    let count = format!(
        r#"ON_CALL=char result[99]; FILE *file = fopen({:?}, "a"); fputc(120, file); sprintf(result, "{{\"contents\": [{{\"uri\": \"c://\", \"text\": \"%ld\"}}]}}", ftell(file)); fclose(file)"#,
        sandbox.path("work/reads")
    );
    let manifest = |uri| json!({"tools": [], "resources": [{"name": "c", "uri": uri}]});
    for (name, count) in [
        ("silent", count.clone()),
        ("heard", count.replace("work/reads", "work/clock")),
    ] {
        let macros = [
            &c_string("MANIFEST", manifest(format!("{name}://"))),
            &count,
            "RESULT=result",
        ];
        sandbox.write(format!("plugins/test/lib{name}.so"), scripted(&macros));
    }
    let server = sandbox.serve_http();
    let subscriber = |uri: &str| -> Request {
        let session = server.open_session(server.post());
        assert_eq!(
            session
                .rpc("resources/subscribe", json!({"uri": uri}))
                .send()
                .json()["result"],
            json!({})
        );
        session
    };
    let (silent, heard) = (subscriber("silent://"), subscriber("heard://"));
    // Three polls for the other session show that this one's turn has come and gone.
    let mut stream = heard.method("GET").send();
    for _ in 0..3 {
        assert_eq!(stream.message()["params"]["uri"], "heard://");
    }
    assert_eq!(fs::read(sandbox.path("work/reads")).unwrap().len(), 1);
    assert_eq!(
        silent.method("GET").send().message()["params"]["uri"],
        "silent://"
    );
}

#[test]
fn an_idle_session_expires_and_one_with_a_stream_does_not() {
    let sandbox = Sandbox::new();
    sandbox.configure("session_idle_timeout = 3");
    let server = sandbox.serve_http();
    let listening = server.open_session(server.post());
    let _stream = listening.method("GET").send();
    let idle = server.open_session(server.post());
    eventually("one session is left", || {
        server.get("/status").send().json()["sessions"] == 1
    });
    assert_eq!([&listening, &idle].map(|it| it.ping().status()), [200, 404]);
}

#[test]
fn a_silent_stateless_call_is_kept_alive() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let mut reply = server
        .stateless(
            "tools/call",
            json!({"name": "hold", "arguments": {"name": "a"}}),
        )
        .send();
    assert_eq!(reply.chunk().unwrap(), ": keep-alive\n\n");
    sandbox.write("work/a.go", "");
    assert_eq!(reply.message()["result"]["resultType"], "complete");
}
