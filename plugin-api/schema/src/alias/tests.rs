use proptest::prelude::*;
use serde_json::{Value, json};

use super::Alias;
use crate::Schema;

fn schema() -> Schema {
    let aliases = json!([
        {"names": ["file_path", "filePath"], "to": "path"},
        {"names": ["paths"], "to": "path", "single_item": true},
        {"names": ["file"], "to": "files"},
        {"names": ["pages", "page"], "to": "pages", "join": ","},
        {"names": ["oldText"], "to": "old_string"},
        {"names": ["start_line"], "to": "offset"},
        {"names": ["end_line"], "to": "limit", "range_from": "offset"},
        {"names": ["case_sensitive"], "when": true, "to": "ignore_case", "value": false},
        {"names": ["case_sensitive"], "when": false, "to": "ignore_case", "value": true},
        {"names": ["mode"], "when": "files_with_matches", "to": "mode", "value": "files"},
        {"names": ["mode"], "when": "count", "to": "mode", "value": "files"},
        {"names": ["names_only"], "when": true, "to": "mode", "value": "files"},
        {"names": ["timeout"], "minimum": 1000, "to": "timeout_ms"},
        {"names": ["timeout"], "hint": "use `timeout_ms`, in milliseconds"},
        {"names": ["description", "limit"], "ignore": true},
        {"names": ["offset"], "to": "limit"},
        {"names": ["cmd"], "to": "command"},
        {"names": ["script"], "to": "script", "shell_words": true},
        {"names": ["block"], "when": false, "to": "timeout_ms", "value": 0, "on_conflict": "override"},
        {"names": ["block"], "when": true, "to": "timeout_ms", "value": 9, "on_conflict": "yield"},
    ]);
    Schema::new(json!({
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "files": {"type": "array", "items": {"type": "string"}},
            "pages": {"type": "string"},
            "script": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0},
            "limit": {"type": "integer", "minimum": 0},
            "timeout_ms": {"type": "integer"},
            "ignore_case": {"type": "boolean"},
            "mode": {"enum": ["files", "count"]},
            "env": {"type": "object", "properties": {}, "additionalProperties": {"type": "string"}},
            "anything": {},
            "edits": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/edit"}}, {"type": "null"}]},
        },
        "additionalProperties": false,
        "$defs": {"edit": {"type": "object", "properties": {"old_string": {"type": "string"}}, "additionalProperties": false}},
    }))
    .with_aliases(serde_json::from_value(aliases).unwrap())
}

fn repaired(mut arguments: Value) -> Result<Value, String> {
    schema().repair(&mut arguments).map(|()| arguments)
}

