//! Finds what the protocol allows in a manifest, but some clients reject.

use bx_core::{Kind, Manifest};
use serde_json::Value;

/// Clients put the server's name before a tool's, and cut the whole at about 60 characters.
const SAFE_NAME_LENGTH: usize = 40;
const MAX_NAME_LENGTH: usize = 60;

const UNIONS: [&str; 3] = ["oneOf", "anyOf", "allOf"];

#[derive(Debug, thiserror::Error)]
pub enum Finding {
    /// Some client rejects the plugin.
    #[error("error: {0}")]
    Error(String),
    #[error("warning: {0}")]
    Warning(String),
}

pub fn findings(manifest: &Manifest) -> Vec<Finding> {
    if manifest.items.is_empty() {
        let text = "it offers nothing; in Rust, list each tool in `export!`";
        return vec![Finding::Warning(text.to_owned())];
    }
    let tools = manifest.items.iter().filter(|item| item.kind == Kind::Tool);
    Vec::from_iter(tools.flat_map(|tool| lint_tool(&tool.key, &tool.definition)))
}

fn lint_tool(name: &str, definition: &Value) -> Vec<Finding> {
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    if name.contains('.') {
        errors.push("some clients reject a `.` in a name; use `_`".to_owned());
    }
    if name.contains(|it: char| it.is_ascii_uppercase()) {
        warnings.push("a name in lower case is safest with every client".to_owned());
    }
    let too_long = format!(
        "clients add a prefix to a name and cut it at about {MAX_NAME_LENGTH} characters; keep it within {SAFE_NAME_LENGTH}"
    );
    if name.len() > MAX_NAME_LENGTH {
        errors.push(too_long);
    } else if name.len() > SAFE_NAME_LENGTH {
        warnings.push(too_long);
    }
    let description = definition["description"].as_str().unwrap_or_default();
    if description.trim().is_empty() {
        warnings.push("it has no description, so a model cannot tell when to use it".to_owned());
    }
    for field in ["inputSchema", "outputSchema"] {
        let dialect = definition[field]["$schema"].as_str();
        if dialect.is_some_and(|it| !it.contains("2020-12")) {
            errors.push(format!(
                "some clients take only JSON Schema 2020-12; remove `$schema` from its {field}"
            ));
        }
    }
    let schema = &definition["inputSchema"];
    for keyword in UNIONS.iter().filter(|it| schema.get(it).is_some()) {
        errors.push(format!(
            "some clients reject `{keyword}` at the root of an inputSchema; list every argument under `properties`"
        ));
    }
    let required = schema["required"].as_array().into_iter().flatten();
    for name in required.filter_map(Value::as_str) {
        if schema["properties"].get(name).is_none() {
            warnings.push(format!("`{name}` is required, but not in `properties`"));
        }
    }
    lint_schema(schema, "inputSchema", &mut errors);
    let about = |text| format!("tool `{name}`: {text}");
    let errors = errors.into_iter().map(about).map(Finding::Error);
    let warnings = warnings.into_iter().map(about).map(Finding::Warning);
    errors.chain(warnings).collect()
}

/// Checks `schema` and all that it nests. The JSON parser has already limited the depth.
fn lint_schema(schema: &Value, path: &str, errors: &mut Vec<String>) {
    let types = schema["type"].as_array();
    let lists_type = |name: &str| types.into_iter().flatten().any(|it| it == name);
    let unions = UNIONS.iter().filter_map(|it| schema[it].as_array());
    if lists_type("null") || unions.flatten().any(|member| member["type"] == "null") {
        errors.push(format!(
            "some clients reject the union with null at {path}; take null out, and leave the argument out of `required`"
        ));
    }
    if (schema["type"] == "array" || lists_type("array")) && schema.get("items").is_none() {
        errors.push(format!(
            "some clients reject the array without `items` at {path}; say what it holds"
        ));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let path = format!("{path}/{keyword}");
        match keyword.as_str() {
            "$defs" | "definitions" | "dependentSchemas" | "patternProperties" | "properties" => {
                for (name, part) in value.as_object().into_iter().flatten() {
                    lint_schema(part, &format!("{path}/{name}"), errors);
                }
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" | "items" if value.is_array() => {
                for (index, part) in value.as_array().into_iter().flatten().enumerate() {
                    lint_schema(part, &format!("{path}/{index}"), errors);
                }
            }
            "additionalProperties" | "contains" | "items" | "not" | "if" | "then" | "else" => {
                lint_schema(value, &path, errors);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lint(name: &str, schema: Value) -> Vec<String> {
        let definition = json!({"description": "Does it.", "inputSchema": schema});
        lint_tool(name, &definition)
            .iter()
            .map(Finding::to_string)
            .collect()
    }

    #[track_caller]
    fn assert_one(findings: &[String], severity: &str, part: &str) {
        assert!(
            matches!(findings, [only] if only.starts_with(severity) && only.contains(part)),
            "{findings:?}"
        );
    }

    #[test]
    fn each_schema_that_breaks_a_client_is_an_error_that_says_where() {
        for (schema, part) in [
            (json!({"oneOf": [{}]}), "`oneOf` at the root"),
            (
                json!({"$schema": "http://json-schema.org/draft-07/schema#"}),
                "$schema",
            ),
            (
                json!({"properties": {"a": {"type": ["string", "null"]}}}),
                "null at inputSchema/properties/a;",
            ),
            (
                json!({"$defs": {"a": {"anyOf": [{}, {"type": "null"}]}}}),
                "null at inputSchema/$defs/a;",
            ),
            (
                json!({"properties": {"a": {"type": "array", "items": {"type": "array"}}}}),
                "at inputSchema/properties/a/items;",
            ),
        ] {
            assert_one(&lint("tool", schema), "error", part);
        }
    }

    #[test]
    fn names_and_values_that_look_like_keywords_are_not_taken_for_them() {
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "properties": {
                "oneOf": {"anyOf": [{"type": "string"}, {"type": "number"}]},
                "shape": {"type": "object", "default": {"type": "array"}},
            },
        });
        assert_eq!(lint("tool", schema), [""; 0]);
    }

    #[test]
    fn names_are_judged_by_what_clients_keep() {
        assert_eq!(lint(&"a".repeat(40), json!({})), [""; 0]);
        assert_one(&lint(&"a".repeat(41), json!({})), "warning", "within 40");
        assert_one(&lint(&"a".repeat(61), json!({})), "error", "within 40");
        assert_one(&lint("a.b", json!({})), "error", "`.`");
        assert_one(&lint("getIt", json!({})), "warning", "lower case");
    }
}
