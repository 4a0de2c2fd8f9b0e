use std::fs;

use bx_plugin_kit::DEFAULT_BUDGET;
use serde_json::{Value, json};

use super::{Project, is_under_ulimit};

fn sample() -> Project {
    Project::new()
        .with("src/b.rs", "one\nhit(\nthree\nHit\n")
        .with("a.py", "hit\r\nhit again\r\n")
        .with(".hidden", "hit")
        .with(".gitignore", "target")
        .with("target/c.rs", "hit")
        .with(".git/config", "hit")
        .with("binary", "hit\n\0")
}

#[test]
fn it_finds_what_was_asked_for() {
    let project = sample();
    for (arguments, expected) in [
        (
            json!({"query": "hit"}),
            ".hidden:1:hit\na.py:1:hit\na.py:2:hit again\nsrc/b.rs:2:hit(",
        ),
        (
            json!({"query": "^hit$", "glob": "*.{py,rs}", "ignore_case": true}),
            "a.py:1:hit\nsrc/b.rs:4:Hit",
        ),
        (json!({"query": "hit(", "literal": true}), "src/b.rs:2:hit("),
        (json!({"query": "\\r$", "output_mode": "files"}), "a.py"),
        (
            json!({"query": "hit", "glob": "!src", "output_mode": "count"}),
            ".hidden:1\na.py:2\n[3 matching lines in all]",
        ),
        (
            json!({"query": "hit", "path": "target"}),
            "target/c.rs:1:hit",
        ),
        (
            json!({"query": "hit", "glob": "c.*", "include_ignored": true}),
            "target/c.rs:1:hit",
        ),
        (
            json!({"query": "hit", "offset": 2, "limit": 1}),
            "a.py:2:hit again\n[matches 3-3 of 4; continue with offset=3]",
        ),
        (
            json!({"query": "again", "path": "a.py"}),
            "a.py:2:hit again",
        ),
    ] {
        assert_eq!(
            project.ok("grep_search", arguments.clone()),
            expected,
            "{arguments}"
        );
    }
}

#[test]
fn context_is_laid_out_as_by_ripgrep() {
    let project = Project::new()
        .with("f", "1\nx\nx\n4\n5\n6\nx\n8\n9\n")
        .with("g", "x\n");
    let search = |offset: u8, limit: u8| {
        project.ok(
            "grep_search",
            json!({"query": "x", "context_lines": 1, "offset": offset, "limit": limit}),
        )
    };
    assert_eq!(
        search(0, 9),
        "f-1-1\nf:2:x\nf:3:x\nf-4-4\n--\nf-6-6\nf:7:x\nf-8-8\n--\ng:1:x"
    );
    assert_eq!(
        search(2, 1),
        "f-6-6\nf:7:x\nf-8-8\n[matches 3-3 of 4; continue with offset=3]"
    );
}

#[test]
fn grouped_output_names_each_file_once_on_each_page() {
    let project = Project::new()
        .with("f", "1\nx\nx\n4\n5\n6\nx\n8\n9\n")
        .with("g", "x\n");
    let search = |mut arguments: Value| {
        (arguments["query"], arguments["output_mode"]) = ("x".into(), "grouped".into());
        project.ok("grep_search", arguments)
    };
    assert_eq!(search(json!({})), "f\n2:x\n3:x\n7:x\n\ng\n1:x");
    assert_eq!(
        search(json!({"context_lines": 1})),
        "f\n1-1\n2:x\n3:x\n4-4\n--\n6-6\n7:x\n8-8\n\ng\n1:x"
    );
    assert_eq!(
        search(json!({"after_lines": 2, "offset": 2, "limit": 1})),
        "f\n7:x\n8-8\n9-9\n[matches 3-3 of 4; continue with offset=3]"
    );
    assert_eq!(
        search(json!({"before_lines": 2, "context_lines": 1, "offset": 2})),
        "f\n5-5\n6-6\n7:x\n8-8\n\ng\n1:x"
    );
}

#[test]
fn a_bad_call_says_how_to_fix_it() {
    let project = sample();
    for (arguments, expected) in [
        (json!({"query": "hit("}), "pass `literal`: true"),
        (json!({"query": "a\nb"}), "cannot span lines"),
        (json!({"query": ""}), "file_glob_search"),
        (json!({"query": "(((a{999}){999}){999})"}), "size limit"),
        (
            json!({"query": "hit", "glob": "[a"}),
            "glob [a is not valid",
        ),
        (json!({"query": "hit", "path": "srcs"}), "did you mean src?"),
        (
            json!({"query": "hit", "path": "binary"}),
            "binary: is binary",
        ),
    ] {
        project.refuses("grep_search", arguments, expected);
    }
    assert!(
        project
            .plugin()
            .call_until("grep_search", json!({"query": "hit"}), || true)
            .is_error()
    );
}

