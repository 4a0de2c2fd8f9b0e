//! The tasks extension. The conformance suite, in `tests/interop`, checks its messages further.

use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{NEWEST, accept};
use crate::support::http::{Request, Server};
use crate::support::processes::signal;
use crate::support::{Client, Sandbox, assert_contains, eventually};

const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const MOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/relay/mock.py");

fn capabilities() -> Value {
    json!({"elicitation": {}, "extensions": {EXTENSION: {}}})
}

fn sandbox(settings: &str) -> Sandbox {
    let sandbox = Sandbox::with_probe();
    sandbox.install("conformance", "test");
    sandbox.configure(settings);
    sandbox
}

fn connect(sandbox: &Sandbox) -> Client {
    let mut command = sandbox.stdio_command(&["--type", "test"]);
    Client::connect_as(&mut command, NEWEST, capabilities())
}

fn mount(sandbox: &Sandbox, mock: &Path, revision: &str) -> Client {
    let arguments = json!([mock, "stdio", revision, sandbox.path("work")]);
    let entry = json!({"command": "python3", "args": arguments});
    sandbox.write("plugins/test/mock.mcp.json", entry.to_string());
    let mut client = connect(sandbox);
    eventually("the mock is mounted", || !client.tool_names().is_empty());
    client
}

/// Returns the parameters that name the task.
#[track_caller]
fn task_of(result: &Value) -> Value {
    assert_eq!(result["resultType"], "task", "{result}");
    json!({"taskId": result["taskId"]})
}

#[track_caller]
fn poll(client: &mut Client, task: &Value, holds: impl Fn(&Value) -> bool) -> Value {
    let mut state = Value::Null;
    eventually("the task changes", || {
        state = client.request("tasks/get", task.clone())["result"].take();
        holds(&state)
    });
    state
}

/// The task's next state that is not `working`, which must have this status.
#[track_caller]
fn await_status(client: &mut Client, task: &Value, status: &str) -> Value {
    let state = poll(client, task, |it| it["status"] != "working");
    assert_eq!(state["status"], status, "{state}");
    state
}

fn answer(client: &mut Client, task: &Value, key: &str, content: Value) {
    let params = json!({"taskId": task["taskId"], "inputResponses": {key: accept(content)}});
    assert!(client.request("tasks/update", params)["result"].is_object());
}

fn text(state: &Value) -> &str {
    state["result"]["content"][0]["text"].as_str().unwrap()
}

#[test]
fn a_slow_call_of_any_plugin_becomes_a_task_that_outlasts_the_call_timeout() {
    let sandbox = sandbox("call_timeout = 2");
    let source = r#"
import os, time
TOOL_DEFINITION = {"name": "snake", "description": "Waits.", "inputSchema": {"type": "object"}}
def handle(req_id, arguments):
    while not os.path.exists("a.go"):
        time.sleep(0.01)
    return {"result": {"content": [{"type": "text", "text": "大" * 100000}]}}
"#;
    sandbox.write("plugins/test/snake.py", source);
    let mut client = connect(&sandbox);
    eventually("the file is loaded", || {
        client.tool_names().contains(&"snake".into())
    });
    let calls = [
        ("hold", json!({"name": "a"})),
        ("snake", json!({})),
        ("hold", json!({"name": "b"})),
    ];
    let calls = calls.map(|(tool, arguments)| client.start_call(tool, arguments));
    let [library, python, cancelled] = calls.map(|id| task_of(&client.finish_call(id).0));

    let mut plain = json!({"name": "hold", "arguments": {"name": "c"}, "_meta": client.meta});
    plain["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    client.send_line(
        json!({"jsonrpc": "2.0", "id": 9999, "method": "tools/call", "params": plain}).to_string(),
    );
    assert_contains(client.finish_call(9999).error(), "--call-timeout");

    client.request("tasks/cancel", cancelled.clone());
    await_status(&mut client, &cancelled, "cancelled");
    sandbox.wait_for_file("work/b.cancelled");
    sandbox.write("work/a.go", "");
    assert_eq!(
        text(&await_status(&mut client, &library, "completed")),
        "EDITION-0000"
    );
    assert!(text(&await_status(&mut client, &python, "completed")) == "大".repeat(100000));
}

#[test]
fn a_task_shows_progress_and_fails_at_its_own_time_limit() {
    let sandbox = sandbox("task_timeout = 0.5");
    let mut client = connect(&sandbox);
    let running = task_of(&client.call("slow_compute", json!({"seconds": 600})).0);
    let asking = task_of(&client.call("multi_input", json!({})).0);
    for task in [running, asking] {
        let state = poll(&mut client, &task, |it| it["status"] == "failed");
        assert_contains(
            state["error"]["message"].as_str().unwrap(),
            "500ms (see task_timeout)",
        );
    }

    sandbox.configure("");
    let mut client = connect(&sandbox);
    let task = task_of(
        &client
            .call("slow_compute", json!({"seconds": 600, "label": "π"}))
            .0,
    );
    poll(&mut client, &task, |it| {
        it["statusMessage"] == "Computing π"
    });
    assert!(client.close().success());
    client
        .log
        .wait_for("tool=\"slow_compute\" outcome=cancelled");
}

#[test]
fn with_no_task_timeout_there_are_no_tasks() {
    let sandbox = sandbox("task_timeout = 0");
    let mut client = connect(&sandbox);
    let described = client.request("server/discover", json!({}));
    assert_eq!(described["result"]["capabilities"].get("extensions"), None);
    assert_eq!(
        client.call("failing_job", json!({})).error(),
        "The job failed."
    );
}

