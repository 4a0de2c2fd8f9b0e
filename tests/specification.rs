//! Rules of the specification that differ between revisions, and the settings that follow them.

use serde_json::{Value, json};

use crate::support::http::{STREAMABLE, Server};
use crate::support::plugins::{c_string, scripted};
use crate::support::{Client, Sandbox, assert_contains};

const NEWEST: &str = "2026-07-28";

fn connect(sandbox: &Sandbox, revision: &str, capabilities: Value) -> Client {
    Client::connect_as(
        &mut sandbox.stdio_command(&["--type", "test"]),
        revision,
        capabilities,
    )
}

/// Has a tool that always asks this question.
fn sandbox_asking(method: &str, params: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    let result = json!({"resultType": "input_required", "inputRequests": {"a": {"method": method, "params": params}}});
    sandbox.write(
        "plugins/test/libasking.so",
        scripted(&[&c_string("RESULT", result)]),
    );
    sandbox
}

#[test]
fn a_url_elicitation_has_an_id_only_on_2025_11_25() {
    let question = json!({"mode": "url", "message": "Sign in", "url": "https://example.com/"});
    let sandbox = sandbox_asking("elicitation/create", question);
    let capabilities = json!({"elicitation": {"url": {}}});
    let mut client = connect(&sandbox, "2025-11-25", capabilities.clone());
    client.start_call("scripted", json!({}));
    assert!(client.message("elicitation/create")["params"]["elicitationId"].is_string());
    let asked = connect(&sandbox, NEWEST, capabilities)
        .call("scripted", json!({}))
        .0;
    let params = &asked["inputRequests"]["a"]["params"];
    assert_eq!(
        (params.get("elicitationId"), &params["mode"]),
        (None, &json!("url"))
    );
}

#[test]
fn sampling_with_tools_or_context_needs_that_capability() {
    for (key, value, part) in [
        ("tools", json!([]), "tools"),
        ("toolChoice", json!({"mode": "auto"}), "tools"),
        ("includeContext", json!("thisServer"), "context"),
    ] {
        let sandbox = sandbox_asking(
            "sampling/createMessage",
            json!({"messages": [], "maxTokens": 1, key: value}),
        );
        let lacking = connect(&sandbox, NEWEST, json!({"sampling": {}}))
            .request("tools/call", json!({"name": "scripted"}));
        assert_eq!(
            lacking["error"]["data"]["requiredCapabilities"],
            json!({"sampling": {part: {}}})
        );
        let result =
            connect(&sandbox, "2025-11-25", json!({"sampling": {}})).call("scripted", json!({}));
        assert_contains(result.error(), &format!("sampling.{part}"));
        let result =
            connect(&sandbox, NEWEST, json!({"sampling": {part: {}}})).call("scripted", json!({}));
        assert_eq!(result.0["resultType"], "input_required");
    }
}

#[test]
fn each_result_names_the_server_only_on_2026_07_28() {
    let sandbox = Sandbox::with_probe();
    for (revision, name) in [(NEWEST, json!("bx-mcp")), ("2025-11-25", Value::Null)] {
        let mut client = connect(&sandbox, revision, json!({}));
        for (method, params) in [
            ("tools/list", json!({})),
            ("tools/call", json!({"name": "edition"})),
            ("tools/call", json!({"name": "whereabouts"})),
            ("tools/call", json!({"name": "echo"})),
        ] {
            let result = &client.request(method, params)["result"];
            assert_eq!(
                result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], name,
                "{result}"
            );
        }
    }
}

#[test]
fn a_bad_cursor_and_a_bad_log_level_are_invalid_parameters() {
    let sandbox = Sandbox::with_probe();
    let mut client = connect(&sandbox, "2025-11-25", json!({}));
    for list in ["tools", "prompts", "resources", "resources/templates"] {
        let mut code = |cursor| {
            client.request(&format!("{list}/list"), json!({"cursor": cursor}))["error"]["code"]
                .take()
        };
        assert_eq!(
            [json!("x"), json!(7), json!(""), json!(null)].map(&mut code),
            [json!(-32602), json!(-32602), Value::Null, Value::Null]
        );
    }
    assert_eq!(
        client.request("logging/setLevel", json!({"level": "loud"}))["error"]["code"],
        -32602
    );
    let mut client = connect(&sandbox, NEWEST, json!({}));
    client.meta["io.modelcontextprotocol/logLevel"] = "loud".into();
    assert_eq!(
        client.request("tools/call", json!({"name": "edition"}))["error"]["code"],
        -32602
    );
}

#[test]
fn a_malformed_handshake_opens_no_session() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_http();
    let handshake = server.post().rpc("initialize", json!({"capabilities": 7}));
    assert_eq!(handshake.send().json()["error"]["code"], -32602);
    assert_eq!(server.get("/status").send().json()["sessions"], 0);
}

