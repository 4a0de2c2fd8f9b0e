//! Tests of the tools, through the plugin's real exports.

mod apply_patch;
mod check;
mod confinement;
mod damaged_code;
mod documents;
mod edit_cell;
mod edit_file;
mod edit_properties;
mod find_symbol;
mod grep_search;
mod language_servers;
mod languages;
mod limits;
mod lint_code;
mod listing;
mod map;
mod move_and_delete;
mod patch_properties;
mod read_file;
mod read_only_dirs;
mod refactor_code;
mod rename;
mod rewrite;
mod samples;
mod structural_search;
mod undo;
mod unset_arguments;
mod visible_files;
mod write_file;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use bx_plugin::testing::TestPlugin;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tempfile::TempDir;

/// A work dir of its own, inside a folder that can hold things outside it.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        fs::create_dir(project.path("")).unwrap();
        project
    }

    fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    fn with_link(self, path: &str, target: impl AsRef<std::path::Path>) -> Self {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
        self
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join("work").join(path)
    }

    fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    fn text(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    fn plugin(&self) -> TestPlugin {
        bx_plugin::test_plugin!()
            .unchecked()
            .work_dir(self.path(""))
            .data_dir(self.0.path().join("data"))
    }

    /// The text of a call that must succeed.
    #[track_caller]
    fn ok(&self, tool: &str, arguments: Value) -> String {
        let reply = self.plugin().call(tool, arguments.clone());
        assert!(!reply.is_error(), "{tool} {arguments}: {}", reply.text());
        reply.text().into()
    }

    /// Checks that a call fails with a message that holds `expected`.
    #[track_caller]
    fn refuses(&self, tool: &str, arguments: Value, expected: &str) {
        let reply = self.plugin().call(tool, arguments.clone());
        let text = reply.text();
        assert!(
            reply.is_error() && text.contains(expected),
            "{tool} {arguments}: {text}"
        );
    }
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Limits bind a whole process, so this runs the calling `test` again in one of its own, under
/// `ulimit`. It is true in that process, and false in the first once the other has passed.
fn is_under_ulimit(limit: &str, test: &str) -> bool {
    const MARK: &str = "BX_TEST_UNDER_ULIMIT";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let output = Command::new("sh")
        .args([
            "-c",
            &format!("trap '' XFSZ; ulimit {limit} && exec \"$0\" \"$1\""),
        ])
        .arg(std::env::current_exe().unwrap())
        .arg(test)
        .env(MARK, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}");
    false
}
