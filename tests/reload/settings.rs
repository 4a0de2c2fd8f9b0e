//! Changing `bx-mcp.toml` under a running server.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};

use crate::support::http::Server;
use crate::support::plugins::{c_string, scripted};
use crate::support::processes::{is_running, signal};
use crate::support::{Client, Log, Sandbox, assert_contains, eventually};

const FILE: &str = "home/.config/bx-mcp/bx-mcp.toml";
const APPLIED: &str = "applied the settings";
const REFUSED: &str = "the old settings stay";
const OTHER_TOOL: &str = r#"
import os
TOOL_DEFINITION = {"name": "other", "inputSchema": {"type": "object"}}

def handle(req_id, arguments, work_dir):
    return {"content": [{"type": "text", "text": str(os.getpid())}]}
"#;

/// Does something, and returns the next line of the log that holds `part`.
#[track_caller]
fn logged(log: &Log, part: &str, act: impl FnOnce()) -> String {
    let before = log.lines_with(part).len();
    act();
    eventually(part, || log.lines_with(part).len() > before);
    log.lines_with(part).remove(before)
}

fn has_tool(client: &mut Client, name: &str) -> bool {
    client.tool_names().contains(&name.into())
}

fn worker(client: &mut Client) -> Value {
    client.call("whereabouts", json!({})).structured()["pid"].clone()
}

#[test]
fn a_save_reloads_only_the_plugin_that_it_touches_and_loses_no_call() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("plugins/test/other.py", OTHER_TOOL);
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("both plugins serve", || has_tool(&mut client, "other"));
    let (probe, other) = (worker(&mut client), client.call("other", json!({})));
    let held = client.start_call("hold", json!({"name": "a"}));
    sandbox.wait_for_file("work/a.started");

    sandbox.configure("[plugins.probe]\nattempt = true");
    eventually("the new tool is listed", || {
        assert_eq!(client.call("echo", json!({"text": "hi"})).text(), "hi");
        has_tool(&mut client, "attempt")
    });
    client.message("notifications/tools/list_changed");
    assert_contains(&client.log.wait_for(APPLIED), ": plugins.probe");
    assert_contains(&client.log.wait_for("libprobe.so, version "), "loaded ");
    assert_ne!(worker(&mut client), probe);
    assert_eq!(client.call("other", json!({})).text(), other.text());
    sandbox.write("work/a.go", "");
    assert_contains(client.finish_call(held).text(), "EDITION");
}

#[test]
fn every_way_of_saving_applies_and_the_workers_stay() {
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let (probe, log) = (worker(&mut client), client.log.clone());
    let (file, target) = (sandbox.path(FILE), sandbox.path("elsewhere/settings.toml"));
    let link = |text: String| {
        sandbox.write(&target, text);
        symlink(&target, sandbox.path("link")).unwrap();
        fs::rename(sandbox.path("link"), &file).unwrap();
    };
    let ways: [(&str, &dyn Fn(String)); 4] = [
        ("echo", &|text| sandbox.configure(&text)),
        ("hold", &|text| fs::write(&file, text).unwrap()),
        ("narrate", &link),
        ("connect", &|text| drop(sandbox.write(&target, text))),
    ];
    for (tool, save) in ways {
        assert!(has_tool(&mut client, tool));
        logged(&log, APPLIED, || {
            save(format!("\u{feff}# 设置\r\ndisable = ['{tool}']\r\n"))
        });
        eventually("the tool is gone", || !has_tool(&mut client, tool));
    }
    assert_eq!(worker(&mut client), probe);
}

#[test]
fn the_type_the_timeout_the_listing_and_the_log_level_are_live() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("type = 'todo'");
    let mut client = sandbox.serve(&[]);
    sandbox.configure("type = 'test'\ncall_timeout = 0.3");
    eventually("the set is served", || has_tool(&mut client, "hold"));
    assert!(!has_tool(&mut client, "list_todos"));
    assert_contains(
        client.call("hold", json!({"name": "a"})).error(),
        "timed out after 300ms",
    );

    client.unclaimed.clear();
    sandbox.configure("type = 'test'\nlate_tools_only = true\nlog_level = 'WARNING'");
    client.await_tools(&["bx_call_tool", "bx_list_tools"]);
    client.call("echo", json!({"text": "hi"})).text();
    logged(&client.log, REFUSED, || sandbox.configure("?"));
    assert!(client.log.lines_with("tool=\"echo\"").is_empty());
}

#[test]
fn a_bad_or_missing_file_changes_nothing_and_says_why() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("disable = ['echo']");
    let mut client = sandbox.serve(&["--type", "test"]);
    let (probe, log) = (worker(&mut client), client.log.clone());
    for (text, cause) in [
        ("disable = [", "line 1"),
        ("disabel = []", "disabel"),
        ("call_timeout = -1", "positive number"),
        (
            "[plugins.probe]\nneeds = 7",
            "bad config for the plugin probe",
        ),
        (
            "[limits.probe]\nnetwork = false\nhosts = ['a.test']",
            "closes every host",
        ),
        ("audit_log = '/dev/null/audit'", "/dev/null/audit"),
    ] {
        assert_contains(&logged(&log, REFUSED, || sandbox.configure(text)), cause);
    }
    let remove = || fs::remove_file(sandbox.path(FILE)).unwrap();
    assert_contains(&logged(&log, REFUSED, remove), "is gone");
    let hang_up = || signal(client.pid(), Signal::HUP);
    assert_contains(&logged(&log, REFUSED, hang_up), "is gone");
    assert!(!has_tool(&mut client, "echo"));
    assert_eq!(worker(&mut client), probe);

    sandbox.configure("");
    eventually("the defaults apply", || has_tool(&mut client, "echo"));
}

