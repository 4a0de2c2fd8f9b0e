//! Rules that only some editors have.

use serde_json::{Value, json};

use super::{Checked, Home, SECRET, check_entry, finish};
use crate::support::assert_contains;

const CODEX: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";

fn codex(name: &str, entry: &str, flags: &[&str]) -> Checked {
    Home::new().check(CODEX, format!("[mcp_servers.'{name}']\n{entry}"), flags)
}

/// A server that fails, and says which of the variables in `names` it got.
fn list_variables(names: &str) -> Value {
    let script = format!("echo got: $(env | cut -d= -f1 | grep -E '^({names})$' | sort). >&2");
    json!({"command": "sh", "args": ["-c", script]})
}

#[test]
fn a_name_that_the_editor_refuses_is_an_error_and_is_never_printed_for_it() {
    for name in ["my server", "工具", ""] {
        codex(name, "command = 'x'", &[]).has(&["Codex rejects this server name"], &[]);
    }
    codex("npm:@scope/my_server-1.0", "command = 'x'", &[]).has(&[], &[]);
    for name in ["workspace", "computer-use", "Claude Preview"] {
        let config = json!({"mcpServers": {name: {"command": "x"}}}).to_string();
        let home = Home::new();
        home.check(".mcp.json", &config, &[])
            .has(&["Claude Code reserves this name"], &[]);
        home.check(".cursor/mcp.json", &config, &[]).has(&[], &[]);
    }
    let print = |editor, name| {
        Home::new()
            .run(&["print", editor, "--name", name])
            .failure()
    };
    assert_contains(&print("codex", "my server"), "ASCII letters");
    assert_contains(&print("claude-code", "workspace"), "reserves");
}

#[test]
fn codex_rejects_keys_of_the_other_transport() {
    let (local, remote) = ("command = 'x'", "url = 'https://a.example'");
    for (entry, line, error) in [
        (
            remote,
            "env = { A = 'b' }",
            "3 s: Codex rejects `env` beside `url`",
        ),
        (remote, "args = []", "rejects `args`"),
        (remote, "cwd = '/'", "rejects `cwd`"),
        (remote, "bearer_token = 'abc'", "`bearer_token_env_var`"),
        (local, "http_headers = {}", "beside `command`"),
        (local, "bearer_token_env_var = 'HELD'", "beside `command`"),
        (local, "startup_timeout_sec = '30'", "must be a number"),
    ] {
        codex("s", &format!("{entry}\n{line}"), &[]).has(&[error], &[]);
    }
    let variables = "env_vars = ['HOME', { name = 'UNSET' }, { name = 'FAR', source = 'remote' }]";
    codex("s", &format!("{local}\n{variables}"), &[]).has(&[], &["UNSET is not set"]);
}

#[test]
fn a_switch_that_the_editor_ignores_leaves_the_server_on() {
    codex("s", "command = 'true'\ndisabled = true", &["--probe"]).has(
        &["no answer"],
        &["Codex does not read `disabled`; write `enabled = false`"],
    );
    codex("s", "command = 'true'\nenabled = false", &["--probe"])
        .has(&[], &[])
        .shows("(disabled)");
    check_entry(GEMINI, json!({"command": "x", "disabled": true}), &[])
        .has(&[], &["`mcp.excluded`"]);
}

#[test]
fn a_variable_moves_the_editors_own_file() {
    let json = r#"{"mcpServers": {"s": {"command": "x"}}}"#;
    let yaml = "name: a\nversion: '1'\nmcpServers: [{name: s, command: x}]";
    for (editor, variable, file, content) in [
        (
            "codex",
            "CODEX_HOME",
            "config.toml",
            "mcp_servers.s.command = 'x'",
        ),
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json", json),
        ("gemini", "GEMINI_CLI_HOME", GEMINI, json),
        ("continue", "CONTINUE_GLOBAL_DIR", "config.yaml", yaml),
    ] {
        let home = Home::new();
        let moved = home.write(&format!("moved/{file}"), content);
        let check = |folder| {
            finish(
                home.command(&["check", "--client", editor])
                    .env(variable, folder),
            )
        };
        let report = check(home.path().join("moved")).success();
        assert_contains(&report, &format!("Checking {} for", moved.display()));
        let report = check("".into()).stdout;
        assert_contains(&report, "cannot read the file");
    }
}

