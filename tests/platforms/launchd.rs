//! `service print --format launchd`, as Python's `plistlib` reads it.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Finished, Sandbox, assert_contains};

const PRINT: [&str; 4] = ["service", "print", "--format", "launchd"];

#[test]
fn the_launchd_file_keeps_odd_text_as_text() {
    let sandbox = Sandbox::new();
    let odd = "a </string> &amp; \"$HOME\" 中文\r\n%h";
    let work_dir = sandbox.write(format!("{odd}/file"), "").with_file_name("");
    let work_dir = work_dir.canonicalize().unwrap();
    let mut print = sandbox.command(PRINT);
    print.arg("--work-dir").arg(&work_dir).env("TODO_ROOT", odd);
    let file = sandbox.write("agent.plist", Finished::of(&mut print).success());

    let read =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let agent = Finished::of(Command::new("python3").args(["-c", read]).arg(file)).success();
    let agent: Value = serde_json::from_str(&agent).unwrap();

    let words = agent["ProgramArguments"].as_array().unwrap();
    let words = Vec::from_iter(words.iter().map(|it| it.as_str().unwrap()));
    assert!(words[0].ends_with("/bx-mcp") && words[1] == "start");
    assert!(
        words
            .iter()
            .any(|it| it.ends_with(work_dir.to_str().unwrap()))
    );
    assert_eq!(agent["EnvironmentVariables"]["TODO_ROOT"], odd);
    assert_eq!(agent["KeepAlive"], json!({"SuccessfulExit": false}));
    assert!(agent["ExitTimeOut"].as_u64().unwrap() > 15);
    let log = sandbox.path("home/Library/Logs/bx-mcp.log");
    assert_eq!(agent["StandardErrorPath"], json!(log));
}

#[test]
fn a_character_that_xml_cannot_hold_is_refused() {
    let sandbox = Sandbox::new();
    let printed = Finished::of(sandbox.command(PRINT).env("TODO_ROOT", "a\u{1}b"));
    assert_contains(&printed.failure(), "cannot hold the character");
}