#[test]
fn a_signal_in_the_middle_of_a_save_waits_for_the_rest() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("require_auth = 1");
    let server = sandbox.serve_http();
    let emptied = Instant::now();
    let mut file = File::create(sandbox.path(FILE)).unwrap();
    signal(server.pid(), Signal::HUP);
    for _ in 0..10 {
        assert_eq!(server.get("/healthz").status(), 200);
    }
    file.write_all(b"require_auth = 1\ntypo = 1").unwrap();
    // A file that stays empty for half a second is meant to be.
    let was_quick = emptied.elapsed() < Duration::from_millis(500);
    server.log.wait_for(REFUSED);
    assert!(server.post().ping().status() == 401 || !was_quick);
}

#[test]
fn a_new_provider_leaves_all_of_authentication_as_it_is_until_a_restart() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("require_auth = 1");
    let server = sandbox.serve_http();
    sandbox.configure(
        "auth_method = 'forgejo'\nforgejo_server = 'https://git.example.test'\ncall_timeout = 9",
    );
    assert!(server.log.wait_for(APPLIED).ends_with(": call_timeout"));
    server.log.wait_for("`require_auth` has changed");
    assert_eq!(server.post().ping().status(), 401);
}

#[test]
fn a_tightened_limit_binds_at_once_or_the_plugin_goes() {
    if !crate::sandbox::has_sandbox() {
        return;
    }
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test"]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = json!({"port": listener.local_addr().unwrap().port()});
    assert!(!client.call("connect", port.clone()).is_error());
    let tighten = || sandbox.configure("[limits.probe]\nnetwork = false");
    logged(&client.log, "loaded ", tighten);
    assert!(client.call("connect", port).is_error());

    // The last good version of a broken file cannot be given the new limit.
    let damage = || drop(sandbox.write("plugins/test/libprobe.so", "damaged"));
    logged(&client.log, "the last good version stays", damage);
    let tighten = || sandbox.configure("[limits.probe]\nnetwork = false\nwrites = []");
    logged(&client.log, "libprobe.so is not served: ", tighten);
    assert!(!has_tool(&mut client, "scribble"));
}

#[test]
fn what_cannot_apply_is_named_and_the_rest_applies() {
    let sandbox = Sandbox::with_probe();
    let server = sandbox.serve_http();
    let request = server.post().header("Host", "mcp.example.test").ping();
    assert_eq!(request.status(), 403);
    sandbox.configure(
        "host = '127.0.0.2'\nplugin_dirs = []\ntype = 'git'\nallowed_hosts = ['mcp.example.test']",
    );
    assert!(server.log.wait_for(APPLIED).ends_with(": allowed_hosts"));
    for key in ["host", "plugin_dirs"] {
        assert_contains(
            &server.log.wait_for(&format!("`{key}` has changed")),
            "needs a restart",
        );
    }
    assert_contains(&server.log.wait_for("`type`"), "overrides it");
    assert_eq!(request.status(), 401);
    assert!(server.post().tool_names().contains(&"echo".into()));
}

#[test]
fn tighter_authentication_ends_the_sessions_that_it_would_refuse() {
    let sandbox = Sandbox::with_probe();
    let (ann, ci) = (
        sandbox.add_key(&["ann"]),
        sandbox.add_key(&["ci", "--type", "git"]),
    );
    let server = sandbox.serve_http();
    let [local, ann, ci] = [
        server.post(),
        server.post().bearer(&ann),
        server.post().bearer(&ci),
    ]
    .map(|opening| server.open_session(opening).ping());
    sandbox.configure("require_auth = 2");
    for ended in [local, ci] {
        eventually("the session ends", || ended.status() == 404);
    }
    assert_eq!([ann.status(), server.post().ping().status()], [200, 401]);
}

#[test]
fn sighup_ends_a_server_only_once_its_terminal_has_gone() {
    let sandbox = Sandbox::with_probe();
    let controller = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    rustix::io::fcntl_setfd(&controller, rustix::io::FdFlags::CLOEXEC).unwrap();
    pty::grantpt(&controller)
        .and_then(|()| pty::unlockpt(&controller))
        .unwrap();
    let name = pty::ptsname(&controller, Vec::new())
        .unwrap()
        .into_string()
        .unwrap();
    let no_control = OFlags::NOCTTY.bits().cast_signed();
    let terminal = File::options()
        .read(true)
        .custom_flags(no_control)
        .open(name);
    let mut server = Server::start(sandbox.http_command().stdin(terminal.unwrap()));
    logged(&server.log, "nothing to apply", || {
        signal(server.pid(), Signal::HUP)
    });
    assert_eq!(server.post().ping().status(), 200);

    drop(controller);
    // A process that another test has just forked may hold the terminal a moment longer.
    eventually("the server ends", || {
        signal(server.pid(), Signal::HUP);
        !is_running(server.pid())
    });
    assert!(server.wait_for_exit().success());
}

#[test]
fn a_plugin_that_lacks_its_settings_is_left_out_and_stops_nothing() {
    let sandbox = Sandbox::new();
    let refusal = json!({"error": {"message": "missing field `token`", "settings": true}});
    sandbox.write(
        "plugins/libtickets.so",
        scripted(&[&c_string("MANIFEST", refusal)]),
    );
    sandbox.write("work/a.rs", "// TODO: first\n");
    let called = sandbox.run(&["call", "list_todos"]);
    assert_contains(&called.stderr, "[plugins.tickets]");
    assert_contains(&called.success(), "TODO: first");

    let mut client = sandbox.serve(&["--type", "todo"]);
    assert_contains(
        &client.log.wait_for("libtickets.so is not served"),
        "`token`",
    );
    assert!(has_tool(&mut client, "list_todos"));
}
