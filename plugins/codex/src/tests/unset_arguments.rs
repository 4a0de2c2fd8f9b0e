//! Some clients fill in every optional argument.

use serde_json::json;

use super::Project;

#[test]
fn a_filler_is_the_same_as_no_argument() {
    let edits = json!([{"old_string": "1", "new_string": "2"}]);
    let patch = "*** Begin Patch\n*** Delete File: a.py\n*** End Patch";
    let rename = json!({"operation": "rename", "symbol": "go", "new_name": "run"});
    for (tool, arguments, optional) in [
        ("read_file", json!({"path": "a.py"}), "encoding"),
        (
            "read_multiple_files",
            json!({"paths": ["a.py"]}),
            "encoding",
        ),
        (
            "write_file",
            json!({"path": "b", "content": ""}),
            "encoding expected_hash",
        ),
        (
            "edit_file",
            json!({"path": "a.py", "edits": edits}),
            "encoding expected_hash old_string new_string",
        ),
        ("apply_patch", json!({"input": patch}), "encoding"),
        ("grep_search", json!({"query": "go"}), "encoding path glob"),
        ("file_glob_search", json!({"pattern": "*"}), "path"),
        ("list_directory", json!({}), "path"),
        ("find_symbol", json!({"name": "go"}), "encoding path"),
        ("find_symbol", json!({"path": "a.py"}), "name"),
        ("refactor_code", rename, "encoding path body"),
        ("lint_code", json!({"path": "a.py"}), "encoding"),
    ] {
        let call = |arguments| {
            Project::new()
                .with("a.py", "def go(): return 1\n")
                .ok(tool, arguments)
        };
        for filler in ["", "null"] {
            let mut filled = arguments.clone();
            for name in optional.split(' ') {
                filled[name] = filler.into();
            }
            assert_eq!(call(filled), call(arguments.clone()), "{tool} {filler:?}");
        }
    }
}

#[test]
fn an_unset_encoding_falls_back_to_the_setting() {
    let project = Project::new().with("f", b"\xc4\xe3\xba\xc3");
    let plugin = project.plugin().settings(json!({"encoding": "gbk"}));
    for filler in ["", "null"] {
        let reply = plugin.call("read_file", json!({"path": "f", "encoding": filler}));
        assert!(reply.text().starts_with("1\t你好"), "{}", reply.text());
    }
}

#[test]
fn a_folder_may_be_called_null() {
    let project = Project::new().with("null/f", "x").with("g", "x");
    assert_eq!(
        project.ok("grep_search", json!({"query": "x", "path": "null"})),
        "null/f:1:x"
    );
}

#[test]
fn a_limit_of_zero_is_the_default() {
    let project = Project::new().with("a.py", "a = 1\nb = 2\n");
    assert_eq!(
        project.ok("find_symbol", json!({"path": "a.py", "limit": 0})),
        "1 a = 1\n2 b = 2"
    );
}
