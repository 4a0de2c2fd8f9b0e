//! API keys: their file, their rights and their end.

mod restrictions;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::thread;

use serde_json::{Value, json};

use crate::support::http::{Reply, Server};
use crate::support::plugins::answering;
use crate::support::{Finished, Sandbox, assert_contains};

const FILE: &str = "home/.local/share/bx-mcp/keys.json";

fn serve(sandbox: &Sandbox, mode: &str) -> Server {
    let mut command = sandbox.command(["start", "--type", "test,todo", "--port", "0"]);
    Server::start(command.env("MCP_REQUIRE_AUTH", mode))
}

fn names(sandbox: &Sandbox) -> Vec<String> {
    let keys: Vec<Value> =
        serde_json::from_str(&sandbox.run(&["key", "list", "--json"]).success()).unwrap();
    keys.iter()
        .map(|key| key["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_key_is_shown_once_and_stored_as_a_hash() {
    let sandbox = Sandbox::new();
    let key = sandbox.add_key(&["小明", "--type", "Git,todo"]);
    let stored = fs::read_to_string(sandbox.path(FILE)).unwrap();
    assert!(key.len() > 40 && !stored.contains(&key[4..]));
    assert_contains(&stored, "\"version\": 1");
    assert_eq!(
        sandbox.path(FILE).metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_contains(&sandbox.run(&["key", "list"]).success(), "git,todo");

    for (arguments, cause) in [
        (&["key", "add", "小明"][..], "already exists"),
        (&["key", "add", "a\nb"], "control character"),
        (&["key", "add", &"名".repeat(65)], "1 to 64 characters"),
        (&["key", "add", "Local"], "choose another"),
        (&["key", "add", "b", "--type", "gti"], "unknown type `gti`"),
        (&["key", "revoke", "nobody"], "no key is named nobody"),
        (&["key", "revoke", &key], "no key is named that"),
    ] {
        assert_contains(&sandbox.run(arguments).failure(), cause);
    }
    assert_eq!(names(&sandbox), ["小明"]);
}

#[test]
fn the_file_survives_commands_that_race_and_are_killed() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("{FILE}.new"), "what a killed command left");
    thread::scope(|scope| {
        for number in 0..16 {
            let sandbox = &sandbox;
            scope.spawn(move || {
                let mut doomed = sandbox
                    .command(["key", "add", &format!("doomed{number}")])
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap();
                sandbox.add_key(&[&format!("kept{number}")]);
                doomed.kill().unwrap();
                doomed.wait().unwrap();
            });
        }
    });
    assert_eq!(
        names(&sandbox)
            .iter()
            .filter(|name| name.starts_with("kept"))
            .count(),
        16
    );
}

#[test]
fn a_file_that_cannot_be_read_lets_nobody_in_and_is_left_alone() {
    let sandbox = Sandbox::new();
    let key = sandbox.add_key(&["ann"]);
    let (server, whole) = (serve(&sandbox, "1"), fs::read(sandbox.path(FILE)).unwrap());
    for (text, cause) in [
        ("{", "damaged"),
        (r#"{"version": 3, "keys": {}}"#, "version 3"),
        (
            &String::from_utf8_lossy(&whole).replace("\"sets\"", "\"set\""),
            "missing field `sets`",
        ),
    ] {
        sandbox.write(FILE, text);
        assert_eq!(server.post().bearer(&key).ping().status(), 401);
        assert_contains(&sandbox.run(&["key", "add", "bob"]).failure(), cause);
        assert_contains(&Finished::of(&mut sandbox.http_command()).failure(), cause);
        assert_eq!(fs::read_to_string(sandbox.path(FILE)).unwrap(), text);
    }
    sandbox.write(FILE, whole);
    assert_eq!(server.post().bearer(&key).ping().status(), 200);
}

#[test]
fn a_token_may_come_in_three_ways_and_reaches_no_log_or_worker() {
    let sandbox = Sandbox::with_probe();
    let server = Server::start(
        sandbox
            .http_command()
            .env("MCP_REQUIRE_AUTH", "1")
            .env("MCP_LOG_LEVEL", "NOTSET"),
    );
    let key = sandbox.add_key(&["ann"]);
    assert_eq!(
        server
            .post()
            .header("Authorization", &format!("bearer  {key}"))
            .caller(),
        "ann"
    );

    let opened = server.post().initialize(json!({"api_key": key})).send();
    assert_eq!(
        server
            .post()
            .header("Mcp-Session-Id", opened.header("mcp-session-id").unwrap())
            .caller(),
        "ann"
    );
    let meta = json!({"io.modelcontextprotocol/clientInfo": {"name": "c", "version": "1", "api_key": key}});
    assert_eq!(
        server
            .stateless("tools/list", json!({"_meta": meta}))
            .status(),
        200
    );

    for (target, client) in [
        (format!("/sse?api_key={key}"), json!({})),
        ("/sse".into(), json!({"api_key": key})),
    ] {
        let (mut stream, endpoint) = server.open_legacy(&target);
        endpoint.initialize(client).send();
        assert!(stream.message()["result"].is_object());
        endpoint.call("whereabouts", json!({})).send();
        let seen = stream.message();
        assert_eq!(seen["result"]["structuredContent"]["caller"], "ann");
        assert!(!seen.to_string().contains(&key));
    }
    server.post().bearer(&key).call("edition", json!({})).send();
    server.log.wait_for("caller=\"ann\" tool=\"edition\"");
    assert_eq!(server.log.lines_with(&key), [""; 0]);
}

#[test]
fn a_session_is_its_owners_alone() {
    let sandbox = Sandbox::with_probe();
    let (ann, bob) = (sandbox.add_key(&["ann"]), sandbox.add_key(&["bob"]));
    let server = serve(&sandbox, "1");
    let session = server.open_session(server.post().bearer(&ann));
    for method in ["POST", "GET", "DELETE"] {
        session
            .bearer(&bob)
            .ping()
            .method(method)
            .send()
            .assert_refusal(403, "another caller");
    }
    session
        .initialize(json!({"api_key": bob}))
        .send()
        .assert_refusal(403, "another caller");
    assert_eq!(session.caller(), "ann");

    assert_eq!(server.post().ping().status(), 401);
    assert_eq!(
        session
            .header("MCP-Protocol-Version", "2026-07-28")
            .ping()
            .status(),
        401
    );
    let (mut stream, endpoint) = server.open_legacy(&format!("/sse?api_key={ann}"));
    assert_eq!(endpoint.bearer(&bob).initialize(json!({})).status(), 403);
    assert_eq!(stream.message()["error"]["code"], -32001);
}

#[test]
fn in_mode_2_a_key_sees_only_its_sets() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("plugins/libshared.so", answering("shared", "hi"));
    let (narrow, wide) = (
        sandbox.add_key(&["narrow", "--type", "todo"]),
        sandbox.add_key(&["wide"]),
    );
    assert!(
        serve(&sandbox, "1")
            .post()
            .bearer(&narrow)
            .tool_names()
            .contains(&"echo".into())
    );

    let server = serve(&sandbox, "2");
    assert_eq!(server.post().bearer(&wide).caller(), "wide");
    assert_eq!(
        server.post().bearer(&narrow).tool_names(),
        ["list_todos", "shared", "todo_stats"]
    );
    let params = json!({"name": "edition"});
    for call in [
        server.post().rpc("tools/call", params.clone()),
        server.stateless("tools/call", params),
    ] {
        assert_eq!(call.bearer(&narrow).send().json()["error"]["code"], -32602);
    }
    for route in ["/metrics", "/status"] {
        assert_contains(&server.get(route).bearer(&wide).send().text(), "probe");
        let page = server.get(route).bearer(&narrow).send().text();
        assert!(
            !page.contains("probe") && !page.contains("whereabouts"),
            "{page}"
        );
    }
}

#[test]
fn a_revocation_ends_sessions_streams_and_calls() {
    let sandbox = Sandbox::with_probe();
    let (key, other) = (sandbox.add_key(&["ann"]), sandbox.add_key(&["bob"]));
    let server = serve(&sandbox, "1");
    let session = server.open_session(server.post().bearer(&key));
    let bystander = server.open_session(server.post().bearer(&other));
    let mut stream = session.method("GET").send();
    let (mut legacy, endpoint) = server.open_legacy(&format!("/sse?api_key={key}"));
    endpoint.ping().send();
    legacy.message();
    let mut listening = server
        .stateless("subscriptions/listen", json!({"notifications": {}}))
        .bearer(&key)
        .send();
    listening.message();
    let call = session
        .call("hold", json!({"name": "a"}))
        .header("Accept", "*/*")
        .start();
    sandbox.wait_for_file("work/a.started");

    sandbox.run(&["key", "revoke", "ANN"]).success();
    assert_eq!((stream.event(), legacy.event()), (None, None));
    assert_eq!(listening.message()["error"]["code"], -31001);
    Reply::read(call).assert_refusal(401, "revoked");
    sandbox.wait_for_file("work/a.cancelled");
    assert_eq!(bystander.caller(), "bob");

    // The name passes to the new key, and the session does not.
    let successor = sandbox.add_key(&["ann"]);
    assert_eq!(session.ping().status(), 401);
    assert_eq!(session.bearer(&successor).ping().status(), 403);
}
