use std::fs;
use std::os::unix::fs::symlink;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{Tree, assert_fails, seeded};
use crate::{Result, Root};

fn write(root: &Root, path: &str) -> Result<()> {
    root.resolve(path)?.lock()?.write(b"new").map(drop)
}

fn remove(root: &Root, path: &str) -> Result<()> {
    let path = root.resolve_nofollow(path)?;
    let mut transaction = root.transaction([&path])?;
    transaction.remove(&path)?;
    transaction.commit()
}

fn rename(root: &Root, from: &str, to: &str) -> Result<()> {
    let (from, to) = (root.resolve_nofollow(from)?, root.resolve_nofollow(to)?);
    let mut transaction = root.transaction([&from, &to])?;
    transaction.rename(&from, &to)?;
    transaction.commit()
}

#[test]
fn a_root_is_the_same_however_its_path_is_spelled() {
    let tree = Tree::new().file("sub/f", "").link("../link", "a");
    let real = tree.path("").canonicalize().unwrap();
    for spelling in ["a", "a/", "./a//.", "a/sub/..", "link", "link/sub/.."] {
        let folder = tree.0.path().join(spelling);
        let root = Root::open(&folder).unwrap();
        assert_eq!(root.path().as_os_str(), real.as_os_str());
        assert_eq!(
            root.resolve(folder.join("sub/f")).unwrap().to_string(),
            "sub/f"
        );
        assert_fails(root.resolve(real.join("../f")), "outside");
    }
}

#[test]
fn paths_that_lead_outside_are_refused_alike() {
    let tree = Tree::new()
        .file("../a-2/f", "")
        .link("dangling", "../new")
        .link("up", "..");
    let sibling = tree.0.path().join("a-2/f");
    for path in [
        sibling.to_str().unwrap(),
        "../new",
        "dangling",
        "up/a-2/f",
        "../a-2/f/x",
        "no/../../new",
        "~/x",
        "..\\new",
    ] {
        assert_fails(tree.root().resolve(path), "leads outside the work dir");
    }
}

#[test]
fn every_spelling_of_a_path_inside_works() {
    let tree = Tree::new().file("src/f", "").link("../alias", "a");
    let (real, alias) = (tree.path("src/f"), tree.0.path().join("alias"));
    let tree = tree
        .link("absolute", &real)
        .link("aliased", alias.join("src"))
        .link("round", "../a/src/f");
    let aliased = alias.join("src/f");
    for root in [tree.root(), Root::open(&alias).unwrap()] {
        for path in [
            real.to_str().unwrap(),
            aliased.to_str().unwrap(),
            "./src//f",
            "src\\f",
            "absolute",
            "aliased/f",
            "round",
        ] {
            assert_eq!(root.resolve(path).unwrap().to_string(), "src/f", "{path}");
        }
    }
}

#[test]
fn a_name_is_found_in_either_unicode_form() {
    let tree = Tree::new().file("cafe\u{301}/n\u{e9}", "x");
    assert_eq!(
        tree.root()
            .resolve("caf\u{e9}/ne\u{301}")
            .unwrap()
            .read()
            .unwrap(),
        b"x"
    );
}

#[test]
fn hopeless_paths_are_errors() {
    let tree = Tree::new().link("loop", "loop").fifo("pipe").file("f", "");
    let root = tree.root();
    assert_fails(root.resolve("loop"), "more than 40 symbolic links");
    assert_fails(root.resolve("x/".repeat(3000)), "longer than 4096 bytes");
    for foreign in ["file:///a/f", "https://a/f", "C:\\a\\f", "c:/a/f"] {
        assert_fails(root.resolve(foreign), "a URL or a Windows path");
    }
    write(&root, "a:b").unwrap();
    assert_fails(root.resolve("a\0b"), "NUL");
    assert_fails(root.resolve("f/x"), "Not a directory");
    assert_fails(root.resolve("pipe").unwrap().open(), "not a regular file");
    assert_fails(write(&root, "pipe"), "not a regular file");
}

#[test]
fn protected_places_are_read_but_never_changed() {
    let tree = Tree::new()
        .file(".git/config", "git")
        .file("vendor/x/.git/HEAD", "")
        .file("real/plugins/a.so", "")
        .file("evil/bx/settings", "")
        .link("plugins", "real/plugins")
        .link("hooks", ".git/hooks");
    let root = tree
        .root()
        .protect([tree.path("plugins"), tree.path("config/bx")]);
    let before = tree.snapshot("");
    for path in [
        ".git/config",
        ".GIT/x",
        "hooks/pre-commit",
        "new/.git",
        "plugins/b.so",
        "real/plugins/a.so",
        "config/bx/x",
        ".",
    ] {
        assert_fails(write(&root, path), "is protected");
    }
    for path in ["plugins", "real", "vendor", ".git", ""] {
        assert_fails(remove(&root, path), "is protected");
    }
    assert_fails(rename(&root, "evil", "config"), "is protected");
    assert_fails(rename(&root, "real", "other"), "is protected");
    assert_eq!(tree.snapshot(""), before);
    assert_eq!(root.resolve(".git/config").unwrap().read().unwrap(), b"git");
    write(&root, "real/plugins-2/f").unwrap();
}

