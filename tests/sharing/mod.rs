//! `start --stdio --shared`: many relays, and one background server.

mod environment;
mod reconnection;
mod socket;
mod work_dirs;

use std::ops::Deref;
use std::process::Command;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::plugins::BINARY;
use crate::support::processes::{children, descendants, is_running};
use crate::support::{Client, Sandbox, assert_contains, eventually};

/// A sandbox with the probe plugin. Dropping it ends the shared servers that its relays started.
struct Shared(Sandbox);

impl Shared {
    fn new() -> Self {
        Self(Sandbox::with_probe())
    }

    fn relay_command(&self, flags: &[&str]) -> Command {
        self.stdio_command(&[&["--shared", "--type", "test"], flags].concat())
    }

    fn relay(&self, flags: &[&str]) -> Client {
        Client::connect(&mut self.relay_command(flags))
    }

    /// Only those whose sockets are in this sandbox's home folder.
    fn servers(&self) -> Vec<Value> {
        let status = self.run(&["status", "--shared", "--json"]);
        serde_json::from_str(&status.stdout).unwrap_or_default()
    }

    /// The process id of the only server.
    #[track_caller]
    fn server(&self) -> u32 {
        eventually("one server runs", || self.servers().len() == 1);
        pid_in(&self.servers()[0])
    }
}

impl Deref for Shared {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        for server in self.servers().iter().map(pid_in) {
            // It may have ended by itself since.
            let _ = kill_process(Pid::from_raw(server.cast_signed()).unwrap(), Signal::TERM);
            eventually("the server ends", || !is_running(server));
        }
    }
}

#[track_caller]
fn pid_in(report: &Value) -> u32 {
    report["pid"].as_u64().unwrap().try_into().unwrap()
}

/// The process that runs the probe plugin for this client.
#[track_caller]
fn worker(client: &mut Client) -> u32 {
    pid_in(client.call("whereabouts", json!({})).structured())
}

#[test]
fn relays_that_start_at_once_get_one_server_and_one_worker() {
    let shared = Shared::new();
    let mut relays = thread::scope(|scope| {
        let starts = [(); 8].map(|()| scope.spawn(|| shared.relay(&[])));
        starts.map(|start| start.join().unwrap())
    });
    let first = worker(&mut relays[0]);
    for relay in &mut relays {
        assert_eq!(worker(relay), first);
        assert!(children(relay.pid()).is_empty());
    }
    assert!(descendants(shared.server()).contains(&first));
    let status = shared.run(&["status", "--shared"]).success();
    assert_contains(&status, "relays: 8");
    assert_contains(&status, shared.path("work").to_str().unwrap());
}

#[test]
fn equal_ids_of_two_relays_are_kept_apart_and_a_killed_relay_cancels_only_its_own_call() {
    let shared = Shared::new();
    let mut relays = ["a", "b", "c"].map(|name| {
        let mut relay = shared.relay(&[]);
        let call = relay.start_call("hold", json!({"name": name}));
        shared.wait_for_file(&format!("work/{name}.started"));
        (relay, call)
    });
    let [(killed, _), (cancelling, first), (staying, second)] = &mut relays;
    assert_eq!(first, second);
    killed.kill();
    cancelling.cancel(*first);
    shared.wait_for_file("work/a.cancelled");
    shared.wait_for_file("work/b.cancelled");
    shared.write("work/c.go", "");
    assert_eq!(staying.finish_call(*second).text(), "EDITION-0000");
    assert!(!shared.path("work/c.cancelled").exists());
}

#[test]
fn the_server_outlasts_its_first_relay_and_ends_with_its_workers_after_the_last() {
    let shared = Shared::new();
    shared.configure("shared_idle_timeout = 0.05");
    let (mut first, mut last) = (shared.relay(&[]), shared.relay(&[]));
    let (plugin, server) = (worker(&mut first), shared.server());
    assert!(first.close().success());
    assert_eq!(worker(&mut last), plugin);

    let call = last.start_call("echo", json!({"text": "answered"}));
    assert!(last.close().success());
    assert_eq!(last.finish_call(call).text(), "answered");
    eventually("all has ended", || {
        !is_running(server) && !is_running(plugin)
    });
    let status = shared.run(&["status", "--shared"]).success();
    assert_eq!(status, "No shared server is running.\n");
}

