//! A transaction ends wholly done or wholly undone, whichever system call fails or is its last.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::faults::{DISK, Disk, Fault, MOUNTED, inject};
use super::{Tree, assert_fails};
use crate::{Result, Root, Transaction};

type Snapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

/// The kind of disk, and the data dir. No folder can be made under the file `blocked`.
const SETUPS: [(Disk, &str); 4] = [
    (Disk::Usual, "../data"),
    (Disk::Usual, "../blocked/data"),
    (Disk::NoMoves, "../data"),
    (Disk::NoLinks, "../data"),
];

/// In memory where that can be had, since these tests sync thousands of times.
fn sample() -> Tree {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
    Tree(folder.unwrap())
        .file("../blocked", "")
        .file("d/changed", "old")
        .link("d/link", "changed")
        .file("gone/f", "old")
        .file("same", "same")
        .file("from", "from")
        .file("to", "to")
        .file(MOUNTED, "the old content")
}

fn open(work_dir: &Path, data_dir: &str) -> Root {
    let data_dir = work_dir.join(data_dir);
    Root::open(work_dir).unwrap().journal_in(data_dir)
}

/// Takes every kind of step, with later ones acting on what earlier ones made.
fn change_everything(root: &Root) -> Result<Transaction<'_>> {
    let path = |path| root.resolve_nofollow(path).unwrap();
    let mut transaction = root.transaction([&path("d/changed"), &path("new/deep/f")])?;
    transaction.write(&path("d/changed"), b"changed")?;
    transaction.write_from(&path("new/deep/f"), &b"new"[..], Some(0o700))?;
    transaction.write(&path("gone/f"), b"doomed")?;
    transaction.remove(&path("gone"))?;
    transaction.symlink(&path("gone"), Path::new("same"))?;
    transaction.remove(&path("same"))?;
    transaction.write(&path("same"), b"same")?;
    transaction.rename(&path("d"), &path("e/d"))?;
    transaction.replace(&path("from"), &path("to"))?;
    transaction.set_mode(&path("to"), 0o600)?;
    assert!(transaction.write(&path(MOUNTED), b"shorter")?.in_place);
    transaction.create_dir(&path("empty"))?;
    Ok(transaction)
}

fn commit_everything(root: &Root) -> Result<()> {
    change_everything(root)?.commit()
}

fn write_one(root: &Root) -> Result<()> {
    root.resolve("d/changed")?.lock()?.write(b"new").map(drop)
}

fn snapshot(tree: &Tree) -> Snapshot {
    let relative = |path: PathBuf| path.strip_prefix(tree.path("")).unwrap().to_owned();
    let all = tree.snapshot("").into_iter();
    all.map(|(path, state)| (relative(path), state)).collect()
}

/// The tree before `change`, and after it.
fn outcomes(change: fn(&Root) -> Result<()>) -> [Snapshot; 2] {
    let tree = sample();
    let before = snapshot(&tree);
    change(&open(&tree.path(""), "../data")).unwrap();
    assert_ne!(snapshot(&tree), before);
    [before, snapshot(&tree)]
}

#[track_caller]
fn assert_no_journal(tree: &Tree) {
    let left = tree.path("../data/journal").read_dir().into_iter();
    assert_eq!(left.flatten().count(), 0);
}

/// Runs `change` with `fault` at each of its calls in turn, on each kind of disk.
fn at_every_call(fault: Fault, change: fn(&Root) -> Result<()>) {
    let [before, after] = outcomes(change);
    for (disk, data_dir) in SETUPS {
        DISK.set(disk);
        for calls in 0.. {
            let tree = sample();
            let root = open(&tree.path(""), data_dir);
            let (outcome, was_hit) = inject(fault, calls, || change(&root));
            let case = format!("{disk:?}, {data_dir}, call {calls}: {outcome:?}");
            if fault == Fault::Once && outcome.is_err() {
                assert_eq!(snapshot(&tree), before, "undone at once; {case}");
            }
            root.recover().unwrap();
            let expected = if outcome.is_ok() { &after } else { &before };
            assert_eq!(&snapshot(&tree), expected, "{case}");
            assert_no_journal(&tree);
            if !was_hit {
                assert!(outcome.is_ok() && calls > 10, "{case}");
                break;
            }
        }
    }
}

