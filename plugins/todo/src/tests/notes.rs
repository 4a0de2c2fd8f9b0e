//! Which words are markers, and what they say.

use super::{notes, texts};

#[test]
fn chinese_needs_no_spaces() {
    assert_eq!(
        texts("a.py", "# TODO修复\n# FIXME：磁盘已满"),
        ["修复", "磁盘已满"]
    );
    assert_eq!(texts("a.js", "// 这里TODO: 改"), ["改"]);
}

#[test]
fn code_and_strings_hold_no_markers() {
    let samples = [
        ("a.go", "ctx := context.TODO()"),
        ("a.py", "s = \"TODO: x\""),
        ("a.sh", "TODOS_DIR=1"),
        ("a.js", "x = {TODO: 1}"),
        ("a.js", "{TODO: 1}"),
    ];
    for (path, sample) in samples {
        assert_eq!(texts(path, sample), [""; 0], "{sample}");
    }
}

#[test]
fn names_in_comments_and_prose_are_not_markers() {
    let sample = "// context.TODO() context.TODO TODO() TODO.md MY_TODO TODO2 TODOs MÉTODO todo";
    assert_eq!(texts("a.go", sample), [""; 0]);
    assert_eq!(texts("a.md", sample), [""; 0]);
}

#[test]
fn closers_are_not_text() {
    assert_eq!(
        texts(
            "a.c",
            "x(); // TODO\n/* TODO */ y();\n/* TODO: glob a/* b */"
        ),
        ["", "", "glob a/* b"]
    );
    for path in ["a.html", "a.md"] {
        assert_eq!(texts(path, "<!--\none\nTODO: a --> b\n"), ["a"]);
        assert_eq!(texts(path, "<!--\none\nTODO: third -->\n"), ["third"]);
    }
    assert_eq!(texts("a.md", "<!-- c --> TODO: a --> b"), ["a --> b"]);
}

#[test]
fn markers_share_a_line() {
    assert_eq!(texts("a.py", "# TODO: a FIXME: b"), ["a", "b"]);
    assert_eq!(texts("a.c", "// TODO: a; // FIXME: src/"), ["a", "src/"]);
}

#[test]
fn bold_is_not_text() {
    assert_eq!(
        texts("a.md", "**TODO**: a\n**TODO:** b\nTODO: **c**"),
        ["a", "b", "**c**"]
    );
}

#[test]
fn brackets_name_the_owner() {
    let samples = [
        ("TODO(ann): a", Some("ann"), "a"),
        ("TODO(ann) a", Some("ann"), "a"),
        ("TODO (ann, bob): a", Some("ann, bob"), "a"),
        ("TODO（张三）：改", Some("张三"), "改"),
        ("TODO(): a", None, "a"),
        ("TODO (maybe) a", None, "(maybe) a"),
        ("TODO(ann a", None, "(ann a"),
    ];
    for (sample, owner, text) in samples {
        let note = &notes("a.md", sample.as_bytes())[0];
        assert_eq!(
            (note.owner.as_deref(), note.text.as_str()),
            (owner, text),
            "{sample}"
        );
    }
}
