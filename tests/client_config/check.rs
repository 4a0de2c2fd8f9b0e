use serde_json::json;

use super::{Checked, DEVIN, Home, SECRET, check_entry, entry, finish};

const VSCODE: &str = ".vscode/mcp.json";
const CONTINUE: &str = ".continue/mcpServers/a.yaml";
const CODEX: &str = ".codex/config.toml";

fn check(file: &str, content: impl AsRef<[u8]>) -> Checked {
    Home::new().check(file, content, &[])
}

#[test]
fn a_bad_config_gives_each_finding_with_its_line_and_server() {
    let config = r#"{"mcpServers": {
        "github": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-github"],
                   "env": {"GITHUB_PERSONAL_ACCESS_TOKEN": "SECRET"}},
        "both": {"command": "node", "url": "https://mcp.example.com/mcp"},
        "plain-http": {"url": "http://mcp.example.com/mcp",
                       "disabledTools": "delete_item"},
        "needs-var": {"command": "node", "args": ["server.js"], "env": {"API_KEY": "${env:MY_UNSET_API_KEY_DEMO}"}}
    }}"#;
    for line_end in ["\n", "\r\n"] {
        check("bad_config.json", config.replace("SECRET", SECRET).replace('\n', line_end))
            .has(
                &["4 both: it has both `command` and `url`", "6 plain-http: disabledTools must be a list"],
                &[
                    "3 github: env.GITHUB_PERSONAL_ACCESS_TOKEN looks like a plaintext secret",
                    "5 plain-http: url is plain HTTP",
                    "7 needs-var: env.API_KEY: ${env:MY_UNSET_API_KEY_DEMO} becomes empty",
                ],
            )
            .shows("bad_config.json:4: error: both: ")
            .shows("github: npx -y @modelcontextprotocol/server-github (env: GITHUB_PERSONAL_ACCESS_TOKEN)")
            .shows("\n3 servers, 2 errors, 3 warnings\n");
    }
}

#[test]
fn a_good_config_warns_only_of_its_missing_token_file() {
    let config = json!({"mcpServers": {
        "todo-scanner": {"command": "python3", "args": ["${env:HOME}/tools/todo-mcp/todo_server.py"],
                         "env": {"TODO_ROOT": "${env:HOME}/code/my-project"}},
        "remote-example": {"serverUrl": "https://mcp.example.com/mcp", "disabledTools": ["delete_item"],
                           "headers": {"Authorization": "Bearer ${file:~/.secrets/example_token.txt}"}},
    }});
    let home = Home::new();
    home.check(DEVIN, config.to_string(), &[])
        .has(
            &[],
            &["headers.Authorization: ${file:~/.secrets/example_token.txt} is left as typed"],
        )
        .shows("python3 ${env:HOME}/tools/todo-mcp/todo_server.py")
        .shows("2 servers, 0 errors, 1 warning\n");
    home.write(".secrets/example_token.txt", SECRET);
    assert_eq!(
        home.check(DEVIN, config.to_string(), &[]).json,
        json!({"errors": [], "warnings": []})
    );
}

#[test]
fn with_no_file_the_usual_one_is_checked() {
    let home = Home::new();
    let missing = home.run(&["check"]);
    assert_eq!(missing.code, Some(1));
    assert!(
        missing
            .stdout
            .contains(".config/devin/mcp_config.json: error: cannot read the file")
    );

    home.write(
        "xdg/devin/mcp_config.json",
        r#"{"mcpServers": {"a": {"command": "x"}}}"#,
    );
    home.write(CODEX, "[mcp_servers.a]\ncommand = 'x'");
    home.write(".mcp.json", "{}");
    for run in [
        home.run(&["check"]),
        home.run(&["check", "--client", "Codex"]),
    ] {
        assert!(run.stdout.ends_with("\n1 server, 0 errors, 0 warnings\n"));
    }
    let by_xdg = |args: &[&str]| {
        finish(
            home.command(args)
                .env("XDG_CONFIG_HOME", home.path().join("xdg")),
        )
        .success()
    };
    assert!(by_xdg(&["check"]).ends_with("2 files, 2 servers, 0 errors, 0 warnings\n"));
    assert!(
        by_xdg(&["check", "--client", "devin"]).ends_with("\n1 server, 0 errors, 0 warnings\n")
    );
}

#[test]
fn commas_comments_and_boms_follow_the_client() {
    for (client, key, takes_comma, takes_comment, takes_bom) in [
        ("devin", "mcpServers", false, false, true),
        ("claude-desktop", "mcpServers", false, false, false),
        ("claude-code", "mcpServers", false, false, true),
        ("cursor", "mcpServers", false, false, true),
        ("gemini", "mcpServers", false, true, true),
        ("vscode", "servers", true, true, true),
        ("zed", "context_servers", true, true, true),
    ] {
        for (start, end, is_taken, error) in [
            ("", ",", takes_comma, "2 : not valid JSON for"),
            ("", " // note", takes_comment, "2 : not valid JSON for"),
            (
                "\u{feff}",
                "",
                takes_bom,
                "1 : Claude Desktop cannot read a file that starts with a byte order mark",
            ),
        ] {
            let config =
                format!("{start}{{\"{key}\": {{\n\"工具\": {{\"command\": \"x\"}}{end}\n}}}}");
            let errors = if is_taken { vec![] } else { vec![error] };
            Home::new()
                .check("any.json", config, &["--client", client])
                .has(&errors, &[])
                .shows("工具: x");
        }
    }
}

