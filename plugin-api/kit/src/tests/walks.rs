use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Tree, assert_fails};
use crate::{Encoding, Walk};

fn paths(walk: Walk) -> Vec<String> {
    let walked = walk.run(|| (), |(), _| Ok(Some(()))).unwrap();
    walked
        .found
        .iter()
        .map(|(path, ())| path.display().to_string())
        .collect()
}

fn files(tree: Tree, paths: &[&str]) -> Tree {
    paths.iter().fold(tree, |tree, path| tree.file(path, ""))
}

#[test]
fn it_visits_regular_files_in_a_fixed_order() {
    let tree = files(
        Tree::new(),
        &["b", "a/z", "a-b", ".hidden", ".git/config", "../out/f"],
    );
    let tree = tree.link("out", "../out").link("c", "b").fifo(".gitignore");
    let root = tree.root();
    let start = root.resolve("").unwrap();
    assert_eq!(paths(start.walk()), [".hidden", "a-b", "a/z", "b"]);
    assert_eq!(
        paths(start.walk().skip(|entry| entry.name() == "a")),
        [".hidden", "a-b", "b"]
    );
    assert_eq!(
        paths(start.walk().all_kinds(true).max_depth(1)),
        [".gitignore", ".hidden", "a", "a-b", "b", "c", "out"]
    );
    assert_eq!(paths(root.resolve("a/z").unwrap().walk()), ["a/z"]);
}

#[test]
fn ignore_files_apply_as_in_git() {
    let tree = files(
        Tree::new(),
        &[
            "a.log",
            "top",
            "private",
            "s/top",
            "s/keep.log",
            "s/b.log",
            "build/x.log",
            "nested/.git/HEAD",
            "nested/c.log",
        ],
    )
    .file(
        ".gitignore",
        "\u{FEFF}*.log\r\n/top\r\nbuild/\r\n.*ignore\r\n[",
    )
    .file("s/.gitignore", "!keep.log")
    .file(".git/info/exclude", "private");
    let root = tree.root();
    let walk = |start| root.resolve(start).unwrap().walk();
    assert_eq!(paths(walk("")), ["nested/c.log", "s/keep.log", "s/top"]);
    assert_eq!(paths(walk("s")), ["s/keep.log", "s/top"]);
    assert_eq!(paths(walk("build")), ["build/x.log"]);
    assert_eq!(paths(walk("").include_ignored(true)).len(), 10);

    let inner = crate::Root::open(tree.path("s")).unwrap();
    assert_eq!(
        paths(inner.resolve("").unwrap().walk()),
        ["keep.log", "top"]
    );
}

#[test]
fn a_source_archive_cannot_ignore_itself() {
    let tree = files(Tree::new(), &["a.c", "a.o", "venv/x"])
        .file(".gitignore", "*.o\n/*\n")
        .file("venv/.gitignore", "*");
    assert_eq!(
        paths(tree.root().resolve("").unwrap().walk()),
        [".gitignore", "a.c"]
    );
}

#[test]
fn binaries_are_passed_over_and_failures_are_counted() {
    let large = "中".repeat(50_000);
    let tree = Tree::new()
        .file("binary", vec![0; 100_000])
        .file("gbk1", b"\xD6\xD0")
        .file("gbk2", b"\xD6\xD0")
        .file("text", &large);
    let root = tree.root();
    let walked = root
        .resolve("")
        .unwrap()
        .walk()
        .run(|| (), |(), entry| entry.read_text(Encoding::default()))
        .unwrap();
    assert_eq!(
        walked
            .found
            .iter()
            .map(|(_, text)| text.as_str())
            .collect::<Vec<_>>(),
        [large]
    );
    assert!(
        walked
            .unreadable_note()
            .unwrap()
            .starts_with("[2 not read; the first is gbk1: line 1")
    );
}

#[test]
fn it_stops_when_cancelled() {
    let tree = (0..200).fold(Tree::new(), |tree, number| {
        tree.file(&format!("{}/{number}", number % 7), "")
    });
    let visits = AtomicUsize::new(0);
    let root = tree.root();
    let walk = root
        .resolve("")
        .unwrap()
        .walk()
        .cancel_when(|| visits.load(Ordering::SeqCst) > 0);
    assert_fails(
        walk.run(
            || (),
            |(), _| Ok(Some(visits.fetch_add(1, Ordering::SeqCst))),
        ),
        "cancelled",
    );
    assert!(
        visits.into_inner() <= 12,
        "each thread may finish one visit"
    );
}

