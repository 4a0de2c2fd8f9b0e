//! A scratch folder that the plugin is called on.

use std::fs;

use bx_plugin::testing::{Reply, TestPlugin};
use serde_json::Value;
use tempfile::TempDir;

pub struct Project(pub TempDir);

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn sample() -> Self {
        Self::new()
            .file(
                "src/app.py",
                "# TODO(ann): 读取配置\n\n\n\n\n\nsave()  # FIXME: 磁盘满了\n",
            )
            .file("docs/README.md", "TODO: write\n")
            .file("node_modules/x/index.js", "// TODO: theirs\n")
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn marked(self, paths: &[&str]) -> Self {
        paths
            .iter()
            .fold(self, |project, path| project.file(path, "# TODO\n"))
    }

    pub fn plugin(&self) -> TestPlugin {
        bx_plugin::test_plugin!()
            .unchecked()
            .work_dir(self.0.path())
    }

    pub fn list(&self, arguments: Value) -> Reply {
        self.plugin().call("list_todos", arguments)
    }

    pub fn stats(&self, arguments: Value) -> Reply {
        self.plugin().call("todo_stats", arguments)
    }
}

#[track_caller]
pub fn column(reply: &Reply, field: &str) -> Value {
    assert!(!reply.is_error(), "{}", reply.text());
    reply.structured()["result"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

#[track_caller]
pub fn assert_refused(reply: &Reply, cause: &str) {
    assert!(
        reply.is_error() && reply.text().contains(cause),
        "{}",
        reply.text()
    );
}
