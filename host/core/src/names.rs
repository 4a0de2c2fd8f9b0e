//! Serves a tool or a prompt under another name than the one that its plugin knows.

use serde_json::Value;

pub(crate) const MAX_TOOL_NAME: usize = 128;
/// The key of a definition that holds the plugin's own name for it. Clients do not see it.
pub const ORIGINAL_NAME: &str = "original_name";

pub(crate) fn is_allowed_in_tool_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

/// The nearest name that a tool may have. One that had to change ends in a hash of the original, so
/// that it differs from every other, whichever other tools there are.
pub fn valid_tool_name(name: &str) -> String {
    if name.len() <= MAX_TOOL_NAME && name.chars().all(is_allowed_in_tool_name) {
        return name.to_owned();
    }
    let parts = name.split(|it| !is_allowed_in_tool_name(it));
    let kept = Vec::from_iter(parts.filter(|it| !it.is_empty())).join("_");
    let stem = match kept.trim_matches('_') {
        "" => "tool",
        stem => stem,
    };
    // This is FNV-1a. The standard library's hash may change with the compiler, and a name must not.
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let suffix = format!("_{:08x}", name.bytes().fold(0x811c_9dc5, mix));
    stem[..stem.len().min(MAX_TOOL_NAME - suffix.len())].to_owned() + &suffix
}

/// Renames a definition in a manifest. Its plugin is still called with the name that it had first.
pub fn rename(definition: &mut Value, name: impl Into<String>) {
    if let Some(fields) = definition.as_object_mut()
        && let Some(original) = fields.insert("name".into(), name.into().into())
    {
        fields.entry(ORIGINAL_NAME).or_insert(original);
    }
}
