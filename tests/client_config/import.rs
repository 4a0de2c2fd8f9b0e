//! `config import`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::plugin_add::{call, dead_url, sandbox};
use super::{SECRET, finish, read, read_json, run};
use crate::support::plugins::BINARY;
use crate::support::{Finished, Sandbox, assert_contains};

const PROJECT: &str = "work/.mcp.json";
const STORE: &str = "home/.local/share/bx-mcp/secrets.json";

fn import(sandbox: &Sandbox, file: &str, flags: &[&str]) -> Finished {
    let mut command = sandbox.command(["config", "import"]);
    finish(
        command
            .arg(sandbox.path(file))
            .args(flags)
            .env("HELD", SECRET),
    )
}

fn write_servers(sandbox: &Sandbox, file: &str, servers: Value) {
    sandbox.write(file, format!("{:#}", json!({"mcpServers": servers})));
}

fn names(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let servers = read_json(sandbox, file)["mcpServers"].take();
    servers.as_object().unwrap().keys().cloned().collect()
}

/// Every file below `folder`, with its content.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let files = paths.flat_map(|path| match path.is_dir() {
        true => snapshot(&path),
        false => BTreeMap::from([(path.clone(), fs::read(path).unwrap())]),
    });
    files.collect()
}

#[test]
fn servers_become_plugins_and_a_second_import_changes_nothing() {
    let sandbox = sandbox();
    let server = |tool| json!({"command": "python3", "args": ["server.py", tool, "${UNSET:-a}"]});
    write_servers(
        &sandbox,
        PROJECT,
        json!({"git": server("one"), "io.github/工具": server("two")}),
    );
    let original = read(&sandbox, PROJECT);
    for flags in [&[][..], &["--replace"]] {
        import(&sandbox, PROJECT, flags).success();
        let before = snapshot(&sandbox.path(""));
        import(&sandbox, PROJECT, flags).success();
        assert!(snapshot(&sandbox.path("")) == before);
        assert_eq!(read(&sandbox, PROJECT) == original, flags.is_empty());
    }
    assert_eq!(names(&sandbox, PROJECT), ["bx-mcp"]);
    assert_eq!(read(&sandbox, "work/.mcp.json.bak"), original);
    let files = ["git-server.mcp.json", "io.github-工具.mcp.json"]
        .map(|it| sandbox.path("plugins").join(it));
    assert_eq!(
        Vec::from_iter(snapshot(&sandbox.path("plugins")).into_keys()),
        files
    );
    assert_eq!(call(&sandbox, "two")["args"], json!(["a"]));
    run(&sandbox, &["plugin", "list"]).success();
    let probed = run(&sandbox, &["config", "check", "--probe"]).success();
    assert_contains(&probed, " one,");
}

#[test]
fn bx_mcp_is_never_imported_into_itself() {
    let sandbox = sandbox();
    let servers = json!({
        "direct": {"command": BINARY, "args": ["start", "--stdio"]},
        "launcher": {"command": "uvx", "args": ["bx-mcp@1.1.0", "start", "--stdio"]},
        "shell": {"command": "sh", "args": ["-c", "exec ~/bin/bx-mcp start --stdio"]},
        "port": {"type": "http", "url": "http://localhost:9192/mcp"},
        "bx-mcp": {"type": "http", "url": "https://team.example/mcp"},
        "files": {"command": "npx", "args": ["server-filesystem", "/code/bx-mcp"]},
    });
    write_servers(&sandbox, PROJECT, servers);
    import(&sandbox, PROJECT, &["--replace"]).success();
    assert_eq!(snapshot(&sandbox.path("plugins")).len(), 1);
    assert_eq!(
        names(&sandbox, PROJECT),
        ["direct", "launcher", "shell", "port", "bx-mcp"]
    );
}