#[test]
fn a_failure_at_any_call_leaves_all_or_nothing() {
    at_every_call(Fault::Once, commit_everything);
}

#[test]
fn a_disk_that_fails_from_any_call_on_is_recovered() {
    at_every_call(Fault::FromThenOn, commit_everything);
}

#[test]
fn the_write_of_one_file_leaves_nothing_behind() {
    at_every_call(Fault::Once, write_one);
    at_every_call(Fault::FromThenOn, write_one);
}

/// Leaves the tree as a kill just before the commit does.
fn abandon(root: &Root) {
    let transaction = change_everything(root).unwrap();
    inject(Fault::FromThenOn, 0, || drop(transaction));
}

#[test]
fn a_rollback_or_recovery_that_is_cut_short_at_any_call_is_finished_by_the_next() {
    let before = snapshot(&sample());
    for (disk, data_dir) in SETUPS {
        DISK.set(disk);
        for (fault, is_live) in [
            (Fault::Once, true),
            (Fault::Once, false),
            (Fault::FromThenOn, false),
        ] {
            for calls in 0.. {
                let tree = sample();
                let root = open(&tree.path(""), data_dir);
                let was_hit = if is_live {
                    let transaction = change_everything(&root).unwrap();
                    inject(fault, calls, || transaction.roll_back()).1
                } else {
                    abandon(&root);
                    inject(fault, calls, || root.recover()).1
                };
                let notes = root.recover().unwrap();
                let case = format!("{disk:?}, {data_dir}, {fault:?} at call {calls}: {notes:?}");
                assert_eq!(snapshot(&tree), before, "{case}");
                assert!(notes.len() <= 1, "{case}");
                assert_no_journal(&tree);
                if !was_hit {
                    assert!(calls > 10, "{case}");
                    break;
                }
            }
        }
    }
}

#[test]
fn a_kill_at_any_call_is_recovered() {
    const ORDER: &str = "BX_TEST_KILL_AT";
    if let Ok(order) = std::env::var(ORDER) {
        let (calls, work_dir) = order.split_once(' ').unwrap();
        let root = open(work_dir.as_ref(), "../data");
        let change = || commit_everything(&root).unwrap();
        return inject(Fault::Kill, calls.parse().unwrap(), change).0;
    }
    let [before, after] = outcomes(commit_everything);
    let mut was_done = false;
    for calls in 0.. {
        let tree = sample();
        let status = Command::new(std::env::current_exe().unwrap())
            .arg("a_kill_at_any_call_is_recovered")
            .env(ORDER, format!("{calls} {}", tree.path("").display()))
            .stdout(Stdio::null())
            .status()
            .unwrap();
        open(&tree.path(""), "../data").recover().unwrap();
        // There is one commit point: every earlier kill undoes, and no later one does.
        was_done |= snapshot(&tree) == after;
        let expected = if was_done { &after } else { &before };
        assert_eq!(&snapshot(&tree), expected, "call {calls}");
        assert_no_journal(&tree);
        if status.signal() != Some(9) {
            assert!(status.success() && was_done && calls > 40);
            break;
        }
    }
}

#[test]
fn recovery_keeps_what_was_changed_after_the_kill() {
    for (disk, data_dir) in [SETUPS[0], SETUPS[2]] {
        DISK.set(disk);
        let tree = sample().file("replaced", "old").file("removed", "old");
        let root = open(&tree.path(""), data_dir);
        let path = |path| root.resolve(path).unwrap();
        let mut transaction = root.exclusive_transaction().unwrap();
        for name in ["replaced", "new/created", MOUNTED, "same"] {
            transaction.write(&path(name), b"new").unwrap();
        }
        transaction.remove(&path("removed")).unwrap();
        inject(Fault::FromThenOn, 0, || drop(transaction));

        let theirs = ["replaced", "new/created", MOUNTED, "removed"];
        for name in theirs {
            fs::write(tree.path(name), "by hand").unwrap();
        }
        let notes = root.recover().unwrap().join("\n");
        for name in theirs {
            assert_eq!(tree.text(name), "by hand");
            assert!(notes.contains(&format!("{name} has been changed since")));
        }
        assert_eq!(tree.text("same"), "same");
        let kept = tree.snapshot("../data/recovered").into_values();
        let kept: Vec<_> = kept.skip(1).map(|(_, content)| content).collect();
        assert_eq!(kept, [&b"the old content"[..], b"old", b"old"]);
        assert_eq!(snapshot(&tree).len(), snapshot(&sample()).len() + 4);
    }
}

