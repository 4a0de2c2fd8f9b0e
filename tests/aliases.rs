//! Calls written for the tools of Claude Code, Codex, Gemini CLI and the official servers.

use std::fs;

use serde_json::{Value, json};

use crate::support::plugins::{c_string, scripted};
use crate::support::{Client, Sandbox, assert_contains, eventually};

/// A server of every bundled set, in a repository with two files and two commits.
fn project() -> (Sandbox, Client) {
    let sandbox = Sandbox::new();
    sandbox.write(
        "work/src/a.py",
        "def one():\n    return 1\n\ndef two():\n    return 2  # TODO: more\n",
    );
    sandbox.write("work/notes.txt", "One\nTODO: two\n");
    sandbox.write(
        "home/.gitconfig",
        "[user]\nname = Ann\nemail = ann@example.com\n",
    );
    let mut command = sandbox.stdio_command(&["--type", "all,old,todo"]);
    let mut client = Client::connect(command.env("GIT_CONFIG_NOSYSTEM", "1"));
    let commit = "git init -q -b main && git add src && git commit -qm Code && git add . && git commit -qm Notes";
    let result = client.call("run_terminal_command", json!({"command": commit}));
    assert_eq!(result.structured()["exit_code"], 0);
    (sandbox, client)
}

#[test]
fn a_call_with_aliases_gives_the_result_of_the_plain_call() {
    let (sandbox, mut client) = project();
    let absolute = sandbox.path("work/src/a.py");
    // Each row has the tool, the call with aliases, and the same call without them.
    let rows = json!([
        ["read_file", {"file_path": absolute, "start_line": 4, "end_line": 4}, {"path": "src/a.py", "offset": 4, "limit": 1}],
        ["read_file", {"paths": ["src/a.py"], "head": 1, "description": "Look"}, {"path": "src/a.py", "limit": 1}],
        ["read_multiple_files", {"files": "notes.txt"}, {"paths": ["notes.txt"]}],
        ["list_directory", {"dir_path": "src", "excludePatterns": []}, {"path": "src"}],
        ["file_glob_search", {"query": "*", "excludePatterns": "*.txt"}, {"pattern": "*", "exclude": ["*.txt"]}],
        ["grep_search",
            {"pattern": "one", "-i": true, "-n": true, "output_mode": "files_with_matches"},
            {"query": "one", "ignore_case": true, "output_mode": "files"}],
        ["grep_search",
            {"pattern": "one(", "fixed_strings": true, "case_sensitive": true, "include_pattern": "*.py", "context": 1},
            {"query": "one(", "literal": true, "glob": "*.py", "context_lines": 1}],
        ["grep_search", {"pattern": "TODO", "type": "py", "-B": 1}, {"query": "TODO", "glob": "*.py", "before_lines": 1}],
        ["grep_search", {"pattern": "def", "-A": 1, "head_limit": 1}, {"query": "def", "after_lines": 1, "limit": 1}],
        ["find_symbol", {"symbol": "two", "max_count": 1}, {"name": "two", "limit": 1}],
        ["refactor_code",
            {"operation": "rename", "name": "two", "new_name": "three", "dryRun": true},
            {"operation": "rename", "symbol": "two", "new_name": "three", "dry_run": true}],
        ["edit_file",
            {"path": "notes.txt", "edits": [{"oldText": "One", "newText": ""}], "dryRun": true},
            {"path": "notes.txt", "edits": [{"old_string": "One", "new_string": ""}], "dry_run": true}],
        ["edit_file",
            {"file_path": "src/a.py", "instruction": "Rename", "old_string": "return", "new_string": "yield", "allow_multiple": true, "dry_run": true},
            {"path": "src/a.py", "old_string": "return", "new_string": "yield", "replace_all": true, "dry_run": true}],
        ["apply_patch",
            {"patch": "*** Begin Patch\n*** Add File: b.txt\n+b\n*** End Patch", "dry_run": true},
            {"input": "*** Begin Patch\n*** Add File: b.txt\n+b\n*** End Patch", "dry_run": true}],
        ["run_terminal_command",
            {"cmd": "ls", "workdir": "src", "yield_time_ms": 50_000, "max_output_tokens": 1000},
            {"command": "ls", "cwd": "src"}],
        ["run_terminal_command",
            {"command": "echo $description", "env": {"description": "kept"}, "description": "Echo", "timeout": 120_000, "run_in_background": false},
            {"command": "echo kept"}],
        ["run_terminal_command",
            {"command": ["printf", "[%s]", "a b", "", "$HOME;*", "it's \\ `id`\n"]},
            {"command": "printf '%s\\n%s' \"[a b][][\\$HOME;*][it's \\\\ \\`id\\`\" ]"}],
        ["run_terminal_command", {"command": ["sh", "-c", "echo $0", "hi"], "shell": "sh"}, {"command": "echo hi"}],
        ["read_file", {"path": "notes.txt", "mode": "slice"}, {"path": "notes.txt"}],
        ["list_directory",
            {"ignore": ["*.txt"], "file_filtering_options": {"respect_gemini_ignore": false, "respect_git_ignore": false}},
            {"exclude": ["*.txt"], "include_ignored": true}],
        ["grep_search",
            {"pattern": "TODO|One", "glob": ["*.py", "*.txt"], "exclude_pattern": "two"},
            {"query": "TODO|One", "glob": "*.{py,txt}", "exclude_lines": "two"}],
        ["git_log", {"limit": 1, "start_timestamp": "2001-01-01"}, {"max_count": 1, "since": "2001-01-01"}],
        ["git_log", {"paths": "src"}, {"files": ["src"]}],
        ["git_log", {"query": "Notes"}, {"grep": "Notes"}],
        ["git_diff", {"revision": "HEAD~1", "path": "notes.txt"}, {"target": "HEAD~1", "files": ["notes.txt"]}],
        ["git_show", {"ref": "HEAD", "file_path": "src/a.py", "end_line": 2}, {"path": "src/a.py", "limit": 2}],
        ["git_branch", {"repo_path": ".", "branch_type": "local", "contains": null}, {}],
        ["create_directory", {"dir_path": "src"}, {"path": "src"}],
        ["list_todos", {"path": "src", "max_count": 5}, {"path_prefix": "src", "limit": 5}],
    ]);
    let rows: Vec<(String, Value, Value)> = serde_json::from_value(rows).unwrap();
    for (tool, aliased, plain) in rows {
        println!("{tool} {aliased}");
        assert_eq!(
            client.call(&tool, aliased).text(),
            client.call(&tool, plain).text()
        );
    }
}

