//! What the protocol allows in a manifest, and some client does not.

use std::fmt;

use serde_json::Value;

use crate::catalog::{Kind, Manifest};

/// Clients put the server's name before a tool's, and cut the whole at about 60 characters.
const SAFE_NAME_LENGTH: usize = 40;
const MAX_NAME_LENGTH: usize = 60;

const UNIONS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
/// The keywords that hold a schema or a list of them.
const NESTING: [&str; 11] = [
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "then",
];
/// The keywords that hold schemas by name.
const NESTING_BY_NAME: [&str; 5] = [
    "$defs",
    "definitions",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

pub struct Finding {
    /// Whether some client rejects it. Otherwise it is advice.
    pub is_fault: bool,
    text: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.is_fault { "error" } else { "warning" };
        write!(formatter, "{severity}: {}", self.text)
    }
}

pub fn findings(manifest: &Manifest) -> Vec<Finding> {
    let tools = manifest.items.iter().filter(|item| item.kind == Kind::Tool);
    let mut findings: Vec<_> = tools
        .flat_map(|tool| Review::of(&tool.key, &tool.definition))
        .collect();
    if manifest.items.is_empty() {
        findings.push(Finding {
            is_fault: false,
            text: "it offers nothing; in Rust, list each tool in `export!`".into(),
        });
    }
    findings
}

struct Review<'a> {
    tool: &'a str,
    findings: Vec<Finding>,
}

impl<'a> Review<'a> {
    fn of(tool: &'a str, definition: &Value) -> Vec<Finding> {
        let mut review = Self {
            tool,
            findings: Vec::new(),
        };
        review.name();
        if definition["description"]
            .as_str()
            .is_none_or(|it| it.trim().is_empty())
        {
            review.advise("it has no description, so a model cannot tell when to use it");
        }
        for field in ["inputSchema", "outputSchema"] {
            let dialect = definition[field]["$schema"].as_str();
            if dialect.is_some_and(|it| !it.contains("2020-12")) {
                review.reject(format!(
                    "some clients take only JSON Schema 2020-12; remove `$schema` from its {field}"
                ));
            }
        }
        review.input_root(&definition["inputSchema"]);
        review.input_part(&definition["inputSchema"], "inputSchema");
        review.findings
    }

    fn name(&mut self) {
        let name = self.tool;
        if name.contains('.') {
            self.reject("some clients reject a `.` in a name; use `_`");
        }
        if name.contains(|it: char| it.is_ascii_uppercase()) {
            self.advise("a name in lower case is safest with every client");
        }
        if name.len() > SAFE_NAME_LENGTH {
            self.add(
                name.len() > MAX_NAME_LENGTH,
                format!("clients add a prefix to a name and cut it at about {MAX_NAME_LENGTH} characters; keep it within {SAFE_NAME_LENGTH}"),
            );
        }
    }

    fn input_root(&mut self, schema: &Value) {
        for keyword in UNIONS.iter().filter(|it| schema.get(it).is_some()) {
            self.reject(format!(
                "some clients reject `{keyword}` at the root of an inputSchema; list every argument under `properties`"
            ));
        }
        let required = schema["required"].as_array().into_iter().flatten();
        for name in required.filter_map(Value::as_str) {
            if schema["properties"].get(name).is_none() {
                self.advise(format!(
                    "`{name}` is required, and is not among its `properties`"
                ));
            }
        }
    }

    /// The JSON parser has bounded the depth.
    fn input_part(&mut self, schema: &Value, at: &str) {
        let is_null_union = (schema["type"].is_array() && has_type(schema, "null"))
            || UNIONS
                .iter()
                .filter_map(|it| schema[it].as_array())
                .flatten()
                .any(|it| it["type"] == "null");
        if is_null_union {
            self.reject(format!(
                "some clients reject the union with null at {at}; take null out, and leave the argument out of `required`"
            ));
        }
        if has_type(schema, "array") && schema.get("items").is_none() {
            self.reject(format!(
                "some clients reject the array without `items` at {at}; say what it holds"
            ));
        }
        for keyword in NESTING {
            match &schema[keyword] {
                Value::Array(parts) => {
                    for (index, part) in parts.iter().enumerate() {
                        self.input_part(part, &format!("{at}/{keyword}/{index}"));
                    }
                }
                part @ Value::Object(_) => self.input_part(part, &format!("{at}/{keyword}")),
                _ => {}
            }
        }
        for keyword in NESTING_BY_NAME {
            for (name, part) in schema[keyword].as_object().into_iter().flatten() {
                self.input_part(part, &format!("{at}/{keyword}/{name}"));
            }
        }
    }

    fn reject(&mut self, text: impl fmt::Display) {
        self.add(true, text);
    }

    fn advise(&mut self, text: impl fmt::Display) {
        self.add(false, text);
    }

    fn add(&mut self, is_fault: bool, text: impl fmt::Display) {
        let text = format!("tool `{}`: {text}", self.tool);
        self.findings.push(Finding { is_fault, text });
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(names) => names.iter().any(|it| it == name),
        only => only == name,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn review(name: &str, schema: Value) -> Vec<String> {
        let definition = json!({"description": "Does it.", "inputSchema": schema});
        Review::of(name, &definition)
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
            assert_one(&review("tool", schema), "error", part);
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
        assert_eq!(review("tool", schema), [""; 0]);
    }

    #[test]
    fn names_are_judged_by_what_clients_keep() {
        assert_eq!(review(&"a".repeat(40), json!({})), [""; 0]);
        assert_one(&review(&"a".repeat(41), json!({})), "warning", "within 40");
        assert_one(&review(&"a".repeat(61), json!({})), "error", "within 40");
        assert_one(&review("a.b", json!({})), "error", "`.`");
        assert_one(&review("getIt", json!({})), "warning", "lower case");
    }
}
