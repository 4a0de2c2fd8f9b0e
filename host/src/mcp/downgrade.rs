//! Turns content into what an older revision can carry.

use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};

/// Takes the result of a tool or of a prompt.
pub fn for_revision(result: &mut Value, revision: &ProtocolVersion) {
    if *revision >= ProtocolVersion::V_2025_06_18 {
        return;
    }
    let blocks = result
        .get_mut("content")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    blocks.for_each(|block| downgrade(block, revision));
    let messages = result
        .get_mut("messages")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    messages
        .filter_map(|message| message.get_mut("content"))
        .for_each(|block| downgrade(block, revision));
}

fn downgrade(block: &mut Value, revision: &ProtocolVersion) {
    let text_of = |key: &str| block[key].as_str().unwrap_or_default();
    *block = match text_of("type") {
        "resource_link" => {
            json!({"type": "text", "text": format!("[{}]({})", text_of("name"), text_of("uri"))})
        }
        "audio" if *revision < ProtocolVersion::V_2025_03_26 => json!({
            "type": "resource",
            "resource": {"uri": "bx-mcp://audio", "mimeType": block["mimeType"], "blob": block["data"]},
        }),
        _ => return,
    };
}
