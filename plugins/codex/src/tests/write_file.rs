use serde_json::json;

use super::{Project, is_under_ulimit};

#[test]
fn it_creates_the_file_and_its_folders() {
    let project = Project::new();
    let text = project.ok("write_file", json!({"path": "a/b/f", "content": "abc"}));
    assert_eq!(text, "Created a/b/f (3 bytes, hash ba7816bf8f01).");
    assert_eq!(project.text("a/b/f"), "abc");
    project.refuses(
        "write_file",
        json!({"path": "a", "content": ""}),
        "is a folder",
    );
    project.refuses(
        "write_file",
        json!({"path": "c/", "content": ""}),
        "names a folder",
    );
}

#[test]
fn it_keeps_the_encoding_the_bom_and_the_endings() {
    let project = Project::new().with("f", "\u{FEFF}old\r\n");
    project.ok("write_file", json!({"path": "f", "content": "\u{FEFF}a\n"}));
    project.ok(
        "write_file",
        json!({"path": "f", "content": "b\n", "append": true}),
    );
    assert_eq!(project.text("f"), "\u{FEFF}a\r\nb\r\n");

    project.ok(
        "write_file",
        json!({"path": "g", "content": "a", "encoding": "utf-16le"}),
    );
    project.ok(
        "write_file",
        json!({"path": "g", "content": "中", "append": true}),
    );
    assert_eq!(project.bytes("g"), b"\xFF\xFEa\0\x2D\x4E");
}

#[test]
fn what_it_could_not_read_it_does_not_replace() {
    let project = Project::new().with("f", b"\xD6\xD0");
    project.refuses(
        "write_file",
        json!({"path": "f", "content": "x"}),
        "`encoding`",
    );
    project.refuses(
        "write_file",
        json!({"path": "f", "content": "😀", "encoding": "gbk"}),
        "cannot be written in GBK",
    );
    assert_eq!(project.bytes("f"), b"\xD6\xD0");
}

#[test]
fn a_stale_hash_is_refused() {
    let project = Project::new().with("f", "abc");
    let write = |path| json!({"path": path, "content": "new", "expected_hash": "BA7816BF8F01"});
    project.ok("write_file", write("f"));
    project.refuses("write_file", write("f"), "has changed");
    let garbled = json!({"path": "f", "content": "", "expected_hash": "abc"});
    project.refuses("write_file", garbled, "12 hex digits");
    project.refuses("write_file", write("new/f"), "no such file");
    assert!(!project.path("new").exists());
}

#[test]
fn parallel_appends_to_a_new_file_all_arrive() {
    let project = Project::new();
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| {
                project.ok(
                    "write_file",
                    json!({"path": "a/b/log", "content": "x", "append": true}),
                )
            });
        }
    });
    assert_eq!(project.text("a/b/log"), "x".repeat(10));
}

#[test]
fn running_out_of_room_leaves_the_original_whole() {
    if !is_under_ulimit("-f 64", "running_out_of_room") {
        return;
    }
    let (project, large) = (Project::new().with("f", "old"), "x".repeat(200_000));
    project.refuses(
        "write_file",
        json!({"path": "f", "content": large}),
        "too large",
    );
    project.refuses(
        "edit_file",
        json!({"path": "f", "old_string": "l", "new_string": large}),
        "too large",
    );
    assert_eq!(project.text("f"), "old");
    assert_eq!(project.ok("list_directory", json!({})), "f");
}
