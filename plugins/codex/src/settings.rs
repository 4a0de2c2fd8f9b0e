//! The `[plugins.codex]` table.

use serde::Deserialize;

use crate::lint_code::Linters;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The encoding of files that have no BOM.
    pub encoding: Option<String>,
    pub linters: Linters,
}
