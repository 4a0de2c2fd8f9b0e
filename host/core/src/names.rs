//! Serves a tool or a prompt under another name than the one that its plugin knows.

use serde_json::Value;

pub(crate) const MAX_TOOL_NAME: usize = 128;
/// The key of a definition that holds the plugin's own name for it. Clients do not see it.
pub(crate) const ORIGINAL_NAME: &str = "original_name";

pub(crate) fn is_allowed_in_tool_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

/// The nearest name that a tool may have.
pub fn valid_tool_name(name: &str) -> String {
    let replace = |it| if is_allowed_in_tool_name(it) { it } else { '_' };
    name.chars().map(replace).take(MAX_TOOL_NAME).collect()
}

/// Renames a definition in a manifest. Its plugin is still called with the name that it had first.
pub fn rename(definition: &mut Value, name: impl Into<String>) {
    if let Some(fields) = definition.as_object_mut()
        && let Some(original) = fields.insert("name".into(), name.into().into())
    {
        fields.entry(ORIGINAL_NAME).or_insert(original);
    }
}
