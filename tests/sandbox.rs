//! `sandbox`, `reads`, `writes`, `env` and `memory`, for each kind of plugin and for its children.

mod files;
mod memory;
mod notes;
mod programs;
mod refusal;
mod runtimes;
pub mod user;
mod variables;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::plugins::built;
use crate::support::{Client, Sandbox, assert_contains, eventually};

const ATTEMPT: &str = include_str!("fixtures/subject.py");

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Library,
    Python,
    Server,
}

/// Each kind of plugin, or none if this kernel has no sandbox. The test is then reported as skipped.
fn kinds() -> Vec<Kind> {
    match has_sandbox() {
        true => vec![Kind::Library, Kind::Python, Kind::Server],
        false => Vec::new(),
    }
}

pub fn has_sandbox() -> bool {
    if bx_test_support::skip_if_portable("confinement") {
        return false;
    }
    let support = bx_supervisor::kernel_support();
    let missing = support.iter().find(|it| !it.is_enforced);
    if let Some(missing) = missing {
        bx_test_support::skip(&format!("the kernel lacks {}", missing.requires));
    }
    missing.is_none()
}

/// A sandbox with the plugin `subject`, whose tool `attempt` does as it is told. `limits` is the text
/// of its `[limits.subject]`, in which `ROOT` stands for the sandbox's folder.
fn with_subject(kind: Kind, limits: &str) -> Sandbox {
    println!("--- {kind:?} with {limits}");
    let sandbox = Sandbox::new();
    let mut config = format!("load_timeout = 60\n[limits.subject]\n{limits}\n");
    match kind {
        Kind::Library => {
            sandbox.write(
                "plugins/test/libsubject.so",
                fs::read(built("probe")).unwrap(),
            );
            config += "[plugins.subject]\nattempt = true\n";
        }
        Kind::Python => drop(sandbox.write("plugins/test/subject.py", ATTEMPT)),
        Kind::Server => {
            let script = sandbox.write("home/servers/attempt.py", ATTEMPT);
            let entry = json!({"command": "python3", "args": [script], "env": {"OWN": "own"}});
            sandbox.write("plugins/test/subject.mcp.json", entry.to_string());
        }
    }
    sandbox.configure(&config.replace("ROOT/", sandbox.path("").to_str().unwrap()));
    sandbox
}

/// The library `subject`, with these needs in its manifest.
fn with_needs(limits: &str, needs: &[&str]) -> Sandbox {
    let sandbox = with_subject(Kind::Library, limits);
    let config = fs::read_to_string(sandbox.path("home/.config/bx-mcp/bx-mcp.toml")).unwrap();
    sandbox.configure(&format!("{config}needs = {needs:?}\n"));
    sandbox
}

struct Subject(Client);

impl Subject {
    fn of(sandbox: &Sandbox) -> Self {
        Self::with_variables(sandbox, &[])
    }

    fn with_variables(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Self {
        let mut command = user::command(sandbox, &["start", "--stdio", "--type", "test"]);
        Self::start(command.envs(variables.iter().copied()))
    }

    fn start(command: &mut Command) -> Self {
        let mut client = Client::connect(command);
        // A server that is slow to start is listed late.
        eventually("the subject is listed", || {
            client.tool_names().iter().any(|it| it == "attempt")
        });
        Self(client)
    }

    fn attempt(&mut self, action: &str, target: &str) -> Result<String, String> {
        let result = self
            .0
            .call("attempt", json!({"action": action, "target": target}));
        match result.is_error() {
            true => Err(result.error().to_owned()),
            false => Ok(result.text().to_owned()),
        }
    }

    fn shell(&mut self, command: &str) -> Result<String, String> {
        self.attempt("shell", command)
    }

    /// Tries it in the plugin's own process, and in a child.
    fn both_ways(&mut self, action: &str, path: &Path) -> [Result<String, String>; 2] {
        let path = path.to_str().unwrap();
        let command = match action {
            "read" => format!("cat '{path}'"),
            _ => format!("printf written > '{path}'"),
        };
        [self.attempt(action, path), self.shell(&command)]
    }

    #[track_caller]
    fn can(&mut self, action: &str, path: impl AsRef<Path>) {
        let path = path.as_ref();
        for outcome in self.both_ways(action, path) {
            let text = outcome.unwrap_or_else(|it| panic!("cannot {action} {path:?}: {it}"));
            let expected = if action == "read" { &text } else { "written" };
            assert_eq!(fs::read_to_string(path).unwrap(), expected);
        }
    }

    /// Returns the two errors.
    #[track_caller]
    fn cannot(&mut self, action: &str, path: impl AsRef<Path>) -> [String; 2] {
        let (path, before) = (path.as_ref(), fs::read(&path).ok());
        let errors = self.both_ways(action, path).map(Result::err);
        let errors = errors.map(|it| it.unwrap_or_else(|| panic!("it could {action} {path:?}")));
        errors
            .iter()
            .for_each(|it| assert_contains(it, "Permission denied"));
        assert_eq!(fs::read(path).ok(), before);
        errors
    }
}
