//! The limits that the kernel holds a worker to.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::json;

use crate::support::plugins::{compile_c, scripted};
use crate::support::{Finished, Sandbox, assert_contains};

/// Whether the kernel can enforce every limit. If it cannot, the test is reported as skipped.
pub fn has_landlock() -> bool {
    if bx_test_support::skip_if_portable("confinement") {
        return false;
    }
    let is_supported = bx_os::sandbox::is_fully_supported();
    if !is_supported {
        bx_test_support::skip("the kernel lacks Landlock 4, which came with Linux 6.7");
    }
    is_supported
}

/// Which of the work dir, the data folder, the home folder, its temp folder and TCP the probe can use.
fn reach(config: &str, flags: &[&str]) -> Vec<&'static str> {
    let sandbox = Sandbox::with_probe();
    sandbox.configure(config);
    sandbox.write("home/.local/share/bx-mcp/data/probe/existing", "");
    let mut client = sandbox.serve(&[&["--type", "test"], flags].concat());
    let whereabouts = client.call("whereabouts", json!({}));
    let folder = |key: &str| PathBuf::from(whereabouts.structured()[key].as_str().unwrap());
    let places = [
        ("work", sandbox.path("work")),
        ("data", folder("data_dir")),
        ("home", sandbox.path("home")),
        ("shared temp", sandbox.path("tmp")),
        ("temp", folder("temp_dir")),
    ];
    let mut reached = Vec::new();
    for (name, folder) in places {
        let path = folder.join("scribble");
        assert_eq!(
            !client.call("scribble", json!({"path": path})).is_error(),
            path.exists()
        );
        reached.extend(path.exists().then_some(name));
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connection = client.call(
        "connect",
        json!({"port": listener.local_addr().unwrap().port()}),
    );
    reached.extend((!connection.is_error()).then_some("tcp"));
    reached
}

#[test]
fn a_plugin_that_declares_nothing_is_unconfined() {
    assert_eq!(
        reach("", &[]),
        ["work", "data", "home", "shared temp", "temp", "tcp"]
    );
}

#[test]
fn declared_needs_are_enforced() {
    if !has_landlock() {
        return;
    }
    assert_eq!(reach("plugins.probe.needs = []", &[]), ["temp"]);
    assert_eq!(
        reach("plugins.probe.needs = ['work_dir']", &[]),
        ["work", "temp"]
    );
    assert_eq!(
        reach("plugins.probe.needs = ['data_dir', 'network']", &[]),
        ["data", "temp", "tcp"]
    );
}

#[test]
fn configured_limits_are_enforced_and_needs_cannot_widen_them() {
    if !has_landlock() {
        return;
    }
    assert_eq!(
        reach("limits.probe.network = false", &[]),
        ["work", "data", "home", "shared temp", "temp"]
    );
    let config = "limits.probe.writes = ['data_dir']\nplugins.probe.needs = ['work_dir', 'data_dir', 'network']";
    assert_eq!(reach(config, &[]), ["data", "temp", "tcp"]);
}

#[test]
fn under_read_only_a_tool_that_lies_changes_nothing() {
    if !has_landlock() {
        return;
    }
    assert_eq!(
        reach(
            "plugins.probe.needs = ['work_dir', 'network']",
            &["--read-only"]
        ),
        ["temp", "tcp"]
    );
    let sandbox = Sandbox::with_probe();
    let mut client = sandbox.serve(&["--type", "test", "--read-only"]);
    assert_eq!(
        client.tool_names(),
        [
            "connect",
            "echo",
            "edition",
            "narrate",
            "scribble",
            "whereabouts"
        ]
    );
    let error = &client.request("tools/call", json!({"name": "daemonize"}))["error"];
    assert_eq!(error["code"], -32602);
    assert_contains(
        error["message"].as_str().unwrap(),
        "left out by --read-only",
    );
}

#[test]
fn configured_limits_apply_before_any_plugin_code_runs() {
    if !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.configure("limits.limited.writes = []");
    for name in ["limited", "free"] {
        let macros = [
            format!("ON_LOAD=fopen(\"{name}\", \"w\")"),
            format!("TOOL=\"{name}\""),
        ];
        sandbox.write(
            format!("plugins/test/lib{name}.so"),
            scripted(&[&macros[0], &macros[1]]),
        );
    }
    assert_eq!(
        sandbox.serve(&["--type", "test"]).tool_names(),
        ["free", "limited"]
    );
    assert!(sandbox.path("work/free").exists());
    assert!(!sandbox.path("work/limited").exists());
}

#[test]
fn plugin_list_shows_what_is_enforced() {
    if !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    for (set, confinement) in [
        ("todo", "no writes; no network (TCP)"),
        (
            "codex",
            "writes only in the work dir and its data folder; no network (TCP)",
        ),
        ("old", "writes only in the work dir and its data folder"),
        ("terminal", "unconfined"),
        ("git", "unconfined"),
    ] {
        assert_contains(
            &sandbox.run(&["plugin", "list", "--type", set]).success(),
            &format!("  confinement: {confinement}\n"),
        );
    }
}

#[test]
fn a_kernel_without_landlock_is_reported_or_fatal() {
    let sandbox = Sandbox::new();
    let shim = sandbox.write("no_landlock.so", compile_c("no_landlock.c", &[]));
    let run =
        |arguments: &[&str]| Finished::of(sandbox.command(arguments).env("LD_PRELOAD", &shim));
    let start = run(&["start", "--stdio", "--type", "todo"]);
    assert_eq!(start.code, Some(0));
    assert_contains(&start.stderr, "cannot confine the plugin todo");
    assert_contains(
        &run(&["plugin", "list", "--type", "todo"]).success(),
        "no writes (NOT enforced by this kernel)",
    );

    sandbox.configure("require_confinement = true");
    assert_contains(
        &run(&["start", "--stdio", "--type", "todo"]).failure(),
        "`require_confinement` is set",
    );
}

#[test]
fn a_writable_folder_stays_so_when_it_is_replaced() {
    let sandbox = Sandbox::with_probe();
    sandbox.configure("plugins.probe.needs = ['work_dir', 'data_dir']");
    let mut client = sandbox.serve(&["--type", "test"]);
    for folder in ["work", "home/.local/share/bx-mcp/data/probe"].map(|it| sandbox.path(it)) {
        let path = folder.join("scribble");
        assert!(!client.call("scribble", json!({"path": path})).is_error());
        fs::remove_dir_all(&folder).unwrap();
        fs::create_dir(&folder).unwrap();
        assert!(!client.call("scribble", json!({"path": path})).is_error());
    }
}
