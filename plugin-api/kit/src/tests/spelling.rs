//! These hold on either kind of file system. To try one that ignores letter case, point `TMPDIR` at it.

use std::ffi::OsString;

use super::{Tree, assert_fails};

fn ignores_case(tree: &Tree) -> bool {
    tree.path("../A").exists()
}

fn names(tree: &Tree) -> Vec<OsString> {
    let entries = tree.path("").read_dir().unwrap();
    Vec::from_iter(entries.map(|it| it.unwrap().file_name()))
}

#[test]
fn no_spelling_leads_into_a_protected_path() {
    let tree = Tree::new().file("tools/plugins/a", "");
    let root = tree.root().protect(["tools/plugins", "later.toml"]);
    let write = |path| root.resolve(path).unwrap().check_writable();
    for path in ["tools/Plugins/b", "TOOLS/plugins/a"] {
        assert_eq!(write(path).is_err(), ignores_case(&tree), "{path}");
    }
    let above = root.resolve("Tools").unwrap().check_tree_writable();
    assert_eq!(above.is_err(), ignores_case(&tree));
    // With neither spelling on disk, nothing tells whether they would be one file.
    assert_fails(write("Later.TOML"), "the server's own");
    for path in [".GIT/config", "a/.g\u{200c}it/config"] {
        assert_fails(write(path), ".git");
    }
}

#[test]
fn the_root_may_be_spelled_as_its_file_system_allows() {
    let tree = Tree::new().file("f", "");
    let root = tree.root();
    let found = root.resolve(root.path().with_file_name("A").join("f"));
    assert_eq!(
        found.ok().map(|it| it.to_string()),
        ignores_case(&tree).then(|| "f".into())
    );
}

#[test]
fn a_rename_may_change_only_the_letter_case() {
    for tree in [
        Tree::new().file("notes", ""),
        Tree::new().file("notes/f", ""),
    ] {
        let root = tree.root();
        let [from, to] = ["notes", "Notes"].map(|it| root.resolve(it).unwrap());
        assert_eq!(from.is_respelled_as(&to), ignores_case(&tree));
        let rename = || {
            let mut transaction = root.transaction([&from, &to]).unwrap();
            transaction.rename(&from, &to).unwrap();
            transaction
        };
        rename().roll_back().unwrap();
        assert_eq!(names(&tree), ["notes"]);
        rename().commit().unwrap();
        assert_eq!(names(&tree), ["Notes"]);
    }
}

#[test]
fn hard_links_whose_names_are_alike_are_two_entries() {
    let tree = Tree::new().file("f", "");
    let is_linked = std::fs::hard_link(tree.path("f"), tree.path("F")).is_ok();
    let root = tree.root();
    let [lower, upper] = ["f", "F"].map(|it| root.resolve(it).unwrap());
    assert_eq!(lower.is_respelled_as(&upper), !is_linked);
}

#[test]
fn one_change_may_spell_a_folder_in_two_ways() {
    let tree = Tree::new().file("src/old", "");
    let root = tree.root();
    let paths = ["src/a", "SRC/b"].map(|it| root.resolve(it).unwrap());
    let mut transaction = root.transaction(&paths).unwrap();
    for path in &paths {
        transaction.write(path, b"").unwrap();
    }
    transaction.commit().unwrap();
    assert_eq!(tree.path("src/b").exists(), ignores_case(&tree));
}

#[test]
#[cfg(target_os = "linux")]
fn a_neighbour_whose_name_is_alike_is_outside_though_their_folder_cannot_be_listed() {
    let tree = Tree::new().file("f", "").file("../A/f", "");
    let (root, ignores_case) = (
        tree.root(),
        tree.path("..").read_dir().unwrap().count() == 1,
    );
    let resolve = || {
        bx_test_support::deny_calls(&[libc::SYS_getdents64], libc::EACCES);
        root.resolve(root.path().with_file_name("A").join("f"))
            .is_ok()
    };
    let is_inside = std::thread::scope(|scope| scope.spawn(resolve).join().unwrap());
    assert_eq!(is_inside, ignores_case);
}