#[test]
fn aliases_become_the_real_arguments() {
    for (sent, meant) in [
        (json!({"file_path": "a"}), json!({"path": "a"})),
        (json!({"paths": ["a"]}), json!({"path": "a"})),
        (json!({"file": "a"}), json!({"files": ["a"]})),
        (json!({"description": "Reads it"}), json!({})),
        (json!({"page": 3}), json!({"pages": "3"})),
        (json!({"pages": 3}), json!({"pages": "3"})),
        (json!({"pages": [3, "5-6"]}), json!({"pages": "3,5-6"})),
        (
            json!({"script": ["a b", "", r"i'j\k"]}),
            json!({"script": r"'a b' '' 'i'\''j'\\'k'"}),
        ),
        (
            json!({"block": false, "timeout": 5000}),
            json!({"timeout_ms": 0}),
        ),
        (
            json!({"block": true, "timeout": 5000}),
            json!({"timeout_ms": 5000}),
        ),
        (json!({"block": true}), json!({"timeout_ms": 9})),
        (
            json!({"case_sensitive": true}),
            json!({"ignore_case": false}),
        ),
        (
            json!({"case_sensitive": "False"}),
            json!({"ignore_case": true}),
        ),
        (
            json!({"mode": "files_with_matches"}),
            json!({"mode": "files"}),
        ),
        (json!({"timeout": "5000"}), json!({"timeout_ms": 5000})),
        (json!({"timeout": null, "case_sensitive": null}), json!({})),
        (json!({"end_line": 3}), json!({"limit": 3})),
        (
            json!({"end_line": 3, "offset": 0}),
            json!({"offset": 0, "limit": 3}),
        ),
        (
            json!({"end_line": "12", "start_line": "10"}),
            json!({"offset": 10, "limit": 3}),
        ),
        (
            json!({"edits": [{"oldText": ""}]}),
            json!({"edits": [{"old_string": ""}]}),
        ),
        (
            json!({"edits": r#"[{"oldText": "a"}]"#}),
            json!({"edits": [{"old_string": "a"}]}),
        ),
        (
            json!({"edits": {"oldText": "a"}}),
            json!({"edits": [{"old_string": "a"}]}),
        ),
    ] {
        assert_eq!(repaired(sent.clone()), Ok(meant), "{sent}");
    }
}

#[test]
fn an_alias_may_repeat_its_target() {
    for (sent, meant) in [
        (
            json!({"file_path": "a", "filePath": "a", "path": "a"}),
            json!({"path": "a"}),
        ),
        (
            json!({"file_path": "a", "path": null}),
            json!({"path": "a"}),
        ),
        (
            json!({"file_path": null, "path": "a"}),
            json!({"path": "a"}),
        ),
        (
            json!({"file": "a", "files": ["a"]}),
            json!({"files": ["a"]}),
        ),
        (
            json!({"start_line": "2", "offset": 2}),
            json!({"offset": 2}),
        ),
        (
            json!({"names_only": true, "mode": "files_with_matches"}),
            json!({"mode": "files"}),
        ),
    ] {
        assert_eq!(repaired(sent.clone()), Ok(meant), "{sent}");
    }
}

#[test]
fn a_faulty_alias_is_named_once_beside_the_other_errors() {
    for (sent, error) in [
        (
            json!({"path": "a", "file_path": "b"}),
            r#"- `file_path` sets `path` to "b", but it is also set to "a"; send only `path`"#,
        ),
        (
            json!({"file_path": "1", "filePath": "1.0"}),
            r#"- `filePath` sets `path` to "1.0", but it is also set to "1"; send only `path`"#,
        ),
        (
            json!({"edits": [{}, {"oldText": "", "old_string": "a"}]}),
            r#"- `edits[1].oldText` sets `old_string` to "", but it is also set to "a"; send only `old_string`"#,
        ),
        (
            json!({"case_sensitive": true, "ignore_case": true}),
            "- `case_sensitive` sets `ignore_case` to false, but it is also set to true; send only `ignore_case`",
        ),
        (
            json!({"start_line": 5, "end_line": 4}),
            "- `end_line` must be an integer of at least 5, where the range starts; got 4",
        ),
        (
            json!({"timeout": 30, "paths": ["a", "b"]}),
            "- `timeout` is not accepted; use `timeout_ms`, in milliseconds\n\
             - `path`: expected string, got [\"a\",\"b\"]",
        ),
    ] {
        assert_eq!(repaired(sent).unwrap_err(), error);
    }
}

#[test]
fn an_alias_whose_target_is_missing_is_an_unknown_argument() {
    for name in ["cmd", "oldText"] {
        let error = repaired(json!({name: "a"})).unwrap_err();
        assert!(
            error.starts_with(&format!("- `{name}` is unknown")),
            "{error}"
        );
    }
}

#[test]
fn real_arguments_and_the_callers_own_keys_are_left_alone() {
    let arguments = json!({
        "offset": 1, "limit": 2, "mode": "count",
        "env": {"description": "a", "timeout": "1"},
        "anything": {"description": "a", "inner": [{"timeout": 1}]},
    });
    assert_eq!(repaired(arguments.clone()), Ok(arguments));
}

#[test]
fn aliases_apply_to_a_schema_that_allows_other_keys_or_refers_to_itself() {
    let schema = Schema::new(json!({
        "type": "object",
        "properties": {"text": {"type": "string"}, "next": {"anyOf": [{"$ref": "#"}, {"$ref": "#/properties/next"}]}},
    }))
    .with_aliases(serde_json::from_value(json!([{"names": ["input"], "to": "text"}])).unwrap());
    let mut arguments = json!({"input": "a", "other": 1, "next": {"input": "b"}});
    assert!(!schema.accepts_unchanged(&json!({"next": {"input": "b"}})));
    schema.repair(&mut arguments).unwrap();
    assert_eq!(
        arguments,
        json!({"text": "a", "other": 1, "next": {"text": "b"}})
    );
}

#[test]
fn many_conflicts_give_a_short_error() {
    let edit = json!({"oldText": "中".repeat(100), "old_string": ""});
    let error = repaired(json!({"edits": vec![edit; 1000]})).unwrap_err();
    assert!(
        error.len() < 4000 && error.ends_with("- and more"),
        "{error}"
    );
}

#[test]
fn a_declaration_that_is_unclear_is_refused() {
    for (declaration, reason) in [
        (json!({"names": ["a"], "too": "b"}), "exactly one of"),
        (
            json!({"names": ["a"], "to": "b", "ignore": true}),
            "exactly one of",
        ),
        (
            json!({"names": ["a"], "ignore": true, "value": 1}),
            "needs `to`",
        ),
        (
            json!({"names": ["a"], "to": "b", "value": 1, "single_item": true}),
            "only one of",
        ),
        (json!({"to": "b"}), "missing field `names`"),
    ] {
        let error = serde_json::from_value::<Alias>(declaration).err().unwrap();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

fn any_arguments() -> impl Strategy<Value = Value> {
    let name = prop::sample::select(vec![
        "path",
        "file_path",
        "paths",
        "file",
        "files",
        "offset",
        "start_line",
        "end_line",
        "limit",
        "mode",
        "names_only",
        "timeout",
        "edits",
        "description",
    ]);
    let value = prop::sample::select(vec![
        json!(null),
        json!(""),
        json!("a"),
        json!("2"),
        json!(2),
        json!(-1),
        json!(1e300),
        json!(true),
        json!([]),
        json!(["a"]),
        json!([{"oldText": "a"}]),
        json!("files_with_matches"),
    ]);
    prop::collection::vec((name, value), 0..4).prop_map(Value::from_iter)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_call_ends_valid_or_explained(sent in any_arguments()) {
        match repaired(sent) {
            Ok(arguments) => prop_assert_eq!(schema().check(&arguments), Ok(())),
            Err(error) => prop_assert!(error.starts_with("- `")),
        }
    }
}
