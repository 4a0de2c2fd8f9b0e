//! The `[plugins.codex]` table.

use serde::Deserialize;

use crate::lint_code::Linters;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The encoding of files that have no BOM.
    pub encoding: Option<String>,
    /// Folders outside the work dir that the reading tools may also see.
    pub read_only_dirs: Vec<std::path::PathBuf>,
    pub linters: Linters,
}
