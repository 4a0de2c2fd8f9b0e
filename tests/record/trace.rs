//! `tests/interop/test_otlp.py` checks the exported spans against OpenTelemetry's own definitions.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::support::http::closed_port;
use crate::support::{Client, Sandbox, assert_contains, eventually};

const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";
const MOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/relay/mock.py");
const PYTHON_TOOL: &str = r#"
import json
TOOL_DEFINITION = {"name": "traced", "description": "Tells.", "inputSchema": {"type": "object"}}
def handle(req_id, arguments, trace_context):
    return {"result": {"content": [{"type": "text", "text": json.dumps(trace_context)}]}}
"#;

/// What a Python file and a mounted server are told, when a client sends this `_meta`.
fn told(settings: &str, meta: &Value) -> ([Value; 2], Client) {
    let sandbox = Sandbox::new();
    sandbox.configure(settings);
    sandbox.write("plugins/test/traced.py", PYTHON_TOOL);
    let arguments = json!([MOCK, "stdio", "2025-11-25", sandbox.path("work")]);
    let entry = json!({"command": "python3", "args": arguments});
    sandbox.write("plugins/test/mock.mcp.json", entry.to_string());
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("both are served", || {
        let names = client.tool_names();
        ["traced", "echo"]
            .iter()
            .all(|it| names.contains(&it.to_string()))
    });
    client.meta = meta.clone();
    let [python, mut server]: [Value; 2] = ["traced", "echo"]
        .map(|tool| serde_json::from_str(client.call(tool, json!({})).text()).unwrap());
    assert!(client.close().success());
    ([python, server["_meta"].take()], client)
}

#[test]
fn trace_context_reaches_plugins_and_an_exported_span_becomes_their_parent() {
    let meta = json!({"traceparent": PARENT, "tracestate": "a=1", "baggage": "team=red"});
    assert_eq!(told("", &meta).0, [meta.clone(), meta.clone()]);

    // A collector that is down costs the calls nothing.
    let collector = closed_port(Ipv4Addr::LOCALHOST, 0);
    let settings = format!(
        "otlp_endpoint = \"http://{}\"",
        collector.local_addr().unwrap()
    );
    let (contexts, client) = told(&settings, &meta);
    for context in contexts {
        let parent = context["traceparent"].as_str().unwrap();
        assert_eq!((&parent[..36], &parent[52..]), (&PARENT[..36], "-01"));
        assert_ne!(parent, PARENT);
        assert_eq!(
            [&context["tracestate"], &context["baggage"]],
            ["a=1", "team=red"]
        );
    }
    assert_contains(&client.log.wait_for("cannot export spans"), "refused");
}