#[test]
fn each_editors_entry_keeps_its_meaning() {
    let url = "https://a.example/mcp";
    for (file, content, plugin) in [
        (
            "home/claude_desktop_config.json",
            r#"{"mcpServers": {"s": {"command": "npx", "args": ["K:${AUTH}"], "env": {"AUTH": "a"}}}}"#,
            json!({"command": "npx", "args": ["K:$${AUTH}"], "env": {"AUTH": "a"}, "cwd": "${userHome}"}),
        ),
        (
            "home/.config/Code/User/mcp.json",
            r#"{"servers": {"s": {"command": "~/x", "args": ["${workspaceRoot}${/}a", "${env:UNSET}"], "env": {"PORT": 80}},}}"#,
            json!({"command": "${userHome}/x", "args": ["${workspaceFolder}/a", "${env:UNSET:-}"], "env": {"PORT": "80"}}),
        ),
        (
            "home/.codex/config.toml",
            "[mcp_servers.s]\nurl = 'URL'\nbearer_token_env_var = 'HELD'\nenabled = false\nenabled_tools = ['a']",
            json!({"type": "http", "url": url, "headers": {"Authorization": "Bearer ${env:HELD}"}, "tools": ["a"], "disabled": true}),
        ),
        (
            "home/.gemini/settings.json",
            r#"{"mcp": {"excluded": ["s"]}, "mcpServers": {"s": {"httpUrl": "URL", "headers": {"K": "$HELD"}, "excludeTools": ["a"]}}}"#,
            json!({"url": url, "headers": {"K": "${env:HELD}"}, "disabledTools": ["a"], "disabled": true}),
        ),
        (
            "home/.continue/config.yaml",
            "name: a\nversion: '1'\nmcpServers:\n- name: s\n  type: sse\n  url: URL\n  apiKey: ${{ secrets.HELD }}\n",
            json!({"type": "sse", "url": url, "headers": {"Authorization": "Bearer ${env:HELD}"}}),
        ),
        (
            "home/.config/opencode/opencode.json",
            r#"{"mcp": {"servers": {"s": {"type": "local", "command": ["x", "a"], "environment": {"K": "{env:HELD}"}}}}}"#,
            json!({"command": "x", "args": ["a"], "env": {"K": "${env:HELD}"}}),
        ),
        (
            "home/.config/goose/config.yaml",
            "extensions:\n  developer: {enabled: true, type: builtin}\n  s:\n    enabled: true\n    type: stdio\n    cmd: x\n    args: []\n    env_keys: [HELD]\n    available_tools: []\n",
            json!({"command": "x", "env": {"HELD": "${env:HELD}"}}),
        ),
        (
            "home/cline_mcp_settings.json",
            r#"{"mcpServers": {"s": {"transport": {"type": "streamableHttp", "url": "URL"}, "autoApprove": []}}}"#,
            json!({"type": "http", "url": url}),
        ),
        (
            "home/any.json",
            r#"{"context_servers": {"s": {"command": "x"}} /* Zed's */}"#,
            json!({"command": "x"}),
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, content.replace("URL", url));
        assert_contains(
            &import(&sandbox, file, &["--replace"]).success(),
            "Replaced 1 server",
        );
        assert_eq!(read_json(&sandbox, "plugins/s.mcp.json"), plugin, "{file}");
        let again = import(&sandbox, file, &["--replace"]).success();
        assert_contains(&again, "bx-mcp itself");
        assert_contains(&again, "Nothing was imported");
        // These editors give a server only the variables that its entry names.
        let withholds = [".codex", ".continue"].iter().any(|it| file.contains(it));
        assert!(
            !withholds || read(&sandbox, file).contains("HELD"),
            "{file}"
        );
    }
}

