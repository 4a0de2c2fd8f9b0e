use serde_json::{Value, json};

use super::Project;

fn search(project: &Project, query: &str, mut arguments: Value) -> String {
    arguments["query"] = query.into();
    arguments["structural"] = true.into();
    project.ok("grep_search", arguments)
}

#[test]
fn matches_are_listed_as_greps_are() {
    let project = Project::new()
        .with("a.py", "\u{feff}# f(1)\r\nf(\r\n  1)\r\nf(1, 2)\r\n")
        .with("b.js", "f(2);\n");
    for (arguments, expected) in [
        (json!({}), "a.py:2:f(\na.py:3:  1)\nb.js:1:f(2);"),
        (json!({"language": "js"}), "b.js:1:f(2);"),
        (
            json!({"glob": "*.js", "output_mode": "grouped"}),
            "b.js\n1:f(2);",
        ),
        (
            json!({"path": "a.py", "context_lines": 1}),
            "a.py-1-# f(1)\na.py:2:f(\na.py:3:  1)\na.py-4-f(1, 2)",
        ),
        (json!({"output_mode": "files"}), "a.py\nb.js"),
        (
            json!({"limit": 1}),
            "a.py:2:f(\na.py:3:  1)\n[matches 1-1 of 2; continue with offset=1]",
        ),
        (json!({"offset": 1}), "b.js:1:f(2);"),
    ] {
        assert_eq!(search(&project, "f($A)", arguments), expected);
    }
}

#[test]
fn what_was_not_searched_is_named() {
    let deep = format!("{0}1{1} === {0}1{1};\n", "[".repeat(600), "]".repeat(600));
    let project = Project::new()
        .with("a.py", "")
        .with("broken.js", "a === a; }\n")
        .with("deep.js", deep);
    let text = search(&project, "$A === $A", json!({}));
    for expected in [
        "broken.js:1:a === a",
        "not valid there: Python]",
        "deep.js: is nested over 500",
        "[1 file did not parse",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}