#[test]
fn questions_are_answered_one_by_one_and_a_listener_hears_the_end() {
    let sandbox = sandbox("rate_limit = \"1/h\"");
    let mut client = connect(&sandbox);
    let task = task_of(&client.call("multi_input", json!({})).0);
    let filter = json!({"notifications": {"taskIds": [task["taskId"], "unknown"]}});
    client.send("subscriptions/listen", filter);
    let acknowledged = client.message("notifications/subscriptions/acknowledged");
    assert_eq!(
        acknowledged["params"]["notifications"],
        json!({"taskIds": [task["taskId"]]})
    );

    let asked = await_status(&mut client, &task, "input_required");
    assert_eq!(
        asked["inputRequests"]["question_2"]["params"]["message"],
        "What is your name?"
    );
    answer(&mut client, &task, "question_2", json!({"name": "Ann"}));
    answer(
        &mut client,
        &task,
        "question_2",
        json!({"name": "Too late"}),
    );
    let left = await_status(&mut client, &task, "input_required");
    assert_eq!(left["inputRequests"].as_object().unwrap().len(), 1);
    answer(&mut client, &task, "question_1", json!({"confirm": true}));
    let heard = client.receive(|it| it["params"]["status"] == "completed");
    assert_eq!(heard["method"], "notifications/tasks");
    assert_eq!(text(&heard["params"]), r#"{"name":"Ann"} {"confirm":true}"#);
}

#[test]
fn a_mounted_server_of_either_revision_runs_and_asks_in_a_task() {
    let question = json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": {"type": "object"}}});
    for (revision, runs) in [("2025-11-25", "x"), (NEWEST, "xx")] {
        let sandbox = Sandbox::new();
        sandbox.configure("call_timeout = 1");
        let mut client = mount(&sandbox, Path::new(MOCK), revision);

        let task = task_of(
            &client
                .call("ask", json!({"hold": "a", "question": question}))
                .0,
        );
        let echo = task_of(&client.call("echo", json!({"hold": "a"})).0);
        sandbox.write("work/release-a", "");
        let asked = await_status(&mut client, &task, "input_required");
        assert_eq!(asked["inputRequests"]["question_1"], question);
        answer(&mut client, &task, "question_1", json!({"name": "Ann"}));
        assert_contains(text(&await_status(&mut client, &task, "completed")), "Ann");
        assert_eq!(
            std::fs::read_to_string(sandbox.path("work/runs")).unwrap(),
            runs
        );
        let told = await_status(&mut client, &echo, "completed");
        assert!(!text(&told).contains(EXTENSION), "{told}");
    }
}

#[test]
fn of_a_mounted_servers_task_support_only_optional_counts() {
    for (support, arguments) in [("optional", json!({})), ("forbidden", json!({"hold": "a"}))] {
        let sandbox = Sandbox::new();
        sandbox.configure("call_timeout = 1");
        let declared = format!(r#"{{"name": name, "execution": {{"taskSupport": "{support}"}},"#);
        let source = std::fs::read_to_string(MOCK).unwrap();
        let mock = sandbox.write(
            "home/mock.py",
            source.replace(r#"{"name": name,"#, &declared),
        );
        let mut client = mount(&sandbox, &mock, "2025-11-25");
        task_of(&client.call("echo", arguments).0);
    }
}

fn over_http(server: &Server, method: &str, mut params: Value) -> Request {
    let request = server.stateless(method, params.clone());
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": NEWEST,
        "io.modelcontextprotocol/clientCapabilities": capabilities(),
    });
    let name = params["name"].as_str().or(params["taskId"].as_str());
    request
        .header("Mcp-Name", name.unwrap())
        .rpc(method, params.clone())
}

#[test]
fn a_task_is_its_callers_alone_and_ends_with_their_key() {
    let sandbox = sandbox("");
    let [ann, bob] = ["ann", "bob"].map(|name| sandbox.add_key(&[name]));
    let server = sandbox.serve_http();
    let send = |key, method, params| over_http(&server, method, params).bearer(key).send().json();
    let call = json!({"name": "slow_compute", "arguments": {"seconds": 600}});
    let task = task_of(&send(&ann, "tools/call", call)["result"]);
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let params = json!({"taskId": task["taskId"], "inputResponses": {}});
        assert_eq!(send(&bob, method, params)["error"]["code"], -32602);
    }
    assert_eq!(
        send(&ann, "tasks/get", task.clone())["result"]["status"],
        "working"
    );
    let misrouted = over_http(&server, "tasks/get", task).header("Mcp-Name", "other");
    assert_eq!(misrouted.bearer(&ann).status(), 400);

    sandbox.run(&["key", "revoke", "ann"]).success();
    server
        .log
        .wait_for("caller=\"ann\" tool=\"slow_compute\" outcome=cancelled");
}

#[test]
fn at_shutdown_a_running_task_may_finish_and_one_that_asks_does_not_delay_it() {
    let sandbox = sandbox("shutdown_timeout = 600\ncall_timeout = 1");
    let mut server = sandbox.serve_http();
    for (name, arguments) in [("hold", json!({"name": "a"})), ("multi_input", json!({}))] {
        let call = json!({"name": name, "arguments": arguments});
        task_of(&over_http(&server, "tools/call", call).send().json()["result"]);
    }
    signal(server.pid(), Signal::TERM);
    server.log.wait_for("shutting down");
    sandbox.write("work/a.go", "");
    assert!(server.wait_for_exit().success());
    assert_contains(&server.log.wait_for("tool=\"hold\""), "outcome=ok");
}
