//! Real programs, in a sandbox whose settings name no path of theirs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use bx_test_support::has_program;
use serde_json::{Value, json};

use super::{ATTEMPT, Kind, Subject, has_sandbox, user, with_subject};
use crate::support::{Client, Finished, Sandbox, assert_contains};

/// Runs a script as the user of the server, outside any limit.
pub fn prepare(sandbox: &Sandbox, script: &str) {
    let server = user::command(sandbox, &[]);
    let variables = server
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env_clear().envs(variables);
    user::switch_to(&mut shell);
    Finished::of(shell.current_dir(sandbox.path("home"))).success();
}

pub fn with_server(limits: &str, entry: Value) -> Sandbox {
    let sandbox = with_subject(Kind::Server, limits);
    sandbox.write("plugins/test/subject.mcp.json", entry.to_string());
    sandbox
}

/// A launcher that is installed in root's home can only be tried as root.
fn launch(sandbox: &Sandbox, launcher: &str) -> Subject {
    if user::can_run(launcher) {
        return Subject::of(sandbox);
    }
    Finished::of(
        Command::new("chown")
            .args(["-hR", "0:0"])
            .arg(sandbox.path("")),
    )
    .success();
    Subject::start(&mut sandbox.stdio_command(&["--type", "test"]))
}

pub fn terminal(limits: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("[limits.terminal]\nsandbox = true\n{limits}"));
    sandbox
}

/// The whole result, as JSON text.
pub fn run(client: &mut Client, arguments: Value) -> String {
    let call = json!({"name": "run_terminal_command", "arguments": arguments});
    client.request("tools/call", call)["result"].to_string()
}

#[test]
fn the_terminal_set_runs_git_a_compiler_and_python() {
    if !has_sandbox() {
        return;
    }
    let sandbox = terminal("writes = ['work_dir']\nreads = ['~/.gitconfig']");
    sandbox.write(
        "home/.gitconfig",
        "[user]\nname = Ada\nemail = ada@example.com\n",
    );
    sandbox.write(
        "work/a.c",
        "#include <stdio.h>\nint main(void) { printf(\"%d\", 6 * 7); }\n",
    );
    let secret = sandbox.write("home/.ssh/id", "hunter2");
    let mut client = user::serve(&sandbox, &["--type", "terminal"]);
    for (command, output) in [
        ("cc a.c && ./a.out", "42"),
        (
            "git init -q && git add a.c && git commit -qm first && git log --format='by %an'",
            "by Ada",
        ),
        (
            "python3 -m venv --without-pip env && env/bin/python -c 'import ssl; print(9 * 9)'",
            "81",
        ),
    ] {
        let result = run(&mut client, json!({"command": command}));
        assert_contains(&result, "\"exit_code\":0");
        assert_contains(&result, output);
    }
    let result = run(
        &mut client,
        json!({"command": format!("cat {}", secret.display())}),
    );
    assert!(!result.contains("hunter2"));
    assert_contains(
        &result,
        r#"set reads = [\"~/.gitconfig\", \"~/.ssh/id\"] under [limits.terminal]"#,
    );
}

