//! What the tools and the prompt return.

use serde_json::json;

use super::project::{Project, assert_refused, column};

#[test]
fn stats_count_each_kind_in_each_file() {
    let reply = Project::sample().stats(json!({}));
    let expected = r#"{"docs/README.md":{"TODO":1,"FIXME":0},"src/app.py":{"TODO":1,"FIXME":1}}"#;
    assert_eq!(reply.structured().to_string(), expected);
    assert_eq!(
        reply.text(),
        "2 TODO, 1 FIXME in 2 files\ndocs/README.md: 1 TODO\nsrc/app.py: 1 TODO, 1 FIXME"
    );
}

#[test]
fn the_list_is_sorted_and_filtered_by_kind() {
    let project = Project::sample();
    let fixme =
        json!({"result": [{"file": "src/app.py", "line": 7, "kind": "FIXME", "text": "磁盘满了"}]});
    for kind in ["FIXME", "fixme"] {
        assert_eq!(project.list(json!({"kind": kind})).structured(), &fixme);
    }
    let all = project.list(json!({"kind": "all", "path_prefix": ""}));
    assert_eq!(column(&all, "owner"), json!([null, "ann", null]));
    assert_eq!(
        all.text(),
        "docs/README.md:1: TODO: write\nsrc/app.py:1: TODO(ann): 读取配置\nsrc/app.py:7: FIXME: 磁盘满了"
    );
    assert_refused(&project.list(json!({"kind": "bug"})), "TODO, FIXME or ALL");
}

#[test]
fn lines_are_numbered_as_in_an_editor() {
    for text in [
        "\x0c\n\u{2028}\n# TODO: a\n",
        "\u{FEFF}\r\n\r\n# TODO: a\r\n",
        "\r\r# TODO: a\rx\r",
    ] {
        let reply = Project::new().file("a.py", text).list(json!({}));
        assert_eq!(reply.text(), "a.py:3: TODO: a", "{text:?}");
    }
}

#[test]
fn a_cancelled_scan_gives_no_partial_result() {
    assert_refused(
        &Project::sample()
            .plugin()
            .call_until("todo_stats", json!({}), || true),
        "cancelled",
    );
}

#[test]
fn the_prompt_hands_over_the_markers() {
    let project = Project::sample().file("empty/a.py", "");
    let triage = |prefix: &str| {
        project
            .plugin()
            .prompt("triage_todos", json!({"path_prefix": prefix}))
    };
    assert!(
        triage("docs")
            .text()
            .ends_with("\"docs\":\ndocs/README.md:1: TODO: write")
    );
    assert!(triage("").text().contains("src/app.py:7: FIXME"));
    assert!(triage("empty").text().contains("nothing to triage"));
}

#[test]
fn the_plugin_is_read_only_and_confined() {
    let manifest = bx_plugin::test_plugin!().manifest().unwrap();
    for tool in manifest["tools"].as_array().unwrap() {
        assert_eq!(tool["annotations"]["readOnlyHint"], true);
    }
    assert!(manifest["needs"].is_object());
    assert!(
        manifest["instructions"]
            .as_str()
            .unwrap()
            .contains("list_todos")
    );
}

#[test]
fn an_empty_or_null_word_leaves_an_argument_unset() {
    let project = Project::new().marked(&["a.py", "null/b.py"]);
    for unset in ["", "null"] {
        let reply = project.list(json!({"kind": unset, "path_prefix": unset, "encoding": unset}));
        assert_eq!(column(&reply, "file"), json!(["a.py", "null/b.py"]));
        assert_eq!(
            project.stats(json!({"path_prefix": unset})).structured(),
            project.stats(json!({})).structured()
        );
    }
    let reply = project.list(json!({"path_prefix": "null/"}));
    assert_eq!(column(&reply, "file"), json!(["null/b.py"]));
}