#[test]
fn an_editor_that_restarts_finds_its_plugins_running() {
    let shared = Shared::new();
    let before = worker(&mut shared.relay(&[]));
    eventually("the relay has left", || shared.servers()[0]["relays"] == 0);
    assert_eq!(worker(&mut shared.relay(&[])), before);
}

#[test]
fn other_flags_get_another_server_and_each_follows_the_file() {
    let shared = Shared::new();
    let mut plain = shared.relay(&[]);
    let mut read_only = shared.relay(&["--read-only"]);
    assert!(plain.tool_names().contains(&"hold".into()));
    assert!(!read_only.tool_names().contains(&"hold".into()));
    shared.configure("disable = ['echo']");
    assert!(!shared.relay(&[]).tool_names().contains(&"echo".into()));
    for relay in [&mut plain, &mut read_only] {
        relay.message("notifications/tools/list_changed");
        assert!(!relay.tool_names().contains(&"echo".into()));
    }
    assert_eq!(shared.servers().len(), 2);
}

#[test]
fn a_shared_server_follows_the_files_type() {
    let shared = Shared::new();
    shared.configure("type = 'todo'");
    let mut relay = shared.serve(&["--shared"]);
    shared.configure("type = 'test'");
    eventually("the other set is served", || {
        relay.tool_names().contains(&"echo".into())
    });
}

#[test]
fn the_setting_shares_unless_a_flag_says_otherwise() {
    let shared = Shared::new();
    shared.configure("shared = true");
    let mut by_setting = shared.serve(&["--type", "test"]);
    let mut alone = shared.serve(&["--type", "test", "--no-shared"]);
    assert_eq!(worker(&mut by_setting), worker(&mut shared.relay(&[])));
    assert!(descendants(alone.pid()).contains(&worker(&mut alone)));
}

#[test]
fn bad_settings_of_a_plugin_stop_the_relay_with_their_cause() {
    let shared = Shared::new();
    shared.configure("[plugins.probe]\nneeds = 7");
    let error = shared.run(&["start", "--stdio", "--shared", "--type", "test"]);
    assert_contains(&error.failure(), "bad config for the plugin probe");
}

#[test]
fn a_server_that_mounts_a_relay_does_not_come_to_serve_itself() {
    let shared = Shared::new();
    let plugins = shared.path("plugins");
    let args = json!([
        "start",
        "--stdio",
        "--shared",
        "--type",
        "test",
        "--plugin-dir",
        plugins
    ]);
    let entry = json!({"command": BINARY, "args": args, "prefix": "inner_"});
    shared.write("plugins/test/inner.mcp.json", entry.to_string());
    let mut relay = shared.relay(&[]);
    eventually("the inner tools are listed", || {
        relay.tool_names().contains(&"inner_whereabouts".into())
    });
    let inner = pid_in(relay.call("inner_whereabouts", json!({})).structured());
    assert_ne!(inner, worker(&mut relay));
    assert!(!relay.tool_names().contains(&"inner_inner_echo".into()));
}

#[test]
fn a_bad_line_gets_the_same_answer_as_without_a_relay() {
    let shared = Shared::new();
    let padding = "x".repeat(bx_protocol::MAX_MESSAGE);
    let lines = [
        b"{not json".to_vec(),
        b"\xff\xfe".to_vec(),
        b"[]".to_vec(),
        "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"中文\",\"method\":\"ping\"}\r".into(),
        format!(r#"{{"jsonrpc":"2.0","method":"ping","params":{{"a":"{padding}"}},"id":9}}"#)
            .into(),
    ];
    let mut clients = [shared.relay(&[]), shared.serve(&["--type", "test"])];
    for line in lines {
        let [relayed, direct] = clients.each_mut().map(|client| {
            client.send_line(&line);
            client.receive(|_| true)
        });
        assert_eq!(relayed, direct);
    }
}
