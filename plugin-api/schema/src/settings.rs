//! The settings that a plugin declares under `settings_schema` in its manifest.

use std::fmt;

use jsonschema::error::ValidationErrorKind;
use serde_json::{Map, Value};

use crate::Schema;
use crate::explain::{Subject, explain};
use crate::validate::errors;

/// It is displayed as a line for each setting.
pub struct SettingsSchema(Schema);

/// All that is wrong with a plugin's settings. It quotes no value, since any may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SettingsFaults {
    message: String,
    /// Whether required settings are absent, and nothing else is wrong.
    pub are_all_absent: bool,
}

impl SettingsSchema {
    /// Reads a manifest, or the error that a plugin sent in its place. `Err` is the plugin's fault.
    pub fn of(manifest: &Value) -> Result<Option<Self>, String> {
        let Some(json) = manifest.get("settings_schema") else {
            return Ok(None);
        };
        if json["type"] != "object" {
            return Err(r#"its settings_schema must have "type": "object" at the root"#.into());
        }
        let schema = Schema::new(json.clone());
        let compiled = schema.compile();
        compiled.map_err(|cause| format!("its settings_schema is not a valid schema: {cause}"))?;
        Ok(Some(Self(schema)))
    }

    pub fn check(&self, settings: &Map<String, Value>) -> Result<(), SettingsFaults> {
        let settings = Value::from(settings.clone());
        // The schema was compiled when it was read, so this does not fail.
        let errors = self.0.compile().map(|it| errors(it, &settings));
        let errors = errors.unwrap_or_default();
        if errors.is_empty() {
            return Ok(());
        }
        let faults = explain(Vec::new(), &errors, &self.0.json, Subject::Settings);
        let mut message = format!("its settings are not valid:\n{faults}");
        let declared = self.to_string();
        if !declared.is_empty() {
            message.push_str("\nIt has these settings:");
            message.extend(declared.lines().map(|line| format!("\n  {line}")));
        }
        let mut kinds = errors.iter().map(|error| error.kind());
        Err(SettingsFaults {
            message,
            are_all_absent: kinds.all(|it| matches!(it, ValidationErrorKind::Required { .. })),
        })
    }
}

impl fmt::Display for SettingsSchema {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_settings(formatter, "", &self.0.json)
    }
}

/// The settings in a nested table follow it, with dotted names. The JSON parser has limited the depth.
fn write_settings(output: &mut fmt::Formatter<'_>, prefix: &str, table: &Value) -> fmt::Result {
    for (name, setting) in table["properties"].as_object().into_iter().flatten() {
        let mut required = table["required"].as_array().into_iter().flatten();
        let kind = match (&setting["enum"], &setting["type"]) {
            (options @ Value::Array(_), _) => Some(format!("one of {options}")),
            (_, kind) => kind.as_str().map(String::from),
        };
        let presence = match setting.get("default") {
            _ if required.any(|it| it == name) => "required".to_owned(),
            Some(default) => format!("default {default}"),
            None => "optional".to_owned(),
        };
        let traits = Vec::from_iter(kind.into_iter().chain([presence])).join(", ");
        write!(output, "{prefix}{name} ({traits})")?;
        if let Some(description) = setting["description"].as_str() {
            write!(
                output,
                ": {}",
                Vec::from_iter(description.split_whitespace()).join(" ")
            )?;
        }
        writeln!(output)?;
        write_settings(output, &format!("{prefix}{name}."), setting)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(settings: Value) -> Result<(), SettingsFaults> {
        let manifest = json!({"settings_schema": {
            "type": "object",
            "properties": {
                "token": {"type": "string", "description": "An API\ntoken."},
                "port": {"type": "integer", "default": 443},
                "log": {"type": "object", "properties": {"level": {"enum": ["on", "off"]}}},
                "pin": {"type": "string", "maxLength": 4},
            },
            "required": ["token"],
            "additionalProperties": false,
        }});
        let schema = SettingsSchema::of(&manifest).unwrap().unwrap();
        schema.check(settings.as_object().unwrap())
    }

    #[test]
    fn every_fault_is_named_and_no_value_is_quoted() {
        let settings =
            json!({"tokn": "hush", "port": "hush", "log": {"level": "hush"}, "pin": "hush!"});
        let faults = check(settings).unwrap_err();
        for part in [
            "- `token` is required (string)\n",
            "- `tokn` is unknown; did you mean `token`?\n",
            "- `port`: expected integer, got a string\n",
            "- `log.level`: expected one of [\"on\",\"off\"], got a string\n",
            "- `pin`: the value is longer than 4 characters\n",
            "\n  token (string, required): An API token.\n  port (integer, default 443)\n",
            "\n  log.level (one of [\"on\",\"off\"], optional)\n",
        ] {
            assert!(faults.message.contains(part), "{part}\n{faults}");
        }
        assert!(!faults.message.contains("hush") && !faults.are_all_absent);
    }

    #[test]
    fn absent_settings_are_told_from_wrong_ones() {
        assert!(check(json!({"port": 1})).unwrap_err().are_all_absent);
        check(json!({"token": "a"})).unwrap();
    }

    #[test]
    fn a_bad_schema_is_the_plugins_fault() {
        assert!(SettingsSchema::of(&json!({"tools": []})).unwrap().is_none());
        for schema in [json!(5), json!({"type": "object", "required": 1})] {
            let outcome = SettingsSchema::of(&json!({"settings_schema": schema}));
            assert!(outcome.err().unwrap().starts_with("its settings_schema"));
        }
    }
}
