//! How each plugin is doing, worked out from the registry of calls.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use crate::admission::MAX_CALLS_PER_SESSION;
use crate::{Request, Session};

/// A plugin with this many calls waiting or running is backed up.
const BACKED_UP: usize = 16;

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
    /// Whether the plugin that would run `request` already has many calls that have not ended.
    pub fn is_backed_up(&self, request: &Request) -> bool {
        let registry = &self.dispatcher.registry;
        let found = self.find(request.kind, &request.key);
        found.is_ok_and(|(it, _)| registry.calls_of(&it.plugin.id, BACKED_UP).len() == BACKED_UP)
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
                health.problem = Some(format!("its last call failed: {cause}"));
            }
        }
        report
    }
}