#[test]
fn a_placeholder_without_its_dollar_or_braces_is_reported() {
    let check = |file, arg| check_entry(file, json!({"command": "x", "args": [arg]}), &[]);
    for (file, arg, fix) in [
        (
            ".vscode/mcp.json",
            "{workspaceFolder}/a",
            "${workspaceFolder}",
        ),
        (".vscode/mcp.json", "$workspaceFolder", "${workspaceFolder}"),
        (".vscode/mcp.json", "--dir=$(userHome)", "${userHome}"),
        (".vscode/mcp.json", "{input:key}", "${input:key}"),
        (".cursor/mcp.json", "{env:HOME}", "${env:HOME}"),
        (".mcp.json", "{HOME}/a", "${HOME}"),
        (
            ".continue/mcpServers/a.json",
            "{{ secrets.A }}",
            "${{ secrets.A }}",
        ),
    ] {
        check(file, arg).has(&[], &[&format!("left as typed; write {fix}")]);
    }
    for arg in ["${HOME}", "/items/{id}", "{{name}}", r#"{"a": {"b": 1}}"#] {
        check(".mcp.json", arg).has(&[], &[]);
    }
    check(".vscode/mcp.json", "${workspaceFolder}").has(&[], &[]);
}

#[test]
fn gemini_takes_from_its_env_file_only_what_it_really_does() {
    let home = Home::new();
    home.write(".env", "SHADOWED=1");
    home.write(".gemini/.env", format!("REGION=north\nMY_TOKEN={SECRET}\n"));
    let check = |entry: Value, flags: &[&str]| {
        let config = json!({"mcpServers": {"s": entry}});
        home.check(&format!("app/{GEMINI}"), config.to_string(), flags)
    };
    for (value, warning) in [
        (
            "$MY_TOKEN",
            "$MY_TOKEN becomes empty, as what looks like a secret",
        ),
        ("${SHADOWED}", "becomes empty, as the variable is not set"),
        ("a$word", "$*** becomes empty"),
    ] {
        check(json!({"command": "x", "env": {"A": value}}), &[]).has(&[], &[warning]);
        let remote = json!({"url": "https://a.example", "headers": {"A": value}});
        check(remote, &[]).has(&[], &[warning]);
    }
    check(json!({"command": "x", "args": ["$REGION", "$UNSET"]}), &[]).has(
        &[],
        &[
            "is left as typed, as `.env` is loaded only after",
            "is left as typed, as the variable is not set",
        ],
    );
    let script = "printenv A | grep -qx north= && exit 7";
    let entry = json!({"command": "sh", "args": ["-c", script], "env": {"A": "$REGION=$UNSET"}});
    check(entry, &["--probe"]).has(&["exited with status 7"], &["$UNSET becomes empty"]);
}

#[test]
fn a_probed_server_gets_the_variables_that_its_editor_would_give() {
    let server = list_variables("CLAUDE_PROJECT_DIR|DB|GEMINI_CLI|HOME|LANG|MY_TOKEN|PLAIN");
    let json = json!({"mcpServers": {"s": server}});
    let mut allowing = json.clone();
    let rules = json!({"allowed": ["my_token"], "blocked": ["PLAIN"]});
    allowing["security"] = json!({"environmentVariableRedaction": rules});
    let yaml = format!(
        "name: a\nversion: '1'\nmcpServers: [{{name: s, command: sh, args: {}}}]",
        server["args"]
    );
    let toml = toml::to_string(&json!({"mcp_servers": {"s": server}})).unwrap();
    for (file, content, expected) in [
        (
            ".mcp.json",
            json.to_string(),
            "CLAUDE_PROJECT_DIR DB HOME LANG MY_TOKEN PLAIN",
        ),
        ("claude_desktop_config.json", json.to_string(), "HOME"),
        (".continue/mcpServers/a.json", json.to_string(), "HOME"),
        (".continue/config.yaml", yaml, "HOME"),
        (CODEX, toml, "HOME LANG"),
        (GEMINI, json.to_string(), "GEMINI_CLI HOME LANG PLAIN"),
        (
            GEMINI,
            allowing.to_string(),
            "GEMINI_CLI HOME LANG MY_TOKEN",
        ),
    ] {
        let home = Home::new();
        home.write(file, content);
        let mut command = home.command(&["check", file, "--probe"]);
        command.envs([("LANG", "C"), ("MY_TOKEN", "x"), ("PLAIN", "x")]);
        let report = finish(command.env("DB", "https://me:pw@db.example")).stdout;
        assert_contains(&report, &format!("got: {expected}."));
    }
    let entry = json!({"command": "sh", "args": ["-c", "printenv PYTHONPATH || exit 7"], "env": {"PYTHONPATH": "/a"}});
    check_entry(GEMINI, entry, &["--probe"])
        .has(&["status 7"], &["does not pass on env.PYTHONPATH"]);
}