#[test]
fn a_file_that_does_not_parse_gives_the_line_but_does_not_quote_it() {
    for (file, content, error) in [
        (DEVIN, "{\n\"token\": SECRET}", "2 : not valid JSON"),
        (
            DEVIN,
            "{\n\"token\": \"SECRET",
            "2 : not valid JSON at column 10: a string is never closed",
        ),
        (
            DEVIN,
            "{\n\"a\": \"C:\\Users\\SECRET\"}",
            r"write each backslash as \\",
        ),
        (DEVIN, "{\"a\": 1，\"b\": \"SECRET\"}", "full-width"),
        (
            DEVIN,
            "{\"mcpServers\": {\"a\": {\n\"command\": \"x\", \"note\": \"SECRET\t\"}}}",
            "2 : not valid JSON",
        ),
        (DEVIN, "", "the file is empty"),
        (
            CODEX,
            "[mcp_servers.a]\ntoken = SECRET",
            "2 : not valid TOML",
        ),
        (
            CODEX,
            "[mcp_servers.a]\n[mcp_servers.a] # SECRET",
            "2 : not valid TOML: duplicate key",
        ),
        (CONTINUE, "name: a\ntoken: *SECRET", "2 : not valid YAML"),
        (CONTINUE, "name: a\ntoken: a: SECRET", "2 : not valid YAML"),
        (
            CONTINUE,
            "SECRET: a\nSECRET: b",
            "2 : not valid YAML: a key is given twice",
        ),
    ] {
        check(file, content.replace("SECRET", SECRET)).has(&[error], &[]);
    }
    check(DEVIN, b"\xff\xfe{\0}\0").has(&["not UTF-8"], &[]);
}

#[test]
fn input_past_a_limit_is_refused() {
    check(DEVIN, " ".repeat((16 << 20) + 1)).has(&["over the limit of 16 MiB"], &[]);
    let deep = "[".repeat(100_000);
    check(DEVIN, &deep).has(&["deeper than the limit of 512"], &[]);
    check(CONTINUE, &deep).has(&["not valid YAML"], &[]);
    check(CODEX, format!("a = {deep}")).has(&["not valid TOML"], &[]);
}

#[test]
fn the_files_that_a_config_names_are_read_within_limits() {
    let home = Home::new();
    home.write("full", " ".repeat(1 << 20));
    home.write("over", " ".repeat((1 << 20) + 1));
    let check = |args: &[&str], env_file: &str| {
        let server = json!({"command": "x", "args": args, "envFile": env_file});
        home.check(DEVIN, json!({"mcpServers": {"s": server}}).to_string(), &[])
    };
    check(&["${file:over}"], "over").has(&[], &["over the limit of 1 MiB"; 2]);
    check(&["${file:full}"; 15], "full").has(&[], &[]);
    check(&["${file:full}"; 17], "full").has(&[], &["16 MiB of such files"; 2]);
}

#[test]
fn a_broken_server_does_not_hide_the_others() {
    check(DEVIN, "[]").has(&["the top level is a list"], &[]);
    check(DEVIN, r#"{"mcpServers": {}}"#).has(&["missing or empty"], &[]);
    let config = r#"{"mcpServers": {
        "null": null,
        "number": {"url": 9192},
        "args": {"command": "x", "args": "-y pkg"},
        "port": {"command": "x", "env": {"PORT": 80}},
        "twice": {"command": "x"},
        "twice": {"url": "localhost:9192"},
        "neither": {"comand": "x"}
    }}"#;
    let errors = [
        "2 null: the server is null",
        "3 number: url must be a string, not a number",
        "4 args: args must be a list",
        "5 port: env.PORT must be a string",
        "7 twice: duplicate name: the server on line 6",
        "7 twice: url does not start with http://",
        "8 neither: it has neither",
    ];
    check(DEVIN, config).has(&errors, &["does not read `comand`; use `command`"]);
}

#[test]
fn a_wrong_type_gets_a_fix_that_fits_it() {
    for (server, error) in [
        (json!({"command": ["npx", "pkg"]}), "arguments in `args`"),
        (json!({"command": {"path": "x"}}), "arguments in `args`"),
        (json!({"command": "x", "cwd": null}), "or remove it"),
        (json!({"command": "x", "args": [["a"]]}), "write one value"),
        (json!({"command": "x", "disabled": "true"}), "true or false"),
        (json!({"command": "x", "enabled": 0}), "true or false"),
    ] {
        entry(server).has(&[error], &[]);
    }
}