#[test]
fn errors_have_the_id_and_the_code_that_the_revision_allows() {
    let sandbox = Sandbox::with_probe();
    let mut client = connect(&sandbox, NEWEST, json!({}));
    client.tool_names();
    client.send_line("{oops");
    assert_eq!(client.receive(|_| true).get("id"), None);

    let server = sandbox.serve_http();
    for (revision, id, code) in [
        ("2025-06-18", Some(&Value::Null), -32001),
        ("2025-11-25", None, -32001),
        (NEWEST, None, -31001),
    ] {
        let post = server.post().header("MCP-Protocol-Version", revision);
        assert_eq!(post.body("{").send().json().get("id"), id);
        let denied = post
            .header("Origin", "https://example.com")
            .ping()
            .send()
            .json();
        assert_eq!(
            (denied.get("id"), &denied["error"]["code"]),
            (id, &json!(code))
        );
    }
}

#[test]
fn a_calls_stream_is_primed_and_can_be_resumed_on_2025_11_25() {
    let sandbox = Sandbox::new();
    sandbox.install("conformance", "test");
    let server = sandbox.serve_http();
    let ask_on = |revision: &str| {
        let handshake = json!({"protocolVersion": revision, "capabilities": {"elicitation": {}}});
        let opened = server.post().rpc("initialize", handshake).send();
        let session = server
            .post()
            .header("Accept", STREAMABLE)
            .header("Mcp-Session-Id", opened.header("mcp-session-id").unwrap());
        (
            session
                .call("test_elicitation", json!({"message": ""}))
                .send(),
            session,
        )
    };
    assert!(
        ask_on("2025-06-18")
            .0
            .chunk()
            .unwrap()
            .starts_with("event: message")
    );

    let (mut stream, session) = ask_on("2025-11-25");
    let priming = stream.chunk().unwrap();
    let id = priming
        .strip_prefix("id: ")
        .unwrap()
        .strip_suffix("\ndata:\n\n")
        .unwrap();
    let answer =
        json!({"jsonrpc": "2.0", "id": stream.message()["id"], "result": {"action": "decline"}});
    drop(stream);
    let resume = session.method("GET").header("Last-Event-ID", id);
    let mut resumed = resume.send();
    assert_eq!(session.body(answer.to_string()).status(), 202);
    assert_contains(&resumed.message()["result"].to_string(), "decline");
    assert_eq!(resumed.event(), None);

    // The server cannot know whether the reply arrived, until the client names the reply's own id.
    let mut again = resume.send();
    again.chunk();
    let reply = again.chunk().unwrap();
    assert_contains(&reply, "decline");
    assert_eq!(again.event(), None);
    let last_id = reply.lines().find_map(|it| it.strip_prefix("id: "));
    let after_reply = session
        .method("GET")
        .header("Last-Event-ID", last_id.unwrap());
    assert_eq!(after_reply.status(), 204);
    assert_eq!(
        session
            .method("GET")
            .header("Last-Event-ID", "call-99")
            .status(),
        204
    );
}

#[test]
fn with_strict_auth_only_the_authorization_header_proves_anything() {
    let sandbox = Sandbox::new();
    sandbox.configure("strict_auth = true\nrequire_auth = 1");
    let key = sandbox.add_key(&["ann"]);
    let server = Server::start(&mut sandbox.http_command());
    assert_eq!(
        server
            .post()
            .to(&format!("/?api_key={key}"))
            .ping()
            .status(),
        401
    );
    assert_eq!(
        server.post().initialize(json!({"api_key": key})).status(),
        401
    );
    assert_eq!(server.get("/sse").status(), 401);
    let session = server.open_session(server.post().bearer(&key));
    for request in [
        session.ping(),
        session.method("GET"),
        session.method("DELETE"),
    ] {
        assert_eq!(
            [request.status(), request.bearer(&key).status()],
            [401, 200]
        );
    }
}

#[test]
fn a_stdio_client_may_name_the_work_dir_if_the_user_allows_it() {
    let sandbox = Sandbox::new();
    for folder in ["work", "项目 a", "b"] {
        sandbox.write(format!("{folder}/name.txt"), format!("in {folder}"));
    }
    let read = json!({"path": "name.txt"});
    let read_with = |flags: &[&str]| {
        let mut command = sandbox.stdio_command(flags);
        Client::connect(command.env("CLAUDE_PROJECT_DIR", sandbox.path("b")))
            .call("read_file", read.clone())
    };
    assert_contains(read_with(&[]).text(), "in work");
    sandbox.configure("work_dir_from_client = true");
    assert_contains(read_with(&[]).text(), "in b");
    assert_contains(read_with(&["--work-dir", "."]).text(), "in work");

    let mut client = Client::connect_as(
        &mut sandbox.stdio_command(&[]),
        "2025-11-25",
        json!({"roots": {}}),
    );
    for (folder, expected) in [
        ("absent", "is not a folder"),
        ("项目 a", "in 项目 a"),
        ("b", "in b"),
    ] {
        client.notify("notifications/roots/list_changed", json!({}));
        let call = client.start_call("read_file", read.clone());
        let roots =
            json!([{"uri": url::Url::from_file_path(sandbox.path(folder)).unwrap().as_str()}]);
        let id = client.message("roots/list")["id"].take();
        client
            .send_line(json!({"jsonrpc": "2.0", "id": id, "result": {"roots": roots}}).to_string());
        assert_contains(&client.finish_call(call).0.to_string(), expected);
    }
    assert_contains(client.call("read_file", read).text(), "in b");
}
