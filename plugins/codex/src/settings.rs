//! The `[plugins.codex]` table.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use bx_history::Limits;
use bx_plugin::{Result, bail};
use serde::Deserialize;

use crate::lint_code::Linters;
use crate::semantic::{Seconds, Setting};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The encoding of files that have no BOM.
    pub encoding: Option<String>,
    /// Folders outside the work dir that the reading tools may also see.
    pub read_only_dirs: Vec<std::path::PathBuf>,
    /// Whether changes are kept for `undo`, as they are by default.
    undo: Option<bool>,
    undo_max_bytes: Option<NonZeroU64>,
    undo_max_days: Option<NonZeroU32>,
    pub linters: Linters,
    pub language_servers: Setting,
    pub language_server_timeout: Option<Seconds>,
    pub language_server_edit_timeout: Option<Seconds>,
    pub language_server_idle_timeout: Option<Seconds>,
}

impl Settings {
    pub fn keeps_undo(&self) -> bool {
        self.undo != Some(false)
    }

    pub fn check_undo(&self) -> Result<()> {
        if !self.keeps_undo() {
            bail!("undo and checkpoints are turned off by the setting `undo`");
        }
        Ok(())
    }

    pub fn undo_limits(&self) -> Limits {
        let days = self.undo_max_days.map_or(14, NonZeroU32::get);
        Limits {
            max_bytes: self.undo_max_bytes.map_or(2 << 30, NonZeroU64::get),
            max_age: Duration::from_secs(24 * 60 * 60) * days,
        }
    }
}
