//! Streamable HTTP with and without sessions, legacy SSE, and bare POSTs.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::http::{Reply, STREAMABLE, Server};
use crate::support::plugins::answering;

#[test]
fn a_bare_post_is_served_as_plain_json() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    for target in ["/", "/mcp", "/mcp/"] {
        let mut reply = server
            .post()
            .to(target)
            .call("echo", json!({"text": "你好"}))
            .send();
        assert_eq!(reply.result().text(), "你好");
        assert_eq!(reply.header("mcp-session-id"), None);
    }
    for accept in ["*/*", "application/json", "text/event-stream;q=0, */*"] {
        let talkative = server
            .post()
            .header("Accept", accept)
            .call("narrate", json!({"steps": [1]}));
        assert!(!talkative.send().result().is_error());
    }
    let with_bom = "\u{feff}{\"jsonrpc\": \"2.0\", \"method\": \"notifications/initialized\"}\r\n";
    assert_eq!(server.post().body(with_bom).status(), 202);
    assert_eq!(
        server
            .post()
            .call("edition", json!(null))
            .send()
            .result()
            .text(),
        "EDITION-0000"
    );
    let batch = json!([{"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"jsonrpc": "2.0", "id": 2, "method": "ping"}]);
    assert_eq!(
        server.post().body(batch.to_string()).send().json()[1]["id"],
        2
    );
}

#[test]
fn what_is_no_message_gets_a_400_with_the_cause() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_http();
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{}{}}}"#,
        "[".repeat(9999),
        "]".repeat(9999)
    );
    for (body, cause) in [
        ("", "not valid JSON"),
        ("{", "not valid JSON"),
        ("7", "JSON object"),
        (&deep, "limit of 128"),
    ] {
        server.post().body(body).send().assert_refusal(400, cause);
    }
    server.get("/nothing").send().assert_refusal(404, "/mcp");
    server
        .post()
        .to("/sse")
        .ping()
        .send()
        .assert_refusal(405, "GET");
    server
        .get("/mcp")
        .send()
        .assert_refusal(405, "Mcp-Session-Id");
}

#[test]
fn a_session_lasts_until_it_is_deleted() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let session = server.open_session(server.post());
    assert_eq!(
        session
            .rpc("logging/setLevel", json!({"level": "error"}))
            .status(),
        200
    );
    let params =
        json!({"name": "narrate", "arguments": {"steps": [7]}, "_meta": {"progressToken": "p"}});
    let mut reply = session.rpc("tools/call", params).send();
    assert_eq!(reply.message()["params"]["progress"], 7.0);
    assert_eq!(reply.message()["params"]["level"], "error");
    assert_eq!(reply.message()["id"], 1);
    assert_eq!(reply.event(), None);
    assert_eq!(
        session
            .header("MCP-Protocol-Version", "1999-01-01")
            .ping()
            .status(),
        400
    );

    let mut stream = session.method("GET").send();
    assert_eq!(session.method("DELETE").status(), 200);
    assert_eq!(stream.event(), None);
    session
        .ping()
        .send()
        .assert_refusal(404, "initialize again");
}

#[test]
fn every_kind_of_client_hears_of_a_new_tool() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_http();
    let session = server.open_session(server.post());
    let mut replaced = session.method("GET").send();
    let mut streams = vec![session.method("GET").to("/mcp").send()];
    assert_eq!(replaced.event(), None);
    for target in ["/sse", "/"] {
        let (mut stream, endpoint) = server.open_legacy(target);
        assert_eq!(endpoint.initialize(json!({})).status(), 202);
        assert_eq!(stream.message()["result"]["serverInfo"]["name"], "bx-mcp");
        streams.push(stream);
    }
    let mut listening = server
        .stateless(
            "subscriptions/listen",
            json!({"notifications": {"toolsListChanged": true}}),
        )
        .send();
    assert_eq!(
        listening.message()["method"],
        "notifications/subscriptions/acknowledged"
    );
    streams.push(listening);
    let late = server.open_session(server.post());

    sandbox.write("plugins/test/libnew.so", answering("new", "here"));
    for stream in &mut streams {
        assert_eq!(
            stream.message()["method"],
            "notifications/tools/list_changed"
        );
    }
    assert_eq!(
        late.method("GET").send().message()["method"],
        "notifications/tools/list_changed"
    );
    assert_eq!(server.post().tool_names(), ["new"]);
}