#[test]
fn a_sandbox_has_terminals_only_when_they_are_given() {
    if !has_sandbox() {
        return;
    }
    for (limits, expected) in [
        ("", r#"set writes = [\"/dev/ptmx\"]"#),
        ("writes = ['/dev/ptmx']", "/dev/pts/"),
    ] {
        let sandbox = terminal(&format!("reads = ['work_dir']\n{limits}"));
        let mut client = user::serve(&sandbox, &["--type", "terminal"]);
        assert_contains(
            &run(&mut client, json!({"command": "tty", "tty": true})),
            expected,
        );
    }
}

#[test]
fn a_toolchain_in_the_home_folder_runs_and_what_lies_beside_it_stays_closed() {
    if !has_sandbox() {
        return;
    }
    let sandbox = with_subject(Kind::Library, "sandbox = true");
    for (program, needs) in [
        (".nvm/v1/bin/first", "${0%/*}/../lib/first"),
        (".pyenv/shims/second", "${0%/*}/../versions/second"),
        (".cargo/bin/third", "$HOME/.rustup/third"),
        (
            ".local/share/pipx/venvs/x/bin/fourth",
            "${0%/*}/../share/pipx/venvs/x/fourth",
        ),
    ] {
        let path = sandbox.write(format!("home/{program}"), format!("#!/bin/sh\ncat {needs}"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let libraries = [
        ".nvm/v1/lib/first",
        ".pyenv/versions/second",
        ".rustup/third",
        ".local/share/pipx/venvs/x/fourth",
    ];
    for library in libraries {
        sandbox.write(format!("home/{library}"), "+");
    }
    fs::create_dir(sandbox.path("home/.local/bin")).unwrap();
    symlink(
        "../share/pipx/venvs/x/bin/fourth",
        sandbox.path("home/.local/bin/fourth"),
    )
    .unwrap();
    let closed = [
        ".cargo/credentials.toml",
        ".local/share/keyrings/login",
        ".bashrc",
    ];
    let closed = closed.map(|it| sandbox.write(format!("home/{it}"), it));
    let folders = [
        ".nvm/v1/bin",
        ".pyenv/shims",
        ".cargo/bin",
        ".local/bin",
        "",
    ];
    let folders = folders.map(|it| sandbox.path("home").join(it).display().to_string());
    let path = format!("{}:/usr/bin:/bin", folders.join(":"));
    let mut subject = Subject::with_variables(&sandbox, &[("PATH", &path)]);
    assert_eq!(
        subject.shell("first; second; third; fourth").unwrap(),
        "++++"
    );
    for path in closed {
        subject.cannot("read", path);
    }
}

#[test]
fn python_runs_from_a_virtual_environment() {
    if !has_sandbox() {
        return;
    }
    let setup = "python3 -m venv --without-pip project/.venv
        cp servers/attempt.py project/.venv/lib/python3*/site-packages
        cd project/.venv/lib/python3*/site-packages && mv attempt.py installed.py";
    let entry =
        json!({"command": "${userHome}/project/.venv/bin/python", "args": ["-m", "installed"]});
    let server = with_server("sandbox = true", entry);

    let tool_file = Sandbox::new();
    tool_file.configure(
        "python = '~/project/.venv/bin/python'\nload_timeout = 60\nlimits.subject.sandbox = true",
    );
    tool_file.write("home/servers/attempt.py", ATTEMPT);
    tool_file.write(
        "plugins/test/package/__init__.py",
        "from installed import *",
    );
    tool_file.write(
        "plugins/test/subject.py",
        "from package import TOOL_DEFINITION, handle",
    );
    for sandbox in [server, tool_file] {
        prepare(&sandbox, setup);
        let beside = sandbox.write("home/project/.env", "TOKEN=1");
        Subject::of(&sandbox).cannot("read", beside);
    }
}

/// A server on Node, which answers each call with the name of its home folder.
const NODE_SERVER: &str = r#"#!/usr/bin/env node
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "n", version: "1" } },
    "tools/list": { tools: [{ name: "attempt", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: require("os").homedir() }] },
  }[method];
  const reply = result ? { result } : { error: { code: -32601, message: "Method not found" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
"#;

#[test]
fn npx_installs_a_server_into_a_cache_of_its_own() {
    if !has_sandbox() || !has_program("npx") {
        return;
    }
    let args = [
        "--yes",
        "--offline",
        "--package",
        "${userHome}/server.tgz",
        "server",
    ];
    for (limits, home) in [
        (
            "sandbox = true\nreads = ['~/server.tgz']\nmemory = '512 MiB'",
            "home/.local/share/bx-mcp/home/subject",
        ),
        ("writes = []", "home"),
    ] {
        let sandbox = with_server(limits, json!({"command": "npx", "args": args}));
        let package = json!({"name": "server", "version": "1.0.0", "bin": "server.js"});
        sandbox.write("home/package/package.json", package.to_string());
        sandbox.write("home/package/server.js", NODE_SERVER);
        // The work dir is a project too, which npx looks into and may not read.
        sandbox.write("work/package.json", "{}");
        sandbox.write("work/.npmrc", "");
        prepare(&sandbox, "tar czf server.tgz package");
        assert_eq!(
            launch(&sandbox, "npx").attempt("", "").unwrap(),
            sandbox.path(home).to_str().unwrap()
        );
        assert!(
            sandbox
                .path("home/.local/share/bx-mcp/home/subject/.npm/_npx")
                .is_dir()
        );
        assert!(!sandbox.path("home/.npm").exists());
    }
}

#[test]
fn uvx_installs_a_server_into_a_cache_of_its_own() {
    if !has_sandbox() || !has_program("uvx") {
        return;
    }
    let args = [
        "--offline",
        "--no-index",
        "--find-links",
        "${userHome}/wheels",
        "attempt",
    ];
    for limits in ["sandbox = true\nreads = ['~/wheels']", "writes = []"] {
        let sandbox = with_server(limits, json!({"command": "uvx", "args": args}));
        for (file, content) in [
            (
                "METADATA",
                "Metadata-Version: 2.1\nName: attempt\nVersion: 1\n",
            ),
            (
                "WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            ),
            (
                "entry_points.txt",
                "[console_scripts]\nattempt = attempt:main\n",
            ),
            ("RECORD", ""),
        ] {
            sandbox.write(format!("home/servers/attempt-1.dist-info/{file}"), content);
        }
        sandbox.write("work/pyproject.toml", "");
        sandbox.write("work/.python-version", "3");
        prepare(
            &sandbox,
            "mkdir wheels; python3 -m zipfile -c wheels/attempt-1-py3-none-any.whl servers/*",
        );
        launch(&sandbox, "uvx").cannot("write", sandbox.path("home/new"));
        assert!(
            sandbox
                .path("home/.local/share/bx-mcp/home/subject/.cache/uv")
                .is_dir()
        );
        assert!(!sandbox.path("home/.cache/uv").exists());
    }
}
