//! `tools`, `call`, `plugin list` and `completions`, and where settings come from.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Finished, Sandbox, assert_contains};

#[test]
fn each_commands_help_opens_with_its_line_in_the_list() {
    let sandbox = Sandbox::new();
    let list = sandbox.run(&["--help"]).success();
    let lines = list.lines().skip_while(|it| *it != "Commands:").skip(1);
    let commands = Vec::from_iter(lines.map_while(|it| it.trim().split_once(' ')));
    assert!(commands.len() > 10, "{list}");
    for (name, description) in commands.into_iter().filter(|it| it.0 != "help") {
        let help = sandbox.run(&[name, "--help"]).success();
        assert_eq!(help.lines().next(), Some(description.trim()));
    }
}

#[test]
fn call_runs_a_tool_from_any_set() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("work/a.py", "# TODO: 修复\n");
    assert_eq!(
        sandbox
            .run(&["call", "echo", "text=a=5", "times=2"])
            .success(),
        "a=5a=5\n"
    );
    assert_eq!(sandbox.run(&["call", "echo", "text=5"]).success(), "5\n");
    for steps in [&["steps=1", "steps=2"][..], &["steps=[1, 2]"]] {
        assert_eq!(
            sandbox
                .run(&[&["call", "narrate"], steps].concat())
                .success(),
            "Done.\n"
        );
    }
    let result: Value =
        serde_json::from_str(&sandbox.run(&["call", "list_todos", "--json"]).success()).unwrap();
    assert_eq!(
        result["structuredContent"],
        json!({"result": [{"file": "a.py", "line": 1, "kind": "TODO", "text": "修复"}]})
    );
}

#[test]
fn call_exits_1_with_the_cause() {
    let sandbox = Sandbox::with_probe();
    for (arguments, cause) in [
        (&["echo"][..], "`text` is required"),
        (&["echo", "text"], "key=value"),
        (&["echo", "text=a", "text=b"], "given twice"),
        (&["list_todo"], "did you mean `list_todos`?"),
        (&["misbehave", "how=segfault"], "SIGSEGV"),
        (
            &["echo", "text=a", "--disable", "echo"],
            "Unknown tool `echo`",
        ),
    ] {
        assert_contains(
            &sandbox.run(&[&["call"], arguments].concat()).failure(),
            cause,
        );
    }
}

#[test]
fn tools_lists_the_chosen_type() {
    let sandbox = Sandbox::with_probe();
    assert_contains(
        &sandbox.run(&["tools", "--type", "test"]).success(),
        "echo         Returns its text, some number of times.\n",
    );
    let tools: Value = serde_json::from_str(
        &sandbox
            .run(&["tools", "--type", "todo", "--json"])
            .success(),
    )
    .unwrap();
    assert_eq!(
        (&tools[0]["name"], &tools[1]["inputSchema"]["type"]),
        (&json!("list_todos"), &json!("object"))
    );
}

#[test]
fn plugin_list_says_why_something_is_left_out() {
    let sandbox = Sandbox::with_probe();
    let listing = sandbox
        .run(&[
            "plugin",
            "list",
            "--type",
            "todo",
            "--disable",
            "todo_stats",
        ])
        .success();
    assert_contains(
        &listing,
        "(set todo): bundled libtodo.so\n  tools: list_todos\n",
    );
    assert_contains(&listing, "left out by --read-only or --disable: todo_stats");
    assert_contains(
        &listing,
        "libprobe.so\n  not served: its set is not in the type todo",
    );
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let sandbox = Sandbox::new();
    for place in ["flag", "variable", "home/.config/bx-mcp/文件"] {
        sandbox.write(format!("{place}/a.py"), format!("# TODO {place}"));
    }
    sandbox.configure("\u{feff}version = 1\r\nwork_dir = '文件'\r\n");
    let found = |flags: &[&str], variable: &str| {
        Finished::of(
            sandbox
                .command([&["call", "list_todos"], flags].concat())
                .env("MCP_WORK_DIR", variable),
        )
        .success()
    };
    assert_contains(&found(&["--work-dir", "../flag"], "../variable"), "flag");
    assert_contains(&found(&[], "~/../variable"), "variable");
    assert_contains(&found(&[], ""), "文件");
}

#[test]
fn a_name_that_matches_nothing_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.configure("limits.tood.network = false");
    let warnings = sandbox
        .run(&["tools", "--type", "todo", "--disable", "todo_stat"])
        .stderr;
    assert_contains(&warnings, "the plugin `tood`");
    assert_contains(&warnings, "`todo_stat` is to be disabled");
}

#[test]
fn pythons_log_levels_work() {
    let sandbox = Sandbox::new();
    let log = |level| {
        Finished::of(
            sandbox
                .stdio_command(&[])
                .env("MCP_TYPE", "todo")
                .env("MCP_LOG_LEVEL", level),
        )
    };
    assert_contains(&log("info").stderr, "serving 2 tools (todo)");
    // The portable back end warns that it cannot confine the plugin.
    let warnings = usize::from(bx_test_support::is_portable());
    assert_eq!(log("WARNING").stderr.lines().count(), warnings);
    assert_eq!(log("CRITICAL").stderr, "");
    assert_contains(&log("LOUD").failure(), "unknown log level `LOUD`");
}

#[test]
fn a_bad_choice_stops_the_server_with_its_cause() {
    let sandbox = Sandbox::new();
    let start = |flags: &[&str]| Finished::of(&mut sandbox.stdio_command(flags)).failure();
    assert_contains(
        &start(&["--type", "todo,tdoo"]),
        "unknown type `tdoo`; use all, codex, git, old, terminal, test, todo",
    );
    assert_contains(
        &start(&["--work-dir", "absent"]),
        "work/absent: No such file",
    );
    assert_contains(
        &start(&["--config", "absent.toml"]),
        "absent.toml: No such file",
    );
    assert_contains(
        &start(&["--call-timeout", "0"]),
        "call timeout must be a positive",
    );
    for (config, cause) in [
        ("type = ", "line 1"),
        ("\nread_onyl = true", "read_onyl"),
        ("call_timeout = 'long'", "call_timeout"),
        ("version = 2", "version 2"),
        (
            "limits.todo.netwrok = false",
            "unknown setting `limits.todo.netwrok`",
        ),
        ("limits.todo.writes = ['home']", "work_dir"),
        ("plugins.todo.marker = ['HACK']", "`marker`"),
        ("plugins.todo.markers = 5", "markers"),
    ] {
        sandbox.configure(config);
        assert_contains(&start(&["--type", "todo"]), cause);
    }
}

#[test]
fn bash_completes_a_command_from_the_printed_script() {
    let sandbox = Sandbox::new();
    let script = sandbox.run(&["completions", "bash"]).success();
    let complete = "COMP_WORDS=(bx-mcp plugin ne); COMP_CWORD=2; $(complete -p bx-mcp | grep -o '_bx[^ ]*') bx-mcp ne plugin; echo ${COMPREPLY[*]}";
    let script = sandbox.write("work/complete.bash", format!("{script}\n{complete}"));
    assert_eq!(
        Finished::of(Command::new("bash").arg(script)).success(),
        "new\n"
    );
}
