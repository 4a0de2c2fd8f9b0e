//! The documented limits, from just past them.

use std::fs::File;

use serde_json::{Value, json};

use super::Project;

#[track_caller]
fn says(project: &Project, tool: &str, arguments: Value, expected: &str) {
    let text = project.ok(tool, arguments);
    assert!(text.contains(expected), "{text}");
}

#[test]
fn an_argument_may_reach_its_limit_but_not_pass_it() {
    let calls = |excess: usize| {
        let edits = vec![json!({"old_string": "=", "new_string": "="}); 1000 + excess];
        let name = "n".repeat(1024 + excess);
        [
            (
                "edit_file",
                json!({"path": "a.py", "edits": edits}),
                "1000 edits",
            ),
            (
                "file_glob_search",
                json!({"pattern": "*", "exclude": vec!["x"; 100 + excess]}),
                "100 globs",
            ),
            (
                "file_glob_search",
                json!({"pattern": "X".repeat(4096 + excess)}),
                "4096 bytes",
            ),
            (
                "grep_search",
                json!({"query": "x".repeat(65_536 + excess)}),
                "65536 bytes",
            ),
            (
                "grep_search",
                json!({"query": "x", "context_lines": 50 + excess}),
                "at most 50",
            ),
            ("find_symbol", json!({"name": name}), "1024 bytes"),
            (
                "refactor_code",
                json!({"operation": "rename", "symbol": "a", "new_name": name, "dry_run": true}),
                "1024 bytes",
            ),
        ]
    };
    let project = Project::new().with("a.py", "a = 1\n");
    for (tool, arguments, _) in calls(0) {
        project.ok(tool, arguments);
    }
    for (tool, arguments, expected) in calls(1) {
        project.refuses(tool, arguments, expected);
    }
}

#[test]
fn a_rename_cannot_make_a_file_too_large_to_parse() {
    let project = Project::new().with("a.py", "a\n".repeat(5000));
    let rename = json!({"operation": "rename", "symbol": "a", "new_name": "n".repeat(1000)});
    project.refuses("refactor_code", rename, "a.py would be larger than 4 MiB");
}

#[test]
fn a_statement_that_repeats_a_name_is_one_result() {
    let project = Project::new().with("a.py", "a, a = a = 1, 2\n");
    assert_eq!(
        project.ok("find_symbol", json!({"name": "a", "include_body": true})),
        "a.py:1 variable a\na, a = a = 1, 2"
    );
}

#[test]
fn definitions_nested_too_deeply_are_not_missed_in_silence() {
    for (opening, limit) in [("mod m {", 31), ("m! {", 3)] {
        for depth in [limit, limit + 1] {
            let code = opening.repeat(depth) + "\nfn deep() {}\n" + &"}".repeat(depth);
            let project = Project::new().with("a.rs", code);
            for arguments in [json!({"name": "deep"}), json!({"path": "a.rs"})] {
                let text = project.ok("find_symbol", arguments);
                assert_eq!(text.contains("fn deep()"), depth == limit, "{text}");
                assert_eq!(text.contains("is not searched"), depth > limit, "{text}");
            }
        }
    }
}

#[test]
fn long_lists_say_that_they_are_cut() {
    let project = Project::new().with("a.py", "def function(): pass\n".repeat(501));
    says(
        &project,
        "find_symbol",
        json!({"name": "function"}),
        "offset=50,",
    );
    says(
        &project,
        "find_symbol",
        json!({"path": "a.py"}),
        "offset=500,",
    );
    let rename = json!({"operation": "rename", "symbol": "function", "new_name": "n".repeat(20), "dry_run": true});
    let text = project.ok("refactor_code", rename);
    assert_eq!(text.matches(" more lines]").count(), 2, "{text}");
    assert!(text.len() < 20 << 10);

    let code = format!("class A {{\n{}}}", "int x\nvoid f() {}\n".repeat(11));
    let project = (0..6).fold(Project::new(), |project, n| {
        project.with(&format!("{n}.java"), &code)
    });
    let ending = "[and 1 more in 4.java]\n[stopped after 5 of 6 files;";
    says(&project, "lint_code", json!({"path": "."}), ending);
}

#[test]
fn a_large_change_is_made_but_not_shown_whole() {
    for (lines, old, expected) in [(5000, "\n", "[diff cut here;"), (500_001, "a", "[no diff:")] {
        let project = Project::new().with("f", format!("a{}a", "\n".repeat(lines)));
        let edit =
            json!({"path": "f", "old_string": old, "new_string": "b\n", "replace_all": true});
        says(&project, "edit_file", edit, expected);
    }
}

#[test]
fn no_tool_grows_a_file_past_what_can_be_loaded() {
    let project = Project::new().with("f.c", "x".repeat(64 << 20));
    let append = json!({"path": "f.c", "content": "x", "append": true});
    let patch = json!({"input": "*** Update File: f.c\n+x\n*** End Patch"});
    project.refuses("write_file", append.clone(), "over the limit of 64 MiB");
    project.refuses("apply_patch", patch, "over the limit of 64 MiB");
    let search = || project.ok("find_symbol", json!({"name": "absent"}));
    assert!(!search().contains("not read"));

    let file = File::options()
        .write(true)
        .open(project.path("f.c"))
        .unwrap();
    assert_eq!(file.metadata().unwrap().len(), 64 << 20);
    file.set_len((64 << 20) + 1).unwrap();
    project.refuses("write_file", append, "larger than 64 MiB");
    assert!(search().contains("larger than 64 MiB"));
}
