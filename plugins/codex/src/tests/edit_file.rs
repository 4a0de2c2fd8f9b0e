use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::Project;

fn replace(old: &str, new: &str) -> Value {
    json!({"path": "f", "old_string": old, "new_string": new})
}

fn with(mut arguments: Value, key: &str, value: impl Into<Value>) -> Value {
    arguments[key] = value.into();
    arguments
}

#[test]
fn it_returns_a_diff_with_true_line_numbers() {
    let project = Project::new().with("f", "1\n2\n3\n4\n5\n6\n7\n8\n");
    let text = project.ok("edit_file", replace("5", "five\nfive"));
    assert!(text.starts_with("Edited f (1 replacement, hash "));
    assert!(
        text.ends_with(").\n@@ -3,5 +3,6 @@\n 3\n 4\n-5\n+five\n+five\n 6\n 7\n"),
        "{text}"
    );
}

#[test]
fn the_diff_of_a_long_line_shows_the_change() {
    let project = Project::new().with("f", format!("{0}old{0}\n", "中".repeat(100_000)));
    let text = project.ok("edit_file", replace("old", "new"));
    assert!(text.len() < 2000 && text.contains("中new中"), "{text}");
}

#[test]
fn each_line_keeps_its_ending() {
    for (before, old, new, after) in [
        ("a\r\nb\r\n", "a\nb", "a\nc", "a\r\nc\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a\nb\n", "a\r\nb", "a\r\nc", "a\nc\n"),
        (
            "a\nb\r\nc\nd\r\n",
            "a\nb\nc\nd",
            "A\nx\nb\nc\nD\ny",
            "A\nx\nb\r\nc\nD\r\ny\r\n",
        ),
        ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
        ("x\n", "x", "$$ $& \\1", "$$ $& \\1\n"),
    ] {
        let project = Project::new().with("f", before);
        project.ok("edit_file", replace(old, new));
        assert_eq!(project.text("f"), after, "{before:?} {old:?} {new:?}");
    }
}

#[test]
fn a_gbk_file_needs_its_encoding() {
    let project = Project::new().with("f", b"\xD6\xD0 old\r\n");
    project.refuses(
        "edit_file",
        replace("old", "文"),
        "not valid UTF-8; pass the file's `encoding`",
    );
    assert_eq!(project.bytes("f"), b"\xD6\xD0 old\r\n");
    project.ok("edit_file", with(replace("old", "文"), "encoding", "gbk"));
    assert_eq!(project.bytes("f"), b"\xD6\xD0 \xCE\xC4\r\n");
}

#[test]
fn an_unclear_edit_changes_nothing_and_says_why() {
    let before = "fn main() {\n\tlet total = 1;\n}\naaa\ntwice\r\ntwice\n";
    let project = Project::new().with("f", before);
    let two = json!([{"old_string": "main", "new_string": "x"}, {"old_string": "main", "new_string": "y"}]);
    for (arguments, expected) in [
        (replace("", "x"), "`old_string` is empty"),
        (replace("twice\n", "x"), "occurs 2 times, at lines 5, 6"),
        (replace("aa", "x"), "occurs 2 times, at lines 4, 4"),
        (
            replace("    let total = 1;\n}", "x"),
            "Only whitespace differs. The nearest text:\n2\t\tlet total = 1;\n3\t}",
        ),
        (
            replace("let totl = 2;", "let total = 1;"),
            "may have been made. The nearest text:\n2\t",
        ),
        (replace("1\tfn main() {", "x"), "Leave out the line numbers"),
        (replace("zzzz", "x"), "Nothing is like it"),
        (
            json!({"path": "f", "old_string": "main"}),
            "pass `old_string` and `new_string`",
        ),
        (json!({"path": "f", "edits": two}), "in edit 2 of 2"),
        (with(replace("main", "x"), "edits", two.clone()), "not both"),
        (
            with(replace("main", "x"), "expected_hash", "000000000000"),
            "has changed",
        ),
    ] {
        project.refuses("edit_file", arguments, expected);
        assert_eq!(project.text("f"), before);
    }
}

