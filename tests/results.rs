//! A plugin's result on its way to the client, whether it is passed on or written anew.

use serde_json::{Value, json};

use crate::support::plugins::{c_string, scripted};
use crate::support::{Client, Sandbox, assert_contains};

fn giving(results: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (number, result) in results.iter().enumerate() {
        let macros = [
            c_string("TOOL", format!("t{number}")),
            c_string("RESULT", result),
        ];
        let library = scripted(&macros.each_ref().map(String::as_str));
        sandbox.write(format!("plugins/test/libt{number}.so"), library);
    }
    sandbox
}

fn connect(sandbox: &Sandbox, revision: &str) -> Client {
    let mut command = sandbox.stdio_command(&["--type", "test"]);
    Client::connect_as(&mut command, revision, json!({}))
}

#[test]
fn every_transport_and_revision_gives_the_same_result() {
    let results = [
        "{\r\n \"content\": [\n{\"text\": \"a\\n\\\"长\\\\u\", \"type\": \"text\"}]\n}\n",
        r#"{"content": [{"type": "text", "text": "长\t\/"}], "isError": true}"#,
        r#"{"content": [{"type": "text", "text": "\ud83d\ude00"}], "isError": null}"#,
        r#"{"content": [{"type": "text", "text": "a", "annotations": {"audience": ["user"]}}]}"#,
        r#"{"content": [{"type": "text", "text": "a"}], "_meta": {"b": 1}}"#,
        r#"{"content": [{"type": "text", "text": "a"}], "structuredContent": [1]}"#,
    ];
    let sandbox = giving(&results);
    let server = sandbox.serve_http();
    let [mut old, mut new] = ["2025-11-25", "2026-07-28"].map(|it| connect(&sandbox, it));
    for (number, sent) in results.iter().enumerate() {
        let (tool, sent) = (
            format!("t{number}"),
            serde_json::from_str::<Value>(sent).unwrap(),
        );
        let post = |params| server.stateless("tools/call", params).send().result().0;
        let mut expected = post(json!({"name": tool, "_meta": {"progressToken": 1}}));
        assert_eq!(post(json!({"name": tool})), expected);
        assert_eq!(expected["content"], sent["content"]);
        assert_eq!(new.call(&tool, json!({})).0, expected);

        let fields = expected.as_object_mut().unwrap();
        assert_eq!(fields.remove("resultType").unwrap(), "complete");
        let mut meta = fields.remove("_meta").unwrap();
        let server = meta
            .as_object_mut()
            .unwrap()
            .remove("io.modelcontextprotocol/serverInfo");
        assert_eq!(server.unwrap()["name"], "bx-mcp");
        fields.extend((meta != json!({})).then(|| ("_meta".into(), meta)));
        // Before 2026-07-28 a structured result must be an object.
        if let Some(list) = fields.remove("structuredContent") {
            let blocks = expected["content"].as_array_mut().unwrap();
            blocks.insert(0, json!({"type": "text", "text": list.to_string()}));
        }
        assert_eq!(old.call(&tool, json!({})).0, expected);
    }
}

#[test]
fn text_that_no_client_could_read_is_not_passed_on() {
    let faults = [
        (
            r#"{"content": [{"type": "text", "text": "\ud83d"}]}"#,
            "not a JSON object",
        ),
        (
            "{\"content\": [{\"type\": \"text\", \"text\": \"a\nb\"}]}",
            "not a JSON object",
        ),
        (
            r#"{"content": [{"type": "text", "text": "\x"}]}"#,
            "not a JSON object",
        ),
        (
            r#"{"content": [{"type": "text", "text": "a"}]} {}"#,
            "not a JSON object",
        ),
        (
            r#"{"content": [{"type": "text", "text": 5}]}"#,
            "malformed content block",
        ),
        (r#"{"content": [["text", "a"]]}"#, "malformed content block"),
        (
            r#"[[{"type": "text", "text": "a"}], true]"#,
            "not a JSON object",
        ),
    ];
    let sandbox = giving(&faults.map(|(result, _)| result));
    let mut client = connect(&sandbox, "2025-11-25");
    for (number, (_, cause)) in faults.iter().enumerate() {
        assert_contains(client.call(&format!("t{number}"), json!({})).error(), cause);
    }
}

#[test]
fn a_call_with_unsound_metadata_is_refused() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    for (revision, cause) in [
        ("2031-01-01", "Unsupported"),
        ("2026-07-28", "clientCapabilities"),
    ] {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": revision});
        let params = json!({"name": "echo", "arguments": {"text": "a"}, "_meta": meta});
        assert_contains(
            &client.request("tools/call", params)["error"].to_string(),
            cause,
        );
    }
}

#[test]
fn an_argument_that_belongs_in_a_header_is_checked_against_it() {
    let sandbox = Sandbox::new();
    let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let manifest = json!({"tools": [{"name": "scripted", "inputSchema": schema}]});
    sandbox.write(
        "plugins/test/libscripted.so",
        scripted(&[&c_string("MANIFEST", manifest)]),
    );
    let server = sandbox.serve_http();
    let call = server.stateless(
        "tools/call",
        json!({"name": "scripted", "arguments": {"region": "north"}}),
    );
    call.send().assert_refusal(400, "Mcp-Param-Region");
    assert!(
        !call
            .header("Mcp-Param-Region", "north")
            .send()
            .result()
            .is_error()
    );
}

#[test]
fn a_stateless_call_that_lacks_a_capability_gets_400() {
    let sandbox = giving(&[
        r#"{"resultType": "input_required", "inputRequests": {"a": {"method": "roots/list"}}}"#,
    ]);
    let server = sandbox.serve_http();
    let call = server.stateless("tools/call", json!({"name": "t0"}));
    assert_eq!(
        call.send().assert_refusal(400, "roots")["error"]["code"],
        -32021
    );
}

#[test]
fn large_and_small_calls_share_a_worker_in_any_order() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let sizes = [1, 2 << 20, 3, 4, 8 << 10, 300 << 10, 5, 1 << 20, 6];
    let texts = sizes.map(|size| "长".repeat(size));
    let calls = texts
        .each_ref()
        .map(|text| client.start_call("echo", json!({"text": text})));
    for (call, text) in calls.into_iter().zip(&texts) {
        assert!(
            client.finish_call(call).text() == text,
            "a text of {} bytes",
            text.len()
        );
    }
}