#[test]
fn a_server_that_would_break_as_a_plugin_stays_in_the_editor() {
    let (sandbox, file) = (sandbox(), "work/.cursor/mcp.json");
    let (_port, url) = dead_url();
    let mine = r#"{"command": "mine"}"#;
    sandbox.write("plugins/taken.mcp.json", mine);
    let servers = json!({
        "good": {"command": "python3", "args": ["server.py", "t"], "timeout": 5},
        "dead": {"command": "python3", "args": ["gone.py"], "env": {"API_TOKEN": SECRET}},
        "taken": {"command": "python3", "args": ["server.py", "t"]},
        "broken": {"command": "sh", "args": "a"},
        "signs-in": {"url": url, "auth": {"CLIENT_ID": "a"}},
    });
    write_servers(&sandbox, file, servers);
    let run = import(&sandbox, file, &["--replace", "--probe", "--move-secrets"]);
    assert_eq!(run.code, Some(1));
    for line in [
        "not carried over: timeout",
        "gone.py",
        "is another server",
        "args must be a list",
        "its `auth`",
    ] {
        assert_contains(&run.stdout, line);
    }
    assert_eq!(
        names(&sandbox, file),
        ["dead", "taken", "broken", "signs-in", "bx-mcp"]
    );
    assert_eq!(read(&sandbox, "plugins/taken.mcp.json"), mine);
    assert!(!read(&sandbox, STORE).contains(SECRET));
}

