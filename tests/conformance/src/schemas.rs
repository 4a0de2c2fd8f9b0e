//! Tools whose schemas have keywords that a server must pass on or act on.

use bx_plugin::serde_json::Value;
use bx_plugin::{Context, Plugin, Tool, json};

pub fn add_to(plugin: &mut Plugin) {
    let text = json!({"type": "string"});
    let contact = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": {"$anchor": "addressDef", "type": "object", "properties": {"street": text, "city": text}},
        },
        "properties": {
            "name": text,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": text,
            "email": text,
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    });
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let routed = json!({"type": "object", "properties": {"region": region}});
    for (name, schema) in [
        ("json_schema_2020_12_tool", contact),
        ("test_custom_header", routed),
    ] {
        let echo = |arguments: Value, _: &Context| Ok(arguments.to_string());
        let tool = Tool::new(name, "Returns its arguments.", echo);
        plugin.add_tool(tool.input_schema(schema).read_only());
    }
}
