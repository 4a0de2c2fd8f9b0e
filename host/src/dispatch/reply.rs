//! Checks a plugin's result before any client sees it.

use serde_json::{Value, json};

use crate::catalog::{Item, Kind};

pub fn tool_error(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

pub fn is_input_required(result: &Value) -> bool {
    result["resultType"] == "input_required"
}

pub fn check(mut result: Value, item: &Item) -> Result<Value, String> {
    if is_input_required(&result) {
        return Ok(result);
    }
    if item.kind == Kind::Tool {
        // For the clients that read only the text.
        if let Some(structured) = result.get("structuredContent").filter(|it| !it.is_null())
            && result["content"]
                .as_array()
                .map_or(result["content"].is_null(), Vec::is_empty)
        {
            result["content"] = json!([{"type": "text", "text": structured.to_string()}]);
        }
        check_content(&result["content"])?;
    }
    if let Some(schema) = item.output.as_ref().filter(|_| result["isError"] != true) {
        let structured = result
            .get("structuredContent")
            .ok_or("it has an outputSchema, and sent no structuredContent")?;
        schema
            .check(structured)
            .map_err(|faults| format!("its result does not fit its outputSchema:\n{faults}"))?;
    }
    Ok(result)
}

fn check_content(content: &Value) -> Result<(), String> {
    for block in content
        .as_array()
        .ok_or("its result has no `content` list")?
    {
        let is_whole = match block["type"].as_str() {
            Some("text") => block["text"].is_string(),
            Some("image" | "audio") => block["data"].is_string() && block["mimeType"].is_string(),
            Some("resource") => block["resource"]["uri"].is_string(),
            Some("resource_link") => block["uri"].is_string() && block["name"].is_string(),
            _ => false,
        };
        if !is_whole {
            return Err(format!(
                "its result has a malformed content block (of type {})",
                block["type"]
            ));
        }
    }
    Ok(())
}