#[test]
fn nothing_is_written_if_the_file_cannot_be_replaced() {
    let elsewhere =
        json!({"command": BINARY, "args": ["start", "--stdio", "--plugin-dir", "/other"]});
    for (content, cause) in [
        ("{\"mcpServers\": {\"s\": ".to_owned(), "not valid JSON"),
        (
            r#"{"mcpServers": {"s": {"command": "x"},}}"#.to_owned(),
            "trailing comma",
        ),
        (
            json!({"mcpServers": {"s": {"command": "x"}, "bx": elsewhere}}).to_string(),
            "may not serve",
        ),
        (
            json!({"mcpServers": {"s": {"command": "x"}, "bx-mcp": {"command": "./wrapper"}}})
                .to_string(),
            "may not serve",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(PROJECT, content);
        let before = snapshot(&sandbox.path(""));
        assert_contains(&import(&sandbox, PROJECT, &["--replace"]).failure(), cause);
        assert!(snapshot(&sandbox.path("")) == before);
    }
}

#[test]
fn only_this_projects_servers_are_taken_from_claude_codes_own_file() {
    let (sandbox, file) = (Sandbox::new(), "home/.claude.json");
    let project = |name: &str| json!({"mcpServers": {name: {"command": "x"}}});
    let here = sandbox.path("work").canonicalize().unwrap();
    let mut projects = json!({here.to_str().unwrap(): project("here"), "/other": project("there")});
    let own = json!({"command": BINARY, "args": ["start", "--stdio"]});
    projects[here.to_str().unwrap()]["mcpServers"]["bx"] = own.clone();
    sandbox.write(file, json!({"projects": projects}).to_string());
    assert_contains(
        &import(&sandbox, file, &["--replace"]).success(),
        "another project",
    );
    let after = read_json(&sandbox, file);
    assert_eq!(
        after["projects"],
        json!({here.to_str().unwrap(): {"mcpServers": {"bx": own}}, "/other": project("there")})
    );
    assert_eq!(names(&sandbox, file), ["bx-mcp"]);
}

#[test]
fn plaintext_secrets_move_to_the_store_when_asked() {
    let (_port, url) = dead_url();
    let sandbox = sandbox();
    let servers = json!({
        "local": {"command": "python3", "args": ["server.py", "t"], "env": {"API_TOKEN": SECRET, "MODE": "fast"}},
        "far": {"type": "http", "url": format!("{url}?api_key={SECRET}"), "disabled": true,
                "headers": {"Authorization": format!("Bearer {SECRET}")}},
    });
    write_servers(&sandbox, PROJECT, servers);
    assert_contains(&import(&sandbox, PROJECT, &[]).success(), "--move-secrets");
    assert!(!sandbox.path(STORE).exists());

    import(&sandbox, PROJECT, &["--move-secrets"]).success();
    let project = sandbox.path("work").canonicalize().unwrap();
    let env = json!({"API_TOKEN": "${secret:local.API_TOKEN}", "MODE": "fast", "CLAUDE_PROJECT_DIR": project});
    assert_eq!(read_json(&sandbox, "plugins/local.mcp.json")["env"], env);
    let far = read_json(&sandbox, "plugins/far.mcp.json");
    assert_eq!(far["url"], url + "?api_key=${secret:far.url}");
    assert_eq!(
        far["headers"]["Authorization"],
        "Bearer ${secret:far.Authorization}"
    );
    let before = snapshot(&sandbox.path(""));
    for flags in [&[][..], &["--move-secrets"]] {
        import(&sandbox, PROJECT, flags).success();
        assert!(snapshot(&sandbox.path("")) == before);
    }
    import(&sandbox, PROJECT, &["--replace"]).success();
    assert!(!read(&sandbox, PROJECT).contains(SECRET));
    assert_eq!(
        call(&sandbox, "t")["token"],
        String::from_iter(SECRET.chars().rev())
    );
}

#[test]
fn a_value_that_only_the_editor_has_must_be_in_the_store_under_the_plugins_name() {
    let (sandbox, file) = (sandbox(), "work/.vscode/mcp.json");
    let server = json!({"command": "x", "env": {"API_TOKEN": "${input:key}"}});
    sandbox.write(
        file,
        json!({"inputs": [{"id": "key"}], "servers": {"s": server}}).to_string(),
    );
    let set = |name| {
        let value = fs::File::open(sandbox.write("tmp/value", SECRET)).unwrap();
        finish(sandbox.command(["secret", "set", name]).stdin(value)).success()
    };
    set("key");
    assert_contains(
        &import(&sandbox, file, &[]).stdout,
        "`bx-mcp secret set s.key`",
    );
    set("s.key");
    import(&sandbox, file, &[]).success();
    assert_eq!(
        read_json(&sandbox, "plugins/s.mcp.json")["env"]["API_TOKEN"],
        "${secret:s.key}"
    );
}

#[test]
fn a_dollar_before_a_placeholder_never_changes_the_value() {
    let sandbox = sandbox();
    let server = |arg| json!({"command": "python3", "args": ["server.py", "t", arg]});
    let servers = json!({"unset": server("a$${b}c"), "set": server("a$${HELD}c")});
    write_servers(&sandbox, PROJECT, servers);
    let imported = import(&sandbox, PROJECT, &["--replace"]);
    assert_contains(&imported.stdout, "set: not imported: args[2] has a `$`");
    assert_eq!(names(&sandbox, PROJECT), ["set", "bx-mcp"]);
    assert_eq!(call(&sandbox, "t")["args"], json!(["a$${b}c"]));
}

#[test]
fn sharing_warns_that_inherited_variables_are_lost() {
    let local = json!({"command": "x"});
    let relay = json!({"command": BINARY, "args": ["start", "--stdio", "--shared"]});
    let remote = json!({"type": "http", "url": "https://a.example/mcp"});
    for (servers, flags, warns) in [
        (json!({"s": local}), &["--replace", "--shared"][..], true),
        (json!({"s": local, "bx": relay}), &["--replace"], true),
        (json!({"s": local}), &["--replace"], false),
        (json!({"s": remote}), &["--replace", "--shared"], false),
    ] {
        let sandbox = Sandbox::new();
        write_servers(&sandbox, PROJECT, servers);
        let output = import(&sandbox, PROJECT, flags).success();
        assert_eq!(output.contains("`shared_env`"), warns);
    }
    let (sandbox, file) = (Sandbox::new(), "home/.codex/config.toml");
    sandbox.write(file, "[mcp_servers.s]\ncommand = 'x'\nenv_vars = ['HELD']");
    import(&sandbox, file, &["--replace", "--shared"]).success();
    let env = &read_json(&sandbox, "plugins/s.mcp.json")["env"];
    assert_eq!(*env, json!({"HELD": "${env:HELD:-}"}));
}
