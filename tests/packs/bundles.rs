//! `.mcpb` bundles.

use std::fs;

use serde_json::{Value, json};

use super::{install, plugin_dir, zip};
use crate::confinement::has_landlock;
use crate::support::{Finished, Sandbox, assert_contains, eventually};

fn manifest() -> Value {
    let own = json!({
        "args": ["${__dirname}${/}server/main.py", "${user_config.folders}", "${user_config.unset}", "--size=${user_config.size}"],
        "env": {
            "MY_TOKEN": "Bearer ${user_config.token}",
            "MY_NOTES": "${user_config.notes}",
            "MY_UNSET": "${user_config.unset}",
            "MY_TEXT": "${secret:other} ${env:PATH}",
        },
    });
    json!({
        "manifest_version": "0.3", "name": "My Files", "version": "1.0.0",
        "server": {"type": "python", "entry_point": "server/main.py", "mcp_config": {
            "command": "python", "args": ["for another system"],
            "platform_overrides": {"linux": own, "darwin": own, "win32": {"command": "python.exe"}},
        }},
        "user_config": {
            "folders": {"type": "directory", "multiple": true, "required": true},
            "token": {"type": "string", "sensitive": true, "required": true},
            "size": {"type": "number", "default": 10, "min": 1, "max": 100},
            "notes": {"type": "file", "default": "${DOCUMENTS}/笔记"},
            "unset": {"type": "boolean"},
        },
    })
}

fn bundle(sandbox: &Sandbox, manifest: &Value, data: &str, more: &[(&str, &str)]) {
    let manifest = format!("\u{feff}{manifest}");
    let entries = [
        ("manifest.json", &*manifest),
        ("server/main.py", include_str!("server.py")),
        ("assets/data.txt", data),
    ];
    zip(sandbox, "a.mcpb", &[&entries, more].concat(), "");
}

fn set_secret(sandbox: &Sandbox, name: &str, value: &str) {
    let input = fs::File::open(sandbox.write("tmp/secret", value)).unwrap();
    Finished::of(sandbox.command(["secret", "set", name]).stdin(input)).success();
}

#[test]
fn a_bundle_gets_its_options_and_keeps_them_through_an_upgrade() {
    let sandbox = Sandbox::new();
    bundle(&sandbox, &manifest(), "one", &[]);
    // `mcpb sign` puts its signature after the end of the archive.
    let signed = [
        fs::read(sandbox.path("work/a.mcpb")).unwrap(),
        b"MCPB_SIG_V1\x01\0\0\0?MCPB_SIG_END".into(),
    ];
    sandbox.write("work/a.mcpb", signed.concat());
    let faults = install(&sandbox, &["a.mcpb", "--yes", "--set", "size=101"]).failure();
    for fault in [
        "--set folders=VALUE",
        "at most 100",
        "secret set mcpb.My-Files.token",
    ] {
        assert_contains(&faults, fault);
    }
    assert_contains(
        &install(&sandbox, &["a.mcpb", "--yes", "--set", "token=x"]).failure(),
        "other users can see",
    );

    set_secret(&sandbox, "mcpb.My-Files.token", "s3cret-value");
    set_secret(&sandbox, "other", "not for the bundle");
    let mut client = sandbox.serve(&["--type", "test"]);
    install(
        &sandbox,
        &[
            "a.mcpb",
            "--yes",
            "--set",
            "folders=a b",
            "--set",
            "folders=~/${x}",
        ],
    )
    .success();
    client.await_tools(&["state"]);
    let mut expected = json!({
        "args": [sandbox.path("work/a b"), sandbox.path("home/${x}"), "--size=10"],
        "env": {
            "MY_TOKEN": "Bearer s3cret-value",
            "MY_NOTES": sandbox.path("home/Documents/笔记"),
            "MY_TEXT": "${secret:other} ${env:PATH}",
        },
        "data": "one",
    });
    assert_eq!(client.call("state", json!({})).structured(), &expected);
    let mut files = plugin_dir(&sandbox).into_values().flatten();
    assert!(!files.any(|it| String::from_utf8_lossy(&it).contains("s3cret")));

    bundle(&sandbox, &manifest(), "two", &[]);
    for (command, data) in [
        (["plugin", "install", "a.mcpb"], "two"),
        (["plugin", "rollback", "My-Files"], "one"),
    ] {
        sandbox.run(&command).success();
        expected["data"] = data.into();
        eventually(data, || {
            client.call("state", json!({})).structured() == &expected
        });
    }
}

fn without_options(server: Value) -> Value {
    json!({"dxt_version": "0.1", "name": "plain", "version": "1", "server": server})
}

#[test]
fn a_bundles_own_program_runs_and_reads_its_files_in_a_sandbox() {
    if !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.configure("[limits.plain]\nsandbox = true");
    let server = json!({"type": "binary", "entry_point": "server/main.py", "mcp_config": {"command": "server/main.py"}});
    bundle(&sandbox, &without_options(server), "own data", &[]);
    install(&sandbox, &["a.mcpb", "--yes"]).success();
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_eq!(
        client.call("state", json!({})).structured()["data"],
        "own data"
    );
}

#[test]
fn a_bundle_of_the_type_uv_needs_no_command() {
    if !bx_test_support::has_program("uv") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("home/.config/uv/uv.toml", "offline = true");
    let manifest = without_options(json!({"type": "uv", "entry_point": "server/main.py"}));
    bundle(
        &sandbox,
        &manifest,
        "",
        &[("pyproject.toml", "[project]\nname = 'plain'\nversion = '1'")],
    );
    assert_contains(
        &install(&sandbox, &["a.mcpb", "--yes"]).success(),
        "plain.plugin.json: state",
    );
}

#[test]
fn a_bundle_that_cannot_run_here_changes_nothing() {
    let sandbox = Sandbox::new();
    set_secret(&sandbox, "mcpb.My-Files.token", "s3cret-value");
    let (before, good) = (plugin_dir(&sandbox), manifest().to_string());
    for (old, new, cause) in [
        (r#""0.3""#, r#""1.7""#, "`manifest_version` is \"1.7\""),
        (
            r#""version""#,
            r#""compatibility":{"platforms":["win32"]},"version""#,
            "it is for [\"win32\"]",
        ),
        (r#""type":"python""#, r#""type":"cobol""#, "server.type"),
        (
            "--size=${user_config.size}",
            "${user_config.token}",
            "on its command line",
        ),
        (
            "--size=${user_config.size}",
            "${user_config.absent}",
            "does not have",
        ),
        ("server/main.py", "server/absent.py", "does not load"),
    ] {
        bundle(&sandbox, &good.replace(old, new).parse().unwrap(), "", &[]);
        assert_contains(
            &install(&sandbox, &["a.mcpb", "--yes", "--set", "folders=a"]).failure(),
            cause,
        );
        assert_eq!(plugin_dir(&sandbox), before);
    }
}