#[test]
fn a_result_past_the_limit_is_refused() {
    let project = Project::new().with("f", "a".repeat(100_000));
    project.refuses(
        "edit_file",
        with(replace("a", &"b".repeat(100_000)), "replace_all", true),
        "64 MiB",
    );
}

#[test]
fn edits_apply_in_order_and_a_dry_run_only_shows_them() {
    let project = Project::new().with("f", "a a\n");
    let edits = json!([{"old_string": "a", "new_string": "b", "replace_all": true}, {"old_string": "b b", "new_string": "c"}]);
    let arguments = json!({"path": "f", "edits": edits});
    assert!(
        project
            .ok("edit_file", with(arguments.clone(), "dry_run", true))
            .ends_with("-a a\n+c\n")
    );
    assert_eq!(project.text("f"), "a a\n");
    project.ok("edit_file", arguments);
    assert_eq!(project.text("f"), "c\n");
}

#[test]
fn mode_and_links_are_respected() {
    let project = Project::new().with("real", "old").with_link("f", "real");
    fs::set_permissions(project.path("real"), Permissions::from_mode(0o755)).unwrap();
    fs::hard_link(project.path("real"), project.path("twin")).unwrap();
    let text = project.ok("edit_file", replace("old", "new"));
    assert!(text.ends_with("[real had other hard links, which keep the old text]"));
    assert_eq!(
        ["real", "twin"].map(|path| project.text(path)),
        ["new", "old"]
    );
    assert_eq!(
        fs::metadata(project.path("real"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o755
    );
    assert_eq!(
        project.ok("list_directory", json!({})),
        "f -> real\nreal\ntwin"
    );
}

#[test]
fn ten_parallel_edits_all_survive() {
    let lines = |word| {
        (0..10)
            .map(|line| format!("{word} {line}\n"))
            .collect::<String>()
    };
    let project = &Project::new().with("f", lines("old"));
    let start = &std::sync::Barrier::new(10);
    std::thread::scope(|scope| {
        for line in 0..10 {
            scope.spawn(move || {
                start.wait();
                project.ok(
                    "edit_file",
                    replace(&format!("old {line}"), &format!("new {line}")),
                );
            });
        }
    });
    assert_eq!(project.text("f"), lines("new"));
}

#[test]
fn characters_that_only_look_the_same_are_named_with_their_place() {
    for (file, typed, expected) in [
        (
            "a\r\n中 = 1\u{a0}kg\r\n",
            "1 kg\n",
            "Line 2, column 6 has U+00A0 (no-break space) where `old_string` has a space.",
        ),
        (
            "1 kg",
            "1\u{a0}kg",
            "column 2 has a space where `old_string` has U+00A0",
        ),
        (
            "say “hi” — ok",
            "\"hi\" - ok",
            "column 10 has U+2014 (`—`) where `old_string` has `-`.",
        ),
        (
            "ab\u{200b}c",
            "abc",
            "column 3 has U+200B (invisible) where `old_string` has nothing.",
        ),
        (
            "abc",
            "a\u{feff}bc",
            "column 2 has nothing where `old_string` has U+FEFF",
        ),
        ("cafe\u{301}!", "caf\u{e9}!", "column 4 has `e` and U+0301"),
        ("f（x，y）", "f(x,y)", "column 2 has U+FF08"),
        (
            "wait… no",
            "wait... no",
            "has U+2026 (`…`) where `old_string` has `...`.",
        ),
        ("p\u{430}ss", "pass", "column 2 has U+0430"),
    ] {
        let project = Project::new().with("f", file);
        let arguments = json!({"path": "f", "old_string": typed, "new_string": ""});
        project.refuses("edit_file", arguments, expected);
        assert_eq!(project.text("f"), file);
    }
}
