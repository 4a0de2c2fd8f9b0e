//! One client uses each feature of the mock.

use std::fs;

use serde_json::json;

use super::{Mounted, NEW, OLD, json_in};
use crate::support::{Client, assert_contains, eventually};

macro_rules! pairings {
    ($($name:ident: $transport:literal, $server:expr, $client:expr;)*) => {$(
        #[test]
        fn $name() {
            everything_passes(&Mounted::new($transport, $server), $client);
        }
    )*};
}

pairings! {
    stdio_of_2024_11_05_to_an_old_client: "stdio", "2024-11-05", OLD;
    stdio_of_2025_03_26_to_a_new_client: "stdio", "2025-03-26", NEW;
    stdio_of_2025_11_25_to_a_new_client: "stdio", OLD, NEW;
    stdio_of_2026_07_28_to_an_old_client: "stdio", NEW, "2025-06-18";
    stdio_of_2026_07_28_to_a_new_client: "stdio", NEW, NEW;
    http_of_2025_06_18_to_an_old_client: "http", "2025-06-18", OLD;
    http_of_2025_11_25_to_a_new_client: "http", OLD, NEW;
    http_of_2026_07_28_to_an_old_client: "http", NEW, OLD;
    http_of_2026_07_28_to_a_new_client: "http", NEW, NEW;
    sse_of_2024_11_05_to_an_old_client: "sse", "2024-11-05", "2024-11-05";
    sse_of_2025_11_25_to_a_new_client: "sse", OLD, NEW;
}

fn everything_passes(mock: &Mounted, revision: &str) {
    let capabilities = json!({"elicitation": {}, "sampling": {}, "roots": {}});
    let (client, is_new) = (&mut mock.client(revision, capabilities), revision == NEW);
    tools_pass(client);
    prompts_and_resources_pass(client, is_new);
    progress_and_logs_pass(client, is_new);
    questions_pass(mock, client, is_new);
    changes_pass(mock, client, is_new);
    let id = client.start_call("hold", json!({"hold": "call"}));
    mock.wait_for("started-call");
    client.cancel(id);
    mock.wait_for("cancelled-call");
}

