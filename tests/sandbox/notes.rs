//! What a denial suggests.

use std::os::unix::net::UnixListener;

use serde_json::json;

use super::programs::{prepare, run, terminal, with_server};
use super::{Kind, Subject, has_sandbox, user, with_subject};
use crate::support::{Finished, Sandbox, assert_contains};

#[test]
fn a_failed_command_names_the_narrowest_setting_in_its_result_and_the_log() {
    if !has_sandbox() {
        return;
    }
    let sandbox = terminal("writes = ['work_dir']");
    sandbox.write("home/todo.txt", "milk");
    sandbox.write("home/.gitconfig", "[user]\nname = A\nemail = a@example.com");
    let _listener = UnixListener::bind(sandbox.path("socket")).unwrap();
    let mut client = user::serve(&sandbox, &["--type", "terminal"]);
    for (command, note) in [
        (
            "echo x > ../home/todo.txt",
            r#"set writes = ["work_dir", "~/todo.txt"]"#,
        ),
        (
            "cat < ../home/todo.txt > copy",
            r#"set reads = ["~/todo.txt"]"#,
        ),
        ("mkdir ../home/new", r#"set writes = ["work_dir", "~/new"]"#),
        (
            "touch ../home/file",
            "Create the file and add it to `writes`",
        ),
        ("touch ../tmp/file", "have it use its own $TMPDIR"),
        (
            "cd ../home; cat todo.txt",
            "To lift one, add a path to `reads`",
        ),
        (
            "python3 -c 'import multiprocessing as m; m.Lock()'",
            r#"/shm"] under"#,
        ),
        ("echo x > ../socket", "may not connect to"),
        (
            "echo kill: Operation not permitted; false",
            "terminal. `sandbox` and `hosts` close",
        ),
        (
            "git init -q; git -c user.useConfigOnly=true commit --allow-empty -m x",
            r#"set reads = ["~/.gitconfig"]"#,
        ),
    ] {
        let result = run(&mut client, json!({"command": command}));
        assert_contains(&result.replace("\\\"", "\""), note);
        assert!(!result.contains("add a host"), "{result}");
        client.log.wait_for(note);
    }
}

#[test]
fn the_bundled_sets_name_what_they_lack() {
    if !has_sandbox() {
        return;
    }
    let sandbox = Sandbox::new();
    let limits = "sandbox = true\nwrites = ['work_dir']";
    sandbox.configure(&format!("[limits.codex]\n{limits}\n[limits.git]\n{limits}"));
    let written = sandbox.run(&["call", "write_file", "path=a", "content=1"]);
    let note = r#"/history/v1. To allow it, set writes = ["work_dir", "data_dir"]"#;
    assert_contains(&written.success(), note);

    sandbox.write("home/.gitconfig", "[user]\nname = A\nemail = a@example.com");
    prepare(
        &sandbox,
        "cd ../work; git init -q; git config user.useConfigOnly true; git add a",
    );
    let commit = Finished::of(&mut user::command(
        &sandbox,
        &["call", "git_commit", "message=x"],
    ));
    assert_contains(
        &(commit.stdout + &commit.stderr),
        r#"set reads = ["~/.gitconfig"]"#,
    );
}

#[test]
fn a_file_in_the_work_dir_suggests_the_work_dir_in_one_sentence() {
    if !has_sandbox() {
        return;
    }
    let sandbox = with_subject(Kind::Python, "sandbox = true");
    let tool = "TOOL_DEFINITION = {'name': 'attempt', 'inputSchema': {'type': 'object'}}\n\
                def handle(_id, arguments): open(arguments['target'])";
    sandbox.write("plugins/test/subject.py", tool);
    sandbox.write("work/src/a.txt", "");
    let error = Subject::of(&sandbox).attempt("", "src/a.txt").unwrap_err();
    let note = r#"set reads = ["work_dir"] under [limits.subject] in bx-mcp.toml."#;
    assert!(error.ends_with(note), "{error}");
}

#[test]
fn a_server_that_does_not_start_says_what_to_change() {
    if !has_sandbox() {
        return;
    }
    for (entry, note) in [
        (
            json!({"command": "sh", "args": ["-c", "cat $0/package.json >&2", "~/project"]}),
            r#"set reads = ["~/project"]"#,
        ),
        (
            json!({"command": "python3", "args": ["-m", "absent"]}),
            "add its folder to `reads`",
        ),
        (json!({"command": "false"}), "started in its own home"),
        (json!({"command": "python3 /x/server.py"}), "`args`"),
    ] {
        let sandbox = with_server("sandbox = true", entry);
        sandbox.write("home/project/package.json", "{}");
        user::serve(&sandbox, &["--type", "test"])
            .log
            .wait_for(note);
    }
}
