mod archive;
mod board;
mod fetch;
mod fetch_limits;
mod fetch_proxy;
mod files;
mod memory;
mod refused_archives;
mod server;
mod skills;
mod store;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use bx_plugin::testing::TestPlugin;
use serde_json::Value;
use tempfile::TempDir;

/// The plugin with a work dir and a data dir of its own, side by side in `outer`.
struct Project {
    outer: TempDir,
    plugin: TestPlugin,
}

impl Project {
    fn new() -> Self {
        let outer = TempDir::new().unwrap();
        fs::create_dir(outer.path().join("work")).unwrap();
        let plugin = bx_plugin::test_plugin!()
            .unchecked()
            .work_dir(outer.path().join("work"))
            .data_dir(outer.path().join("data"));
        Self { outer, plugin }.with_settings(serde_json::json!({}))
    }

    fn with_settings(mut self, mut settings: Value) -> Self {
        // Not the skills in the real home folder.
        settings["skill_dirs"] = serde_json::json!([self.outer.path().join("home/skills")]);
        self.plugin = self.plugin.settings(settings);
        self
    }

    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.outer.path().join("work").join(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    #[track_caller]
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Runs a shell script in the work dir and returns what it printed.
    #[track_caller]
    fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.path(""))
            .env("LC_ALL", "C.UTF-8");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}\n{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Every name in and beside the work dir, with each file's checksum. The journals' own folder
    /// may come to be, but nothing may be left in it.
    fn snapshot(&self) -> String {
        let names = "find .. ! -path ../data ! -path ../data/journal | sort";
        self.shell(&format!(
            "{names}; find .. -type f -exec cksum {{}} + | sort"
        ))
    }

    #[track_caller]
    fn ok(&self, tool: &str, arguments: Value) -> String {
        let reply = self.plugin.call(tool, arguments);
        assert!(!reply.is_error(), "{}", reply.text());
        reply.text().to_owned()
    }

    /// The call must fail, naming `cause`, and change nothing.
    #[track_caller]
    fn refuses(&self, tool: &str, arguments: Value, cause: &str) {
        let before = self.snapshot();
        let reply = self.plugin.call(tool, arguments.clone());
        assert!(reply.is_error(), "{arguments} gave {}", reply.text());
        assert_has(reply.text(), cause);
        assert_eq!(self.snapshot(), before);
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
