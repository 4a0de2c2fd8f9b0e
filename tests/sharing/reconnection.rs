//! A relay outlives its server, and the program that both were started from.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::{Shared, worker};
use crate::support::plugins::{BINARY, answering};
use crate::support::processes::{is_running, signal};
use crate::support::{Client, Finished, assert_contains, eventually};

const WATCHED: &str = "test://watched-resource";
const UPDATED: &str = "notifications/resources/updated";
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// Returns once no call can reach that server any more.
fn end_server(shared: &Shared, how: Signal) {
    let server = shared.server();
    signal(server, how);
    eventually("the server has ended", || !is_running(server));
}

#[test]
fn when_the_server_dies_only_the_call_in_flight_fails() {
    for how in [Signal::KILL, Signal::TERM] {
        let shared = Shared::new();
        let (mut busy, mut idle) = (shared.relay(&[]), shared.relay(&[]));
        let old = worker(&mut idle);
        let call = busy.start_call("hold", json!({"name": "a"}));
        shared.wait_for_file("work/a.started");
        fs::remove_file(shared.path("work/a.started")).unwrap();
        end_server(&shared, how);

        let error = busy.response(call)["error"]["message"].to_string();
        assert_contains(&error, "server ended during this request");
        idle.message(TOOLS_CHANGED);
        assert_eq!(worker(&mut busy), worker(&mut idle));
        eventually("the old worker has ended", || !is_running(old));
        assert!(!shared.path("work/a.started").exists(), "it ran twice");
        // The answers to the repeated handshake are the relay's own.
        assert!(busy.unclaimed.iter().all(|it| it.get("id").is_none()));
    }
}

#[test]
fn a_new_server_knows_the_clients_capabilities_log_level_and_subscriptions() {
    let shared = Shared::new();
    shared.install("conformance", "test");
    let (mut command, capabilities) = (shared.relay_command(&[]), json!({"elicitation": {}}));
    let mut relay = Client::connect_as(&mut command, "2025-11-25", capabilities);
    relay.request("logging/setLevel", json!({"level": "error"}));
    relay.request("resources/subscribe", json!({"uri": WATCHED}));
    let asking = "test_input_required_result_elicitation";
    relay.start_call(asking, json!({}));
    let old_question = relay.message("elicitation/create");
    end_server(&shared, Signal::KILL);

    let withdrawal = relay.message("notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], old_question["id"]);
    // The resource may have changed while no server watched it.
    relay.message(UPDATED);
    shared.write("work/watched", "changed");
    relay.message(UPDATED);

    relay.call("narrate", json!({"steps": []}));
    let first_logged = relay.message("notifications/message");
    assert_eq!(first_logged["params"]["level"], "error");

    let call = relay.start_call(asking, json!({}));
    let question = relay.message("elicitation/create");
    for (question, name) in [(old_question, "Late"), (question, "Ada")] {
        let result = json!({"action": "accept", "content": {"name": name}});
        let answer = json!({"jsonrpc": "2.0", "id": question["id"], "result": result});
        relay.send_line(answer.to_string());
    }
    assert_contains(relay.finish_call(call).text(), "Ada");
}

#[test]
fn a_listening_stream_goes_on_with_the_new_server() {
    let shared = Shared::new();
    let mut relay = Client::connect_as(&mut shared.relay_command(&[]), "2026-07-28", json!({}));
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let stream = relay.send("subscriptions/listen", filter);
    relay.message("notifications/subscriptions/acknowledged");
    end_server(&shared, Signal::KILL);
    relay.message(TOOLS_CHANGED);

    shared.write("plugins/test/libnew.so", answering("added", "new"));
    let meta = relay.message(TOOLS_CHANGED)["params"]["_meta"].take();
    assert_eq!(meta["io.modelcontextprotocol/subscriptionId"], stream);
    assert_eq!(relay.call("added", json!({})).text(), "new");
    assert!(relay.unclaimed.iter().all(|it| it["id"] != stream));
}

#[test]
fn while_no_server_can_start_requests_get_the_cause_and_later_ones_work() {
    let shared = Shared::new();
    let mut relay = shared.relay(&[]);
    shared.configure("no_such_key = 1");
    end_server(&shared, Signal::KILL);
    relay.log.wait_for("no_such_key");
    let refusal = relay.request("tools/list", json!({}));
    assert_contains(&refusal["error"]["message"].to_string(), "no_such_key");
    shared.configure("");
    assert_eq!(relay.call("echo", json!({"text": "back"})).text(), "back");
}

/// Another process writes the copy. A thread that forked while this one had it open would make it
/// impossible to run.
fn install_program(path: &Path) {
    let draft = path.with_extension("new");
    Finished::of(Command::new("cp").arg(BINARY).arg(&draft)).success();
    fs::rename(draft, path).unwrap();
}

fn relay_from(shared: &Shared, program: &Path) -> Client {
    let usual = shared.relay_command(&[]);
    let variables = usual.get_envs().filter_map(|(name, it)| Some((name, it?)));
    let mut command = Command::new(program);
    command.args(usual.get_args()).env_clear().envs(variables);
    Client::connect(command.current_dir(shared.path("work")))
}

#[test]
fn after_an_upgrade_each_relay_moves_once_its_calls_have_ended() {
    let shared = Shared::new();
    let program = shared.path("bx-mcp");
    install_program(&program);
    let [mut busy, mut idle] = [(); 2].map(|()| relay_from(&shared, &program));
    let old_server = shared.server();
    let call = busy.start_call("hold", json!({"name": "a"}));
    shared.wait_for_file("work/a.started");
    install_program(&program);

    idle.message(TOOLS_CHANGED);
    let new_worker = worker(&mut idle);
    assert_ne!(worker(&mut busy), new_worker);
    shared.write("work/a.go", "");
    assert_eq!(busy.finish_call(call).text(), "EDITION-0000");
    busy.message(TOOLS_CHANGED);
    assert_eq!(worker(&mut busy), new_worker);
    assert_eq!(worker(&mut relay_from(&shared, &program)), new_worker);
    eventually("the old server has ended", || !is_running(old_server));
}

#[test]
fn an_upgrade_that_cannot_serve_leaves_the_old_program_serving() {
    let shared = Shared::new();
    let program = shared.path("bx-mcp");
    install_program(&program);
    let mut relay = relay_from(&shared, &program);
    let before = worker(&mut relay);
    let broken = shared.write("broken", "#!/bin/sh\nexit 1\n");
    fs::set_permissions(&broken, fs::Permissions::from_mode(0o755)).unwrap();
    fs::rename(broken, &program).unwrap();
    relay.log.wait_for("so the old one does");
    assert_eq!(worker(&mut relay), before);

    fs::remove_file(&program).unwrap();
    end_server(&shared, Signal::KILL);
    relay.log.wait_for("has ended");
    assert_ne!(worker(&mut relay), before);
}
