use serde_json::json;

use super::Project;

fn sample() -> Project {
    let paths = [
        "a.py",
        "src/B.PY",
        "src/deep/c.py",
        "src/deep/d.rs",
        "src-2/e.rs",
        "out/f.py",
    ];
    paths.iter().fold(
        Project::new().with(".gitignore", "out/"),
        |project, path| project.with(path, "x"),
    )
}

#[test]
fn globs_match_as_people_expect() {
    let project = sample();
    for (arguments, expected) in [
        (json!({"pattern": "*.py"}), "a.py\nsrc/B.PY\nsrc/deep/c.py"),
        (json!({"pattern": "*.PY"}), "src/B.PY"),
        (json!({"pattern": "./*.py"}), "a.py"),
        (json!({"pattern": "**/*.rs"}), "src-2/e.rs\nsrc/deep/d.rs"),
        (json!({"pattern": "src/*"}), "src/B.PY"),
        (
            json!({"pattern": project.path("").canonicalize().unwrap().join("src/*")}),
            "src/B.PY",
        ),
        (
            json!({"pattern": "deep/*.rs", "path": "src"}),
            "src/deep/d.rs",
        ),
        (
            json!({"pattern": "src/deep/*.rs", "path": "src"}),
            "src/deep/d.rs",
        ),
        (json!({"pattern": "deep/"}), "src/deep/c.py\nsrc/deep/d.rs"),
        (
            json!({"pattern": "*.py", "exclude": ["deep", "a.*"], "include_ignored": true}),
            "out/f.py\nsrc/B.PY",
        ),
        (
            json!({"pattern": "*.py", "offset": 1, "limit": 1}),
            "src/B.PY\n[files 2-2 of 3; continue with offset=2]",
        ),
        (json!({"pattern": "*.go"}), "No files."),
    ] {
        assert_eq!(
            project.ok("file_glob_search", arguments.clone()),
            expected,
            "{arguments}"
        );
    }
    project.refuses(
        "file_glob_search",
        json!({"pattern": "../*"}),
        "must be relative",
    );
    project.refuses(
        "file_glob_search",
        json!({"pattern": "{a,".repeat(600) + &"}".repeat(600)}),
        "not valid",
    );
}

#[test]
fn a_folder_is_listed_as_a_tree() {
    let project = sample().with("src/deep/new\nline", "");
    for (arguments, expected) in [
        (json!({}), ".gitignore\na.py\nsrc/\nsrc-2/"),
        (
            json!({"depth": 2}),
            ".gitignore\na.py\nsrc/\n  B.PY\n  deep/\nsrc-2/\n  e.rs",
        ),
        (
            json!({"path": "src/deep", "sizes": true}),
            "c.py (1 byte)\nd.rs (1 byte)\n\"new\\nline\" (0 bytes)",
        ),
        (
            json!({"depth": 3, "offset": 5, "limit": 1}),
            "[in src/deep/]\n    c.py\n[entries 6-6 of 10; continue with offset=6]",
        ),
    ] {
        assert_eq!(
            project.ok("list_directory", arguments.clone()),
            expected,
            "{arguments}"
        );
    }
    project.refuses("list_directory", json!({"path": "a.py"}), "not a folder");
}

#[test]
fn brackets_also_match_themselves() {
    let project = Project::new()
        .with("app/[id]/a.ts", "")
        .with("app/i/b.ts", "")
        .with("app/x/c.ts", "");
    assert_eq!(
        project.ok("file_glob_search", json!({"pattern": "app/[id]/*.ts"})),
        "app/[id]/a.ts\napp/i/b.ts"
    );
}

#[test]
fn a_name_may_begin_with_an_exclamation_mark() {
    let project = Project::new().with("!a", "").with("b", "");
    assert_eq!(
        project.ok("file_glob_search", json!({"pattern": "!a"})),
        "!a"
    );
}
