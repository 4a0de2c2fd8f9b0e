//! How aliases are written into the manifest. The host's tests cover how they are applied.

use bx_plugin::{Alias, Plugin, Result, json, test_plugin, tool};

/// Echoes a text.
#[tool(aliases = [Alias::of("text", ["input", "content"])])]
fn echo(text: String) -> String {
    text
}

fn setup(plugin: &mut Plugin) -> Result<()> {
    plugin.aliases([
        Alias::ignored(["verbose"]).when(false),
        Alias::refused(["timeout"], "use `timeout_ms`").only_in(["echo"]),
        Alias::of("timeout_ms", ["timeout"]).when_at_least(1000),
        Alias::of("mode", ["quick"]).when(true).becomes("fast"),
        Alias::of("path", ["paths"]).single_item(),
        Alias::of("limit", ["end_line"]).range_from("offset"),
    ]);
    Ok(())
}

bx_plugin::export!(echo; setup);

#[test]
fn a_tools_aliases_come_first_and_stay_out_of_its_definition() {
    let manifest = test_plugin!().manifest().unwrap();
    assert_eq!(
        manifest["argument_aliases"],
        json!([
            {"names": ["input", "content"], "to": "text", "tools": ["echo"]},
            {"names": ["verbose"], "ignore": true, "when": false},
            {"names": ["timeout"], "hint": "use `timeout_ms`", "tools": ["echo"]},
            {"names": ["timeout"], "to": "timeout_ms", "minimum": 1000},
            {"names": ["quick"], "to": "mode", "when": true, "value": "fast"},
            {"names": ["paths"], "to": "path", "single_item": true},
            {"names": ["end_line"], "to": "limit", "range_from": "offset"},
        ])
    );
    assert!(!manifest["tools"].to_string().contains("content"));
}