#[test]
#[should_panic(expected = "in the visitor")]
fn a_panic_reaches_the_caller_and_hangs_nothing() {
    let tree = files(Tree::new(), &["a/f", "b/f", "c/f"]);
    _ = tree
        .root()
        .resolve("")
        .unwrap()
        .walk()
        .run::<_, ()>(|| (), |(), _| panic!("in the visitor"));
}

#[test]
fn a_named_folder_is_walked_even_if_the_rules_hide_all_of_it() {
    let tree = files(
        Tree::new(),
        &[
            ".git/HEAD",
            "scripts/a.log",
            "scripts/keep",
            "venv/lib/b",
            "data/x/c",
            "src/d",
            "src/e.log",
        ],
    )
    .file(
        ".gitignore",
        "*.log\nlib/\nscripts/*\n!scripts/keep\ndata/**\n!data/**/\n",
    )
    .file("venv/.gitignore", "*");
    let root = tree.root();
    let walk = |start| root.resolve(start).unwrap().walk();
    assert_eq!(paths(walk("")), [".gitignore", "scripts/keep", "src/d"]);
    assert_eq!(paths(walk("scripts")), ["scripts/a.log", "scripts/keep"]);
    assert_eq!(paths(walk("venv")), ["venv/.gitignore", "venv/lib/b"]);
    assert_eq!(paths(walk("venv/lib")), ["venv/lib/b"]);
    assert_eq!(paths(walk("data")), ["data/x/c"]);
    assert_eq!(paths(walk("src")), ["src/d"]);
    assert_eq!(
        paths(walk("").named(|entry| entry.name() == "data")),
        [".gitignore", "data/x/c", "scripts/keep", "src/d"]
    );

    let tree = tree.file(".gitignore", "*\n!*/\n!d\n");
    let allow_list = tree.root();
    assert_eq!(paths(allow_list.resolve("src").unwrap().walk()), ["src/d"]);
}

#[test]
fn a_named_link_is_followed_once_and_never_outside() {
    let tree = files(Tree::new(), &["real/f", "../out/g"])
        .link("link", "real")
        .link("real/link", ".")
        .link("other", "real")
        .link("out", "../out");
    let root = tree.root();
    let walk = |name: &'static str| {
        root.resolve("")
            .unwrap()
            .walk()
            .named(move |entry| entry.name() == name)
    };
    assert_eq!(paths(walk("link")), ["link/f", "real/f", "real/link/f"]);
    let walked = walk("out").run(|| (), |(), _| Ok(Some(()))).unwrap();
    assert_eq!(walked.found.len(), 1);
    assert!(walked.note().unwrap().contains("is out: leads outside"));
}

#[test]
fn what_git_would_list_is_not_left_out_without_a_note() {
    let tree = files(Tree::new(), &["vendor/a", "b.log", "c"])
        .file(".gitignore", "*.log")
        .file(".ignore", "vendor\n*.log")
        .file(".git/index", "DIRC\0\0\0\x09");
    let root = tree.root();
    let walked = root
        .resolve("")
        .unwrap()
        .walk()
        .run(|| (), |(), _| Ok(Some(())));
    let note = walked.unwrap().note().unwrap();
    assert!(
        note.contains(".git/index: is not an index of version 2, 3 or 4"),
        "{note}"
    );
    assert!(
        note.ends_with("\n[1 left out by a .ignore file; the first is vendor]"),
        "{note}"
    );
}

#[test]
fn a_stray_nul_does_not_make_source_binary() {
    for text in [&b"s = 'a\0b'\n"[..], b"\xFF\xFEa\0\n\0", b"plain", b""] {
        assert!(!crate::is_binary(text), "{text:?}");
    }
    let compressed: Vec<u8> = (1..5000_u32).map(|it| (it * 167) as u8).collect();
    for binary in [
        &b"a\0b\0c\0\n"[..],
        b"\x7fELF\x02\x01\0 text",
        b"name\0",
        &compressed,
    ] {
        assert!(crate::is_binary(binary), "{binary:?}");
    }
}
