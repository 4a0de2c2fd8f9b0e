//! Runs the host's checks of settings and arguments, against the plugin's manifest.

use std::sync::Arc;

use bx_schema::{Alias, Schema, SettingsSchema};
use serde::Deserialize;
use serde_json::Value;

pub fn settings(manifest: &Value, settings: &Value) -> Result<(), String> {
    match (SettingsSchema::of(manifest)?, settings) {
        (Some(schema), Value::Object(table)) => schema.check(table).map_err(|it| it.to_string()),
        _ => Ok(()),
    }
}

/// Returns the request with the arguments that the host would pass on.
pub fn request(manifest: &Value, request: &Value) -> Result<Value, String> {
    let name = request["name"].as_str().unwrap_or_default();
    let find = |list: &str| {
        manifest[list]
            .as_array()?
            .iter()
            .find(|it| it["name"] == name)
    };
    let schema = match (request["method"].as_str(), find("tools"), find("prompts")) {
        (Some("tools/call"), Some(tool), _) => {
            Schema::new(tool["inputSchema"].clone()).with_aliases(aliases_of(name, manifest)?)
        }
        (Some("prompts/get"), _, Some(prompt)) => Schema::of_prompt(prompt, false),
        _ => return Ok(request.clone()),
    };
    let mut checked = request.clone();
    checked["arguments"] = schema.repaired(name, &request["arguments"])?;
    Ok(checked)
}

fn aliases_of(tool: &str, manifest: &Value) -> Result<Vec<Arc<Alias>>, String> {
    let aliases = Option::<Vec<Arc<Alias>>>::deserialize(&manifest["argument_aliases"]);
    let aliases = aliases.map_err(|error| format!("its manifest is invalid: {error}"))?;
    Ok(aliases
        .into_iter()
        .flatten()
        .filter(|it| it.applies_to(tool))
        .collect())
}
