use std::process::Command;

use serde_json::{Value, json};

use super::{Home, SECRET, finish};
use crate::support::http::Server;
use crate::support::{Sandbox, assert_contains, plugins};

fn printed(command: &mut Command) -> String {
    finish(command).success()
}

/// Each client, with a file that it is told by.
pub const CLIENTS: [(&str, &str); 12] = [
    ("devin", ".devin/mcp_config.json"),
    ("claude-desktop", "claude_desktop_config.json"),
    ("claude-code", ".mcp.json"),
    ("cursor", ".cursor/mcp.json"),
    ("vscode", ".vscode/mcp.json"),
    ("continue", ".continue/mcpServers/bx-mcp.yaml"),
    ("codex", ".codex/config.toml"),
    ("gemini", ".gemini/settings.json"),
    ("zed", ".zed/settings.json"),
    ("opencode", "opencode.json"),
    ("goose", ".config/goose/config.yaml"),
    ("cline", "cline_mcp_settings.json"),
];

fn cursor_entry(command: &mut Command) -> Value {
    serde_json::from_str::<Value>(&printed(command)).unwrap()["mcpServers"]["bx-mcp"].take()
}

#[test]
fn each_stdio_entry_passes_the_probe() {
    plugins::build_all();
    let home = Home::new();
    let project = "我的 \"project\": #1";
    std::fs::create_dir(home.path().join(project)).unwrap();
    for (client, file) in CLIENTS {
        let config =
            printed(&mut home.command(&["print", client, "--type", "todo", "--work-dir", project]));
        home.check(file, config, &["--probe"])
            .has(&[], &[])
            .shows("list_todos");
    }
}

#[test]
fn each_http_entry_passes_the_check() {
    let home = Home::new();
    for (client, file) in CLIENTS
        .into_iter()
        .filter(|(client, _)| *client != "claude-desktop")
    {
        let config = printed(&mut home.command(&["print", client, "--http", "--type", "git"]));
        home.check(file, config, &[])
            .has(&[], &[])
            .shows("bx-mcp: http://127.0.0.1:9195/mcp\n");
        if client != "zed" {
            let config = printed(&mut home.command(&[
                "print",
                client,
                "--url",
                "https://example.com/mcp",
                "--key-env",
                "HELD",
            ]));
            home.check(file, config, &[])
                .has(&[], &[])
                .shows("https://example.com/mcp (headers: Authorization)");
        }
    }
}

#[test]
fn each_http_entry_passes_the_probe_of_a_real_server() {
    plugins::build_all();
    let sandbox = Sandbox::new();
    let key = sandbox.add_key(&["ann"]);
    let mut command = sandbox.command(["start", "--type", "todo", "--port", "0"]);
    let server = Server::start(command.env("MCP_REQUIRE_AUTH", "1"));
    let port = server.address.port().to_string();
    let home = Home::new();
    let probe = |file| finish(home.command(&["check", file, "--probe"]).env("HELD", &key));
    for (client, file) in CLIENTS
        .into_iter()
        .filter(|(client, _)| !["claude-desktop", "zed"].contains(client))
    {
        let print = ["print", client, "--port", &port, "--key-env", "HELD"];
        let config = printed(&mut home.command(&print));
        home.check(file, &config, &["--probe"])
            .has(&["HTTP 401"], &[]);
        assert_contains(&probe(file).success(), "2 tools: list_todos, todo_stats");

        if client == "cursor" {
            home.write(file, config.replace("/mcp\"", "/sse\""));
            assert_contains(
                &probe(file).success(),
                "/sse (headers: Authorization)\n    2 tools",
            );
            home.check(file, config.replace("http:", "https:"), &["--probe"])
                .has(&["speaks HTTPS"], &[]);
        }
    }
}

#[test]
fn serving_flags_are_passed_on_with_absolute_paths() {
    let home = Home::new();
    let root = home.path().canonicalize().unwrap();
    home.write("my.toml", "");
    home.write("more/.keep", "");
    let flags = [
        "--plugin-dir",
        "more",
        "--config",
        "my.toml",
        "--call-timeout",
        "60",
        "--read-only",
        "--disable",
        "git_diff",
    ];
    let entry = cursor_entry(
        home.command(&["print", "cursor"])
            .args(flags)
            .env("MCP_TYPE", "git"),
    );
    assert_eq!(
        entry["command"],
        json!(std::fs::canonicalize(plugins::BINARY).unwrap())
    );
    let expected = json!([
        "start",
        "--stdio",
        "--type",
        "git",
        "--work-dir",
        root,
        "--plugin-dir",
        root.join("more"),
        "--config",
        root.join("my.toml"),
        "--call-timeout",
        "60",
        "--disable",
        "git_diff",
        "--read-only",
    ]);
    assert_eq!(entry["args"], expected);
    assert_eq!(
        cursor_entry(&mut home.command(&["print", "cursor", "--port", "8000"])),
        json!({"url": "http://127.0.0.1:8000/mcp"})
    );
}

#[test]
fn a_shared_entry_relays_over_stdio() {
    let home = Home::new();
    let entry = cursor_entry(&mut home.command(&["print", "cursor", "--shared"]));
    assert_eq!(
        entry["args"].as_array().unwrap()[..3],
        ["start", "--stdio", "--shared"]
    );
    assert_eq!(
        home.run(&["print", "cursor", "--shared", "--http"]).code,
        Some(2)
    );
}

#[test]
fn an_entry_that_could_not_work_is_refused() {
    let home = Home::new();
    home.write("a$HOME/.keep", "");
    let (with_password, key) = (
        format!("https://me:{SECRET}@example.com"),
        format!("{SECRET}42"),
    );
    for (args, cause) in [
        (&["claude-desktop", "--http"][..], "takes no URL"),
        (
            &["zed", "--http", "--key-env", "KEY"],
            "expands no variables",
        ),
        (&["cursor", "--url", "localhost:9192"], "must be a URL"),
        (&["cursor", "--url", &with_password], "holds credentials"),
        (
            &["cursor", "--http", "--key-env", &key],
            "not the key itself",
        ),
        (&["cursor", "--work-dir", "missing"], "missing"),
        (&["gemini", "--work-dir", "a$HOME"], "for a variable"),
    ] {
        let run = home.run(&[&["print"], args].concat());
        assert!(run.code != Some(0) && run.stdout.is_empty() && run.stderr.contains(cause));
    }
}
