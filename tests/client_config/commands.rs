//! What a check finds out about commands without running them, and which files a bare check reads.

use serde_json::{Value, json};

use super::{DEVIN, Home, SECRET, entry, run};
use crate::support::plugins::BINARY;
use crate::support::{Sandbox, assert_contains};

#[test]
fn a_command_that_is_not_there_gets_a_warning() {
    let home = Home::new();
    home.write("script.py", "");
    for (server, warning) in [
        (
            json!({"command": "no-such-program"}),
            "the command is not on PATH",
        ),
        (
            json!({"command": "x", "env": {"PATH": "/nowhere"}}),
            "not on PATH",
        ),
        (
            json!({"command": "/no/such program"}),
            "the command does not exist",
        ),
        (json!({"command": "./bin"}), "the command does not exist"),
        (json!({"command": "./script.py"}), "is not executable"),
        (
            json!({"command": "x", "cwd": "gone"}),
            "working folder does not exist",
        ),
    ] {
        let config = json!({"mcpServers": {"s": server}}).to_string();
        home.check(DEVIN, config, &[]).has(&[], &[warning]);
    }
    for server in [
        json!({"command": "./x", "cwd": "bin"}),
        json!({"command": "${env:HOME}/bin/x"}),
        json!({"command": "no-such-program", "disabled": true}),
    ] {
        entry(server).has(&[], &[]);
    }
}

#[test]
fn an_entry_for_bx_mcp_that_would_not_serve_gets_a_warning() {
    let home = Home::new();
    home.write("more/mine/.keep", "");
    let check = |args: &str, env: Value, warnings: &[&str]| {
        let server =
            json!({"command": BINARY, "args": Vec::from_iter(args.split_whitespace()), "env": env});
        let config = json!({"mcpServers": {"s": server}}).to_string();
        home.check(DEVIN, config, &[]).has(&[], warnings);
    };
    let token = format!("start --stdio --colour={SECRET}");
    for (args, warnings) in [
        (
            "start --stdio --type=Git,todo --work-dir ~",
            &["no shell"][..],
        ),
        ("start --stdio --type mine --plugin-dir more", &[]),
        ("", &["only with `start --stdio`"]),
        ("start --type git", &["without --stdio"]),
        ("start --stdio --type mine", &["unknown type `mine`"]),
        (
            "start --stdio --work-dir gone",
            &["cannot use the work dir"],
        ),
        (
            "start --type gti --work-dir gone",
            &["--stdio", "`gti`", "gone"],
        ),
        (
            "start --stdio --config gone.toml",
            &["cannot read the config"],
        ),
        (&token, &["bx-mcp refuses --colour"]),
    ] {
        check(args, json!({}), warnings);
    }
    let env = json!({"MCP_TYPE": "gti", "MCP_WORK_DIR": "gone"});
    check("start --stdio", env, &["`gti`", "gone"]);
    entry(json!({"command": "env", "args": ["A=b", "bx-mcp", "start"]}))
        .has(&[], &["without --stdio"]);
    entry(json!({"command": "x", "args": ["/code/bx-mcp"]})).has(&[], &[]);
}

#[test]
fn a_bare_check_reads_every_config_that_has_servers() {
    let sandbox = Sandbox::new();
    let good = r#"{"mcpServers": {"a": {"command": "sh"}}}"#;
    let with_servers = [
        ("work/.mcp.json", good),
        ("work/.cursor/mcp.json", good),
        ("work/.continue/mcpServers/a.json", good),
        ("work/.vscode/mcp.json", good),
        ("home/.cursor/mcp.json", "{"),
        ("home/.codeium/windsurf/mcp_config.json", good),
        ("home/.codex/config.toml", "mcp_servers.a.command = 'sh'"),
    ];
    let without = [
        (
            "home/.claude.json",
            r#"{"projects": {"/p": {"mcpServers": {}}}}"#,
        ),
        (
            "home/.gemini/settings.json",
            r#"{"mcp": {"excluded": ["a"]}}"#,
        ),
        ("home/.config/goose/config.yaml", "GOOSE_MODEL: m"),
        ("work/.zed/settings.json", ""),
        ("home/.config/zed/settings.json", "// nothing yet\n"),
        (
            "work/opencode.json",
            r#"{"mcp": {"timeout": {"startup": 1}}}"#,
        ),
    ];
    for (file, content) in with_servers.iter().chain(&without) {
        sandbox.write(file, content);
    }
    let text = run(&sandbox, &["config", "check"]);
    assert_eq!(text.code, Some(1));
    assert_contains(
        &text.stdout,
        "In all: 7 files, 5 servers, 2 errors, 0 warnings\n",
    );
    let json: Value =
        serde_json::from_str(&run(&sandbox, &["config", "check", "--json"]).stdout).unwrap();
    assert_eq!(
        json["errors"][0]["file"],
        json!(sandbox.path("home/.cursor/mcp.json"))
    );
    assert_eq!(json["errors"][1]["file"], ".vscode/mcp.json");
}

#[test]
fn a_bare_check_finds_servers_under_a_misspelled_key() {
    for (file, content, cause) in [
        (
            "work/opencode.json",
            r#"{"Mcp": {"a": {}}}"#,
            "does not read `Mcp`",
        ),
        ("work/opencode.json", r#"{"mcp": [{}]}"#, "`mcp` is a list"),
        (
            "work/.mcp.json",
            r#"{"mcp-servers": {"a": {}}}"#,
            "does not read `mcp-servers`",
        ),
        (
            "home/.config/goose/config.yaml",
            "Extensions: {a: {}}",
            "does not read `Extensions`",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, content);
        assert_contains(&run(&sandbox, &["config", "check"]).stdout, cause);
    }
}
