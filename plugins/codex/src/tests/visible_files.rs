//! Which files the searching tools see. The kit compares the walk itself with git.

use serde_json::json;

use super::Project;

#[test]
fn a_glob_enters_the_links_and_ignored_folders_that_it_names() {
    let project = Project::new()
        .with(".gitignore", "dist\n")
        .with("real/a.txt", "hit")
        .with("dist/b.txt", "hit")
        .with("sub/c", "")
        .with_link("link", "real")
        .with_link("sub/inner", "../real");
    for (glob, expected) in [
        ("link/*.txt", "link/a.txt"),
        ("link/**", "link/a.txt"),
        ("link/", "link/a.txt"),
        ("**/inner/*.txt", "sub/inner/a.txt"),
        ("{link,real}/a.*", "link/a.txt\nreal/a.txt"),
        ("dist/**/*.txt", "dist/b.txt"),
        ("dist/", "dist/b.txt"),
        ("*/*.txt", "real/a.txt"),
        ("**/*.txt", "real/a.txt"),
    ] {
        assert_eq!(
            project.ok("file_glob_search", json!({"pattern": glob})),
            expected,
            "{glob}"
        );
        let lines: Vec<_> = expected
            .lines()
            .map(|path| format!("{path}:1:hit"))
            .collect();
        assert_eq!(
            project.ok("grep_search", json!({"query": "hit", "glob": glob})),
            lines.join("\n"),
            "{glob}"
        );
    }
}

#[test]
fn source_with_a_nul_is_searched_and_read() {
    let late = format!("hit\n{}'\0'\n", "line\n".repeat(30_000));
    let project = Project::new()
        .with("a.py", "s = 'a\0b'\nhit\n")
        .with("b.py", late);
    assert_eq!(
        project.ok("grep_search", json!({"query": "hit"})),
        "a.py:2:hit\nb.py:1:hit"
    );
    assert!(
        project
            .ok("read_file", json!({"path": "a.py"}))
            .starts_with("1\ts = 'a\0b'\n2\thit\n")
    );
}

#[test]
fn a_result_that_ignore_rules_emptied_says_so() {
    let project = Project::new()
        .with(".gitignore", "*.log")
        .with("logs/a.log", "hit");
    for (tool, arguments) in [
        ("grep_search", json!({"query": "hit", "path": "logs"})),
        ("grep_search", json!({"query": "hit", "glob": "*.log"})),
        ("file_glob_search", json!({"pattern": "*.log"})),
        ("list_directory", json!({"path": "logs"})),
    ] {
        let text = project.ok(tool, arguments);
        assert!(
            text.ends_with("`include_ignored` shows them]"),
            "{tool}: {text}"
        );
    }
}

#[test]
fn source_with_a_nul_is_edited_and_keeps_it() {
    let source = "x = 'a\0b'\ndef go(): g()\n";
    let patch =
        "*** Begin Patch\n*** Update File: a.py\n-def go(): g()\n+def run(): g()\n*** End Patch";
    for (tool, arguments) in [
        (
            "edit_file",
            json!({"path": "a.py", "old_string": "go", "new_string": "run"}),
        ),
        ("apply_patch", json!({"input": patch})),
        (
            "write_file",
            json!({"path": "a.py", "content": source.replace("go", "run")}),
        ),
        (
            "refactor_code",
            json!({"operation": "rename", "symbol": "go", "new_name": "run"}),
        ),
        (
            "refactor_code",
            json!({"operation": "replace", "symbol": "go", "body": "def run(): g()"}),
        ),
    ] {
        let project = Project::new().with("a.py", source);
        let found = project.ok("find_symbol", json!({"name": "go"}));
        assert!(
            found.contains("def go()") && !found.contains("binary"),
            "{found}"
        );
        project.ok(tool, arguments);
        assert_eq!(project.text("a.py"), source.replace("go", "run"), "{tool}");
    }
}

#[test]
fn utf_16_with_no_bom_is_not_edited_as_utf_8() {
    let project = Project::new()
        .with("le", "a\0b\0\n\0")
        .with("be", "\0a\0b\0\n");
    for path in ["le", "be"] {
        let edit = json!({"path": path, "old_string": "a", "new_string": "xy"});
        project.refuses("edit_file", edit, "is binary");
    }
}
