//! `bx-mcp config`, run in a home folder of its own.

mod check;
mod commands;
mod edit;
mod editors;
mod import;
mod more_editors;
mod other_projects;
mod plugin_add;
mod print;
mod probe;
mod secrets;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::plugins::BINARY;
use crate::support::{Finished, Sandbox, assert_contains};

const DEVIN: &str = "mcp_config.json";
/// Has no digits and no issuer's prefix, so that nothing can tell it by its shape.
const SECRET: &str = "opensesameplease";

struct Home {
    folder: tempfile::TempDir,
}

impl Home {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // The checker looks for each command, and the tests' entries name these.
        std::fs::create_dir(folder.path().join("bin")).unwrap();
        for program in ["x", "node", "npx", "python3"] {
            symlink("/bin/true", folder.path().join("bin").join(program)).unwrap();
        }
        Self { folder }
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .arg("config")
            .args(args)
            .current_dir(self.path())
            .env_clear()
            .envs(bx_test_support::switch());
        command
            .env("HOME", self.path())
            .env(
                "PATH",
                format!("/usr/bin:/bin:{}/bin", self.path().display()),
            )
            .env("HELD", SECRET);
        command
    }

    fn run(&self, args: &[&str]) -> Finished {
        finish(&mut self.command(args))
    }

    /// Checks a new file in both output modes, which must agree.
    fn check(&self, file: &str, content: impl AsRef<[u8]>, flags: &[&str]) -> Checked {
        self.write(file, content);
        let text = self.run(&[&["check", file], flags].concat());
        let json = self.run(&[&["check", file, "--json"], flags].concat());
        let json: Value = serde_json::from_str(&json.stdout).unwrap();
        let has_errors = !json["errors"].as_array().unwrap().is_empty();
        assert_eq!(text.code, Some(has_errors.into()));
        Checked {
            text: text.stdout,
            json,
        }
    }
}

/// Runs `command`, which must not print the secret, or either half of it.
fn finish(command: &mut Command) -> Finished {
    let run = Finished::of(command);
    for half in [&SECRET[..8], &SECRET[8..]] {
        assert!(
            !run.stdout.contains(half) && !run.stderr.contains(half),
            "the secret was printed"
        );
    }
    run
}

/// Runs bx-mcp in a sandbox, whose home and work dir are apart.
fn run(sandbox: &Sandbox, args: &[&str]) -> Finished {
    finish(&mut sandbox.command(args))
}

fn read(sandbox: &Sandbox, file: &str) -> String {
    std::fs::read_to_string(sandbox.path(file)).unwrap()
}

fn read_json(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str(&read(sandbox, file)).unwrap()
}

struct Checked {
    text: String,
    json: Value,
}

impl Checked {
    /// There are exactly these findings, in order, each matched against `LINE SERVER: MESSAGE; FIX`.
    #[track_caller]
    fn has(&self, errors: &[&str], warnings: &[&str]) -> &Self {
        for (severity, expected) in [("errors", errors), ("warnings", warnings)] {
            let found = self.json[severity].as_array().unwrap();
            assert_eq!(found.len(), expected.len(), "{severity} in:\n{}", self.text);
            for (finding, expected) in found.iter().zip(expected) {
                let [server, message, fix] = ["server", "message", "fix"]
                    .map(|key| finding[key].as_str().unwrap_or_default());
                let line = format!("{} {server}: {message}; {fix}", finding["line"]);
                assert_contains(&line, expected);
                assert!(!fix.is_empty() && self.text.contains(fix), "{}", self.text);
            }
        }
        self
    }

    #[track_caller]
    fn shows(&self, expected: &str) -> &Self {
        assert_contains(&self.text, expected);
        self
    }
}

/// Checks a file with one server, `s`.
fn check_entry(file: &str, entry: Value, flags: &[&str]) -> Checked {
    let key = if file.contains(".vscode") {
        "servers"
    } else {
        "mcpServers"
    };
    Home::new().check(
        file,
        serde_json::json!({key: {"s": entry}}).to_string(),
        flags,
    )
}

fn entry(entry: Value) -> Checked {
    check_entry(DEVIN, entry, &[])
}
