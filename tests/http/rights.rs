//! What one key's holder can reach of other sets, of other callers, and after a revocation.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::http::{Reply, Request, Server};
use crate::support::{Sandbox, assert_contains};

fn serve(sandbox: &Sandbox, sets: &str) -> Server {
    let mut command = sandbox.command(["start", "--type", sets, "--port", "0", "--late-tools"]);
    Server::start(command.env("MCP_REQUIRE_AUTH", "2"))
}

/// One request: with no session, in a session, and on 2026-07-28.
fn each_way(server: &Server, key: &str, method: &str, params: &Value) -> [Request; 3] {
    let anonymous = server.post().bearer(key);
    let mut stateless = server.stateless(method, params.clone()).bearer(key);
    if let Some(uri) = params["uri"].as_str() {
        stateless = stateless.header("Mcp-Name", uri);
    }
    let session = server.open_session(anonymous.clone());
    [
        anonymous.rpc(method, params.clone()),
        session.rpc(method, params.clone()),
        stateless,
    ]
    .map(|request| request.header("Accept", "application/json"))
}

#[test]
fn a_keys_sets_bind_prompts_resources_and_late_tools() {
    let sandbox = Sandbox::with_probe();
    sandbox.install("conformance", "test");
    let (narrow, wide) = (
        sandbox.add_key(&["narrow", "--type", "todo"]),
        sandbox.add_key(&["wide"]),
    );
    let server = serve(&sandbox, "test,todo");
    let completion = json!({
        "ref": {"type": "ref/prompt", "name": "test_prompt_with_arguments"},
        "argument": {"name": "arg1", "value": ""},
    });
    for (method, params, sign) in [
        ("prompts/list", json!({}), "test_simple_prompt"),
        (
            "prompts/get",
            json!({"name": "test_simple_prompt"}),
            "messages",
        ),
        ("resources/list", json!({}), "test://"),
        ("resources/templates/list", json!({}), "test://"),
        (
            "resources/read",
            json!({"uri": "test://static-text"}),
            "contents",
        ),
        (
            "resources/read",
            json!({"uri": "test://template/1/data"}),
            "contents",
        ),
        ("completion/complete", completion, "values"),
        (
            "tools/call",
            json!({"name": "bx_list_tools"}),
            "whereabouts",
        ),
        (
            "tools/call",
            json!({"name": "bx_call_tool", "arguments": {"name": "edition"}}),
            "EDITION",
        ),
    ] {
        for (key, may_see) in [(&wide, true), (&narrow, false)] {
            for request in each_way(&server, key, method, &params) {
                let reply = request.send().text();
                assert_eq!(reply.contains(sign), may_see, "{method} {params}: {reply}");
            }
        }
    }
}

#[test]
fn a_key_with_sets_comes_with_a_word_on_where_they_count() {
    let added = Sandbox::new().run(&["key", "add", "ci", "--type", "git"]);
    assert_contains(&added.stderr, "MCP_REQUIRE_AUTH=2");
    assert_eq!(added.success().lines().count(), 1);
}

#[test]
fn a_terminal_session_is_its_keys_alone() {
    let sandbox = Sandbox::new();
    let (ann, bob) = (sandbox.add_key(&["ann"]), sandbox.add_key(&["bob"]));
    let server = serve(&sandbox, "terminal");
    let start = json!({"name": "run_terminal_command", "arguments": {"command": "cat # of ann", "wait_ms": 0}});
    let started = server
        .stateless("tools/call", start)
        .bearer(&ann)
        .send()
        .result();
    let id = &started.structured()["session_id"];
    let assert_told = |key, params: Value, text| {
        for request in each_way(&server, key, "tools/call", &params) {
            assert_contains(&request.send().text(), text);
        }
    };
    assert_told(&bob, json!({"name": "list_sessions"}), "No sessions");
    for tool in ["read_process_output", "write_stdin", "kill_process"] {
        assert_told(
            &bob,
            json!({"name": tool, "arguments": {"session_id": id}}),
            "No session ",
        );
    }
    assert_told(&ann, json!({"name": "list_sessions"}), "of ann");
}

#[test]
fn request_state_is_good_only_for_its_caller() {
    let sandbox = Sandbox::new();
    sandbox.install("conformance", "test");
    let (ann, bob) = (sandbox.add_key(&["ann"]), sandbox.add_key(&["bob"]));
    let server = serve(&sandbox, "test");
    let mut params = json!({
        "name": "test_elicitation",
        "arguments": {"message": "Delete a?"},
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
        },
    });
    let head = server.stateless("tools/call", params.clone());
    let call = |key, params: &Value| {
        head.bearer(key)
            .rpc("tools/call", params.clone())
            .send()
            .json()
    };
    params["requestState"] = call(&ann, &params)["result"]["requestState"].take();
    params["inputResponses"] = json!({"account": {"action": "decline"}});
    assert_contains(
        &call(&bob, &params)["error"].to_string(),
        "another request or caller",
    );
    assert_contains(&call(&ann, &params)["result"].to_string(), "action=decline");
}

#[test]
fn a_stateless_request_borrows_no_sessions_rights() {
    let sandbox = Sandbox::new();
    let key = sandbox.add_key(&["ann"]);
    let server = serve(&sandbox, "test");
    let opened = server.post().bearer(&key).initialize(json!({})).send();
    let id = opened.header("mcp-session-id").unwrap();
    let list = server.stateless("tools/list", json!({}));
    let (by_url, by_header) = (
        list.to(&format!("/?session_id={id}")),
        list.header("Mcp-Session-Id", id),
    );
    assert_eq!(by_url.bearer(&key).status(), 200);
    for request in [by_url, by_header.without("MCP-Protocol-Version"), by_header] {
        request
            .send()
            .assert_refusal(401, "Authentication required");
    }
}

#[test]
fn a_revocation_overtakes_a_body_that_is_on_its_way() {
    let sandbox = Sandbox::new();
    let key = sandbox.add_key(&["ann"]);
    let server = serve(&sandbox, "test");
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
    let anonymous = server.post().bearer(&key);
    let uploads = [server.open_session(anonymous.clone()), anonymous].map(|request| {
        let mut socket = request
            .header("Content-Length", &body.len().to_string())
            .header("Expect", "100-continue")
            .start();
        // The server asks for the body once it has judged the head.
        let mut go_ahead = [0; 25];
        socket.read_exact(&mut go_ahead).unwrap();
        assert_eq!(&go_ahead, b"HTTP/1.1 100 Continue\r\n\r\n");
        socket
    });
    sandbox.run(&["key", "revoke", "ann"]).success();
    for mut socket in uploads.into_iter().rev() {
        socket.write_all(body.as_bytes()).unwrap();
        Reply::read(socket).assert_refusal(401, "revoked");
    }
}
