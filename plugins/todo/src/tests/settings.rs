//! Encodings and further marker words.

use serde_json::json;

use super::project::{Project, assert_refused, column};

#[test]
fn an_encoding_comes_from_the_bom_the_argument_or_the_setting() {
    let utf16: Vec<u8> = "\u{FEFF}# TODO: 改"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let project = Project::new()
        .file("gbk.py", b"# TODO: \xb8\xc4")
        .file("wide.py", utf16);
    let garbled = project.list(json!({}));
    assert_eq!(column(&garbled, "text")[1], "改");
    for text in [
        garbled.structured()["warnings"][0].as_str().unwrap(),
        project.stats(json!({})).text(),
    ] {
        assert!(text.contains("gbk.py. Pass its `encoding`"), "{text}");
    }
    let by_setting = project
        .plugin()
        .settings(json!({"encoding": "gbk"}))
        .call("list_todos", json!({}));
    for reply in [project.list(json!({"encoding": "GBK"})), by_setting] {
        assert_eq!(reply.text(), "gbk.py:1: TODO: 改\nwide.py:1: TODO: 改");
    }
    assert_refused(
        &project.list(json!({"encoding": "klingon"})),
        "unknown encoding",
    );
}

#[test]
fn the_markers_setting_adds_kinds() {
    let project = Project::new().file("a.py", "# HACK: a 待办：b\n# TODO");
    let plugin = project
        .plugin()
        .settings(json!({"markers": ["hack", "TODO", "待办"]}));
    let stats = json!({"a.py": {"TODO": 1, "FIXME": 0, "HACK": 1, "待办": 1}});
    assert_eq!(plugin.call("todo_stats", json!({})).structured(), &stats);
    assert_eq!(
        plugin.call("list_todos", json!({"kind": "Hack"})).text(),
        "a.py:1: HACK: a"
    );
    assert_refused(
        &plugin.call("list_todos", json!({"kind": "bug"})),
        "TODO, FIXME, HACK, 待办 or ALL",
    );
}

#[test]
fn bad_settings_are_refused_at_load() {
    let samples = [
        (json!({"markers": [""]}), "not one word"),
        (json!({"markers": ["HACK, XXX"]}), "not one word"),
        (json!({"markers": ["all"]}), "every marker"),
        (json!({"encoding": "klingon"}), "unknown encoding"),
        (json!({"marker": []}), "`marker`"),
    ];
    for (settings, cause) in samples {
        let error = bx_plugin::test_plugin!()
            .settings(settings)
            .manifest()
            .unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
