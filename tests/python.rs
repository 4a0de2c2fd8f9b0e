//! Tool files written for the Python server.

mod dependencies;
mod folders;
mod parameters;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::confinement::has_landlock;
use crate::support::processes::{descendants, is_running};
use crate::support::{Sandbox, assert_contains, eventually};

/// A tool file with `prelude` at its top and `body`, one statement, in `handle`.
fn tool_file(name: &str, prelude: &str, body: &str) -> String {
    format!(
        r#"{prelude}
TOOL_DEFINITION = {{
    "name": "{name}",
    "description": "工具",
    "inputSchema": {{"type": "object", "properties": {{"count": {{"type": "integer"}}}}}},
}}

def reply(req_id, text):
    return {{"jsonrpc": "2.0", "id": req_id, "result": {{"content": [{{"type": "text", "text": text}}]}}}}

def handle(req_id, arguments, work_dir=None):
    {body}
"#
    )
}

#[test]
fn a_tool_file_is_served_with_validation_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let body = r#"print("noise"); return reply(req_id, f"结果 {arguments['count'] + 1} {work_dir == os.getcwd()}")"#;
    let source = tool_file("my_tool", "import os", body);
    sandbox.write(
        "plugins/test/my_tool.py",
        format!("\u{feff}{}", source.replace('\n', "\r\n")),
    );
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_eq!(
        client.call("my_tool", json!({"count": "4"})).text(),
        "结果 5 True"
    );
    assert_contains(
        client.call("my_tool", json!({"count": "many"})).error(),
        "`count`: expected integer",
    );
    client.log.wait_for("my_tool printed: noise");
    assert!(!sandbox.path("plugins/test/__pycache__").exists());
}

#[test]
fn errors_reach_the_caller_and_the_next_call_works() {
    let sandbox = Sandbox::new();
    let cases = [
        (
            r#"return {"jsonrpc": "2.0", "id": req_id, "error": {"code": -1, "message": "没有"}}"#,
            "没有",
        ),
        (
            "raise ValueError('no such thing')",
            "ValueError: no such thing (t1.py, line 12)",
        ),
        ("sys.exit(2)", "SystemExit: 2"),
        ("return None", "not NoneType"),
        ("return reply(req_id, {1})", "not JSON serializable"),
        ("return reply(req_id, 'x' * (8 << 20))", "limit of 8 MiB"),
        ("os.abort()", "SIGABRT"),
    ];
    for (index, (body, _)) in cases.iter().enumerate() {
        sandbox.write(
            format!("plugins/test/t{index}.py"),
            tool_file(&format!("t{index}"), "import os, sys", body),
        );
    }
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("all have loaded", || {
        client.tool_names().len() == cases.len()
    });
    for (index, (_, message)) in cases.iter().enumerate() {
        for _ in 0..2 {
            assert_contains(
                client.call(&format!("t{index}"), json!({})).error(),
                message,
            );
        }
    }
}

#[test]
fn async_calls_overlap_on_one_loop_and_can_be_cancelled() {
    let sandbox = Sandbox::new();
    let prelude = "import asyncio
gate = asyncio.Event()
async def run(req_id, count):
    try:
        open(f'{count}.started', 'w').close()
        gate.set() if count == 0 else await gate.wait()
    except asyncio.CancelledError:
        open(f'{count}.cancelled', 'w').close()
        raise
    return reply(req_id, str(count))";
    let source = tool_file(
        "gated",
        prelude,
        "return await run(req_id, arguments['count'])",
    );
    sandbox.write(
        "plugins/test/gated.py",
        source.replace("def handle", "async def handle"),
    );
    let mut client = sandbox.serve(&["--type", "test"]);
    let [kept, dropped] = [1, 2].map(|count| client.start_call("gated", json!({"count": count})));
    sandbox.wait_for_file("work/2.started");
    client.cancel(dropped);
    sandbox.wait_for_file("work/2.cancelled");
    assert_eq!(client.call("gated", json!({"count": 0})).text(), "0");
    assert_eq!(client.finish_call(kept).text(), "1");
}

#[test]
fn a_changed_helper_reloads_only_the_tools_that_use_it() {
    let sandbox = Sandbox::new();
    sandbox.write("plugins/test/words.py", "from .deep import WORD");
    sandbox.write("plugins/test/deep.py", "WORD = 'old'");
    sandbox.write(
        "plugins/test/a.py",
        tool_file(
            "a",
            "from . import words",
            "return reply(req_id, words.WORD)",
        ),
    );
    sandbox.write(
        "plugins/test/b.py",
        tool_file("b", "import deep", "return reply(req_id, deep.WORD)"),
    );
    // Named like a module that it imports.
    sandbox.write(
        "plugins/test/os.py",
        tool_file("pid", "import os", "return reply(req_id, str(os.getpid()))"),
    );
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("all have loaded", || {
        client.tool_names() == ["a", "b", "pid"]
    });
    let pid = client.call("pid", json!({})).text().to_owned();

    sandbox.write("plugins/test/deep.py", "WORD = 'new'");
    eventually("both have the new helper", || {
        ["a", "b"]
            .iter()
            .all(|tool| client.call(tool, json!({})).text() == "new")
    });
    assert_eq!(client.call("pid", json!({})).text(), pid);

    sandbox.write("plugins/test/deep.py", "WORD = (");
    assert_contains(&client.log.wait_for("b.py is not served"), "SyntaxError");
    assert_eq!(client.call("b", json!({})).text(), "new");
    assert_eq!(client.log.lines_with("words.py is not served"), [""; 0]);
}

