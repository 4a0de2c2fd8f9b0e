//! Each test has its own repository, home folder and global git config.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use bx_plugin::testing::TestPlugin;
use serde_json::{Value, json};
use tempfile::TempDir;

mod branches;
mod conflicts;
mod diffs;
mod guard;
mod history;
mod scope;
mod status;
mod writing;

/// Maintenance would go on in the background after a commit.
const BASE_CONFIG: &str =
    "[user]\nname = Ann\nemail = ann@example.com\n[maintenance]\nauto = false\n";

struct Fixture {
    /// Holds `home` and `repo`.
    folder: TempDir,
    root: PathBuf,
    work_dir: PathBuf,
    env: Value,
}

impl Fixture {
    /// A repository on `main` with no commits.
    fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let (home, root) = (base.join("home"), base.join("repo"));
        fs::create_dir(&home).unwrap();
        fs::create_dir(&root).unwrap();
        let env = json!({
            "HOME": home,
            "XDG_CONFIG_HOME": home,
            "GIT_CONFIG_GLOBAL": home.join("gitconfig"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": "0",
            "GIT_CONFIG_PARAMETERS": "",
            "GIT_CEILING_DIRECTORIES": base.parent(),
            "GIT_AUTHOR_NAME": "Ann",
        });
        let fixture = Self {
            folder,
            work_dir: root.clone(),
            root,
            env,
        };
        fixture.global_config("");
        fixture.sh("git init -q -b main");
        fixture
    }

    /// A repository whose one commit holds `a.txt` and `sub/b.txt`.
    fn new() -> Self {
        let fixture = Self::empty();
        fixture
            .sh("mkdir sub; echo one >a.txt; echo two >sub/b.txt; git add .; git commit -qm first");
        fixture
    }

    fn working_in(self, folder: &str) -> Self {
        Self {
            work_dir: self.root.join(folder),
            ..self
        }
    }

    fn global_config(&self, text: &str) {
        fs::write(
            self.folder.path().join("home/gitconfig"),
            format!("{BASE_CONFIG}{text}"),
        )
        .unwrap();
    }

    /// Runs a script at the root, and returns its trimmed output.
    fn sh(&self, script: &str) -> String {
        let env = self
            .env
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (name, value.as_str().unwrap()));
        let mut command = Command::new("sh");
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs(env);
        let output = command
            .args(["-ec", script])
            .current_dir(&self.root)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{script}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Another process makes the file: one written here could still be open in a child that another
    /// test is starting, and then it cannot be run.
    fn script(&self, path: &str, body: &str) {
        self.write("../script", format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!("install -D -m 755 ../script {path}"));
    }

    fn has(&self, path: impl AsRef<Path>) -> bool {
        self.root.join(path).exists()
    }

    fn plugin(&self) -> TestPlugin {
        bx_plugin::test_plugin!()
            .unchecked()
            .work_dir(&self.work_dir)
            .settings(json!({"env": self.env}))
    }

    #[track_caller]
    fn ok(&self, tool: &str, arguments: Value) -> String {
        let reply = self.plugin().call(tool, arguments.clone());
        assert!(!reply.is_error(), "{tool} {arguments}: {}", reply.text());
        reply.text().to_owned()
    }

    /// The answers to [`every_read`].
    fn read_all(&self) -> Vec<String> {
        every_read()
            .into_iter()
            .map(|(tool, arguments)| self.ok(tool, arguments))
            .collect()
    }

    #[track_caller]
    fn error(&self, tool: &str, arguments: Value) -> String {
        let reply = self.plugin().call(tool, arguments.clone());
        assert!(
            reply.is_error(),
            "{tool} {arguments} succeeded: {}",
            reply.text()
        );
        reply.text().to_owned()
    }
}

/// Three commits, each of which adds a line to `a.txt`.
fn with_history() -> Fixture {
    let repo = Fixture::new();
    repo.sh(
        "echo second >>a.txt; git commit -qam 'fix(core): Über' --author 'Bob <bob@example.com>'",
    );
    repo.sh("echo third >>a.txt; git commit -qam third");
    repo
}

fn next_offset(page: &str) -> Option<usize> {
    page.rsplit_once("continue with offset=")?
        .1
        .strip_suffix(']')?
        .parse()
        .ok()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// One call of each kind that a read-only tool can make, for [`Fixture::new`]'s files.
fn every_read() -> Vec<(&'static str, Value)> {
    vec![
        ("git_status", json!({})),
        ("git_diff", json!({})),
        ("git_diff", json!({"stat": true})),
        ("git_diff", json!({"staged": true})),
        ("git_diff", json!({"target": "HEAD"})),
        ("git_diff", json!({"target": "HEAD~1...HEAD"})),
        ("git_log", json!({})),
        ("git_log", json!({"files": ["."], "since": "2001-01-01"})),
        ("git_log", json!({"search": "two"})),
        ("git_show", json!({})),
        ("git_show", json!({"stat": true})),
        ("git_show", json!({"path": "."})),
        ("git_branch", json!({"remote": true})),
    ]
}

#[test]
fn the_tools_are_annotated_and_fit_their_share_of_the_list() {
    let manifest = bx_plugin::test_plugin!().manifest().unwrap();
    let tools = manifest["tools"].as_array().unwrap();
    let read_only = tools
        .iter()
        .filter(|tool| tool["annotations"]["readOnlyHint"] == true);
    let read_only: Vec<_> = read_only.map(|tool| &tool["name"]).collect();
    assert_eq!(read_only, ["git_status", "git_diff", "git_log", "git_show"]);
    assert_eq!(tools.len(), 8);
    let list = manifest["tools"].to_string();
    assert!(list.len() <= 4200, "{} bytes: {list}", list.len());
}
