//! The tools `undo` and `checkpoint`, and what every change has in common.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::Project;

/// The name, kind, mode, link target and checksum of everything in the work dir.
fn snapshot(project: &Project) -> String {
    let script = "find . -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort";
    let mut shell = Command::new("sh");
    let output = shell.args(["-c", script]).current_dir(project.path(""));
    String::from_utf8(output.output().unwrap().stdout).unwrap()
}

fn sample() -> Project {
    Project::new()
        .with("a.py", "def old():\r\n    return 1\r\n")
        .with("src/b.py", "from a import old\nold()\n")
        .with("src/data.bin", [0, 159])
        .with_link("src/link", "b.py")
}

/// A call of each tool that changes files.
fn calls() -> Vec<(&'static str, Value)> {
    let patch = "*** Begin Patch\n*** Add File: new/c\n+c\n*** Update File: a.py\n\
        *** Move to: src/a.py\n-    return 1\n+    return 2\n*** Delete File: src/data.bin\n*** End Patch";
    let replace = json!({"operation": "replace", "symbol": "old", "body": "def old():\n    pass"});
    vec![
        (
            "write_file",
            json!({"path": "new/deep/f", "content": "new"}),
        ),
        (
            "write_file",
            json!({"path": "src/link", "content": "x = 1\n", "append": true}),
        ),
        (
            "edit_file",
            json!({"path": "a.py", "old_string": "1", "new_string": "2"}),
        ),
        ("apply_patch", json!({"input": patch})),
        (
            "move_file",
            json!({"source": "src", "destination": "new/src"}),
        ),
        (
            "move_file",
            json!({"source": "a.py", "destination": "src/b.py", "overwrite": true}),
        ),
        ("delete_file", json!({"path": "src", "recursive": true})),
        ("delete_file", json!({"path": "src/link"})),
        ("refactor_code", replace),
        (
            "refactor_code",
            json!({"operation": "rename", "symbol": "old", "new_name": "new"}),
        ),
    ]
}

#[test]
fn each_tool_s_change_is_undone_as_one_step() {
    for (tool, arguments) in calls() {
        let project = sample();
        let before = snapshot(&project);
        project.ok(tool, arguments.clone());
        assert_ne!(snapshot(&project), before);
        let text = project.ok("undo", json!({}));
        assert!(text.starts_with(&format!("Undid {tool}:\n")), "{text}");
        assert_eq!(snapshot(&project), before, "{arguments}");
        project.refuses("undo", json!({}), "nothing to undo");
    }
}

#[test]
fn a_call_that_is_cancelled_at_any_point_changes_nothing_and_is_no_step() {
    for (tool, arguments) in calls() {
        let project = sample();
        let before = snapshot(&project);
        for allowed in 0.. {
            let asked = AtomicUsize::new(0);
            let is_cancelled = || asked.fetch_add(1, Ordering::Relaxed) >= allowed;
            let reply = (project.plugin()).call_until(tool, arguments.clone(), is_cancelled);
            if !reply.is_error() {
                assert!(allowed > 0 && reply.critical_sections() == 1, "{arguments}");
                break;
            }
            assert_eq!(snapshot(&project), before, "{arguments} {}", reply.text());
        }
        project.ok("undo", json!({}));
        project.refuses("undo", json!({}), "nothing to undo");
        assert_eq!(snapshot(&project), before, "{arguments}");
    }
}

#[test]
fn undo_says_what_it_does() {
    let project = Project::new().with("a", "1");
    project.ok("write_file", json!({"path": "a", "content": "2"}));
    project.ok("write_file", json!({"path": "d/b", "content": ""}));
    project.ok("move_file", json!({"source": "a", "destination": "c"}));
    assert_eq!(
        project.ok("undo", json!({"steps": 2, "dry_run": true})),
        "Dry run; would undo 2 calls (move_file, write_file):\nmoved c -> a\ndeleted d/\ndeleted d/b\n\
         [1 earlier call can be undone]"
    );
    project.ok("undo", json!({"steps": 2}));
    fs::write(project.path("a"), "by hand").unwrap();
    project.refuses(
        "undo",
        json!({"steps": 0}),
        "a\nNo file was changed. Pass `force`",
    );
    assert_eq!(
        project.ok("undo", json!({"force": true})),
        "Undid write_file:\nrestored a\n\
         [Later changes to a were overwritten. They are in the checkpoint `before-undo`]"
    );
    assert_eq!(project.text("a"), "1");
}

#[test]
fn a_caller_cannot_undo_another_s_change() {
    let project = Project::new();
    let [ann, bob] = ["ann", "bob"].map(|name| project.plugin().caller(name));
    ann.call("write_file", json!({"path": "a", "content": ""}));
    assert!(bob.call("undo", json!({"force": true})).is_error());
    assert!(project.path("a").exists());
    assert!(!ann.call("undo", json!({})).is_error());
    assert!(!project.path("a").exists());
}

