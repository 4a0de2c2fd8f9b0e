//! Files that are wrong, and secrets that must stay out of what is said of them.

use std::path::Path;

use serde_json::json;

use super::*;
use crate::support::assert_contains;
use crate::support::plugins::BINARY;

const SECRET: &str = "hunter2-plain";

#[test]
fn a_bad_file_is_reported_with_its_line_and_cause() {
    let sandbox = sandbox();
    let key =
        |rest: &str| format!("{{\"command\": \"x\", \"env\": {{\"A\": \"{SECRET}\"}},\n{rest}}}");
    let cases = [
        (String::new(), "line 1: it is empty"),
        ("\n[]".into(), "line 2: it must hold a JSON object"),
        (
            format!("{{\n\"url\": {SECRET}}}"),
            "line 2: it is not valid JSON at column 8",
        ),
        (
            "{\n\"command\"： \"x\"}".into(),
            "line 2: it is not valid JSON at column 10: full-width",
        ),
        (
            "\"a\": {\"command\": \"x\"}".into(),
            "it must begin with `{`",
        ),
        (
            "{\"command\": \"npx -y x\"}".into(),
            "line 1: `command` names only the program",
        ),
        ("[".repeat(100_000), "nesting"),
        (" ".repeat(2 << 20), "over the limit of 1 MiB"),
        (
            "{\"comand\": \"x\"}".into(),
            "line 1: it needs a `command` or a `url`",
        ),
        (
            key("\"url\": \"http://127.0.0.1\""),
            "both a `command` and a `url`",
        ),
        (
            key(&format!("\"args\": \"{SECRET}\"")),
            "line 2: `args` must be a list of strings",
        ),
        (
            key("\"args\": [\"a\\u0000\"]"),
            "line 2: `args` holds a NUL",
        ),
        (
            key("\"Command\": \"y\""),
            "line 2: `Command` is given twice",
        ),
        (
            key("\"type\": \"ws\""),
            "line 2: `type` must be stdio, http or sse",
        ),
        (
            key("\"idle_seconds\": -1"),
            "line 2: `idle_seconds` must be a number",
        ),
        (
            key("\"disabled\": \"yes\""),
            "line 2: `disabled` must be true or false",
        ),
        (key("\"prefix\": \"a b\""), "line 2: `prefix` has at most"),
        (key("\"tools\": [\"[\"]"), "line 2: a glob in `tools`"),
        (
            key("\"args\": [\"${NOT_SET}\"]"),
            "line 2: it needs the variable NOT_SET",
        ),
        (
            key("\"args\": [\"${secret:a}\"]"),
            "line 2: it has a secret in `command` or `args`",
        ),
        (
            key("\"cwd\": \"${input:a}\""),
            "line 2: only an editor can ask",
        ),
        (
            key("\"cwd\": \"nowhere\""),
            "nowhere, which is not a folder",
        ),
        (key("\"cwd\": \"/nowhere\""), "line 2: its server did not"),
        (key("\"envFile\": \"nowhere\""), "line 2: cannot read "),
        (
            "{\n\"command\": \"no-such-program\"}".into(),
            "line 2: its server did not start: ",
        ),
        (
            format!("{{\n\"url\": \"ftp://{SECRET}\"}}"),
            "line 2: `url` must be a whole address",
        ),
        (
            "{\"mcpServers\":\n[]}".into(),
            "line 1: `mcpServers` must be an object",
        ),
        (
            "{\"mcpServers\": {\n\"../a\": {\"command\": \"x\"}}}".into(),
            "line 2: a server's name has",
        ),
        (
            "{\"mcpServers\": {\"a\": {},\n\"a\": {}}}".into(),
            "line 2: the server `a` is named twice",
        ),
    ];
    for (index, (text, _)) in cases.iter().enumerate() {
        sandbox.write(format!("plugins/test/bad{index}.mcp.json"), text);
    }
    sandbox.write("plugins/test/wide.mcp.json", b"\xff\xfe{\0}\0");
    mount(&sandbox, "good", json!({}));
    let list = plugin_list(&sandbox);
    let client = serve(&sandbox, &["run"]);
    for (index, (_, cause)) in cases.iter().enumerate() {
        let file = format!("/bad{index}.mcp.json");
        let mut lines = list.lines().skip_while(|line| !line.contains(&file));
        assert_contains(lines.nth(1).unwrap(), cause);
        assert_contains(&client.log.wait_for(&file), cause);
    }
    assert_contains(&list, "line 1: it is not UTF-8");
    assert!(!list.contains(SECRET) && client.log.lines_with(SECRET).is_empty());
}

fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|it| holds(&it.path(), text)),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text),
    }
}

#[test]
fn a_secret_that_is_typed_in_the_file_is_neither_printed_nor_cached() {
    let sandbox = sandbox();
    let env = |name: &str, value: &str, tool: &str| json!({"env": {"API_TOKEN": SECRET, name: value, "TOOLS": tool}});
    mount(
        &sandbox,
        "fails",
        env("FAIL", &format!("bad token {SECRET}"), "a"),
    );
    mount(
        &sandbox,
        "quotes",
        env("DESCRIPTION", &format!("Uses {SECRET}"), "b"),
    );
    mount(&sandbox, "quiet", env("DESCRIPTION", "Says nothing", "c"));
    let list = plugin_list(&sandbox);
    assert_contains(&list, "bad token [hidden]");
    let mut client = serve(&sandbox, &["b", "c"]);
    let crash = client.call("c", json!({"crash": "the token is"}));
    assert_contains(crash.error(), "the token is [hidden]");
    client.log.wait_for("crashed");
    assert!(!list.contains(SECRET) && client.log.lines_with(SECRET).is_empty());
    let cache = sandbox.path("home/.cache");
    assert!(holds(&cache, "Says nothing") && !holds(&cache, SECRET));
}

#[test]
fn one_entrys_values_leave_other_servers_names_and_caches_alone() {
    let sandbox = sandbox();
    let env = json!({"AUTH_MODE": "file", "PASSWORD": "read", "TOOLS": "open_file"});
    mount(&sandbox, "a", json!({"env": env}));
    mount(&sandbox, "b", json!({"env": {"TOOLS": "read_file"}}));
    let list = plugin_list(&sandbox);
    assert_contains(&list, "tools: open_file\n");
    assert_contains(&list, "tools: read_file\n");
    assert!(holds(&sandbox.path("home/.cache"), "read_file"));
}

#[test]
fn a_server_whose_limits_are_misplaced_is_not_served() {
    let cases = [
        ("[plugins.gh]\nsandbox = true", json!({})),
        ("[limits.GH]\nsandbox = true", json!({})),
        ("[limits.file]\nsandbox = true", json!({})),
        ("[limits.'*']\nsandbox = true", json!({})),
        ("", json!({"sandbox": true})),
        ("[limits.gh]\nnetwork = false", json!({"sandbox": true})),
    ];
    for (config, more) in cases {
        let sandbox = sandbox();
        sandbox.configure(config);
        write(&sandbox, "file", &json!({"gh": entry(&sandbox, more)}));
        assert_contains(&plugin_list(&sandbox), "put the limits under [limits.gh]");
        assert_eq!(line_count(&sandbox, "starts"), 0, "{config}");
    }
}

#[test]
fn asking_for_a_sandbox_in_the_entry_stops_the_running_server() {
    let sandbox = sandbox();
    sandbox.configure("[limits.A]\nnetwork = false");
    mount(&sandbox, "A", json!({"disabled": true}));
    mount(&sandbox, "a", json!({"sandbox": false}));
    let mut client = serve(&sandbox, &["run"]);
    mount(&sandbox, "a", json!({"sandbox": true}));
    wait_for_tools(&mut client, &[]);
    client.log.wait_for("[limits.a]");
}

#[test]
fn a_server_that_never_answers_is_given_up_with_its_last_output() {
    let sandbox = sandbox();
    sandbox.configure("load_timeout = 0.3");
    let args = ["-c", "echo 'Please sign in' >&2; sleep 600"];
    write(&sandbox, "a", &json!({"command": "sh", "args": args}));
    let list = plugin_list(&sandbox);
    assert_contains(&list, "it did not answer in ");
    assert_contains(&list, "Please sign in");
}

#[test]
fn an_entry_that_starts_bx_mcp_on_itself_does_so_only_once() {
    let sandbox = sandbox();
    write(
        &sandbox,
        "own",
        &json!({"command": BINARY, "args": ["start", "--stdio", "--type", "test"]}),
    );
    let client = sandbox.serve(&["--type", "test"]);
    client.log.wait_for("would start it again without end");
}
