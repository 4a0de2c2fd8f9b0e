use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use rustix::fs::XattrFlags;

use super::{Tree, assert_fails};
use crate::{Root, Transaction};

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("broke off"))
    }
}

#[test]
fn a_write_that_fails_leaves_no_trace() {
    let tree = Tree::new().file("f", "old").file("locked", "old");
    fs::set_permissions(tree.path("locked"), Permissions::from_mode(0o444)).unwrap();
    let (root, before) = (tree.root(), tree.snapshot(""));
    let lock = |path| root.resolve(path).unwrap().lock().unwrap();
    for path in ["f", "new/deep/f"] {
        assert_fails(
            lock(path).write_from(b"half".chain(Broken), None),
            "broke off",
        );
    }
    assert_fails(lock("locked").write(b"new"), "read-only");
    assert_eq!(tree.snapshot(""), before);
}

#[test]
fn extended_attributes_are_kept() {
    let tree = Tree::new().file("f", "old");
    if rustix::fs::setxattr(tree.path("f"), "user.tag", b"red", XattrFlags::empty()).is_err() {
        return bx_test_support::skip("this file system has no extended attributes");
    }
    tree.root()
        .resolve("f")
        .unwrap()
        .lock()
        .unwrap()
        .write(b"new")
        .unwrap();
    let mut value = [0; 3];
    rustix::fs::getxattr(tree.path("f"), "user.tag", &mut value).unwrap();
    assert_eq!(&value, b"red");
}

fn change_everything(root: &Root) -> Transaction<'_> {
    let paths = [
        "d/changed",
        "new/deep/f",
        "gone",
        "d",
        "e/d",
        "link",
        "empty",
        "gone/f",
    ];
    let paths = paths.map(|path| root.resolve_nofollow(path).unwrap());
    let [changed, created, gone, from, to, link, empty, in_gone] = &paths;
    let mut transaction = root.transaction(&paths).unwrap();
    transaction.write(changed, b"first").unwrap();
    transaction.write(changed, b"second").unwrap();
    transaction
        .write_from(created, &b"new"[..], Some(0o700))
        .unwrap();
    transaction.write(in_gone, b"doomed").unwrap();
    transaction.remove(gone).unwrap();
    transaction.write(gone, b"now a file").unwrap();
    transaction.rename(from, to).unwrap();
    transaction.symlink(link, Path::new("gone")).unwrap();
    transaction.create_dir(empty).unwrap();
    assert_fails(transaction.rename(link, gone), "already exists");
    transaction
}

#[test]
fn a_transaction_changes_all_or_nothing() {
    let tree = Tree::new().file("d/changed", "old").file("gone/f", "old");
    let (root, before) = (tree.root(), tree.snapshot(""));
    drop(change_everything(&root));
    assert_eq!(tree.snapshot(""), before);

    change_everything(&root).commit().unwrap();
    let expected = [
        "",
        "e",
        "e/d",
        "e/d/changed",
        "empty",
        "gone",
        "link",
        "new",
        "new/deep",
        "new/deep/f",
    ];
    assert_eq!(
        tree.snapshot("").into_keys().collect::<Vec<_>>(),
        expected.map(|path| tree.path(path))
    );
    assert_eq!(
        ["e/d/changed", "link"].map(|path| tree.text(path)),
        ["second", "now a file"]
    );
    assert_eq!(tree.snapshot("")[&tree.path("new/deep/f")].0 & 0o777, 0o700);
}

/// Adds a byte to each of `paths` in one transaction.
fn append(root: &Root, paths: &[String]) {
    let paths: Vec<_> = paths
        .iter()
        .map(|path| root.resolve(path).unwrap())
        .collect();
    let mut transaction = root.transaction(&paths).unwrap();
    for path in &paths {
        let old = path.read().unwrap_or_default();
        transaction.write(path, &[&old[..], b"x"].concat()).unwrap();
    }
    transaction.commit().unwrap();
}

#[test]
fn no_mix_of_transactions_loses_a_change_or_deadlocks() {
    let tree = Tree::new().file("p/other", "");
    let many = (0..70).map(|number| format!("many/{number}/f"));
    let sets: [Vec<String>; 4] = [
        vec!["p/new/f".into(), "q/f".into()],
        vec!["q/f".into(), "p/new/f".into()],
        vec!["p/new/f".into(), "top".into()],
        many.chain(["q/f".into()]).collect(),
    ];
    thread::scope(|scope| {
        for set in &sets {
            scope.spawn(|| (0..3).for_each(|_| append(&tree.root(), set)));
        }
        // A second server, whose work dir lies inside the first one's.
        scope.spawn(|| {
            (0..3).for_each(|_| append(&Root::open(tree.path("p")).unwrap(), &["new/f".into()]))
        });
    });
    assert_eq!(
        ["p/new/f", "q/f", "many/69/f"].map(|path| tree.text(path).len()),
        [12, 9, 3]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_last_step_keeps_no_copy_for_a_kill_to_leave() {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    let tree = Tree::new()
        .file("from", "new")
        .file("to", "old")
        .file("gone", "");
    let root = tree.root();
    let [from, to, gone] = ["from", "to", "gone"].map(|path| root.resolve(path).unwrap());
    let watch = inotify::init(CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(
        &watch,
        root.path(),
        WatchFlags::CREATE | WatchFlags::MOVED_TO,
    )
    .unwrap();

    root.transaction([&gone])
        .unwrap()
        .commit_removing(&gone)
        .unwrap();
    root.transaction([&from, &to])
        .unwrap()
        .commit_replacing(&from, &to)
        .unwrap();
    assert!(!from.exists() && !gone.exists());
    assert_eq!(to.read().unwrap(), b"new");
    let mut events = [0; 4096];
    rustix::io::read(&watch, &mut events[..]).unwrap();
    let names = String::from_utf8_lossy(&events);
    assert!(names.contains("to") && !names.contains(".bx-undo"));
}
