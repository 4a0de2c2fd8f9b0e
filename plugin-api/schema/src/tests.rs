use proptest::prelude::*;
use serde_json::{Value, json};

use super::Schema;

fn schema() -> Schema {
    Schema::new(json!({
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "note": {"type": "string"},
            "limit": {"type": "integer", "minimum": 0},
            "dry_run": {"type": "boolean"},
            "kind": {"enum": ["ALL", "TODO"]},
            "twin": {"enum": ["ab", "AB"]},
            "depth": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "either": {"type": ["string", "integer"]},
            "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
        },
        "required": ["path"],
        "additionalProperties": false,
        "$defs": {"edit": {"type": "object", "properties": {"line": {"type": "integer"}}, "additionalProperties": false}},
    }))
}

fn repaired(mut arguments: Value) -> Result<Value, String> {
    schema().repair(&mut arguments).map(|()| arguments)
}

#[test]
fn unambiguous_slips_are_repaired() {
    for (name, sent, meant) in [
        ("limit", json!("5"), Some(json!(5))),
        ("dry_run", json!("True"), Some(json!(true))),
        ("kind", json!("todo"), Some(json!("TODO"))),
        ("depth", json!("2"), Some(json!(2))),
        (
            "edits",
            json!(r#"[{"line": "3"}, {"line": null}]"#),
            Some(json!([{"line": 3}, {}])),
        ),
        ("note", json!(null), None),
        ("limit", json!(""), None),
        ("limit", json!("null"), None),
        ("kind", json!(""), None),
        ("depth", json!(""), None),
    ] {
        let arguments = repaired(json!({"path": "", name: sent})).unwrap();
        assert_eq!(arguments.get(name), meant.as_ref(), "{name}: {sent}");
    }
}

#[test]
fn what_still_fails_names_each_argument_and_what_was_expected() {
    let error = repaired(json!({
        "path": null, "limit": "1.5", "twin": "Ab", "dryRun": true, "zzz": 1, "edits": [{"lines": 1}, null],
    }))
    .unwrap_err();
    for line in [
        "- `path` is required (string)",
        r#"- `limit`: expected integer, got "1.5""#,
        r#"- `twin`: expected one of ["ab","AB"], got "Ab""#,
        "- `dryRun` is unknown; did you mean `dry_run`?",
        "- `zzz` is unknown; the known ones are path, note,",
        "- `edits[0].lines` is unknown; did you mean `line`?",
        "- `edits[1]`: expected object, got null",
    ] {
        assert!(error.contains(line), "{line} is not in:\n{error}");
    }
}

#[test]
fn an_argument_of_a_tool_that_takes_none_is_named() {
    for schema in [
        json!({"additionalProperties": false}),
        json!({"properties": {}, "additionalProperties": false}),
    ] {
        let error = Schema::new(schema).check(&json!({"extra": 1})).unwrap_err();
        assert!(error.contains("`extra` is unknown"), "{error}");
    }
}

#[test]
fn an_error_about_huge_arguments_is_short() {
    for edits in [
        json!(vec![1; 1000]),
        json!(vec![1; 100_000]),
        json!("中".repeat(100_000)),
    ] {
        assert!(
            repaired(json!({"path": "", "edits": edits}))
                .unwrap_err()
                .len()
                < 2000
        );
    }
}

#[test]
fn references_to_files_and_urls_are_refused() {
    for target in ["file:///etc/hostname", "http://127.0.0.1:1/schema.json"] {
        assert!(Schema::new(json!({"$ref": target})).compile().is_err());
    }
}

#[test]
fn a_schema_that_refers_to_itself_does_not_overflow_the_stack() {
    let circular =
        json!({"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"$ref": "#"}], "required": ["b"]}}});
    assert!(Schema::new(circular).repair(&mut json!({})).is_err());
}

fn tempting_text() -> impl Strategy<Value = Value> {
    prop::sample::select(vec!["", "null", "5", "true", "[1]", "{}", "todo", "中"])
        .prop_map(Value::from)
}

fn valid_arguments() -> impl Strategy<Value = Value> {
    let lines = prop::collection::vec(any::<i32>().prop_map(|line| json!({"line": line})), 0..3);
    let depth = prop::option::of(any::<u8>());
    (tempting_text(), tempting_text(), tempting_text(), any::<u32>(), any::<bool>(), depth, lines).prop_map(
        |(path, note, either, limit, dry_run, depth, edits)| {
            json!({"path": path, "note": note, "either": either, "limit": limit, "dry_run": dry_run, "depth": depth, "edits": edits})
        },
    )
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        tempting_text(),
        Just(Value::Null),
        any::<i8>().prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        let name = prop::sample::select(vec![
            "path", "limit", "kind", "depth", "edits", "line", "a/~b",
        ]);
        let fields = prop::collection::vec((name, inner.clone()), 0..4).prop_map(Value::from_iter);
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            fields
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn valid_arguments_are_never_changed(arguments in valid_arguments()) {
        prop_assert_eq!(repaired(arguments.clone()), Ok(arguments));
    }

    #[test]
    fn arguments_sent_as_strings_come_back_and_their_neighbours_stay(arguments in valid_arguments()) {
        let mut sloppy = arguments.clone();
        for name in ["limit", "dry_run", "depth", "edits"] {
            sloppy[name] = sloppy[name].to_string().into();
        }
        prop_assert_eq!(repaired(sloppy), Ok(arguments));
    }

    #[test]
    fn any_value_ends_valid_or_explained(value in any_json()) {
        match repaired(value) {
            Ok(value) => prop_assert_eq!(schema().check(&value), Ok(())),
            Err(error) => prop_assert!(error.starts_with("- ")),
        }
    }
}

#[test]
fn all_repairs_of_a_call_share_the_limit_on_values() {
    let schema = Schema::new(json!({"type": "array", "items": {"type": "array"}}));
    let list = json!(vec![0; 150_000]).to_string();
    assert!(schema.repair(&mut json!([list])).is_ok());
    assert!(schema.repair(&mut json!([list, list])).is_err());
}

#[test]
fn one_item_is_accepted_where_a_list_is_wanted() {
    let list = json!({"type": "array"});
    let schema = Schema::new(json!({"properties": {
        "files": {"type": "array", "items": {"type": "string"}},
        "optional": {"anyOf": [list, {"type": "null"}]},
        "either": {"anyOf": [list, {"type": "integer"}]},
    }}));
    for (name, sent, meant) in [
        ("files", "a, b.txt", Some(json!(["a, b.txt"]))),
        ("files", "2024", Some(json!(["2024"]))),
        ("files", "[id].tsx", Some(json!(["[id].tsx"]))),
        ("files", r#"["a", "b"]"#, Some(json!(["a", "b"]))),
        ("files", "", None),
        ("optional", "a", Some(json!(["a"]))),
        ("either", "5", Some(json!(5))),
    ] {
        let mut arguments = json!({name: sent});
        schema.repair(&mut arguments).unwrap();
        assert_eq!(arguments.get(name), meant.as_ref(), "{name}: {sent}");
    }
    for broken_list in ["['a', 'b']", "[a, b]", r#"["a", "b""#] {
        let error = schema
            .repair(&mut json!({"files": broken_list}))
            .unwrap_err();
        assert!(error.starts_with("- `files`: expected array"), "{error}");
    }
}

#[test]
fn only_a_typo_gets_a_suggestion() {
    let known = [
        "cwd",
        "command",
        "encoding",
        "path",
        "old_string",
        "include",
        "file",
        "files",
    ];
    for (sent, meant) in [
        ("oldString", Some("old_string")),
        ("PATH", Some("path")),
        ("comand", Some("command")),
        ("ptah", Some("path")),
        ("Files", Some("files")),
        ("cmd", None),
        ("end_line", None),
        ("pattern", None),
        ("repo_path", None),
        ("new_string", None),
        ("exclude", None),
        ("filez", None),
    ] {
        assert_eq!(super::nearest(sent, known.into_iter()), meant, "{sent}");
    }
}

#[test]
fn the_known_names_are_listed_once_and_a_name_that_was_sent_is_not_suggested() {
    let error = repaired(json!({"path": "a", "paths": "b", "zzz": 1})).unwrap_err();
    assert!(
        error.starts_with("- `paths` is unknown; the known ones are path,"),
        "{error}"
    );
    assert!(error.ends_with("\n- `zzz` is unknown"), "{error}");
}