#[test]
fn python_is_needed_only_for_a_tool_file() {
    let sandbox = Sandbox::new();
    sandbox.configure("python = 'absent-python'");
    sandbox.write("plugins/test/helper.py", "open('ran', 'w')");
    let tools = sandbox.run(&["tools", "--type", "test"]);
    assert_eq!((tools.stdout.as_str(), tools.stderr.as_str()), ("", ""));
    sandbox.write("plugins/test/a.py", tool_file("a", "", "pass"));
    let listing = sandbox.run(&["plugin", "list", "--type", "test"]).success();
    assert_contains(&listing, "`absent-python` cannot be run");
    assert_contains(
        &listing,
        "helper.py\n  not served: it has no TOOL_DEFINITION",
    );
}

#[test]
fn the_interpreter_may_be_a_wrapper_that_closes_descriptors() {
    let (sandbox, body) = (Sandbox::new(), "return reply(req_id, 'served')");
    let script = "#!/usr/bin/env python3\nimport subprocess, sys\nsubprocess.call([sys.executable] + sys.argv[1:])";
    sandbox.write("wrapper", script);
    let wrapper = sandbox.path("wrapper");
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.configure(&format!("python = {wrapper:?}"));
    sandbox.write("plugins/test/a.py", tool_file("a", "", body));
    assert_eq!(sandbox.run(&["call", "a"]).success(), "served\n");
}

#[test]
fn a_tool_file_is_contained_like_a_library() {
    if !has_landlock() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.configure("limits.limited.writes = []");
    sandbox.write(
        "work/json.py",
        "raise SystemExit('a module from the work dir ran')",
    );
    sandbox.write(
        "plugins/test/limited.py",
        tool_file("limited", "open('ran', 'w')", "pass"),
    );
    // The portable back end follows a process into another group, but not out of its session.
    let apart = match bx_test_support::is_portable() {
        true => "preexec_fn=__import__('os').setpgrp",
        false => "start_new_session=True",
    };
    let body =
        &format!("subprocess.Popen(['sleep', '600'], {apart}); return reply(req_id, 'started')");
    sandbox.write(
        "plugins/test/starter.py",
        tool_file("starter", "import subprocess", body),
    );
    let mut client = sandbox.serve(&["--type", "test"]);
    assert_contains(
        &client.log.wait_for("limited.py is not served"),
        "PermissionError",
    );
    assert_eq!(client.call("starter", json!({})).text(), "started");
    let processes = descendants(client.pid());
    client.kill();
    eventually("every process has ended", || {
        !processes.iter().any(|&pid| is_running(pid))
    });
    assert_eq!(fs::read_dir(sandbox.path("work")).unwrap().count(), 1);
}

#[test]
fn a_file_name_may_hold_dots() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "plugins/test/a.v2.py",
        tool_file("a", "", "return reply(req_id, 'ran')"),
    );
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("it has loaded", || client.tool_names() == ["a"]);
    assert_eq!(client.call("a", json!({})).text(), "ran");
}

#[test]
fn saving_a_refused_file_again_finds_a_package_installed_since() {
    let sandbox = Sandbox::new();
    let source = tool_file("a", "import late_package", "return reply(req_id, 'ran')");
    sandbox.write("plugins/test/a.py", &source);
    let mut client = sandbox.serve(&["--type", "test"]);
    client.log.wait_for("No module named 'late_package'");
    sandbox.write("plugins/test/late_package/__init__.py", "");
    sandbox.write("plugins/test/a.py", &source);
    eventually("it has loaded", || client.tool_names() == ["a"]);
}

#[test]
fn the_current_folder_follows_a_replaced_work_dir() {
    let sandbox = Sandbox::new();
    let body = "return reply(req_id, open('note').read())";
    sandbox.write("plugins/test/a.py", tool_file("a", "", body));
    let mut client = sandbox.serve(&["--type", "test"]);
    eventually("it has loaded", || client.tool_names() == ["a"]);
    fs::remove_dir_all(sandbox.path("work")).unwrap();
    assert_contains(client.call("a", json!({})).error(), "work is gone");
    sandbox.write("work/note", "new");
    assert_eq!(client.call("a", json!({})).text(), "new");
}
