//! What a plugin may do, in the words of `[limits.NAME]` and of a manifest's `needs`.

use serde::Deserialize;

use crate::Settings;

/// What a plugin may do, as the user or its own manifest says. An absent key sets no limit.
#[derive(Clone, Debug, Default, Deserialize, Hash)]
pub struct Limits {
    pub writes: Option<Vec<Place>>,
    pub network: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Hash)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    WorkDir,
    DataDir,
}

impl Settings {
    /// The user's limits, which apply before any of the plugin's code runs.
    pub(crate) fn limits_of(&self, plugin: &str) -> Limits {
        let mut limits = self.limits.get(plugin).cloned().unwrap_or_default();
        if self.tool_filter.read_only {
            limits.writes = Some(Vec::new());
        }
        limits
    }
}
