//! A question reaches the client whose call caused it, and no other.

use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Mounted, NEW, OLD, json_in};
use crate::support::http::{Reply, Request, STREAMABLE, Server};
use crate::support::{Client, assert_contains, eventually};

fn question(message: &str) -> Value {
    let schema = json!({"type": "object", "properties": {}});
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}})
}

/// A session over HTTP that can answer elicitations.
fn session(server: &Server) -> Request {
    let params = json!({"protocolVersion": OLD, "capabilities": {"elicitation": {}}, "clientInfo": {"name": "test", "version": "1"}});
    let request = server.post().header("Accept", STREAMABLE);
    eventually("the mock is mounted", || {
        !server.post().tool_names().is_empty()
    });
    let reply = request.rpc("initialize", params).send();
    request.header("Mcp-Session-Id", reply.header("mcp-session-id").unwrap())
}

/// A slow reply comes as a stream.
fn first_message(call: &TcpStream) -> Value {
    let mut reply = Reply::read(call.try_clone().unwrap());
    match reply.header("content-type") {
        Some("application/json") => reply.json(),
        _ => reply.message(),
    }
}

/// What the mock answered to a call that was sent no question.
fn outcome(call: TcpStream) -> Value {
    json_in(&first_message(&call)["result"])
}

/// Answers the question on a call's stream with its own message, and returns the message and what
/// the call then says that it was answered.
fn answer(session: &Request, stream: &mut Reply) -> (Value, Value) {
    let asked = stream.message();
    assert_eq!(asked["method"], "elicitation/create", "{asked}");
    let message = asked["params"]["message"].clone();
    let result = json!({"action": "accept", "content": {"to": message}});
    let response = json!({"jsonrpc": "2.0", "id": asked["id"], "result": result});
    assert_eq!(session.body(response.to_string()).status(), 202);
    let answered = json_in(&stream.message()["result"]);
    (message, answered["result"]["content"]["to"].clone())
}

#[test]
fn a_question_waits_until_only_its_own_client_has_calls_running() {
    let mock = Mounted::new("stdio", OLD);
    let server = mock.sandbox.serve_http();
    let (ann, bob) = (session(&server), session(&server));
    let asking = ann
        .call("ask", json!({"question": question("Ann"), "hold": "ann"}))
        .start();
    mock.wait_for("started-ann");
    // Bob's call is the newer one, and so would be the natural guess.
    let holding = bob.call("hold", json!({"hold": "bob"})).start();
    mock.wait_for("started-bob");
    mock.create("release-ann");
    mock.wait_for("asked-ann");
    mock.create("release-bob");
    assert_eq!(outcome(holding)["name"], "hold");
    assert_eq!(
        answer(&ann, &mut Reply::read(asking)),
        (json!("Ann"), json!("Ann"))
    );
}

#[test]
fn the_question_of_a_cancelled_call_goes_to_nobody_else() {
    let mock = Mounted::new("stdio", OLD);
    let server = mock.sandbox.serve_http();
    let (ann, bob) = (session(&server), session(&server));
    let params = json!({"name": "ask", "arguments": {"question": question("Ann"), "hold": "ann"}});
    let _asking = ann.rpc_as(7, "tools/call", params).start();
    mock.wait_for("started-ann");
    let holding = bob.call("hold", json!({"hold": "bob"})).start();
    mock.wait_for("started-bob");
    mock.create("release-ann");
    mock.wait_for("asked-ann");
    // This answer comes after the question, so the host has the question by then.
    outcome(ann.rpc_as(8, "tools/call", json!({"name": "echo"})).start());
    let cancellation =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}});
    assert_eq!(ann.body(cancellation.to_string()).status(), 202);
    mock.wait_for("answered-ann");
    mock.create("release-bob");
    assert_eq!(outcome(holding)["name"], "hold");
}

#[test]
fn clients_that_ask_at_once_each_get_their_own_question() {
    for transport in ["stdio", "http", "sse"] {
        let mock = Mounted::new(transport, OLD);
        let server = mock.sandbox.serve_http();
        let ask = |session: &Request, name: &str| {
            let mut stream = session
                .call("ask", json!({"question": question(name)}))
                .send();
            assert_eq!(answer(session, &mut stream), (json!(name), json!(name)));
        };
        ask(&session(&server), "first");
        std::thread::scope(|scope| {
            for name in ["Ann", "Bob", "Cy", "Di"] {
                let session = session(&server);
                scope.spawn(move || (0..5).for_each(|_| ask(&session, name)));
            }
        });
    }
}