#[test]
fn a_stateless_request_is_checked_against_its_headers() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let call = server.stateless("tools/call", json!({"name": "edition", "arguments": null}));
    let mut reply = call.send();
    assert_eq!(reply.result().0["resultType"], "complete");
    assert_eq!(reply.header("mcp-session-id"), None);
    call.header("Mcp-Name", "echo")
        .send()
        .assert_refusal(400, "Mcp-Name");
    call.without("MCP-Protocol-Version")
        .send()
        .assert_refusal(400, "MCP-Protocol-Version");
    for method in [
        "no/such",
        "initialize",
        "ping",
        "logging/setLevel",
        "resources/subscribe",
        "resources/unsubscribe",
    ] {
        let refusal = server
            .stateless(method, json!({}))
            .send()
            .assert_refusal(404, method);
        assert_eq!(
            (&refusal["id"], &refusal["error"]["code"]),
            (&json!(1), &json!(-32601))
        );
    }
    let handshake = server
        .post()
        .header("MCP-Protocol-Version", "2026-07-28")
        .initialize(json!({}));
    assert!(handshake.send().header("mcp-session-id").is_some());

    let params =
        json!({"name": "narrate", "arguments": {"steps": [7]}, "_meta": {"progressToken": "p"}});
    let talkative = server.stateless("tools/call", params);
    assert_eq!(talkative.send().message()["params"]["progress"], 7.0);
    assert!(!talkative.header("Accept", "*/*").send().result().is_error());
    let listen = server.stateless("subscriptions/listen", json!({"notifications": {}}));
    listen
        .header("Accept", "*/*")
        .send()
        .assert_refusal(406, "text/event-stream");
}

#[test]
fn the_endpoint_event_names_the_public_url() {
    let sandbox = Sandbox::new();
    let endpoint = |server: Server| server.get("/sse").send().event().unwrap().1;
    assert!(endpoint(sandbox.serve_http()).starts_with("/?session_id="));
    sandbox.configure("public_url = 'https://mcp.example.com/tools'");
    assert!(
        endpoint(sandbox.serve_http()).starts_with("https://mcp.example.com/tools/?session_id=")
    );
}

#[test]
fn hanging_up_cancels_a_call_that_has_no_streamable_session() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let hold = |name| json!({"name": "hold", "arguments": {"name": name}});
    let sockets = [
        server.stateless("tools/call", hold("stateless")).start(),
        server
            .post()
            .header("Accept", STREAMABLE)
            .rpc("tools/call", hold("bare"))
            .start(),
    ];
    let (stream, endpoint) = server.open_legacy("/sse");
    assert_eq!(endpoint.rpc("tools/call", hold("legacy")).status(), 202);
    let await_all = |state| {
        ["stateless", "bare", "legacy"]
            .map(|name| sandbox.wait_for_file(&format!("work/{name}.{state}")))
    };
    await_all("started");
    drop((sockets, stream));
    await_all("cancelled");
    assert_eq!(endpoint.ping().status(), 404);
}

#[test]
fn a_sessions_call_outlives_its_connection_until_it_is_cancelled() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let session = server.open_session(server.post());
    let mut socket = session.call("hold", json!({"name": "dropped"})).start();
    sandbox.wait_for_file("work/dropped.started");
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    // The server has seen the connection end once it closes its own side.
    std::io::copy(&mut socket, &mut std::io::sink()).unwrap();
    sandbox.write("work/dropped.go", "");
    assert!(server.log.wait_for("tool=\"hold\"").contains("outcome=ok"));

    // The log can have a call's line before its id is free again.
    let unwanted = json!({"name": "hold", "arguments": {"name": "unwanted"}});
    let socket = session.rpc_as(2, "tools/call", unwanted).start();
    sandbox.wait_for_file("work/unwanted.started");
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}});
    assert_eq!(session.body(cancel.to_string()).status(), 202);
    sandbox.wait_for_file("work/unwanted.cancelled");
    assert!(matches!(Reply::read(socket).status, 200 | 202));
}

#[test]
fn a_question_to_a_client_that_takes_no_stream_fails_at_once() {
    let sandbox = Sandbox::new();
    sandbox.install("conformance", "test");
    let server = sandbox.serve_http();
    let handshake = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}});
    let opened = server.post().rpc("initialize", handshake).send();
    let session = server
        .post()
        .header("Mcp-Session-Id", opened.header("mcp-session-id").unwrap());
    let result = session
        .call("test_elicitation", json!({"message": ""}))
        .send()
        .result();
    assert!(
        result.error().contains("must accept text/event-stream"),
        "{result:?}"
    );
}