fn tools_pass(client: &mut Client) {
    let names = "ask echo fail grow hold odd_name_208bf5e1 raw remote_ref roots talk touch typed";
    assert_eq!(client.tool_names().join(" "), names);
    let listed = client.request("tools/list", json!({}))["result"]["tools"][11].take();
    assert_eq!(listed["x-vendor"], 1);
    assert_eq!(
        listed["inputSchema"]["properties"]["count"]["$ref"],
        "#/definitions/count"
    );

    let params = json!({"name": "odd_name_208bf5e1", "arguments": {"a": "读取"}, "_meta": {"traceparent": "t"}});
    let received = json_in(&client.request("tools/call", params)["result"]);
    assert_eq!(received["name"], "odd name");
    assert_eq!(received["arguments"], json!({"a": "读取"}));
    assert_eq!(received["_meta"]["traceparent"], "t");

    // The arguments are repaired and checked, and the result is passed although it breaks its schema.
    let result = client.call("typed", json!({"count": "2", "at": "no uri"}));
    assert_eq!(json_in(&result.0), json!({"count": 2, "at": "no uri"}));
    assert_eq!(result.structured(), &json!({"n": "not a number"}));
    assert_contains(client.call("typed", json!({"count": 0})).error(), "count");
    let result = client.call("remote_ref", json!({"a": 1}));
    assert_eq!(json_in(&result.0)["arguments"], json!({"a": 1}));

    let sent = json!({"content": [{"type": "hologram", "depth": 3}], "error": {"message": "data"}, "_meta": {"k": 1}});
    let result = client.call("raw", json!({"result": sent})).0;
    assert_eq!(
        (&result["content"], &result["error"]),
        (&sent["content"], &sent["error"])
    );
    assert_eq!(result["_meta"]["k"], 1);
    let result = client.call("raw", json!({"result": {"structuredContent": {"a": 1}}}));
    assert_eq!(result.text(), r#"{"a":1}"#);

    let error = json!({"code": -32603, "message": "Out of ink", "data": {"colour": "red"}});
    let reply = client.request("tools/call", json!({"name": "fail", "arguments": error}));
    assert_eq!(reply["error"], error);
}

fn prompts_and_resources_pass(client: &mut Client, is_new: bool) {
    let prompt = client.request(
        "prompts/get",
        json!({"name": "greet", "arguments": {"who": "Ann"}}),
    );
    assert_eq!(
        prompt["result"]["messages"][0]["content"]["text"],
        r#"{"who": "Ann"}"#
    );
    let resources = client.request("resources/list", json!({}));
    assert_eq!(
        resources["result"]["resources"],
        json!([{"uri": "mock://note", "name": "mock://note"}])
    );
    for uri in ["mock://note", "mock://item/4?q=a", "mock://unlisted"] {
        let read = client.request("resources/read", json!({"uri": uri}));
        assert_eq!(
            read["result"]["contents"],
            json!([{"uri": uri, "text": "constant"}])
        );
    }
    let error = client.request("resources/read", json!({"uri": "mock://missing"}))["error"].take();
    assert_eq!(error["message"], "No such note");
    assert!(!is_new || error["code"] == -32602, "{error}");

    for reference in [
        json!({"type": "ref/prompt", "name": "greet"}),
        json!({"type": "ref/resource", "uri": "mock://item/{id}{?q}"}),
    ] {
        let params = json!({"ref": reference, "argument": {"name": "who", "value": "A"}, "context": {"arguments": {"x": "B"}}});
        let completion =
            client.request("completion/complete", params)["result"]["completion"].take();
        assert_eq!(
            completion,
            json!({"values": ["A", "B"], "total": 500, "hasMore": true})
        );
    }
}

fn progress_and_logs_pass(client: &mut Client, is_new: bool) {
    let mut meta = json!({"progressToken": "mine"});
    match is_new {
        true => meta["io.modelcontextprotocol/logLevel"] = "debug".into(),
        false => _ = client.request("logging/setLevel", json!({"level": "debug"})),
    }
    client.unclaimed.clear();
    client.request("tools/call", json!({"name": "talk", "_meta": meta}));
    client.unclaimed.retain(|it| it["params"].is_object());
    let heard = Vec::from_iter(client.unclaimed.drain(..).map(|mut it| it["params"].take()));
    let mut expected =
        Vec::from_iter((1..=20).map(|it| json!({"progressToken": "mine", "progress": it})));
    expected.push(json!({"level": "debug", "logger": "mock", "data": "detail"}));
    expected.push(json!({"level": "warning", "logger": "db", "data": {"rows": 2}}));
    assert_eq!(heard, expected);
}

fn questions_pass(mock: &Mounted, client: &mut Client, is_new: bool) {
    let schema = json!({"type": "object", "properties": {}, "x-vendor": 1});
    for (method, params, answer) in [
        (
            "elicitation/create",
            json!({"message": "Sure?", "requestedSchema": schema}),
            json!({"action": "accept", "content": {"a": 1}}),
        ),
        (
            "sampling/createMessage",
            json!({"messages": [], "maxTokens": 9}),
            json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hi"}}),
        ),
        (
            "roots/list",
            json!({}),
            json!({"roots": [{"uri": "file:///project"}]}),
        ),
    ] {
        let question = json!({"method": method, "params": params});
        let mut call = json!({"name": "ask", "arguments": {"question": question}});
        let mut id = client.send("tools/call", call.clone());
        if is_new {
            let result = client.response(id)["result"].take();
            let (key, asked) = result["inputRequests"]
                .as_object()
                .unwrap()
                .iter()
                .next()
                .unwrap();
            assert_eq!(asked, &question);
            call["inputResponses"] = json!({key: answer});
            call["requestState"] = result["requestState"].clone();
            id = client.send("tools/call", call);
        } else {
            let asked = client.message(method);
            assert_eq!(asked.get("params").unwrap_or(&json!({})), &params);
            client.send_line(
                json!({"jsonrpc": "2.0", "id": asked["id"], "result": answer}).to_string(),
            );
        }
        assert_eq!(json_in(&client.finish_call(id).0)["result"], answer);
    }
    // A server that asks in mid-call does not expect the call again.
    let runs = fs::read(mock.sandbox.path("work/runs")).unwrap().len();
    assert_eq!(runs, if mock.revision == NEW { 6 } else { 3 });
}

fn changes_pass(mock: &Mounted, client: &mut Client, is_new: bool) {
    let uri = json!({"uri": "mock://note"});
    let listen = is_new.then(|| {
        let filter = json!({"toolsListChanged": true, "resourceSubscriptions": [uri["uri"]]});
        let id = client.send("subscriptions/listen", json!({"notifications": filter}));
        client.message("notifications/subscriptions/acknowledged");
        id
    });
    if !is_new {
        assert_eq!(
            client.request("resources/subscribe", uri.clone())["result"],
            json!({})
        );
    }
    // The note always reads the same, so polling it would find no change.
    client.call("touch", uri.clone());
    let update = client.message("notifications/resources/updated");
    assert_eq!(update["params"]["uri"], uri["uri"]);

    client.call("grow", json!({}));
    client.message("notifications/tools/list_changed");
    eventually("the new tool is listed", || {
        client.tool_names().contains(&"grown".into())
    });
    assert_eq!(json_in(&client.call("grown", json!({})).0)["name"], "grown");

    match listen {
        Some(id) => client.cancel(id),
        None => _ = client.request("resources/unsubscribe", uri),
    }
    mock.wait_for("cancelled-note");
}

#[test]
fn a_tool_that_is_left_out_is_named_in_the_log() {
    let mock = Mounted::new("stdio", OLD);
    let client = mock.client(OLD, json!({}));
    assert_contains(&client.log.wait_for("`broken`"), "expected a string");
    client.log.wait_for("it lists `echo` twice");
}

#[test]
fn results_add_up_past_the_limit_of_one_message() {
    let mock = Mounted::new("stdio", OLD);
    let mut client = mock.client(OLD, json!({}));
    let text = "x".repeat(6 << 20);
    let result = json!({"result": {"content": [{"type": "text", "text": text}]}});
    for _ in 0..3 {
        assert!(client.call("raw", result.clone()).text() == text);
    }
    // The mock escapes each of these characters, which makes its answer three times as long.
    let text = "é".repeat(3 << 20);
    let result = client.call(
        "raw",
        json!({"result": {"content": [{"type": "text", "text": text}]}}),
    );
    assert_contains(result.error(), "over 16 MiB");
    eventually("the server is back", || {
        !client.call("echo", json!({})).is_error()
    });
}

#[test]
fn a_remote_server_that_stops_listening_still_answers_the_calls_that_it_has() {
    let mock = Mounted::new("http", OLD);
    let mut client = mock.client(OLD, json!({}));
    let id = client.start_call("hold", json!({"hold": "call"}));
    mock.wait_for("started-call");
    client.call("echo", json!({"stop_listening": true})).text();
    assert_contains(client.call("echo", json!({})).error(), "cannot connect");
    mock.create("release-call");
    assert_eq!(json_in(&client.finish_call(id).0)["name"], "hold");
}

#[test]
fn a_call_fails_when_its_remote_server_dies() {
    for (transport, revision) in [("http", OLD), ("http", NEW), ("sse", OLD)] {
        let mut mock = Mounted::new(transport, revision);
        let mut client = mock.client(OLD, json!({}));
        let id = client.start_call("hold", json!({"hold": "call"}));
        mock.wait_for("started-call");
        mock.remote.as_mut().unwrap().kill().unwrap();
        let result = client.finish_call(id);
        assert_contains(result.error(), "The plugin mock failed in hold");
        assert!(!result.error().contains("timed out"), "{result:?}");
    }
}