#[test]
fn a_link_swapped_in_after_the_check_leads_nowhere() {
    for target in ["../out", ".git"] {
        let tree = Tree::new()
            .file("d/f", "")
            .file("../out/f", "secret")
            .file(".git/f", "git");
        let root = tree.root();
        let (folder, file) = (root.resolve("d").unwrap(), root.resolve("d/f").unwrap());
        fs::remove_dir_all(tree.path("d")).unwrap();
        symlink(target, tree.path("d")).unwrap();
        let before = tree.snapshot("..");

        assert!(file.lock().and_then(|lock| lock.write(b"new")).is_err());
        assert_ne!(file.read().unwrap_or_default(), b"secret");
        assert!(
            folder
                .walk()
                .run(|| (), |(), entry| entry.read().map(Some))
                .is_err()
        );
        assert_eq!(tree.snapshot(".."), before);
    }
}

/// A path over few names, so that paths and links often meet. `@` stands for the root's parent.
fn path() -> impl Strategy<Value = String> {
    let start = select(&["", "", "", "../", "@/", "@/a/"][..]);
    let names = vec(
        select(&["..", ".", "a", "d", "l", "m", "out", "f", ".git"][..]),
        1..4,
    );
    (start, names).prop_map(|(start, names)| format!("{start}{}", names.join("/")))
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_path_or_layout_of_links_reaches_outside(targets in vec(path(), 4), paths in vec((path(), path()), 8)) {
        // Deep enough that even a fault in the kit would stay inside the temporary folder.
        let outer = tempfile::tempdir().unwrap();
        let deep = outer.path().join("x/".repeat(40));
        fs::create_dir_all(&deep).unwrap();
        let mut tree = Tree(tempfile::tempdir_in(deep).unwrap())
            .file("d/f", "inside")
            .file(".git/f", "git")
            .file("../f", "secret")
            .file("../out/f", "secret");
        let parent = tree.0.path().to_str().unwrap().to_owned();
        for (link, target) in ["l", "m", "d/l", "../out/m"].into_iter().zip(&targets) {
            tree = tree.link(link, target.replace('@', &parent));
        }
        let (inside, git) = (tree.path("../a"), tree.path("../a/.git"));
        let off_limits = || {
            let mut all = tree.snapshot("..");
            all.retain(|path, _| !path.starts_with(&inside) || path.starts_with(&git));
            all
        };
        let before = off_limits();
        let root = tree.root();
        for (path, other) in paths {
            let (path, other) = (path.replace('@', &parent), other.replace('@', &parent));
            let read = root.resolve(&path).and_then(|path| path.read());
            prop_assert_ne!(read.as_deref().unwrap_or_default(), b"secret");
            // Nor is a path refused that the system would follow to a file inside.
            if fs::read(tree.path(&path)).is_ok_and(|content| content == b"inside") {
                prop_assert_eq!(read.unwrap(), b"inside");
            }
            let walked = root.resolve(&path).and_then(|path| path.walk().run(|| (), |(), entry| entry.read().map(Some)));
            for (_, content) in walked.map(|walked| walked.found).unwrap_or_default() {
                prop_assert_ne!(content, b"secret");
            }
            _ = (write(&root, &path), rename(&root, &path, &other), remove(&root, &path));
        }
        prop_assert_eq!(off_limits(), before);
        prop_assert_eq!(outer.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn links_stay_links_in_a_container_that_forbids_openat2() {
    let check = || {
        bx_test_support::deny_calls(&[libc::SYS_openat2, libc::SYS_faccessat2], libc::EPERM);
        let tree = Tree::new().file("d/f", "").file("../secret", "");
        let tree = tree.link("in", "d").link("out", "..");
        let root = tree.root();
        for link in ["in", "out"].map(|it| root.resolve_nofollow(it).unwrap()) {
            assert!(link.metadata().unwrap().is_symlink());
        }
        // This is what is left of a path that was resolved before the link was swapped in.
        let swapped = root.exact("out/secret".as_ref()).unwrap();
        assert!(swapped.read().is_err() && swapped.metadata().is_err());
        assert!(root.resolve(".").unwrap().exists());
        (root.resolve("new/f").unwrap().lock().unwrap().write(b"")).unwrap();
    };
    std::thread::spawn(check).join().unwrap();
}