#[test]
fn of_two_questions_that_cannot_be_told_apart_one_is_refused() {
    let mock = Mounted::new("stdio", OLD);
    let server = mock.sandbox.serve_http();
    let calls = ["ann", "bob"].map(|name| {
        let session = session(&server);
        let call = session
            .call("ask", json!({"question": question(name), "hold": name}))
            .start();
        mock.wait_for(&format!("started-{name}"));
        (name, session, call)
    });
    mock.create("release-ann");
    mock.wait_for("asked-ann");
    mock.create("release-bob");
    let mut refusals = 0;
    for (name, _session, call) in &calls {
        let first = first_message(call);
        if first["method"] == "elicitation/create" {
            assert_eq!(first["params"]["message"], *name);
        } else {
            let refusal = json_in(&first["result"])["error"]["message"].take();
            assert_contains(refusal.as_str().unwrap(), "cannot tell whose question");
            refusals += 1;
        }
    }
    assert_eq!(refusals, 1);
}

#[test]
fn the_server_learns_why_a_client_did_not_answer() {
    let mock = Mounted::new("stdio", OLD);
    let arguments = json!({"question": question("Sure?")});
    for revision in [OLD, NEW] {
        let result = mock
            .client(revision, json!({}))
            .call("ask", arguments.clone());
        let error = json_in(&result.0)["error"].take();
        assert_eq!(error["code"], -32601);
        assert_contains(
            error["message"].as_str().unwrap(),
            "capability: elicitation",
        );
    }
    let mut client = mock.client(OLD, json!({"elicitation": {}}));
    let id = client.start_call("ask", arguments);
    let (asked, error) = (
        client.message("elicitation/create"),
        json!({"code": -1, "message": "No"}),
    );
    client.send_line(json!({"jsonrpc": "2.0", "id": asked["id"], "error": error}).to_string());
    assert_eq!(json_in(&client.finish_call(id).0)["error"], error);
}

#[test]
fn an_old_servers_wish_for_context_does_not_cost_it_the_sample() {
    let mock = Mounted::new("stdio", "2025-03-26");
    let mut client = mock.client(OLD, json!({"sampling": {}}));
    let params = json!({"messages": [], "maxTokens": 9, "includeContext": "thisServer"});
    client.start_call(
        "ask",
        json!({"question": {"method": "sampling/createMessage", "params": params}}),
    );
    let asked = client.message("sampling/createMessage");
    assert_eq!(asked["params"], json!({"messages": [], "maxTokens": 9}));
}

#[test]
fn an_answer_resumes_its_call_only_once() {
    let mock = Mounted::new("stdio", OLD);
    let mut client = mock.client(NEW, json!({"elicitation": {}}));
    let mut call = json!({"name": "ask", "arguments": {"question": question("Sure?")}});
    let asked = client.request("tools/call", call.clone())["result"].take();
    call["requestState"] = asked["requestState"].clone();
    let asked_again = client.request("tools/call", call.clone())["result"].take();
    assert_eq!(asked_again["inputRequests"], asked["inputRequests"]);
    call["requestState"] = asked_again["requestState"].clone();
    call["inputResponses"] = json!({"question_1": {"action": "decline"}});
    let result = client.request("tools/call", call.clone())["result"].take();
    assert_eq!(json_in(&result)["result"]["action"], "decline");
    assert_eq!(client.request("tools/call", call)["error"]["code"], -32602);
}

#[test]
fn a_server_that_asks_for_the_roots_at_its_start_follows_the_clients() {
    let mock = Mounted::new("stdio", OLD);
    mock.create("wants-roots");
    let mut client = mock.client(OLD, json!({"roots": {"listChanged": true}}));
    let roots_seen = |client: &mut Client| json_in(&client.call("roots", json!({})).0);
    for uri in ["file:///one", "file:///two"] {
        let (id, roots) = (client.start_call("roots", json!({})), json!([{"uri": uri}]));
        let asked = client.message("roots/list");
        client.send_line(
            json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": roots}}).to_string(),
        );
        assert_eq!(json_in(&client.finish_call(id).0), roots);
        // The client is not asked again until it says that its roots have changed.
        assert_eq!(roots_seen(&mut client), roots);
        client.notify("notifications/roots/list_changed", json!({}));
    }
}