#[test]
fn a_checkpoint_takes_back_what_a_command_did() {
    let project = sample();
    let before = snapshot(&project);
    let checkpoint = |action| project.ok("checkpoint", json!({"action": action, "name": ""}));
    assert_eq!(checkpoint("list"), "No checkpoints.");
    assert_eq!(
        checkpoint("save"),
        "Saved checkpoint `1` (3 files, 52 bytes)."
    );
    assert_eq!(
        checkpoint("diff"),
        "Nothing has changed since checkpoint `1`."
    );
    assert!(checkpoint("list").ends_with(" ago, 3 files, 52 bytes"));

    fs::remove_dir_all(project.path("src")).unwrap();
    fs::write(project.path("a.py"), "def old():\r\n    return 2\r\n").unwrap();
    fs::write(project.path("junk"), "").unwrap();
    let wrecked = snapshot(&project);
    assert_eq!(
        checkpoint("diff"),
        "Since checkpoint `1`:\nchanged a.py\nadded junk\ndeleted src/\ndeleted src/b.py\n\
         deleted src/data.bin\ndeleted src/link\n\
         --- a.py\n@@ -1,2 +1,2 @@\n def old():\n-    return 1\n+    return 2\n"
    );
    let text = checkpoint("restore");
    assert!(text.starts_with("Restored checkpoint `1` (6 paths):\nrestored a.py\ndeleted junk\n"));
    assert_eq!(snapshot(&project), before);
    assert!(
        project
            .ok("undo", json!({}))
            .starts_with("Undid checkpoint restore:")
    );
    assert_eq!(snapshot(&project), wrecked);
    project.refuses(
        "checkpoint",
        json!({"action": "save", "paths": [".."]}),
        "outside",
    );
}

#[test]
fn settings_bound_the_history_or_turn_it_off() {
    let project = Project::new().with("big", vec![b'x'; 300 << 10]);
    let plugin = project
        .plugin()
        .settings(json!({"undo_max_bytes": 1 << 20}));
    let reply = plugin.call("delete_file", json!({"path": "big"}));
    assert!(
        reply
            .text()
            .starts_with("Deleted big.\n[This change cannot be undone: it is too large")
    );

    let project = Project::new();
    let plugin = project.plugin().settings(json!({"undo": false}));
    let reply = plugin.call("write_file", json!({"path": "a", "content": ""}));
    assert!(reply.text().ends_with(")."));
    assert!(plugin.call("undo", json!({})).text().contains("turned off"));
    assert!(!project.path("../data/history").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_bind_mount_is_written_in_place_and_undone() {
    const TEST: &str = "a_bind_mount_is_written_in_place";
    const MARK: &str = "BX_TEST_MAY_MOUNT";
    if std::env::var_os(MARK).is_none() {
        let unshare = || {
            let mut unshare = Command::new("unshare");
            unshare.args(["--map-root-user", "--mount"]).env(MARK, "1");
            unshare
        };
        if !unshare().arg("true").status().is_ok_and(|it| it.success()) {
            return bx_test_support::skip("this user cannot have a mount namespace");
        }
        let output = unshare()
            .arg(std::env::current_exe().unwrap())
            .arg(TEST)
            .output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    let project = Project::new().with("../real", "the old text").with("f", "");
    let run = |command: &mut Command| assert!(command.status().unwrap().success());
    run(Command::new("mount")
        .arg("--bind")
        .args(["../real", "f"].map(|it| project.path(it))));
    let text = project.ok(
        "edit_file",
        json!({"path": "f", "old_string": "the old", "new_string": "new"}),
    );
    assert!(text.contains("[f was written in place"), "{text}");
    assert_eq!(project.text("../real"), "new text");
    project.ok("undo", json!({}));
    assert_eq!(project.text("../real"), "the old text");
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 1);
    run(Command::new("umount").arg(project.path("f")));
}

#[test]
#[cfg(target_os = "linux")]
fn every_change_works_under_the_first_version_of_landlock() {
    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus};

    // A ruleset binds the thread that applies it, and each test has its own.
    let access = AccessFs::from_write(ABI::V1);
    let ruleset = Ruleset::default().handle_access(access).unwrap().create();
    let rules = landlock::path_beneath_rules(["/"], access);
    let status = ruleset.unwrap().add_rules(rules).unwrap().restrict_self();
    if status.unwrap().ruleset == RulesetStatus::NotEnforced {
        return bx_test_support::skip("this kernel has no Landlock");
    }
    for (tool, arguments) in calls() {
        let project = sample();
        let refusal = fs::rename(project.path("a.py"), project.path("src/a.py"));
        assert_eq!(
            refusal.unwrap_err().kind(),
            std::io::ErrorKind::CrossesDevices
        );
        let before = snapshot(&project);
        project.ok(tool, arguments.clone());
        if arguments["source"] == "src" {
            assert_eq!(project.text("new/src/link"), "from a import old\nold()\n");
            assert!(!project.path("src").exists());
        }
        project.ok("undo", json!({}));
        assert_eq!(snapshot(&project), before, "{arguments}");
    }
}

#[test]
fn the_call_that_recovers_from_a_kill_says_so_even_if_it_fails() {
    let project = Project::new();
    let root = bx_plugin_kit::Root::open(project.path("")).unwrap();
    let root = root.journal_in(project.path("../data"));
    let mut transaction = root.exclusive_transaction().unwrap();
    (transaction.write(&root.resolve("half").unwrap(), b"")).unwrap();
    // A journal that no process holds is what a kill leaves.
    let mut journals = project.path("../data/journal").read_dir().unwrap();
    let journal = journals.next().unwrap().unwrap().path();
    let content = fs::read(&journal).unwrap();
    transaction.commit().unwrap();
    fs::write(journal, content).unwrap();

    let read = || project.plugin().call("read_file", json!({"path": "half"}));
    let reply = read();
    assert!(reply.is_error());
    let note = reply.json()["content"][1]["text"].as_str().unwrap();
    assert!(note.ends_with("starting with half. Its changes have been undone.]"));
    assert!(read().json()["content"][1].is_null());
}
