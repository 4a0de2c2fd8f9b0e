//! Works out a worker's policy from the user's limits and the plugin's needs.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::config::{Config, Limits, Place};
use crate::worker::confine::{self, Gaps, Policy};

/// What holds for a plugin, and what the kernel could not enforce of it.
#[derive(Clone, Default)]
pub struct Confinement {
    limits: Limits,
    pub gaps: Gaps,
}

/// The limits that apply before any of the plugin's code runs.
pub fn configured(config: &Config, plugin: &str) -> Limits {
    let mut limits = config.limits.get(plugin).cloned().unwrap_or_default();
    if config.read_only {
        limits.writes = Some(Vec::new());
    }
    limits
}

pub fn policy(limits: &Limits, config: &Config, plugin: &str) -> Policy {
    let folder = |place: &Place| match place {
        Place::WorkDir => config.work_dir.clone(),
        Place::DataDir => config.data_dir_of(plugin),
    };
    Policy {
        writable: limits
            .writes
            .as_ref()
            .map(|places| places.iter().map(folder).collect()),
        deny_tcp: limits.network == Some(false),
        required: config.require_confinement,
    }
}

impl Confinement {
    /// What will hold for a plugin that has not started. `None` on a kernel where only trying can tell.
    pub fn foreseen(config: &Config, plugin: &str, manifest: &Value) -> Option<Self> {
        let mut confinement = Self {
            limits: configured(config, plugin),
            gaps: Gaps::default(),
        };
        if let Some(needs) = manifest.get("needs") {
            confinement.add(&Limits::deserialize(needs).ok()?, Gaps::default());
        }
        confine::is_fully_supported().then_some(confinement)
    }

    /// Empty where writes are not limited.
    pub fn writable_folders(&self, config: &Config, plugin: &str) -> Vec<PathBuf> {
        policy(&self.limits, config, plugin)
            .writable
            .unwrap_or_default()
    }

    /// Policies stack in the kernel: what is allowed is what each of them allows.
    pub fn add(&mut self, limits: &Limits, gaps: Gaps) {
        match (&mut self.limits.writes, &limits.writes) {
            (Some(allowed), Some(also)) => allowed.retain(|place| also.contains(place)),
            (allowed @ None, also) => allowed.clone_from(also),
            (Some(_), None) => {}
        }
        if limits.network == Some(false) {
            self.limits.network = Some(false);
        }
        self.gaps.writes |= gaps.writes;
        self.gaps.network |= gaps.network;
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |place: &Place| match place {
            Place::WorkDir => "the work dir",
            Place::DataDir => "its data folder",
        };
        let writes = self.limits.writes.as_deref().map(|places| match places {
            [] => "no writes".to_owned(),
            _ => format!(
                "writes only in {}",
                places.iter().map(name).collect::<Vec<_>>().join(" and ")
            ),
        });
        let network = (self.limits.network == Some(false)).then(|| "no network (TCP)".to_owned());
        let parts = [(writes, self.gaps.writes), (network, self.gaps.network)].into_iter();
        let parts: Vec<_> = parts
            .filter_map(|(limit, is_gap)| {
                Some(
                    limit?
                        + if is_gap {
                            " (NOT enforced by this kernel)"
                        } else {
                            ""
                        },
                )
            })
            .collect();
        formatter.write_str(&if parts.is_empty() {
            "unconfined".to_owned()
        } else {
            parts.join("; ")
        })
    }
}