#[test]
fn a_file_is_written_and_committed_under_other_names() {
    let (_sandbox, mut client) = project();
    for (tool, arguments) in [
        (
            "write_file",
            json!({"file_path": "b.txt", "content": "b\n"}),
        ),
        (
            "git_branch",
            json!({"action": "switch", "branch_name": "fix", "base_branch": "main"}),
        ),
        ("git_add", json!({"paths": "b.txt"})),
        ("git_commit", json!({"message": "Add b"})),
    ] {
        assert!(!client.call(tool, arguments).is_error(), "{tool}");
    }
    assert_contains(client.call("git_show", json!({"ref": "fix"})).text(), "+b");
}

#[test]
fn a_background_command_is_read_and_ended_under_other_names() {
    let (_sandbox, mut client) = project();
    let arguments = json!({"command": "echo ready; cat", "run_in_background": true});
    let id = client.call("run_terminal_command", arguments).structured()["session_id"].to_string();
    let arguments = json!({"bash_id": id, "offset": 0, "wait_for": "ready", "timeout": 50_000});
    assert_contains(
        client.call("read_process_output", arguments).text(),
        "ready",
    );
    // If this waited, the client would give up long before the timeout.
    let arguments = json!({"task_id": id, "block": false, "timeout": 3_000_000});
    assert!(!client.call("read_process_output", arguments).is_error());
    let ended = client.call("kill_process", json!({"shell_id": id}));
    assert!(!ended.is_error());
}

#[test]
fn what_would_be_a_guess_is_refused_and_runs_nothing() {
    let (sandbox, mut client) = project();
    let in_milliseconds = "pass `timeout_ms`, in milliseconds";
    let rows = json!([
        ["run_terminal_command", {"cmd": "touch ran", "timeout": 30}, in_milliseconds],
        ["run_terminal_command", {"cmd": "touch ran", "timeout": "1800"}, in_milliseconds],
        ["run_terminal_command", {"cmd": "touch ran", "timeout": "2m"}, in_milliseconds],
        ["run_terminal_command", {"cmd": "touch ran", "command": "true"}, "send only `command`"],
        ["write_file", {"path": "ran", "file_path": "other", "content": ""}, "send only `path`"],
        ["edit_file", {"path": "src/a.py", "old_string": "def", "new_string": "", "expected_replacements": 2}, "`replace_all`"],
        ["git_commit", {"message": "Title", "description": "Body"}, "in `message`"],
        ["read_file", {"path": "notes.txt", "mode": "indentation"}, "find_symbol"],
        ["list_directory", {"file_filtering_options": {"respect_gemini_ignore": true}}, ".geminiignore"],
        ["git_commit", {"message": "Title", "path": "."}, "`repo_path`"],
        ["read_file", {"path": "notes.txt", "start_line": 2, "end_line": 1}, "at least 2"],
        ["lint_code", {"path": "src", "end_line": 1}, "`end_line` is unknown; the known ones are path"],
    ]);
    let rows: Vec<(String, Value, String)> = serde_json::from_value(rows).unwrap();
    for (tool, arguments, advice) in rows {
        assert_contains(client.call(&tool, arguments).error(), &advice);
    }
    assert!(!fs::exists(sandbox.path("work/ran")).unwrap());
}

#[test]
fn python_and_c_plugins_have_aliases_and_no_alias_is_listed() {
    let sandbox = Sandbox::new();
    let schema =
        json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    let aliases = json!([{"names": ["utterance"], "to": "text"}]);
    let definition =
        json!({"name": "in_python", "inputSchema": schema, "argument_aliases": aliases});
    let handle = "def handle(req_id, arguments):\n    return {'content': [{'type': 'text', 'text': repr(arguments)}]}";
    sandbox.write(
        "plugins/test/in_python.py",
        format!("TOOL_DEFINITION = {definition}\n{handle}\n"),
    );
    let manifest =
        json!({"tools": [{"name": "in_c", "inputSchema": schema}], "argument_aliases": aliases});
    sandbox.write(
        "plugins/test/libin_c.so",
        scripted(&[&c_string("MANIFEST", manifest)]),
    );

    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("both plugins are served", || client.tool_names().len() == 2);
    assert_eq!(
        client.call("in_python", json!({"utterance": "a"})).text(),
        "{'text': 'a'}"
    );
    assert!(!client.call("in_c", json!({"utterance": "a"})).is_error());
    assert!(
        !client
            .request("tools/list", json!({}))
            .to_string()
            .contains("utterance")
    );

    let bundled = sandbox
        .run(&["tools", "--json", "--type", "all,old,todo"])
        .success();
    assert!(!bundled.contains("argument_aliases") && !bundled.contains("oldText"));
}
