use std::fs::{self, File};
use std::path::PathBuf;

use super::{Project, assert_fails};
use crate::{Comparison, now, scan};

fn paths(comparison: &Comparison) -> Vec<&str> {
    let differences = comparison.differences.iter();
    differences.map(|it| it.path.to_str().unwrap()).collect()
}

#[test]
fn a_wrecked_tree_comes_back_and_the_restore_can_be_undone() {
    let project = Project::sample();
    project
        .put("to-folder", "")
        .put("to-link/f", "f")
        .put("to-file/f", "");
    let before = project.snapshot();
    project.history().save(None, &[]).unwrap();

    for folder in ["d/private", "d/empty", "to-link", "to-file"] {
        fs::remove_dir_all(project.path(folder)).unwrap();
    }
    for file in ["d/link", "d/read-only", "to-folder"] {
        fs::remove_file(project.path(file)).unwrap();
    }
    project
        .put("d/text", "changed")
        .put("d/read-only", "changed")
        .chmod("d/read-only", 0o400)
        .chmod("d/run", 0o644)
        .link("d/link", "run")
        .put("to-folder/f", "")
        .put("to-file", "")
        .put("new/f", "f")
        .link("to-link", "new")
        .chmod("d", 0o555);
    let wrecked = project.snapshot();

    project.history().restore(None, &[]).unwrap();
    assert_eq!(project.snapshot(), before);
    assert!(paths(&project.history().compare(None, &[]).unwrap()).is_empty());
    project.undo(1);
    assert_eq!(project.snapshot(), wrecked);
    project.chmod("d", 0o755);
}

#[test]
fn ignored_files_are_left_alone_even_when_the_rules_were_wrecked() {
    let wrecks: [fn(&Project); 4] = [
        |_| {},
        |it| fs::remove_file(it.path(".gitignore")).unwrap(),
        |it| _ = it.put(".gitignore", "src\n"),
        |it| _ = it.put("src/.gitignore", "!.env\n"),
    ];
    for wreck in wrecks {
        let project = Project::new();
        project
            .put(".gitignore", ".env\nbuild/\n")
            .put("src/a", "old");
        project.put("src/.env", "secret").put("build/out", "");
        assert_eq!(
            project.history().save(None, &[]).unwrap().checkpoint.files,
            2
        );
        project.put("build/later", "").put(".git/HEAD", "");
        let expected = project.snapshot();
        wreck(&project);
        project.put("src/a", "new").put("new", "");
        project.history().restore(None, &[]).unwrap();
        assert_eq!(project.snapshot(), expected);
    }
}

#[test]
fn paths_narrow_a_save_a_diff_and_a_restore() {
    let project = Project::new();
    project.put("a/f", "old").put("b/f", "old");
    project.put(".gitignore", "build\n").put("build/out", "");
    let history = project.history();
    let only = |path: &str| [PathBuf::from(path)];
    history.save(Some("all"), &[]).unwrap();
    history.save(Some("a"), &only("a")).unwrap();
    project
        .put("a/f", "new")
        .put("a/g", "")
        .put("b/f", "new")
        .put("c", "");

    assert_eq!(paths(&history.compare(None, &[]).unwrap()), ["a/f", "a/g"]);
    assert_fails(
        history.restore(None, &only("b")),
        "not in the checkpoint `a`",
    );
    assert_fails(history.restore(Some("all"), &only("build")), "not in the");
    let restored = history.restore(Some("all"), &only("b/f")).unwrap();
    assert_eq!(paths(&restored), ["b/f"]);
    let rest = history.compare(Some("all"), &[]).unwrap();
    assert_eq!(paths(&rest), ["a/f", "a/g", "c"]);
    assert_fails(history.save(None, &only("missing")), "no such file");
}

#[test]
fn checkpoints_are_numbered_named_and_each_caller_s_own() {
    let project = Project::new();
    let history = project.history();
    assert_fails(history.restore(None, &[]), "there is no checkpoint.");
    for name in [None, Some("改 之前"), None] {
        assert!(!history.save(name, &[]).unwrap().replaced);
    }
    assert!(history.save(Some("1"), &[]).unwrap().replaced);
    assert_fails(history.restore(Some("3"), &[]), "are: 1, 2, 改 之前");
    assert_fails(history.save(Some("a\nb"), &[]), "one line");
    assert!(
        project
            .history_of(Some("ann"))
            .checkpoints()
            .unwrap()
            .is_empty()
    );
}

#[test]
fn what_is_too_large_is_named_and_never_touched() {
    let project = Project::new();
    project.put("big", vec![1; 200 << 10]);
    let saved = project.history().save(None, &[]).unwrap();
    assert_eq!(saved.left_out, [PathBuf::from("big")]);
    project.put("big", "smaller").put("new", vec![2; 200 << 10]);
    let before = project.snapshot();
    let restored = project.history().restore(None, &[]).unwrap();
    assert_eq!(restored.left, [PathBuf::from("new")]);
    assert_eq!(project.snapshot(), before);

    for number in 0..6 {
        project.put(number.to_string(), vec![number; 100 << 10]);
    }
    assert_fails(project.history().save(None, &[]), "holds at most 512 KiB");
}

