//! A tool whose schema and content are written as JSON, and not derived.

use bx_plugin::{Content, Context, Plugin, Result, Tool, json, test_plugin};
use serde_json::Value;

fn schema() -> Value {
    json!({"type": "object", "properties": {"type": {"const": "text"}}})
}

fn setup(plugin: &mut Plugin) -> Result<()> {
    let echo = |block: Value, _: &Context| Ok(Content::from_json(block));
    plugin.add_tool(Tool::new("echo", "Echoes a block.", echo).input_schema(schema()));
    Ok(())
}

bx_plugin::export!(; setup);

#[test]
fn both_arrive_as_they_were_written() {
    let plugin = test_plugin!();
    assert_eq!(
        plugin.manifest().unwrap()["tools"][0]["inputSchema"],
        schema()
    );
    let block = json!({"type": "text", "text": "a", "annotations": {"priority": 0.5}});
    assert_eq!(
        plugin.call("echo", block.clone()).json()["content"],
        json!([block])
    );
}
