use std::fs;

use super::{Project, assert_fails};
use crate::BEFORE_UNDO;

#[test]
fn a_deleted_folder_comes_back_whole() {
    let project = Project::sample();
    project.put("d/.gitignore", "*\n");
    let before = project.snapshot();
    assert_eq!(project.remove("d"), None);
    assert_eq!(project.snapshot().len(), 1);
    project.undo(1);
    assert_eq!(project.snapshot(), before);
    assert_fails(project.history().undo(1, false, false), "nothing to undo");
}

#[test]
fn several_steps_are_undone_across_moves_and_a_dry_run_changes_nothing() {
    let project = Project::sample();
    let before = project.snapshot();
    project.write("d/text", "first");
    project.rename("d", "new/e");
    project.write("new/e/text", "second");
    project.rename("new/e/text", "new/e/run");
    project.write("d/other", "in a folder of the old name");
    let after = project.snapshot();

    let planned = project.history().undo(9, false, true).unwrap();
    assert_eq!(project.snapshot(), after);
    let undone = project.undo(9);
    assert_eq!(project.snapshot(), before);
    assert_eq!((undone.tools.len(), undone.remaining), (5, 0));
    assert_eq!(planned.effects.len(), undone.effects.len());
}

#[test]
fn a_later_edit_is_overwritten_only_by_force_and_is_then_saved() {
    let project = Project::new();
    project.put("a", "old").put("b", "old");
    project.write("a", "new");
    project.write("b", "new");
    project.put("a", "own");
    assert_fails(project.history().undo(2, false, true), "since, and undoing");
    assert_fails(project.history().undo(2, false, false), "that:\na\nNo file");
    assert_eq!([project.text("a"), project.text("b")], ["own", "new"]);

    let undone = project.history().undo(2, true, false).unwrap();
    assert_eq!(undone.forced, ["a"].map(std::path::PathBuf::from));
    assert_eq!([project.text("a"), project.text("b")], ["old", "old"]);
    project.history().restore(Some(BEFORE_UNDO), &[]).unwrap();
    assert_eq!([project.text("a"), project.text("b")], ["own", "old"]);
}

#[test]
fn every_kind_of_later_change_is_noticed() {
    let kinds: [fn(&Project); 6] = [
        |it| _ = it.put("edited", "NEW"),
        |it| _ = it.chmod("edited", 0o700),
        |it| fs::remove_file(it.path("edited")).unwrap(),
        |it| _ = it.put("deleted", "another"),
        |it| _ = it.put("moved", "in its old place"),
        |it| _ = it.put("arrived", "edited in its new place"),
    ];
    for change in kinds {
        let project = Project::new();
        project
            .put("edited", "old")
            .put("deleted", "")
            .put("moved", "");
        let before = project.snapshot();
        project.write("edited", "new");
        project.remove("deleted");
        project.rename("moved", "arrived");
        change(&project);
        let changed = project.snapshot();
        assert_fails(project.history().undo(3, false, false), "changed since");
        assert_eq!(project.snapshot(), changed);
        project.history().undo(3, true, false).unwrap();
        assert!(project.snapshot().keys().eq(before.keys()));
        assert_eq!(project.text("edited"), "old");
    }
}

#[test]
fn a_new_folder_stays_if_someone_else_has_put_a_file_in_it() {
    let project = Project::new();
    project.write("new/deep/ours", "");
    project.put("new/theirs", "kept");
    assert_eq!(project.undo(1).left, [std::path::Path::new("new")]);
    assert!(!project.path("new/deep").exists());
    assert_eq!(project.text("new/theirs"), "kept");
}

#[test]
fn a_caller_undoes_only_their_own_changes() {
    let project = Project::new();
    project.write_as(Some("ann"), "a", "ann's");
    project.write_as(Some("bob"), "b", "bob's");
    assert_fails(project.history().undo(1, true, false), "nothing to undo");
    let ann = project.history_of(Some("ann"));
    assert_eq!(ann.undo(9, false, false).unwrap().tools.len(), 1);
    assert!(!project.path("a").exists());
    assert_eq!(project.text("b"), "bob's");

    project.write_as(Some("ann"), "b", "ann's");
    let bob = project.history_of(Some("bob"));
    assert_fails(bob.undo(1, false, false), "changed since");
}

#[test]
fn a_change_that_is_too_large_says_so_and_is_not_passed_over_unasked() {
    let project = Project::new();
    project
        .put("big", vec![1; 300 << 10])
        .put("d/big", vec![2; 300 << 10]);
    project.write("small", "");
    for path in ["big", "d"] {
        assert!(project.remove(path).unwrap().contains("too large to keep"));
        assert!(!project.path(path).exists());
    }
    assert_fails(project.history().undo(1, false, false), "cannot be undone");
    assert!(project.path("small").exists());
    let undone = project.history().undo(3, true, false).unwrap();
    assert_eq!((undone.skipped.len(), undone.tools.len()), (2, 1));
    assert!(!project.path("small").exists());
}

