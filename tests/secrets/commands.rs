//! `secret set`, `list` and `remove`, and the file that they keep.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::{Value, json};

use super::{STORE, assert_lacks, set, try_set};
use crate::support::{Log, Sandbox, assert_contains, eventually};

const FIXTURE: &str = include_str!("../fixtures/secrets_v1.json");

fn stored(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&fs::read(sandbox.path(STORE)).unwrap()).unwrap()
}

#[test]
fn a_secret_is_set_listed_replaced_and_removed_without_being_shown() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["secret", "list"]).success(), "");
    let first = try_set(&sandbox, "github", "first-value\n");
    assert_contains(&first.stderr, "${secret:github}");
    assert_lacks(&format!("{first:?}"), "first-value");
    let mode = sandbox.path(STORE).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let second = try_set(&sandbox, "GitHub", "second-value");
    assert_contains(&second.stderr, "Replaced");
    let list = sandbox.run(&["secret", "list"]).success();
    assert!(list.starts_with("GitHub  20") && list.lines().count() == 1);
    assert_lacks(&list, "value");

    sandbox.run(&["secret", "remove", "github"]).success();
    assert_eq!(stored(&sandbox), json!({"version": 1, "secrets": {}}));
    let again = sandbox.run(&["secret", "remove", "github"]).failure();
    assert_contains(&again, "no secret is named `github`");
}

#[test]
fn only_a_bom_and_final_line_endings_are_taken_off_a_value() {
    let sandbox = Sandbox::new();
    for (input, value) in [
        ("\u{feff}密码 token\r\n", "密码 token"),
        (" spaced \n", " spaced "),
        ("line 1\nline 2\n\n", "line 1\nline 2"),
    ] {
        set(&sandbox, "名字", input);
        assert_eq!(stored(&sandbox)["secrets"]["名字"]["value"], value);
    }
}

#[test]
fn bad_input_is_refused_by_its_cause_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write(STORE, FIXTURE);
    for (name, input, cause) in [
        ("github", &b"\r\n"[..], "is empty"),
        ("github", b"a\0b", "NUL"),
        ("github", b"\xff\xfea\0", "not UTF-8"),
        ("github", &[b'a'; (64 << 10) + 1], "longer than 64 KiB"),
        ("github", &vec![b'a'; 1 << 20], "longer than 64 KiB"),
        ("../hunter22", b"value", "a secret's name has"),
        ("github=hunter22", b"value", "read from stdin"),
    ] {
        let message = try_set(&sandbox, name, input).failure();
        assert_contains(&message, cause);
        assert_lacks(&message, "hunter22");
    }
    let message = sandbox.run(&["secret", "set", "a", "hunter22"]).failure();
    assert_contains(&message, "read from stdin");
    assert_lacks(&message, "hunter22");
    assert_eq!(fs::read_to_string(sandbox.path(STORE)).unwrap(), FIXTURE);
}

#[test]
fn a_store_of_version_1_is_read_and_kept() {
    let sandbox = Sandbox::new();
    let windows = format!("\u{feff}{}", FIXTURE.replace('\n', "\r\n"));
    for text in [FIXTURE, &windows] {
        sandbox.write(STORE, text);
        let list = sandbox.run(&["secret", "list", "--json"]).success();
        let expected = json!([
            {"name": "github", "updated": "2026-12-30T06:00:00Z"},
            {"name": "数据库", "updated": "2026-12-30T07:00:00Z"},
        ]);
        assert_eq!(serde_json::from_str::<Value>(&list).unwrap(), expected);
        set(&sandbox, "new", "new-value");
        sandbox.run(&["secret", "remove", "new"]).success();
        assert_eq!(fs::read_to_string(sandbox.path(STORE)).unwrap(), FIXTURE);
    }
}

#[test]
fn a_damaged_or_newer_store_is_neither_quoted_nor_overwritten() {
    let sandbox = Sandbox::new();
    for (text, cause) in [
        (
            "{\"version\": 1,\n\"secrets\": {\"a\": \"hunter22\"}}",
            "damaged at line 2",
        ),
        (r#"{"version": 2, "vault": "hunter22"}"#, "is of version 2"),
    ] {
        sandbox.write(STORE, text);
        let list = sandbox.run(&["secret", "list"]);
        for message in [try_set(&sandbox, "b", "value").failure(), list.failure()] {
            assert_contains(&message, cause);
            assert_lacks(&message, "hunter22");
        }
        assert_eq!(fs::read_to_string(sandbox.path(STORE)).unwrap(), text);
    }
}

#[test]
fn a_store_that_is_a_link_stays_one() {
    let sandbox = Sandbox::new();
    let target = sandbox.write("home/vault/bx.json", FIXTURE);
    fs::create_dir_all(sandbox.path(STORE).parent().unwrap()).unwrap();
    symlink(&target, sandbox.path(STORE)).unwrap();
    sandbox.run(&["secret", "remove", "github"]).success();
    assert!(sandbox.path(STORE).is_symlink());
    assert_lacks(&fs::read_to_string(target).unwrap(), "fixture-value-1");
}

#[test]
fn a_terminal_does_not_show_what_is_typed() {
    let sandbox = Sandbox::new();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    let mut keyboard = File::from(pty::openpt(flags).unwrap());
    pty::grantpt(&keyboard).unwrap();
    pty::unlockpt(&keyboard).unwrap();
    let name = pty::ptsname(&keyboard, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut terminal = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
    let echoes = |terminal: &File| {
        let modes = tcgetattr(terminal).unwrap().local_modes;
        modes.contains(LocalModes::ECHO)
    };
    for (keys, code) in [("typed-valu密\x7fe\r", 0), ("other\x03", 1)] {
        let mut command = sandbox.command(["secret", "set", "a"]);
        command.stdin(terminal.try_clone().unwrap());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = Log::follow(child.stderr.take().unwrap());
        eventually("echo is off", || !echoes(&terminal));
        keyboard.write_all(keys.as_bytes()).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code));
        log.wait_for("it will not be shown");
        assert!(echoes(&terminal));
        assert_eq!(stored(&sandbox)["secrets"]["a"]["value"], "typed-value");
    }
    // Anything that had been echoed would come before this.
    terminal.write_all(b"!").unwrap();
    let mut shown = [0];
    keyboard.read_exact(&mut shown).unwrap();
    assert_eq!(&shown, b"!");
}
