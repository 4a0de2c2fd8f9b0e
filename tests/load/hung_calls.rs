//! A plugin whose calls never return holds up no other plugin.

use serde_json::{Value, json};

use super::{call, health, sandbox_with_frozen_plugin};
use crate::support::plugins::answering;
use crate::support::{Client, assert_contains, eventually};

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
