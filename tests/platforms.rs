//! The portable back end: its switch, what it reports, and Linux's fallback on it.

#[cfg(target_os = "linux")]
mod fallback;
mod launchd;

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::plugins::{BINARY, answering, built};
use crate::support::{Client, Finished, Sandbox, assert_contains};

fn portable(mut command: Command) -> Command {
    command.env("BX_PORTABLE", "1");
    command
}

/// The variables and the folder of `original`, for `program`.
fn in_place_of(original: &Command, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let variables = (original.get_envs()).filter_map(|(name, value)| Some((name, value?)));
    let mut command = Command::new(program);
    command.env_clear().envs(variables);
    command.current_dir(original.get_current_dir().unwrap());
    command
}

#[test]
fn the_switch_reaches_a_plugin_and_its_commands_whatever_they_inherit() {
    let sandbox = Sandbox::new();
    sandbox.configure("limits.terminal.env = []\nplugins.terminal.inherit_env = ['PATH']");
    let mut client = Client::connect(&mut portable(
        sandbox.stdio_command(&["--type", "terminal"]),
    ));
    let command = json!({"command": "echo $BX_PORTABLE"});
    let ran = client.call("run_terminal_command", command);
    assert_eq!(ran.structured()["output"], "1\n");
}

#[test]
fn confinement_is_reported_as_not_enforced_and_a_sandbox_is_refused() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("plugins/test/libboxed.so", answering("boxed", "ran"));
    sandbox.configure(
        "limits.boxed.sandbox = true
        [limits.probe]
        reads = []
        writes = []
        hosts = ['localhost']
        env = []
        memory = '1 GiB'",
    );
    let mut list = portable(sandbox.command(["plugin", "list", "--type", "test"]));
    let list = Finished::of(&mut list);
    let text = list.stdout + &list.stderr;
    assert_eq!(text.matches("(NOT enforced by this kernel)").count(), 5);
    assert_contains(&text, "it may only run in a sandbox");

    let mut client = Client::connect(&mut portable(sandbox.stdio_command(&["--type", "test"])));
    assert!(!client.tool_names().contains(&"boxed".into()));
    let path = sandbox.path("home/scribble");
    assert!(!client.call("scribble", json!({"path": path})).is_error());
}

#[test]
fn workers_are_of_the_hosts_build_after_an_upgrade() {
    let sandbox = Sandbox::with_probe();
    let program = sandbox.path("bx-mcp");
    // Another program makes the copy, since a file that this one has written may still be busy.
    Finished::of(Command::new("cp").arg(BINARY).arg(&program)).success();
    let original = portable(sandbox.stdio_command(&["--type", "test"]));
    let mut client = Client::connect(in_place_of(&original, &program).args(original.get_args()));
    assert_eq!(client.call("echo", json!({"text": "a"})).text(), "a");

    sandbox.write("bx-mcp", "another build");
    assert!(client.call("misbehave", json!({"how": "exit"})).is_error());
    assert_eq!(client.call("echo", json!({"text": "b"})).text(), "b");
}

#[test]
fn a_loaded_library_leaves_no_file_to_be_changed_or_left_behind() {
    let sandbox = Sandbox::new();
    let library = sandbox.write(
        "plugins/test/libprobe.so",
        fs::read(built("probe")).unwrap(),
    );
    let mut client = Client::connect(&mut portable(sandbox.stdio_command(&["--type", "test"])));
    let found = client.call("whereabouts", json!({})).structured().clone();
    let temp_dir = found["temp_dir"].as_str().unwrap();
    assert_eq!(fs::read_dir(temp_dir).unwrap().count(), 0);

    fs::write(library, "overwritten in place").unwrap();
    assert!(client.call("misbehave", json!({"how": "exit"})).is_error());
    assert_eq!(client.call("echo", json!({"text": "a"})).text(), "a");
    assert!(client.close().success());
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_move_may_change_only_the_letter_case_and_be_undone() {
    let sandbox = Sandbox::new();
    sandbox.write("work/docs/readme", "text");
    let mut client = sandbox.serve(&["--type", "codex"]);
    let names = |folder| {
        let entries = fs::read_dir(sandbox.path(folder)).unwrap();
        Vec::from_iter(entries.map(|it| it.unwrap().file_name()))
    };
    for (source, destination) in [("docs/readme", "docs/README"), ("docs", "Docs")] {
        let arguments = json!({"source": source, "destination": destination});
        assert_contains(client.call("move_file", arguments).text(), "Moved");
    }
    assert_eq!([names("work"), names("work/Docs")], [["Docs"], ["README"]]);
    assert!(!client.call("undo", json!({"steps": 2})).is_error());
    assert_eq!([names("work"), names("work/docs")], [["docs"], ["readme"]]);
}