#[test]
fn recovery_leaves_a_running_transaction_and_another_root_alone() {
    let (tree, other) = (sample(), sample());
    let data_dir = tree.path("../data");
    let other_root = other.root().journal_in(&data_dir);
    abandon(&other_root);
    let half_done = snapshot(&other);

    let root = tree.root().journal_in(&data_dir);
    let transaction = change_everything(&root).unwrap();
    let notes = tree.root().journal_in(&data_dir).recover().unwrap();
    assert!(notes.is_empty());
    transaction.commit().unwrap();
    assert_eq!(snapshot(&tree), outcomes(commit_everything)[1]);
    assert_eq!(snapshot(&other), half_done);
}

#[test]
fn a_new_transaction_recovers_first() {
    for (_, data_dir) in &SETUPS[..2] {
        let tree = sample();
        let root = open(&tree.path(""), data_dir);
        abandon(&root);
        write_one(&root).unwrap();
        assert_eq!(snapshot(&tree), outcomes(write_one)[1]);
    }
}

#[test]
fn nothing_is_built_on_a_change_that_cannot_be_undone() {
    let tree = sample();
    let root = open(&tree.path(""), "../data");
    abandon(&root);
    let (outcome, _) = inject(Fault::FromThenOn, 0, || root.exclusive_transaction());
    assert_fails(outcome, "an interrupted change could not be undone");
}

#[test]
fn scratch_files_stay_out_of_the_tree_where_they_can() {
    let tree = sample();
    let root = open(&tree.path(""), "../data");
    abandon(&root);
    assert_eq!(snapshot(&tree), outcomes(commit_everything)[1]);
}

#[test]
fn a_journal_that_came_with_a_copy_of_the_tree_is_not_obeyed() {
    let tree = sample();
    let root = open(&tree.path(""), "../blocked/data");
    abandon(&root);
    fs::copy(tree.path(".bx-journal"), tree.path("copy")).unwrap();
    fs::rename(tree.path("copy"), tree.path(".bx-journal")).unwrap();
    let before = snapshot(&tree);
    assert!(root.recover().unwrap().is_empty());
    assert_eq!(snapshot(&tree), before);
}

/// The bytes are those that the first release with a journal wrote. Do not change them.
#[test]
fn a_journal_of_version_1_is_read() {
    use std::os::unix::fs::MetadataExt;

    let tree = Tree::new()
        .file("made/created", "new")
        .link("linked", "made")
        .file("replaced", "new")
        .file(".bx-undo-00000000000000ff-4", "old")
        .file(".bx-undo-00000000000000ff-6", "removed")
        .file("to", "moved")
        .file("overwritten", "new")
        .file(".bx-undo-00000000000000ff-9", "new")
        .file(".bx-undo-00000000000000ff-10", "old")
        .file(".bx-journal", "");
    let root = open(&tree.path(""), "../data");
    let stat = |name| tree.path(name).metadata().unwrap();
    let stamp = |name| {
        let it = stat(name);
        let (seconds, nanos) = (it.mtime(), it.mtime_nsec());
        format!("{} 3 {} {seconds} {nanos}", it.ino(), it.mode())
    };
    let journal = format!(
        "bx-journal 1|{}||255 {}|folder|made|||created|made/created||{}|linked|linked|made||\
         staged|replaced|||staged|replaced|||replaced|replaced||{}|removed|removed|||\
         moved|from|to|{}|mode|to||384 {}|\
         staged|overwritten|||staged|overwritten|||overwritten|overwritten|||remo",
        root.path().display(),
        stat(".bx-journal").ino(),
        stamp("made/created"),
        stamp("replaced"),
        stat("to").ino(),
        stat("to").mode() & 0o7777,
    );
    fs::write(tree.path(".bx-journal"), journal.replace('|', "\0")).unwrap();
    assert_eq!(root.recover().unwrap().len(), 1);
    let names = ["from", "overwritten", "removed", "replaced"];
    assert_eq!(snapshot(&tree).len(), names.len() + 1);
    assert_eq!(
        names.map(|name| tree.text(name)),
        ["moved", "old", "removed", "old"]
    );
    assert_eq!(stat("from").mode() & 0o777, 0o600);
}
