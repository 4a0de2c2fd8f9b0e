use serde_json::json;

use super::Project;
use super::samples::SAMPLES;

#[test]
fn valid_code_has_no_errors() {
    let project = SAMPLES[..8]
        .iter()
        .fold(Project::new(), |p, sample| p.with(sample.path, sample.code));
    let text = project.ok("lint_code", json!({"path": "."}));
    assert!(
        text.starts_with("No syntax errors in 8 files.\n[syntax only"),
        "{text}"
    );
}

#[test]
fn errors_have_a_line_and_a_column_in_every_language() {
    let mut wrong = Vec::new();
    for (path, code, expected) in [
        (
            "a.rs",
            "fn a() {}\r\nfn b() { let 中 = 1 }\r\n",
            "a.rs:2:19: missing `;`",
        ),
        ("a.py", "x = 1\ny = 1 $ 2\n", "a.py:2:"),
        (
            "a.py",
            "def f():\nreturn\n",
            "a.py:1:9: expected an indented block",
        ),
        (
            "a.py",
            "if x:\n    a\n      b\n",
            "a.py:3:7: the indentation differs",
        ),
        ("a.js", "let a;\nf(1;\n", "a.js:2:4: missing `)`"),
        ("a.ts", "let a;\nlet b: = 1;\n", "a.ts:2:"),
        ("a.tsx", "let a;\nlet b = <p a=>;\n", "a.tsx:2:"),
        ("a.go", "package a\nfunc f() { g(1 }\n", "a.go:2:"),
        (
            "A.java",
            "class A {\n  int x\n}\n",
            "A.java:2:8: missing `;`",
        ),
        (
            "a.c",
            "int a;\nint f() { return 1 }\n",
            "a.c:2:19: missing `;`",
        ),
    ] {
        let text = Project::new()
            .with(path, code)
            .ok("lint_code", json!({"path": path}));
        if !text.starts_with(expected) {
            wrong.push(text);
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn json_toml_and_yaml_are_checked_too() {
    let project = Project::new()
        .with("a.py", "")
        .with("a.json", "[1 2]")
        .with("b.toml", "a = 1\n");
    assert!(
        project
            .ok("lint_code", json!({"path": "."}))
            .starts_with("a.json:1:4: expected")
    );
    assert_eq!(
        project.ok("lint_code", json!({"path": "b.toml"})),
        "No syntax errors in 1 file."
    );
}

#[test]
fn the_configured_linter_gets_the_path_as_one_harmless_argument() {
    let name = "-x $(y) {dir}/a.tsx";
    let project = Project::new().with(name, "let a;\n");
    let script = r#"cat "$1"; echo "$2" >&2; exit 3"#;
    let linters =
        json!({"typescript": ["sh", "-c", script, "sh", "{path}", "in {dir}"], "go": ["false"]});
    let reply = project
        .plugin()
        .settings(json!({"linters": linters}))
        .call("lint_code", json!({"path": name}));
    assert_eq!(
        reply.text(),
        "No syntax errors in 1 file.\nsh (exit status: 3):\nlet a;\nin ./-x $(y) {dir}"
    );
}

#[test]
fn a_missing_or_talkative_linter_is_reported() {
    let project = Project::new().with("a.py", "");
    for (linter, expected) in [
        (json!(["no-such-linter"]), "did not start"),
        (json!(["seq", "99999"]), "[cut;"),
    ] {
        let plugin = project
            .plugin()
            .settings(json!({"linters": {"python": linter}}));
        let reply = plugin.call("lint_code", json!({"path": "a.py"}));
        assert!(
            reply.text().contains(expected) && reply.text().len() < 32 << 10,
            "{}",
            reply.text()
        );
    }
}

#[test]
fn a_linter_lifts_the_sandbox_and_the_read_only_hint() {
    let manifest = |linters| {
        Project::new()
            .plugin()
            .settings(json!({"linters": linters}))
            .manifest()
    };
    for (linters, confined) in [(json!({}), true), (json!({"c": ["cc"]}), false)] {
        let manifest = manifest(linters).unwrap();
        let tools = manifest["tools"].as_array().unwrap();
        let lint = tools
            .iter()
            .find(|tool| tool["name"] == "lint_code")
            .unwrap();
        assert_eq!(lint["annotations"]["readOnlyHint"], confined);
        assert_eq!(manifest["needs"].is_object(), confined);
    }
    assert!(
        manifest(json!({"c": []}))
            .unwrap_err()
            .contains("name a program")
    );
    assert!(
        manifest(json!({"cobol": ["x"]}))
            .unwrap_err()
            .contains("python")
    );
}
