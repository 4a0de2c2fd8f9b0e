//! Finds what the protocol allows in a manifest, but some clients reject.

use std::fmt;

use bx_core::{Kind, Manifest};
use serde_json::Value;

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

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    /// Some client rejects the plugin.
    Error,
    Warning,
}

pub struct Finding {
    pub severity: Severity,
    text: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        write!(formatter, "{severity}: {}", self.text)
    }
}

pub fn findings(manifest: &Manifest) -> Vec<Finding> {
    let tools = manifest.items.iter().filter(|item| item.kind == Kind::Tool);
    let mut findings: Vec<_> = tools
        .flat_map(|tool| ToolLinter::run(&tool.key, &tool.definition))
        .collect();
    if manifest.items.is_empty() {
        findings.push(Finding {
            severity: Severity::Warning,
            text: "it offers nothing; in Rust, list each tool in `export!`".into(),
        });
    }
    findings
}

struct ToolLinter<'a> {
    tool: &'a str,
    findings: Vec<Finding>,
}

impl<'a> ToolLinter<'a> {
    fn run(tool: &'a str, definition: &Value) -> Vec<Finding> {
        let mut linter = Self {
            tool,
            findings: Vec::new(),
        };
        linter.name();
        if definition["description"]
            .as_str()
            .is_none_or(|it| it.trim().is_empty())
        {
            linter.warning("it has no description, so a model cannot tell when to use it");
        }
        for field in ["inputSchema", "outputSchema"] {
            let dialect = definition[field]["$schema"].as_str();
            if dialect.is_some_and(|it| !it.contains("2020-12")) {
                linter.error(format!(
                    "some clients take only JSON Schema 2020-12; remove `$schema` from its {field}"
                ));
            }
        }
        linter.input_root(&definition["inputSchema"]);
        linter.input_part(&definition["inputSchema"], "inputSchema");
        linter.findings
    }

    fn name(&mut self) {
        let name = self.tool;
        if name.contains('.') {
            self.error("some clients reject a `.` in a name; use `_`");
        }
        if name.contains(|it: char| it.is_ascii_uppercase()) {
            self.warning("a name in lower case is safest with every client");
        }
        if name.len() > SAFE_NAME_LENGTH {
            let text = format!(
                "clients add a prefix to a name and cut it at about {MAX_NAME_LENGTH} characters; keep it within {SAFE_NAME_LENGTH}"
            );
            match name.len() {
                ..=MAX_NAME_LENGTH => self.warning(text),
                _ => self.error(text),
            }
        }
    }

    fn input_root(&mut self, schema: &Value) {
        for keyword in UNIONS.iter().filter(|it| schema.get(it).is_some()) {
            self.error(format!(
                "some clients reject `{keyword}` at the root of an inputSchema; list every argument under `properties`"
            ));
        }
        let required = schema["required"].as_array().into_iter().flatten();
        for name in required.filter_map(Value::as_str) {
            if schema["properties"].get(name).is_none() {
                self.warning(format!(
                    "`{name}` is required, and is not among its `properties`"
                ));
            }
        }
    }

    /// The recursion is bounded, because the JSON parser limits nesting.
    fn input_part(&mut self, schema: &Value, at: &str) {
        let is_null_union = (schema["type"].is_array() && has_type(schema, "null"))
            || UNIONS
                .iter()
                .filter_map(|it| schema[it].as_array())
                .flatten()
                .any(|it| it["type"] == "null");
        if is_null_union {
            self.error(format!(
                "some clients reject the union with null at {at}; take null out, and leave the argument out of `required`"
            ));
        }
        if has_type(schema, "array") && schema.get("items").is_none() {
            self.error(format!(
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

    fn error(&mut self, text: impl fmt::Display) {
        self.add(Severity::Error, text);
    }

    fn warning(&mut self, text: impl fmt::Display) {
        self.add(Severity::Warning, text);
    }

    fn add(&mut self, severity: Severity, text: impl fmt::Display) {
        let text = format!("tool `{}`: {text}", self.tool);
        self.findings.push(Finding { severity, text });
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

    fn lint(name: &str, schema: Value) -> Vec<String> {
        let definition = json!({"description": "Does it.", "inputSchema": schema});
        ToolLinter::run(name, &definition)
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
