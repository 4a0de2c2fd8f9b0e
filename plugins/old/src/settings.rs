use std::num::NonZeroU16;
use std::path::PathBuf;

use serde::Deserialize;

use crate::fetch::{AllowedHost, ProxySetting};

/// The `[plugins.old]` table.
#[derive(Deserialize)]
#[serde(default)]
pub struct Settings {
    pub allow_hosts: Vec<AllowedHost>,
    pub fetch_timeout_seconds: NonZeroU16,
    pub proxy: ProxySetting,
    /// The user's own skills, which apply in every project.
    pub skill_dirs: Vec<PathBuf>,
    pub archive_max_bytes: u64,
    pub archive_max_entries: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow_hosts: Vec::new(),
            fetch_timeout_seconds: const { NonZeroU16::new(30).unwrap() },
            proxy: ProxySetting::Off,
            skill_dirs: vec!["~/.agents/skills".into(), "~/.claude/skills".into()],
            archive_max_bytes: 1 << 30,
            archive_max_entries: 50_000,
        }
    }
}
