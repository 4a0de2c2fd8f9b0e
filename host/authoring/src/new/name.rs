use std::fmt;

use anyhow::{Result, ensure};

const MAX_LENGTH: usize = 64;
/// The crates that come with Rust, whose names cargo warns against.
const BUILT_IN: [&str; 5] = ["alloc", "core", "proc_macro", "std", "test"];

/// A name that suits a folder, a crate, a Python module and a table in `bx-mcp.toml`.
#[derive(Debug)]
pub struct PluginName(String);

impl PluginName {
    pub fn parse(text: &str, bundled_plugins: &[&str]) -> Result<Self> {
        let shown = text.escape_debug();
        ensure!(
            !text.contains('/'),
            "`{shown}` is a path; go to the folder that is to hold the plugin, and give only its name"
        );
        let is_allowed =
            |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "_-".contains(it);
        ensure!(
            text.starts_with(|it: char| it.is_ascii_lowercase())
                && text.chars().all(is_allowed)
                && text.len() <= MAX_LENGTH,
            "`{shown}` cannot name a plugin: begin with a-z, and use up to {MAX_LENGTH} of a-z, 0-9, \
             `_` and `-`, as in `my_tools`"
        );
        let name = Self(text.to_owned());
        ensure!(
            !bundled_plugins.contains(&text),
            "`{text}` is a bundled plugin, whose settings and data yours would share; try `my_{text}`"
        );
        ensure!(
            !BUILT_IN.contains(&name.identifier().as_str()),
            "`{text}` is the name of a library that comes with Rust; try `my_{text}`"
        );
        Ok(name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name of the library or module, which can have no hyphen.
    pub fn identifier(&self) -> String {
        self.0.replace('-', "_")
    }
}

impl fmt::Display for PluginName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
