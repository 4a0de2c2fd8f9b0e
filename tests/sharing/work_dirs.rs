//! Each work dir has its own instances of plugins, and its own lists.

use std::fs;

use serde_json::{Value, json};

use super::{Shared, pid_in, worker};
use crate::support::plugins::{c_string, scripted};
use crate::support::processes::is_running;
use crate::support::{Client, eventually};

/// It reports each work dir that its process has been told of, or has been in.
const WHERE_TOOL: &str = r#"
import json, os
TOOL_DEFINITION = {"name": "where", "inputSchema": {"type": "object"}}
seen = {os.getcwd()}

def handle(req_id, arguments, work_dir):
    seen.update([work_dir, os.getcwd()])
    open("written", "w").close()
    text = json.dumps({"pid": os.getpid(), "seen": sorted(seen)})
    return {"content": [{"type": "text", "text": text}]}
"#;

/// An MCP server whose tool, named by its argument, reports its process id.
const PID_SERVER: &str = r#"
import json, os, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "pid", "version": "1"}},
    "tools/list": {"tools": [{"name": sys.argv[1], "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": str(os.getpid())}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"#;

fn relay_in(shared: &Shared, folder: &str) -> Client {
    fs::create_dir_all(shared.path(folder)).unwrap();
    Client::connect(shared.relay_command(&[]).current_dir(shared.path(folder)))
}

/// Offers the tool `marked` in a work dir that has a file `mark`, and `plain` elsewhere.
fn install_plugin_that_looks_around(shared: &Shared) {
    let manifest = |name: &str| {
        let tool = json!({"name": name.to_lowercase(), "inputSchema": {"type": "object"}});
        c_string(name, json!({"tools": [tool]}))
    };
    let choice = r#"MANIFEST=exists("mark") ? MARKED : PLAIN"#;
    let library = scripted(&[&manifest("MARKED"), &manifest("PLAIN"), choice]);
    shared.write("plugins/test/liblooking.so", library);
}

fn await_tool(client: &mut Client, name: &str) {
    eventually("the tool is listed", || {
        client.tool_names().contains(&name.into())
    });
}

#[test]
fn each_work_dir_has_one_process_which_never_sees_another() {
    let shared = Shared::new();
    shared.configure("[limits.where]\nwrites = ['work_dir']");
    shared.write("plugins/test/where.py", WHERE_TOOL);
    let folders = ["项目 b", "a", "项目 b", "a"];
    let mut relays = folders.map(|folder| relay_in(&shared, folder));
    let mut pids = Vec::new();
    for (relay, folder) in relays.iter_mut().zip(folders) {
        await_tool(relay, "where");
        let calls = [(); 2].map(|()| relay.start_call("where", json!({})));
        let [one, other]: [Value; 2] =
            calls.map(|call| serde_json::from_str(relay.finish_call(call).text()).unwrap());
        assert_eq!(one, other);
        let work_dir = shared.path(folder).canonicalize().unwrap();
        assert_eq!(one["seen"], json!([work_dir]));
        assert!(work_dir.join("written").exists());
        pids.push(pid_in(&one));
    }
    assert_ne!(pids[0], pids[1]);
    assert_eq!(pids[..2], pids[2..]);
    assert_eq!(shared.servers().len(), 1);
}

#[test]
fn each_relay_lists_what_plugins_offer_in_its_own_work_dir() {
    let shared = Shared::new();
    install_plugin_that_looks_around(&shared);
    shared.write("b/mark", "");
    for (folder, offered, other) in [("a", "plain", "marked"), ("b", "marked", "plain")] {
        let mut relay = relay_in(&shared, folder);
        await_tool(&mut relay, offered);
        assert!(!relay.tool_names().contains(&other.into()));
    }
}

#[test]
fn a_work_dirs_plugins_end_after_its_last_relay() {
    let shared = Shared::new();
    shared.configure("shared_idle_timeout = 0.05");
    let (mut leaving, mut staying) = (relay_in(&shared, "a"), relay_in(&shared, "b"));
    let (ending, kept) = (worker(&mut leaving), worker(&mut staying));
    leaving.close();
    eventually("its worker ends", || !is_running(ending));
    assert_eq!(worker(&mut staying), kept);
}

#[test]
fn a_client_that_moves_to_another_root_gets_its_lists_and_leaves_no_worker_behind() {
    for sharing in ["--shared", "--no-shared"] {
        let shared = Shared::new();
        shared.configure("work_dir_from_client = true\nshared_idle_timeout = 0.05");
        install_plugin_that_looks_around(&shared);
        shared.write("b/mark", "");
        let mut command = shared.stdio_command(&["--type", "test", sharing]);
        let mut client = Client::connect_as(&mut command, "2025-11-25", json!({"roots": {}}));
        let [left, current] = [("work", "plain"), ("b", "marked")].map(|(folder, tool)| {
            await_tool(&mut client, "whereabouts");
            client.notify("notifications/roots/list_changed", json!({}));
            let call = client.start_call("whereabouts", json!({}));
            let root = url::Url::from_file_path(shared.path(folder)).unwrap();
            let id = client.message("roots/list")["id"].take();
            let roots = json!({"roots": [{"uri": root.as_str()}]});
            client.send_line(json!({"jsonrpc": "2.0", "id": id, "result": roots}).to_string());
            let pid = pid_in(client.finish_call(call).structured());
            await_tool(&mut client, tool);
            pid
        });
        client.message("notifications/tools/list_changed");
        eventually("the first root's worker ends", || !is_running(left));
        assert_eq!(worker(&mut client), current);
    }
}

#[test]
fn another_server_is_shared_across_work_dirs_only_if_it_does_not_depend_on_them() {
    let shared = Shared::new();
    shared.configure("shared_idle_timeout = 0.05");
    let (script, cwd) = (shared.write("server.py", PID_SERVER), shared.path("home"));
    let servers = json!({"mcpServers": {
        "fixed": {"command": "python3", "args": [script, "fixed"], "cwd": cwd},
        "local": {"command": "python3", "args": [script, "local"]},
        "told": {"command": "python3", "args": [script, "told", "${workspaceFolder}"], "cwd": cwd},
    }});
    shared.write("plugins/test/servers.mcp.json", servers.to_string());
    let pids = |relay: &mut Client| {
        ["fixed", "local", "told"].map(|tool| -> u32 {
            await_tool(relay, tool);
            relay.call(tool, json!({})).text().parse().unwrap()
        })
    };
    let (mut first, mut second) = (relay_in(&shared, "a"), relay_in(&shared, "b"));
    let (in_a, in_b) = (pids(&mut first), pids(&mut second));
    assert_eq!(
        [0, 1, 2].map(|it| in_a[it] == in_b[it]),
        [true, false, false]
    );
    assert_eq!(pids(&mut relay_in(&shared, "a")), in_a);

    first.close();
    eventually("the first work dir's own servers end", || {
        !is_running(in_a[1]) && !is_running(in_a[2])
    });
    assert_eq!(pids(&mut second), in_b);
}