#[test]
fn another_clients_shape_is_reported() {
    let url = "https://example.com/mcp";
    check(VSCODE, r#"{"mcpServers": {"a": {"command": "x"}}}"#).has(
        &["does not read `mcpServers`; move its servers to `servers`"],
        &[],
    );
    check_entry(".mcp.json", json!({"url": url}), &[]).has(&["needs a `type` beside `url`"], &[]);
    check_entry(".mcp.json", json!({"url": url, "type": "stdio"}), &[])
        .has(&["set `type` to \"http\""], &[]);
    check_entry(
        ".mcp.json",
        json!({"command": "x", "args": ["${env:HOME}"]}),
        &[],
    )
    .has(&[], &["does not expand ${env:HOME}; write ${HOME}"]);
    check_entry("claude_desktop_config.json", json!({"url": url}), &[])
        .has(&["takes no `url`"], &[]);
    check_entry(".cursor/mcp.json", json!({"serverUrl": url}), &[])
        .has(&["neither"], &["use `url`"]);
    check(
        ".claude.json",
        r#"{"projects": {"/p": {"mcpServers": {"a": {"url": "https://a.example"}}}}}"#,
    )
    .has(&["a: Claude Code needs"], &[]);
}

#[test]
fn what_a_client_allows_is_not_reported() {
    let bridge = json!({"command": "npx", "args": ["mcp-remote", "--header", "X-Team:${TEAM}"], "env": {"TEAM": "a"}});
    check_entry("claude_desktop_config.json", bridge, &[]).has(&[], &[]);
    entry(json!({"command": "sh", "args": ["-c", "exec ${HOME}/server --dir=~/x"]})).has(&[], &[]);
    let vscode = json!({"inputs": [{"id": "key"}], "servers": {"a": {"command": "x", "args": ["~/a"], "env": {"PORT": 80, "KEY": "${input:key}"}}}});
    check(VSCODE, vscode.to_string()).has(&[], &[]);
    check(
        ".zed/settings.json",
        r#"{"context_servers": {"extension": {"settings": {}}}}"#,
    )
    .has(&[], &[]);
    check(".continue/mcpServers/a.json", r#"{"command": "x"}"#).has(&[], &[]);
}

#[test]
fn continue_needs_a_version_and_calls_the_transport_type() {
    let config = "name: a\nschema: v1\nmcpServers:
  - name: one
    transport: sse
    url: http://localhost:9191
    requestOptions:
      headers:
        Authorization: Bearer SECRET
  - name: one
    command: x
  - uses: owner/block";
    check(CONTINUE, config.replace("SECRET", SECRET)).has(
        &["no top-level `version`", "10 one: duplicate name"],
        &[
            "5 one: Continue does not read `transport`; use `type`",
            "9 one: requestOptions.headers.Authorization looks like",
        ],
    );
}

#[test]
fn codex_names_its_variables() {
    let config = format!(
        "[mcp_servers.b]\nurl = 'https://b.example'\nbearer_token_env_var = 'UNSET'\nenv_http_headers = {{ X-Key = 'LONG_HELD_NAME' }}
[mcp_servers.a]\nurl = 'https://a.example'\nbearer_token_env_var = '{SECRET}'\nhttp_headers = {{ X-Team = '${{HELD}}' }}"
    );
    let warnings = [
        "3 b: bearer_token_env_var: the variable UNSET is not set",
        "LONG_HELD_NAME is not set",
        "7 a: ",
        "8 a: http_headers.X-Team: Codex does not expand",
    ];
    check(CODEX, config).has(&[], &warnings);
}

#[test]
fn commands_that_would_not_start_get_the_fix() {
    for path in ["c:\temp\u{8}in", "c:\node"] {
        entry(json!({"command": path})).has(&[], &[r"write each backslash as \\"]);
    }
    entry(json!({"command": "npx -y pkg"})).has(
        &[],
        &[r#"set command to "npx", and start args with ["-y", "pkg"]"#],
    );
    entry(json!({"command": r"C:\Program Files\nodejs\node.exe"})).has(&[], &[]);
    entry(json!({"command": "x", "args": ["~/a", "--dir=~/b", "HEAD~1"]}))
        .has(&[], &["args[0]: no shell", "write ${env:HOME} for ~"]);
    entry(json!({"command": "x", "args": [format!("${{env:{SECRET}")]}))
        .has(&[], &["never closed"]);
}

#[test]
fn plain_http_is_fine_only_on_this_machine() {
    for host in [
        "localhost:9192",
        "LOCALHOST",
        "127.0.0.1",
        "127.1.2.3",
        "[::1]",
        "app.localhost",
    ] {
        entry(json!({"url": format!("http://{host}/mcp")})).has(&[], &[]);
    }
    for host in [
        "localhost.example.com",
        "localhost@example.com",
        "127.0.0.1.example.com",
    ] {
        entry(json!({"url": format!("http://{host}/mcp")})).has(&[], &["plain HTTP"]);
    }
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    check(DEVIN, r#"{"mcpServers": {"a\u001b[2J": {"command": "x"}}}"#).shows(r"a\u{1b}[2J: x");
}
