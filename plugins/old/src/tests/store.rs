use std::fs;
use std::os::unix::fs::PermissionsExt;

use rusqlite::Connection;
use serde_json::json;

use super::{Project, assert_has};
use crate::store::FILE_NAME;

const FILE: &str = "../data/old.sqlite3";
/// Its notes have `/` as their work dir. Every release must open it, so never regenerate it.
const VERSION_1: &[u8] = include_bytes!("../../fixtures/version-1.sqlite3");
/// The same file, after the caller `key:ann` has used it and written a note `mine`.
const VERSION_2: &[u8] = include_bytes!("../../fixtures/version-2.sqlite3");

#[test]
fn notes_from_before_they_had_owners_open_for_every_caller_and_new_ones_for_one() {
    let project = Project::new();
    project.write(FILE, VERSION_1);
    let memory = |caller: Option<&str>, action: &str, name: &str, content: &str| {
        let mut plugin =
            (bx_plugin::test_plugin!().work_dir("/")).data_dir(project.path("../data"));
        if let Some(caller) = caller {
            plugin = plugin.caller(caller);
        }
        let arguments = json!({"action": action, "name": name, "content": content});
        plugin.call("memory", arguments).text().to_owned()
    };
    let (ann, bob, old) = (Some("ann"), Some("bob"), "数据库使用 SQLite");
    assert_eq!(memory(ann, "read", "约定", ""), old);
    assert_has(&memory(ann, "delete", "约定", ""), "Deleted");
    assert_has(&memory(ann, "read", "约定", ""), "no note named");
    for caller in [bob, None] {
        assert_eq!(memory(caller, "read", "约定", ""), old);
    }
    memory(None, "write", "约定", "the local user's");
    memory(ann, "write", "plan", "ann's");
    assert_eq!(memory(bob, "read", "约定", ""), old);
    assert_has(&memory(Some("cy"), "read", "约定", ""), "no note named");
    for caller in [bob, None] {
        assert_has(&memory(caller, "read", "plan", ""), "no note named");
    }
}

#[test]
fn a_version_2_file_opens() {
    let mut project = Project::new();
    project.write(FILE, VERSION_2);
    project.plugin = project.plugin.work_dir("/").caller("key:ann");
    let read = |name| project.ok("memory", json!({"action": "read", "name": name}));
    assert_eq!(
        [read("mine"), read("约定")],
        ["ann's own", "数据库使用 SQLite"]
    );
}

#[test]
fn a_version_1_file_opens() {
    let mut project = Project::new();
    project.write(FILE, VERSION_1);
    project.plugin = project.plugin.work_dir("/");
    assert_has(
        &project.ok("bixiu_talk", json!({})),
        "agent: 构建完成\n second line\n",
    );
    assert_has(
        &project.ok("bixiu_talk", json!({"channel": "review"})),
        "user: Looks good",
    );
    assert_eq!(
        project.ok("memory", json!({"action": "read", "name": "约定"})),
        "数据库使用 SQLite"
    );
    assert_has(
        &project.ok("bixiu_talk", json!({"message": "next"})),
        "Posted #3",
    );
}

#[test]
fn a_newer_file_is_refused_untouched() {
    for journal_mode in ["DELETE", "WAL"] {
        let project = Project::new();
        project.write(FILE, VERSION_1);
        let newer = format!("PRAGMA journal_mode = {journal_mode}; PRAGMA user_version = 999");
        Connection::open(project.path(FILE))
            .unwrap()
            .execute_batch(&newer)
            .unwrap();
        let before = fs::read(project.path(FILE)).unwrap();
        for reply in [
            project.plugin.call("bixiu_talk", json!({"message": "a"})),
            project.plugin.call("memory", json!({"action": "list"})),
        ] {
            assert!(reply.is_error());
            assert_has(reply.text(), "newer bx-mcp (format version 999");
        }
        assert!(fs::read(project.path(FILE)).unwrap() == before);
    }
}

#[test]
fn a_damaged_file_is_reported_and_kept() {
    let project = Project::new();
    project.write(FILE, "not a database ".repeat(100));
    project.refuses("bixiu_talk", json!({"message": "a"}), FILE_NAME);
}

#[test]
fn the_file_is_private() {
    let project = Project::new();
    project.ok("bixiu_talk", json!({"message": "a"}));
    assert_eq!(
        fs::metadata(project.path(FILE))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}