#[test]
fn encodings_are_followed_or_reported() {
    let project = Project::new()
        .with("bom", "\u{FEFF}文")
        .with("gbk", b"\xD6\xD0 x")
        .with("wide", b"\xFF\xFE\x87\x65");
    let search = |arguments: Value| project.ok("grep_search", arguments);
    assert_eq!(
        search(json!({"query": "中|文", "encoding": "gbk"})),
        "bom:1:文\ngbk:1:中 x\nwide:1:文"
    );
    assert!(search(json!({"query": "中"})).contains("need `encoding`"));
    assert!(search(json!({"query": "x"})).contains("[gbk: line 1 is not valid UTF-8; pass"));
}

#[test]
fn a_long_line_is_clipped_around_the_match() {
    let project = Project::new()
        .with("f", format!("{0}hit{0}", "中".repeat(100_000)))
        .with("huge", "a".repeat(33 << 20));
    let text = project.ok("grep_search", json!({"query": "hit"}));
    assert!(
        text.len() < 500 && text.starts_with("f:1:…中") && text.contains("中hit中"),
        "{text}"
    );
    assert!(
        text.ends_with(
            "…\n[1 not read; the first is huge: has a line over 32 MiB, the limit for a search]"
        ),
        "{text}"
    );
}

#[test]
fn many_matches_are_counted_and_paged() {
    let text = Project::new()
        .with("f", "x\n".repeat(100_000))
        .ok("grep_search", json!({"query": "x"}));
    let shown = text.lines().count() - 1;
    assert!(text.len() <= DEFAULT_BUDGET);
    assert!(text.ends_with(&format!(
        "f:{shown}:x\n[matches 1-{shown} of 100000; continue with offset={shown}]"
    )));
}

#[test]
fn eighty_thousand_files_need_few_descriptors() {
    if !is_under_ulimit("-n 128", "eighty_thousand_files") {
        return;
    }
    let mut project = Project::new();
    for folder in 0..2000 {
        let first = format!("{}/{folder}/0", folder % 10);
        project = project.with(&first, "hit");
        // Links are much quicker to make than files.
        for name in 1..40 {
            fs::hard_link(
                project.path(&first),
                project.path(&first).with_file_name(name.to_string()),
            )
            .unwrap();
        }
    }
    let text = project.ok("grep_search", json!({"query": "hit", "limit": 1}));
    assert_eq!(
        text,
        "0/0/0:1:hit\n[matches 1-1 of 80000; continue with offset=1]"
    );
}

#[test]
fn a_glob_that_matches_no_file_is_named_as_the_cause() {
    let project = Project::new().with("a.c", "x");
    let search = |glob| project.ok("grep_search", json!({"query": "y", "glob": glob}));
    assert!(search("*.c|*.h").contains("no file matches `glob`"));
    assert_eq!(search("*.c,*.h"), "No matches.");
    assert_eq!(search("*.{c,h}"), "No matches.");
}

#[test]
fn several_globs_choose_and_exclude_files() {
    let files = ["a.js", "a.py", "a.py,v", "lib/b.py", "x,y.txt"];
    let project = files
        .iter()
        .fold(Project::new(), |project, path| project.with(path, "hit"));
    for (mut arguments, expected) in [
        (json!({"glob": "*.py,*.js"}), "a.js\na.py\nlib/b.py"),
        (json!({"glob": "*.{js,py}, !lib/**"}), "a.js\na.py"),
        (json!({"glob": "lib/*\n*,v"}), "a.py,v\nlib/b.py"),
        (json!({"glob": "x,y.txt"}), "x,y.txt"),
        (json!({"exclude": ["lib", "*.js,*.txt"]}), "a.py\na.py,v"),
    ] {
        arguments["query"] = "hit".into();
        arguments["output_mode"] = "files".into();
        assert_eq!(project.ok("grep_search", arguments), expected);
    }
    assert_eq!(
        project.ok("file_glob_search", json!({"pattern": "*.js,lib/*"})),
        "a.js\nlib/b.py"
    );
    assert_eq!(
        project.ok("list_directory", json!({"exclude": ["a.*", "lib"]})),
        "x,y.txt"
    );
}

#[test]
fn lines_are_excluded_and_capped_in_each_file() {
    let project = Project::new()
        .with("a", "top\nhit no\r\nmiddle\nhit 1\nhit no\nhit 2\nhit 3")
        .with("b", "hit no")
        .with("c", "hit 4\n");
    for (mut arguments, expected) in [
        (json!({"output_mode": "files"}), "a\nc"),
        (
            json!({"path": "a", "before_lines": 1}),
            "a-3-middle\na:4:hit 1\na-5-hit no\na:6:hit 2\na:7:hit 3",
        ),
        (
            json!({"max_matches_per_file": 2}),
            "a:4:hit 1\na:6:hit 2\nc:1:hit 4",
        ),
        (
            json!({"max_matches_per_file": 2, "offset": 1}),
            "a:6:hit 2\nc:1:hit 4",
        ),
        (
            json!({"max_matches_per_file": 1, "before_lines": 1}),
            "a-3-middle\na:4:hit 1\n--\nc:1:hit 4",
        ),
    ] {
        arguments["query"] = "hit".into();
        arguments["exclude_lines"] = "no$".into();
        assert_eq!(project.ok("grep_search", arguments), expected);
    }
    project.refuses(
        "grep_search",
        json!({"query": "hit", "exclude_lines": "*.js"}),
        "pass globs as `exclude`",
    );
}
