//! How each plugin is doing, worked out from the registry of calls.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use crate::admission::MAX_CALLS_PER_SESSION;
use crate::report::Report;
use crate::{Kind, Session};

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Health {
    pub running: usize,
    pub waiting: usize,
    /// The age of the plugin's oldest call.
    pub oldest_seconds: u64,
    /// What is wrong, if the plugin is sick.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Session {
    /// The number that identifies the plugin which serves an item, across its reloads.
    pub fn plugin_number(&self, kind: Kind, key: &str) -> Option<u64> {
        Some(self.find(kind, key).ok()?.0.plugin.id.number())
    }

    /// The health of each plugin that the caller may use, by name. It counts every caller's calls.
    pub fn health(&self) -> BTreeMap<String, Health> {
        let mut report = BTreeMap::new();
        for plugin in self.plugins() {
            let health: &mut Health = report.entry(plugin.name.clone()).or_default();
            for call in self.dispatcher.registry.calls_of(&plugin.id, usize::MAX) {
                if call.is_running.load(Relaxed) {
                    health.running += 1;
                } else {
                    health.waiting += 1;
                }
                health.oldest_seconds = health.oldest_seconds.max(call.started.elapsed().as_secs());
            }
            if health.running >= MAX_CALLS_PER_SESSION {
                health.problem = Some(format!("{} of its calls have not ended", health.running));
            } else if let Some(cause) = &*plugin.id.last_failure() {
                // The cause may quote the plugin, and the plugin a caller.
                let is_private = |it: &Report| {
                    it.name == plugin.name && !it.activity.is_exclusive_to(&self.caller)
                };
                health.problem = Some(match self.catalog().reports.iter().any(is_private) {
                    true => "its last call failed; the server's log says why".to_owned(),
                    false => format!("its last call failed: {cause}"),
                });
            }
        }
        report
    }
}
