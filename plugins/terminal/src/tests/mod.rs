mod input;
mod killing;
mod output;
mod running;
mod screen;
mod sessions;
mod text;
mod waiting;

use std::fs;
use std::path::Path;

use bx_plugin::testing::{Reply, TestPlugin};
use bx_test_support::{apart, has_apart, has_program, is_portable, is_running, skip_if_portable};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::registry::SESSIONS;

/// For a wait that should end by a signal long before.
const PATIENT_MS: u64 = 120_000;

/// A caller with a work dir of its own. Its commands end when it is dropped.
struct User {
    plugin: TestPlugin,
    dir: TempDir,
}

impl User {
    fn new() -> Self {
        Self::with_settings(json!({}))
    }

    fn with_settings(settings: Value) -> Self {
        let dir = TempDir::new().unwrap();
        let name = dir.path().to_str().unwrap();
        let plugin = bx_plugin::test_plugin!()
            .unchecked()
            .work_dir(name)
            .caller(name)
            .settings(settings);
        Self { plugin, dir }
    }

    fn path(&self) -> &Path {
        self.dir.path()
    }

    #[track_caller]
    fn ok(&self, tool: &str, arguments: Value) -> Reply {
        let reply = self.plugin.call(tool, arguments);
        assert!(!reply.is_error(), "{tool} failed: {}", reply.text());
        reply
    }

    #[track_caller]
    fn error(&self, tool: &str, arguments: Value) -> String {
        let reply = self.plugin.call(tool, arguments);
        assert!(reply.is_error(), "{tool} succeeded: {}", reply.text());
        reply.text().into()
    }

    fn run(&self, command: &str) -> Value {
        self.run_with(json!({"command": command}))
    }

    fn run_with(&self, mut arguments: Value) -> Value {
        arguments["wait_ms"] = PATIENT_MS.into();
        self.ok("run_terminal_command", arguments)
            .structured()
            .clone()
    }

    /// Starts a command that keeps running, and returns its session once it has printed `ready`.
    fn start(&self, command: &str, tty: bool, ready: &str) -> u64 {
        let arguments = json!({"command": command, "tty": tty, "wait_ms": 0});
        let id = self.ok("run_terminal_command", arguments).structured()["session_id"]
            .as_u64()
            .unwrap();
        self.expect(id, ready);
        id
    }

    /// Starts a command on a terminal, and returns its session and output once it waits for input.
    #[track_caller]
    fn prompt(&self, command: &str) -> (u64, String) {
        let outcome = self.run_with(json!({"command": command, "tty": true}));
        assert!(note(&outcome).contains("waiting for input"), "{outcome}");
        (
            outcome["session_id"].as_u64().unwrap(),
            output(&outcome).into(),
        )
    }

    /// Types `chars`, and returns the answer, however long it takes.
    fn ask(&self, id: u64, chars: &str) -> String {
        let arguments = json!({"session_id": id, "chars": chars, "wait_ms": PATIENT_MS});
        output(self.ok("write_stdin", arguments).structured()).into()
    }

    /// Waits until the session has printed `pattern`, and returns all of its output.
    #[track_caller]
    fn expect(&self, id: u64, pattern: &str) -> String {
        let arguments =
            json!({"session_id": id, "offset": 0, "wait_for": pattern, "wait_ms": PATIENT_MS});
        let reply = self.ok("read_process_output", arguments);
        assert!(
            !reply.text().contains("did not match"),
            "no {pattern:?} in {}",
            reply.text()
        );
        output(reply.structured()).into()
    }

    fn write(&self, id: u64, chars: &str) -> Value {
        self.ok("write_stdin", json!({"session_id": id, "chars": chars}))
            .structured()
            .clone()
    }

    /// Waits for the session's end, and returns all of its output.
    fn finish(&self, id: u64) -> Value {
        let arguments = json!({"session_id": id, "offset": 0, "wait_ms": PATIENT_MS});
        self.ok("read_process_output", arguments)
            .structured()
            .clone()
    }

    /// The process ids that commands appended to the file `pids`.
    fn pids(&self) -> Vec<String> {
        let text = fs::read_to_string(self.path().join("pids")).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    /// Those of them that exist, zombies included. On the portable back end those are for init to reap.
    fn survivors(&self) -> Vec<String> {
        self.pids()
            .into_iter()
            .filter(|pid| match is_portable() {
                true => is_running(pid.parse().unwrap()),
                false => Path::new("/proc").join(pid).exists(),
            })
            .collect()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let sessions = SESSIONS.lock().list(self.path().to_str());
        for session in sessions {
            self.plugin.call(
                "kill_process",
                json!({"session_id": session.id, "signal": "KILL"}),
            );
            SESSIONS.lock().remove(session.id);
        }
    }
}

/// Whether the kernel shows what a thread is blocked on. If not, the test is reported as skipped.
fn can_inspect_threads() -> bool {
    if skip_if_portable("view of what a thread waits for") {
        return false;
    }
    let is_shown = fs::read("/proc/thread-self/syscall").is_ok();
    if !is_shown {
        bx_test_support::skip("this kernel has no /proc/PID/syscall");
    }
    is_shown
}

fn output(outcome: &Value) -> &str {
    outcome["output"].as_str().unwrap()
}

fn note(outcome: &Value) -> &str {
    outcome["note"].as_str().unwrap_or_default()
}