#[test]
fn a_data_dir_that_cannot_be_written_does_not_stop_a_change() {
    let project = Project::new();
    fs::write(&project.data_dir, "a file, where no folder can be made").unwrap();
    assert!(
        project
            .write("a", "new")
            .unwrap()
            .contains("cannot be written")
    );
    assert_eq!(project.snapshot().len(), 2);
}

/// Cuts the last line off the log, as if the process was killed before writing it.
fn lose_last_line(project: &Project) {
    let log = &project.stored("logs")[0];
    let text = fs::read_to_string(log).unwrap();
    fs::write(log, text.trim_end().rsplit_once('\n').unwrap().0).unwrap();
}

#[test]
fn after_a_kill_the_files_tell_whether_a_change_or_an_undo_stands() {
    for (was_undone, was_rolled_back, expected) in [
        (false, false, "1"),
        (false, true, "0"),
        (true, false, "0"),
        (true, true, "1"),
    ] {
        let project = Project::new();
        project.put("a", "0");
        project.write("a", "1");
        project.write("a", "2");
        if was_undone {
            project.undo(1);
        }
        lose_last_line(&project);
        if was_rolled_back {
            project.put("a", if was_undone { "2" } else { "1" });
        }
        project.undo(1);
        assert_eq!(project.text("a"), expected);
    }
}

#[test]
fn an_undo_that_fails_or_is_cancelled_changes_nothing_and_can_be_repeated() {
    let project = Project::sample();
    let before = project.snapshot();
    project.remove("d");
    let after = project.snapshot();
    for calls in 0.. {
        let asked = std::sync::atomic::AtomicUsize::new(0);
        let is_cancelled = || asked.fetch_add(1, std::sync::atomic::Ordering::Relaxed) >= calls;
        let history = project.history().cancel_when(is_cancelled);
        if history.undo(1, false, false).is_ok() {
            assert!(calls > 20);
            break;
        }
        assert_eq!(project.snapshot(), after);
    }
    assert_eq!(project.snapshot(), before);
}

#[test]
fn a_large_file_is_kept_up_to_the_limit() {
    let project = Project::new();
    project.put("a", vec![1; 100 << 10]).chmod("a", 0o750);
    let before = project.snapshot();
    assert_eq!(project.write("a", vec![2; 300 << 10]), None);
    project.undo(1);
    assert_eq!(project.snapshot(), before);

    project.put("a", vec![2; 300 << 10]);
    assert!(
        project
            .write("a", vec![3; 100 << 10])
            .unwrap()
            .contains("too large")
    );
}

#[test]
fn no_forced_undo_loses_a_later_edit() {
    let project = Project::new();
    let history = project.history();
    project.write("a", "tool");
    project.put("a", "first by hand");
    project.write("a", "tool again");
    project.write("b", "tool");
    project.put("a", "second by hand").put("b", "b by hand");
    let mut names = history.undo(1, true, false).unwrap().saved_in;
    names.extend(history.undo(2, true, false).unwrap().saved_in);
    assert_eq!(names, ["before-undo", "before-undo-2", "before-undo-3"]);
    let expected = [
        ("b", "b by hand"),
        ("a", "second by hand"),
        ("a", "first by hand"),
    ];
    for (name, (path, text)) in names.iter().zip(expected) {
        history.restore(Some(name), &[]).unwrap();
        assert_eq!(project.text(path), text);
    }

    project.put("a", vec![1; 200 << 10]);
    let before = project.snapshot();
    assert_fails(
        history.undo(1, true, false),
        "a: has changed since, and is too large",
    );
    assert_eq!(project.snapshot(), before);
}

#[test]
fn callers_with_no_key_are_told_apart_by_their_servers() {
    use std::process::{Command, Stdio};

    let project = Project::new();
    let mut server = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let mut other = project.history();
    other.process = crate::process::name(server.id()).unwrap();
    let write_as_other = |name: &str| {
        let mut recorder = other.record("tool", project.root.exclusive_transaction().unwrap());
        recorder
            .write(&project.root.resolve(name).unwrap(), b"", None)
            .unwrap();
        recorder.commit().unwrap();
    };
    let exist = || ["ours", "theirs", "later"].map(|name| project.path(name).exists());
    write_as_other("theirs");
    project.write("ours", "");
    write_as_other("later");

    assert_eq!(
        project.history().undo(9, true, false).unwrap().tools.len(),
        1
    );
    assert_eq!(exist(), [false, true, true]);
    assert_fails(project.history().undo(1, false, false), "another server");
    project.history().undo(1, true, false).unwrap();
    assert_eq!(exist(), [false, true, false]);

    // A server that has ended may be the one that this one replaces.
    server.kill().unwrap();
    server.wait().unwrap();
    project.undo(1);
    assert_eq!(exist(), [false; 3]);
}
