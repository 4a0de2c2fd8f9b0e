//! What the SDK derives from functions and types, seen through a plugin's real exports.

use std::collections::BTreeMap;

use bx_plugin::{Ask, Context, Result, json, test_plugin, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    /// Skips checks.
    Fast,
    Slow,
}

#[derive(Deserialize, JsonSchema)]
struct Range {
    from: u32,
}

/// Takes one of each kind.
///
/// Second paragraph.
#[tool(destructive, name = "every-kind")]
fn every_kind(
    /// How to run.
    mode: Option<Mode>,
    range: Option<Range>,
    #[serde(default)] anything: Vec<Value>,
    r#type: String,
) -> String {
    format!(
        "{} {:?} {} {}",
        matches!(mode, Some(Mode::Fast)),
        range.map(|it| it.from),
        anything.len(),
        r#type
    )
}

#[derive(Serialize, JsonSchema)]
struct Report {
    owner: Option<String>,
    raw: Value,
    gaps: Vec<Option<u8>>,
    children: BTreeMap<String, Child>,
}

#[derive(Serialize, JsonSchema)]
struct Child {
    age: Option<u8>,
}

/// Reports nothing in every way.
#[tool(read_only)]
fn report() -> Report {
    let children = BTreeMap::from([("a".into(), Child { age: None })]);
    Report {
        owner: None,
        raw: Value::Null,
        gaps: vec![None],
        children,
    }
}

/// Indexes past the end.
#[tool]
fn overrun(index: usize) -> u8 {
    [0][index]
}

/// Asks twice.
#[tool]
fn interview(context: &Context) -> Result<String> {
    let mut computed = false;
    let first = context.once("first round", || {
        computed = true;
        Ok(7)
    })?;
    let poem = context.ask("poem", Ask::model("A poem?", 10))?.text();
    let roots = context.ask("roots", Ask::roots())?;
    Ok(format!("{first} {computed} {poem} {:?}", roots.roots()))
}

bx_plugin::export!(every_kind, report, overrun, interview);

#[test]
fn arguments_get_a_schema_that_every_client_accepts() {
    let expected = json!({
        "name": "every-kind",
        "description": "Takes one of each kind.\n\nSecond paragraph.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "mode": {"description": "How to run.\nfast: Skips checks.", "type": "string", "enum": ["slow", "fast"]},
                "range": {
                    "type": "object",
                    "properties": {"from": {"type": "integer", "minimum": 0}},
                    "required": ["from"],
                    "additionalProperties": false,
                },
                "anything": {"type": "array", "items": {}, "default": []},
                "type": {"type": "string"},
            },
            "required": ["type"],
            "additionalProperties": false,
        },
        "annotations": {"readOnlyHint": false, "destructiveHint": true, "openWorldHint": false},
    });
    assert_eq!(test_plugin!().manifest().unwrap()["tools"][0], expected);
}

#[test]
fn a_whole_float_is_an_integer() {
    let arguments = json!({"mode": "fast", "range": {"from": 5.0}, "type": "x"});
    assert_eq!(
        test_plugin!().call("every-kind", arguments).text(),
        "true Some(5) 0 x"
    );
}

#[test]
fn an_argument_out_of_range_is_named() {
    let reply = test_plugin!().call(
        "every-kind",
        json!({"range": {"from": 1_u64 << 40}, "type": ""}),
    );
    assert!(reply.is_error());
    assert!(
        reply.text().starts_with("Invalid arguments: range.from: "),
        "{}",
        reply.text()
    );
}

#[test]
fn only_the_nulls_that_stand_for_absent_fields_are_dropped() {
    let reply = test_plugin!().call("report", json!({}));
    assert_eq!(
        reply.structured(),
        &json!({"raw": null, "gaps": [null], "children": {"a": {}}})
    );
    let schema = &test_plugin!().manifest().unwrap()["tools"][1]["outputSchema"];
    assert_eq!(schema["required"], json!(["raw", "gaps", "children"]));
    assert_eq!(schema["properties"]["owner"], json!({"type": "string"}));
    assert_eq!(
        schema["properties"]["gaps"]["items"]["type"],
        json!(["integer", "null"])
    );
}

#[test]
fn a_panic_is_an_error_result() {
    let reply = test_plugin!().call("overrun", json!({"index": 1}));
    assert!(reply.is_error());
    assert!(
        reply.text().contains("panicked: index out of bounds"),
        "{}",
        reply.text()
    );
}

#[test]
fn a_setting_of_a_plugin_without_settings_is_named() {
    let error = test_plugin!()
        .settings(json!({"colour": 1}))
        .manifest()
        .unwrap_err();
    assert!(error.starts_with("unknown setting `colour`"), "{error}");
}

#[test]
fn answers_and_values_last_over_several_rounds() {
    let plugin = test_plugin!().answer(
        "poem",
        json!({"content": {"type": "text", "text": "Roses"}}),
    );
    let open = plugin.call("interview", json!({}));
    assert_eq!(
        open.json()["inputRequests"],
        json!({"roots": {"method": "roots/list", "params": {}}})
    );

    let plugin = plugin.answer("roots", json!({"roots": [{"uri": "file:///a"}]}));
    assert_eq!(
        plugin.call("interview", json!({})).text(),
        r#"7 false Roses ["file:///a"]"#
    );
}
