use std::num::NonZeroU16;

use serde::Deserialize;

use crate::fetch::AllowedHost;

/// The `[plugins.old]` table.
#[derive(Deserialize)]
#[serde(default)]
pub struct Settings {
    pub allow_hosts: Vec<AllowedHost>,
    pub fetch_timeout_seconds: NonZeroU16,
    pub archive_max_bytes: u64,
    pub archive_max_entries: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow_hosts: Vec::new(),
            fetch_timeout_seconds: const { NonZeroU16::new(30).unwrap() },
            archive_max_bytes: 1 << 30,
            archive_max_entries: 50_000,
        }
    }
}
