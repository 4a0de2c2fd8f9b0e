//! The protocol's limits on how many of a thing there may be.

use serde_json::{Value, json};

use crate::support::plugins::{c_string, scripted};
use crate::support::{Client, Sandbox, assert_contains, eventually};

#[test]
fn a_flood_of_calls_is_bounded_and_ping_and_cancellation_get_through() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let calls: Vec<_> = (0..16_385)
        .map(|number| client.start_call("hold", json!({"name": number.to_string()})))
        .collect();
    assert_contains(
        client.response(calls[16_384])["error"]["message"]
            .as_str()
            .unwrap(),
        "limit is 16384",
    );
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
    let started = || sandbox.path("work").read_dir().unwrap().count();
    eventually("256 calls run", || started() == 256);

    client.cancel(calls[256]);
    client.cancel(calls[0]);
    sandbox.wait_for_file("work/0.cancelled");
    sandbox.wait_for_file("work/257.started");
    assert_eq!(started(), 258);
}

#[test]
fn a_request_holds_250000_values_even_as_text() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let arguments = json!({"text": vec![0; 250_000]});
    for (arguments, cause) in [
        (arguments.to_string().into(), "an object `arguments`"),
        (arguments, "250000 JSON values"),
    ] {
        let refusal = client.request(
            "tools/call",
            json!({"name": "echo", "arguments": arguments}),
        );
        assert_contains(&refusal["error"].to_string(), cause);
    }
    let commas = ",".repeat(300_000);
    assert!(client.call("echo", json!({"text": commas})).text() == commas);
}

#[test]
fn the_calls_of_a_batch_share_that_limit() {
    let sandbox = Sandbox::with_probe();
    let mut client = Client::spawn(&mut sandbox.stdio_command(&["--type", "test"]));
    let params =
        json!({"name": "nothing", "arguments": json!({"a": vec![0; 150_000]}).to_string()});
    let calls = [1, 2]
        .map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}));
    client.send_line(json!(calls).to_string());
    let replies = client.receive(|_| true);
    assert_contains(&replies[0]["error"].to_string(), "Unknown tool");
    assert_contains(&replies[1]["error"].to_string(), "an object `arguments`");
}

#[test]
fn text_that_was_cut_inside_a_surrogate_pair_is_served() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let params = r#"{"name": "echo", "arguments": {"text": "a\ud83d"}}"#;
    client.send_line(format!(
        r#"{{"jsonrpc": "2.0", "id": 99, "method": "tools/call", "params": {params}}}"#
    ));
    assert_eq!(client.finish_call(99).text(), "a\u{fffd}");
}

#[test]
fn a_batch_holds_256_messages() {
    let sandbox = Sandbox::new();
    let mut client = Client::spawn(&mut sandbox.stdio_command(&["--type", "test"]));
    let [full, over] = [256, 257].map(|count| {
        let pings = (0..count).map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"}));
        client.send_line(Value::from_iter(pings).to_string());
        client.receive(|_| true)
    });
    assert_eq!(full.as_array().unwrap().len(), 256);
    assert_contains(&over["error"].to_string(), "256 messages");
}

#[test]
fn a_batch_is_refused_if_a_request_in_it_names_a_revision_without_batches() {
    let sandbox = Sandbox::new();
    let mut client = Client::spawn(&mut sandbox.stdio_command(&["--type", "test"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let list =
        |id, params| json!({"jsonrpc": "2.0", "id": id, "method": "tools/list", "params": params});
    client.send_line(json!([list(1, json!({})), list(2, json!({"_meta": meta}))]).to_string());
    let refusal = client.receive(|_| true);
    assert_eq!(refusal["error"]["code"], -32600);
    assert_eq!(refusal.get("id"), None);
}

#[test]
fn a_session_has_100_subscriptions() {
    let sandbox = Sandbox::new();
    sandbox.install("conformance", "test");
    let mut client = sandbox.serve(&["--type", "test"]);
    let mut subscribe = |number: usize| {
        let uri = format!("test://template/{number}/data");
        client.request("resources/subscribe", json!({"uri": uri}))
    };
    for number in 0..100 {
        assert_eq!(subscribe(number)["result"], json!({}));
    }
    assert_contains(&subscribe(100)["error"].to_string(), "100 subscriptions");
}

#[test]
fn a_plugin_has_32_rounds_of_questions() {
    let sandbox = Sandbox::new();
    let question =
        json!({"resultType": "input_required", "inputRequests": {"a": {"method": "roots/list"}}});
    let asking = scripted(&[&c_string("RESULT", question)]);
    sandbox.write("plugins/test/libasking.so", asking);
    let mut command = sandbox.stdio_command(&["--type", "test"]);
    let mut client = Client::connect_as(&mut command, "2025-11-25", json!({"roots": {}}));
    let call = client.start_call("scripted", json!({}));
    for _ in 0..32 {
        let id = client.message("roots/list")["id"].take();
        client.send_line(json!({"jsonrpc": "2.0", "id": id, "result": {"roots": []}}).to_string());
    }
    assert_contains(client.finish_call(call).error(), "32 times");
}