#[test]
fn a_data_dir_inside_the_work_dir_is_neither_saved_nor_restored() {
    let mut project = Project::new();
    project.data_dir = project.path(".local/data");
    project.put("a", "old");
    project.history().save(None, &[]).unwrap();
    project.write("a", "new");
    assert_eq!(paths(&project.history().restore(None, &[]).unwrap()), ["a"]);
    project.undo(2);
    assert_eq!(project.text("a"), "old");
}

#[test]
fn a_file_is_read_again_unless_its_stamp_is_safely_old_and_the_same() {
    let project = Project::new();
    project.put("a", "old");
    let stat = rustix::fs::stat(project.path("a")).unwrap();
    #[allow(clippy::unnecessary_cast, reason = "nanoseconds are signed on macOS")]
    let changed = stat.st_ctime.cast_unsigned() * 1_000_000_000 + stat.st_ctime_nsec as u64;
    assert_eq!(scan::stamp(&stat, changed + 10_000_000), None);
    while scan::stamp(&stat, now()).is_none() {
        std::thread::yield_now();
    }
    project.history().save(None, &[]).unwrap();

    // The second checkpoint does not read the file, so it does not put back its lost copy. The portable
    // back end cannot tell that there has been no power cut since, so it checks the store.
    let object = (project.stored("objects").into_iter()).find(|it| fs::read(it).unwrap() == b"old");
    fs::remove_file(object.as_ref().unwrap()).unwrap();
    project.history().save(None, &[]).unwrap();
    let put_back = usize::from(bx_test_support::is_portable());
    assert_eq!(project.stored("objects").len(), 1 + put_back);

    // The same size and modification time do not hide a change.
    let modified = project.path("a").metadata().unwrap().modified().unwrap();
    project.put("a", "new");
    File::open(project.path("a"))
        .unwrap()
        .set_modified(modified)
        .unwrap();
    assert_eq!(paths(&project.history().compare(None, &[]).unwrap()), ["a"]);
}

/// Modes bind only a user who is not root.
#[test]
fn closed_and_read_only_folders_do_not_stop_a_restore() {
    let project = Project::new();
    project
        .put("closed/inner/f", "old")
        .put("read-only/f", "old");
    project.chmod("read-only", 0o555);
    let before = project.snapshot();
    project.history().save(None, &[]).unwrap();
    project
        .chmod("read-only", 0o755)
        .put("read-only/new", "")
        .chmod("read-only", 0o555);
    project
        .put("closed/inner/f", "new")
        .chmod("closed/inner", 0o644)
        .chmod("closed", 0o055);

    let restored = project.history().restore(None, &[]).unwrap();
    let expected = ["closed", "closed/inner", "closed/inner/f", "read-only/new"];
    assert_eq!(paths(&restored), expected);
    assert_eq!(project.snapshot(), before);
    project.undo(1);
    assert!(project.path("read-only/new").exists());
    project.history().restore(None, &[]).unwrap();
    assert_eq!(project.snapshot(), before);
    project.chmod("read-only", 0o755);
}

#[test]
fn what_was_ignored_at_the_save_is_never_deleted() {
    let only_src = [PathBuf::from("src")];
    for rules in [
        ".gitignore",
        ".ignore",
        "src/.gitignore",
        ".git/info/exclude",
    ] {
        for (saved, restored) in [(&[][..], &[][..]), (&[], &only_src), (&only_src, &[])] {
            let project = Project::new();
            project.put(".git/HEAD", "ref: refs/heads/main\n");
            for folder in ["objects", "refs"] {
                fs::create_dir(project.path(".git").join(folder)).unwrap();
            }
            project.put(rules, ".*\ndata/\n").put("src/a", "old");
            project.put("src/.env", "secret").put("src/data/f", "data");
            project.history().save(None, saved).unwrap();
            fs::remove_file(project.path(rules)).unwrap();
            project.put("src/new", "");

            let comparison = project.history().restore(None, restored).unwrap();
            assert_eq!(paths(&comparison), ["src/new"], "{rules}");
            assert_eq!(
                project.text("src/.env") + &project.text("src/data/f"),
                "secretdata"
            );
        }
    }
}

#[test]
fn one_restore_removes_what_new_rules_hide() {
    let project = Project::new();
    project.put("a", "");
    let before = project.snapshot();
    project.history().save(None, &[]).unwrap();
    project
        .put(".gitignore", "junk\n")
        .put("junk/.gitignore", "deep\n")
        .put("junk/deep/j", "j");
    let wrecked = project.snapshot();
    project.history().restore(None, &[]).unwrap();
    assert_eq!(project.snapshot(), before);
    project.undo(1);
    assert_eq!(project.snapshot(), wrecked);
}

#[test]
fn a_restore_deletes_nothing_that_it_cannot_keep() {
    let project = Project::new();
    project.history().save(None, &[]).unwrap();
    for number in 0..3 {
        project.put(format!("new/{number}"), vec![number; 100 << 10]);
    }
    let before = project.snapshot();
    assert_fails(
        project.history().restore(None, &[]),
        "would delete new files, such as new/0",
    );
    assert_eq!(project.snapshot(), before);
}
