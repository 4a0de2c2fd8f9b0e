//! The syntax errors that a write reports.

use proptest::prelude::*;
use serde_json::json;

use super::{Project, seeded};

/// What the result of replacing `old` with `new` says after its first line.
fn report(path: &str, old: Option<&str>, new: &str) -> String {
    let project = old
        .into_iter()
        .fold(Project::new(), |project, old| project.with(path, old));
    let result = project.ok("write_file", json!({"path": path, "content": new}));
    result
        .split_once('\n')
        .map_or("", |(_, rest)| rest)
        .to_owned()
}

#[test]
fn a_new_error_is_named_with_its_line_and_column() {
    for (path, code, expected) in [
        (
            "a.rs",
            "fn a() {}\r\nfn b() { let 中 = 1 }\r\n",
            "2:19: missing `;`",
        ),
        (
            "a.py",
            "def f():\nreturn\n",
            "1:9: expected an indented block",
        ),
        (
            "a.JSON",
            "{\r\n  \"中\": 1 \"b\": 2\r\n}",
            "2:10: expected `,` or `}`",
        ),
        ("package.json", "{\n// why\n}", "2:1: key must be a string"),
        ("a.json", "\u{feff}[1,]", "1:4: "),
        ("a.json", "", "1:1: EOF"),
        ("tsconfig.json", "{\n// why\n\"中\": 1 \"b\": 2}", "3:"),
        ("a.jsonl", "{}\n\n{]\n", "3:2: "),
        ("a.toml", "a = 1\n\"中\" = \n", "2:7: "),
        ("a.toml", "a = 1\na = 2\n", "2:1: duplicate key"),
        ("a.yaml", "中: 1\nb: [1\nc: 2\n", ""),
        (
            "a.yml",
            "a:\n  中: {x: 1}\n  b: [中, 中]\n  中: 2\n",
            "4:3: duplicate key `中`",
        ),
    ] {
        let report = report(path, None, code);
        assert!(
            report.starts_with(&format!("New syntax errors:\n{path}:{expected}")),
            "{report}"
        );
    }
}

#[test]
fn valid_files_get_no_remark() {
    let commented = "{\n  // why\n  \"a\": [1,],\n}\n";
    for (path, code) in [
        ("a.json", "\u{feff}{\"a\": [1e400, \"\\ud800\"]}\r\n"),
        ("tsconfig.build.json", commented),
        (".vscode/settings.json", commented),
        ("a.jsonc", commented),
        ("a.json5", "{a: 'b', c: 0x1}"),
        ("a.toml", "\u{feff}[a]\r\nb = 1\r\n"),
        (
            "a.yml",
            "a: &x {b: 1}\nc:\n  <<: *x\n  b: !Ref b\n---\na: ${{ b }}\n",
        ),
        ("chart/templates/a.yaml", "{{- if .a }}\na: 1\n{{- end }}\n"),
        ("a.txt", "{"),
    ] {
        assert_eq!(report(path, None, code), "", "{path}");
    }
    assert_eq!(
        report("own.json", Some(commented), &commented.replace('1', "2")),
        ""
    );
}

#[test]
fn old_errors_are_not_reported_wherever_they_move() {
    let old = "fn a() { let x = 1 }\n";
    assert_eq!(
        report("a.rs", Some(old), &format!("fn z() {{}}\n\n{old}")),
        ""
    );
    assert_eq!(report("a.rs", Some(old), &old.replace('1', "22")), "");
    let mended_and_broken = "fn a() { let x = 1; }\nfn b() { let y = 1 }\n";
    assert_eq!(
        report("a.rs", Some(old), mended_and_broken),
        "New syntax errors:\na.rs:2:19: missing `;`"
    );
    assert_eq!(
        report("a.json", Some("[1 2,\n3]"), "[1 2,\n3"),
        "[a.json had an error at line 1 already, and was not checked past it]"
    );
}

#[test]
fn every_writing_tool_checks() {
    let patch =
        "*** Begin Patch\n*** Update File: a.json\n*** Move to: b.json\n-[1]\n+[1\n*** End Patch";
    for (tool, arguments) in [
        (
            "edit_file",
            json!({"path": "a.json", "old_string": "]", "new_string": ""}),
        ),
        (
            "write_file",
            json!({"path": "a.json", "content": "]", "append": true}),
        ),
        ("apply_patch", json!({"input": patch})),
    ] {
        let result = Project::new().with("a.json", "[1]\n").ok(tool, arguments);
        assert!(result.contains("\nNew syntax errors:\n"), "{result}");
    }
    let project = Project::new().with("a.toml", b"a = \"\xd6\xd0\"\n");
    let edit =
        json!({"path": "a.toml", "old_string": "中\"", "new_string": "中\" 1", "encoding": "gbk"});
    assert!(project.ok("edit_file", edit).contains("a.toml:1:9: "));
}

#[test]
fn limits_are_stated() {
    let large = format!("[{}", " ".repeat(4 << 20));
    assert_eq!(
        report("a.json", None, &large),
        "[a.json is over 4 MiB, so its syntax was not checked]"
    );
    assert!(report("a.jsonl", None, &"{\n".repeat(12)).ends_with("\n[and 2 more in a.jsonl]"));
    for path in ["a.jsonc", "a.toml", "a.yaml"] {
        let deep = format!(
            "{}{}",
            if path == "a.toml" { "a = " } else { "" },
            "[".repeat(100_000)
        );
        assert!(
            report(path, None, &deep).starts_with("New syntax errors:"),
            "{path}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// An edit of a long file parses only the definitions around it, and must miss nothing by that.
    #[test]
    fn an_edit_of_a_valid_file_reports_what_writing_it_anew_would(
        is_python: bool,
        at in 0..2000_usize,
        length in 0..12_usize,
        filler in "[{}()\"':;\n a#]{0,3}",
    ) {
        let (path, part) = match is_python {
            true => ("a.py", "@d\ndef f(a):\n    '''One.\n\nTwo.\n'''\n    return [a]\n\n"),
            false => ("a.rs", "/* One.\n\nTwo. */\nfn f(a: u8) {\n    g(\"a\");\n}\n\n"),
        };
        let old = part.repeat(20);
        let at = at % old.len();
        let new = [&old[..at], &filler, old.get(at + length..).unwrap_or("")].concat();
        prop_assert_eq!(report(path, Some(&old), &new), report(path, None, &new));
    }
}
