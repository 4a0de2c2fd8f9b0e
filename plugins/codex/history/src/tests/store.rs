use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use super::{Project, assert_fails};
use crate::{Digest, scope};

#[test]
fn equal_content_is_kept_once_and_privately() {
    let project = Project::new();
    for (caller, name) in [(None, "a"), (None, "b"), (Some("ann"), "c")] {
        project.put(name, "same");
        project.write_as(caller, name, "new");
    }
    let objects = project.stored("objects");
    assert_eq!(objects.len(), 1);
    assert_eq!(objects[0].metadata().unwrap().mode() & 0o077, 0);
}

#[test]
fn the_store_stays_within_its_size_and_keeps_the_newest_and_the_last_checkpoint() {
    let project = Project::new();
    let version = |number: u8| vec![number; 50 << 10];
    project.put("a", version(0));
    project.history().save(None, &[]).unwrap();
    for number in 1..=100 {
        assert_eq!(project.write("a", version(number)), None);
        let files = project
            .stored("objects")
            .into_iter()
            .chain(project.stored("logs"));
        let bytes: u64 = files.map(|it| it.metadata().unwrap().len()).sum();
        assert!(bytes <= project.limits.max_bytes, "{bytes}");
    }
    let steps = project.undo(100).tools.len() as u8;
    assert!((10..21).contains(&steps), "{steps}");
    assert_eq!(fs::read(project.path("a")).unwrap(), version(100 - steps));
    project.history().restore(None, &[]).unwrap();
    assert_eq!(fs::read(project.path("a")).unwrap(), version(0));
}

#[test]
fn old_records_expire_and_their_content_is_deleted() {
    let mut project = Project::new();
    project.put("a", "old");
    project.write_as(Some("ann"), "a", "new");
    project.history_of(Some("ann")).save(None, &[]).unwrap();
    project.limits.max_age = Duration::ZERO;
    let ann = project.history_of(Some("ann"));
    assert_fails(ann.undo(1, false, false), "nothing to undo");
    assert!(ann.checkpoints().unwrap().is_empty());
    project.write("b", "");
    assert!(project.stored("objects").is_empty() && project.stored("logs").is_empty());
}

#[test]
fn damaged_content_is_never_restored_and_a_short_copy_is_replaced() {
    let project = Project::new();
    project.put("a", "old").put("b", "old");
    project.write("a", "new");
    let object = &project.stored("objects")[0];
    fs::write(object, "OLD").unwrap();
    assert_fails(
        project.history().undo(1, false, false),
        "missing or damaged",
    );
    assert_eq!(project.text("a"), "new");

    fs::write(object, "o").unwrap();
    project.write("b", "new");
    project.undo(2);
    assert_eq!([project.text("a"), project.text("b")], ["old", "old"]);
}

#[test]
fn a_line_that_was_cut_short_spoils_no_other() {
    let project = Project::new();
    project.write("a", "");
    let log = &project.stored("logs")[0];
    let text = fs::read_to_string(log).unwrap() + "change 7 7 tool 7-7 set c absent ";
    fs::write(log, text).unwrap();
    project.write("b", "");
    assert_eq!(project.undo(9).tools.len(), 2);
}

#[test]
fn callers_who_work_at_once_through_many_sweeps_each_keep_their_last_change() {
    let project = &Project::new();
    std::thread::scope(|scope| {
        for (seed, name) in [(0, "ann"), (100, "bob"), (200, "eve")] {
            scope.spawn(move || {
                for number in seed..seed + 40u8 {
                    assert_eq!(
                        project.write_as(Some(name), name, vec![number; 6 << 10]),
                        None
                    );
                    project.write_as(Some(name), name, vec![number; 7 << 10]);
                    project
                        .history_of(Some(name))
                        .undo(1, false, false)
                        .unwrap();
                    assert_eq!(fs::read(project.path(name)).unwrap(), vec![number; 6 << 10]);
                }
            });
        }
    });
}

/// `fixtures/v1` holds every kind of line in the first format of the store. Do not change it.
#[test]
fn a_store_of_version_1_is_read() {
    assert_eq!(
        scope("/work".as_ref(), Some("ann")),
        "87a0c0bda8c425590cd337846472c456"
    );
    let mut project = Project::new();
    project.limits.max_age = Duration::MAX;
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1");
    let store = project.data_dir.join("history/v1");
    for folder in ["objects", "logs"] {
        fs::create_dir_all(store.join(folder)).unwrap();
        for entry in fixture.join(folder).read_dir().unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            let name = name.replace("SCOPE", &scope(project.root.path(), None));
            fs::copy(entry.path(), store.join(folder).join(name)).unwrap();
        }
    }
    project.put("moved", "new\n").chmod("moved", 0o644);
    assert_eq!(project.undo(2).tools, ["move_file", "edit_file"]);
    assert_eq!(project.text("a b"), "old\n");
    assert_fails(
        project.history().undo(1, false, false),
        "delete_file cannot",
    );

    project.history().restore(Some("start"), &[]).unwrap();
    let files = project.snapshot().into_iter().skip(1);
    let files: Vec<_> = files
        .map(|(path, (mode, bytes))| (path, mode, bytes))
        .collect();
    let expected = [
        ("d", 0o040_750, ""),
        ("d/100%", 0o100_755, "old\n"),
        ("d/link", 0o120_777, "100%"),
    ];
    assert_eq!(
        files,
        expected.map(|(path, mode, text)| (path.into(), mode, text.into()))
    );
    assert!(
        store
            .join(format!("objects/{}", Digest::of(b"old\n")))
            .exists()
    );
}
