//! The formats of OpenCode, Goose and Cline.

use serde_json::{Value, json};

use super::{Checked, Home, check_entry, finish};
use crate::support::assert_contains;

const GOOSE: &str = ".config/goose/config.yaml";
const CLINE: &str = "cline_mcp_settings.json";

fn opencode(entry: Value) -> Checked {
    Home::new().check(
        "opencode.jsonc",
        json!({"mcp": {"s": entry}}).to_string(),
        &[],
    )
}

fn goose(entry: &str, flags: &[&str]) -> Checked {
    Home::new().check(GOOSE, format!("extensions:\n  s: {{{entry}}}"), flags)
}

#[test]
fn opencode_has_one_list_for_the_command_and_placeholders_with_no_dollar() {
    opencode(json!({"type": "local", "command": ["x", "--token", "{env:HELD}"], "environment": {"A": "b"}}))
        .has(&[], &[])
        .shows("x --token {env:HELD} (env: A)");
    opencode(json!({"enabled": false})).has(&[], &[]);
    opencode(json!({"command": ["x"]})).has(&["set `type` to \"local\""], &[]);
    opencode(json!({"type": "local", "command": []})).has(&["command is empty"], &[]);
    opencode(json!({"type": "local", "command": "x", "args": [], "env": {}})).has(
        &["command must be a list"],
        &["use `command`", "use `environment`"],
    );
    opencode(json!({"type": "local", "command": ["x", "${env:HELD}", "{env:UNSET}"]}))
        .has(&[], &["write {env:HELD}", "{env:UNSET} becomes empty"]);

    let home = Home::new();
    home.write(".config/opencode/key", "abc");
    let remote =
        json!({"type": "remote", "url": "https://a.example", "headers": {"K": "{file:key}"}});
    let config =
        json!({"mcp": {"timeout": {"startup": 1}, "servers": {"new": remote}, "old": remote}});
    home.check(".config/opencode/opencode.json", config.to_string(), &[])
        .has(&[], &[])
        .shows("2 servers");
}

#[test]
fn goose_has_its_own_keys_and_expands_only_what_an_entry_declares() {
    let local = "enabled: true, type: stdio, cmd: x";
    let remote = "enabled: true, type: streamable_http, uri: 'https://a.example'";
    goose(
        &format!("{local}, args: [], envs: {{A: b}}, timeout: null, cwd: null"),
        &[],
    )
    .has(&[], &[])
    .shows("s: x (env: A)");
    goose("enabled: true, type: builtin, name: developer", &[]).has(&[], &[]);
    goose("type: stdio, cmd: x", &[]).has(&["no `enabled`", "no `args`"], &[]);
    goose("enabled: true, type: sse, uri: 'https://a.example'", &[])
        .has(&["\"streamable_http\""], &[]);
    goose("enabled: true, type: stdio, command: x", &[])
        .has(&["neither `cmd` nor `uri`"], &["use `cmd`"]);
    goose(&format!("{local}, args: ['${{HELD}}']"), &[]).has(&[], &["in this field"]);
    goose(&format!("{remote}, headers: {{K: '${{HELD}}'}}"), &[])
        .has(&[], &["list it in `env_keys`"]);
    goose(
        &format!("{remote}, headers: {{K: '${{HELD}}'}}, env_keys: [HELD]"),
        &[],
    )
    .has(&[], &[]);
    goose(
        &format!("{local}, args: [], env_keys: [IN_KEYRING]"),
        &["--probe"],
    )
    .has(&[], &["only the editor has the value of $IN_KEYRING"]);
}

#[test]
fn cline_takes_a_flat_or_a_nested_entry() {
    let nested = json!({"transport": {"type": "stdio", "command": "x", "args": ["${env:HELD}"]}, "disabled": true});
    check_entry(CLINE, nested, &[])
        .has(&[], &[])
        .shows("x ${env:HELD} (disabled)");
    check_entry(
        CLINE,
        json!({"url": "https://a.example", "type": "http"}),
        &[],
    )
    .has(&["set `type` to \"streamableHttp\""], &[]);
}

#[test]
fn each_is_found_in_its_usual_place_or_where_a_variable_moves_it() {
    for (client, variable, value, file) in [
        ("Windsurf", "UNUSED", "", ".config/devin/mcp_config.json"),
        ("goose", "UNUSED", "", GOOSE),
        ("goose", "GOOSE_PATH_ROOT", "g", "g/config/config.yaml"),
        (
            "cline",
            "UNUSED",
            "",
            ".cline/data/settings/cline_mcp_settings.json",
        ),
        (
            "cline",
            "CLINE_DIR",
            "c",
            "c/data/settings/cline_mcp_settings.json",
        ),
        ("cline", "CLINE_MCP_SETTINGS_PATH", "c.json", "c.json"),
    ] {
        let home = Home::new();
        let run = |args: &[&str]| {
            finish(home.command(args).env(variable, home.path().join(value))).success()
        };
        run(&["add", client]);
        assert_contains(&run(&["check", file]), "1 server, 0 errors, 0 warnings");
        assert_contains(&run(&["check"]), file);
    }
}
