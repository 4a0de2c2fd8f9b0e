use super::{Tree, assert_fails};

fn sample() -> Tree {
    Tree::new()
        .file("own", "")
        .file("../dependency/src/lib.c", "theirs")
        .file("../dependency-2/secret", "")
        .link("../dependency/out", "../dependency-2")
        .link("vendor", "../dependency")
}

#[test]
fn a_read_only_folder_is_read_by_any_path_and_shown_by_its_absolute_one() {
    let tree = sample();
    let root = tree.root().also_read(["../missing", "../dependency"]);
    let file = tree.path("../dependency/src/lib.c").canonicalize().unwrap();
    for path in [
        file.to_str().unwrap(),
        "../dependency/src/lib.c",
        "vendor/src/lib.c",
    ] {
        let place = root.resolve(path).unwrap();
        assert_eq!(place.read().unwrap(), b"theirs");
        assert_eq!(place.to_string(), file.to_str().unwrap());
    }
    let walk = root.resolve("vendor").unwrap().walk();
    assert_eq!(
        walk.run(|| (), |(), _| Ok(Some(()))).unwrap().found,
        [(file, ())]
    );
    for path in ["../dependency-2/secret", "vendor/out/secret", ".."] {
        assert_fails(root.resolve(path), "/dependency");
    }
}

#[test]
fn nothing_in_a_read_only_folder_can_be_changed() {
    let tree = sample();
    let before = tree.snapshot("../dependency");
    let root = tree.root().also_read([".."]);
    for path in ["vendor/src/lib.c", "vendor/new/file"] {
        let place = root.resolve(path).unwrap();
        assert_fails(
            place.lock().and_then(|lock| lock.write(b"x")),
            "read-only folder",
        );
    }
    assert_eq!(tree.snapshot("../dependency"), before);
    root.resolve("../a/own").unwrap().check_writable().unwrap();
}
