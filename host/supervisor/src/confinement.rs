//! The limits that hold for a plugin: the user's, and the needs that its manifest declares.

use std::fmt;
use std::sync::LazyLock;

use bx_os::sandbox::{self, Unenforced};
use serde_json::Value;

use crate::{Limits, Place, Settings};

/// The limits of a plugin, and the parts of them that the kernel could not enforce.
#[derive(Clone, Default)]
pub struct Confinement {
    pub(crate) limits: Limits,
    pub(crate) unenforced: Unenforced,
}

pub fn declared_needs(manifest: &Value) -> Result<Option<Limits>, String> {
    let needs = manifest.get("needs").map(serde_path_to_error::deserialize);
    (needs.transpose()).map_err(|error| format!("its manifest's `needs` is invalid: {error}"))
}

impl Confinement {
    /// What will hold once the plugin starts. It is `None` if this kernel may not enforce all of it.
    pub(crate) fn predict(settings: &Settings, plugin: &str, manifest: &Value) -> Option<Self> {
        static IS_SUPPORTED: LazyLock<bool> = LazyLock::new(sandbox::is_fully_supported);
        let mut confinement = Self::default();
        let needs = declared_needs(manifest).ok()?.unwrap_or_default();
        confinement.add(&settings.limits_of(plugin), Unenforced::default());
        confinement.add(&needs, Unenforced::default());
        let Limits { writes, network } = &confinement.limits;
        (writes.is_none() && network.is_none() || *IS_SUPPORTED).then_some(confinement)
    }

    /// Policies stack in the kernel, so an action must be allowed by all of them.
    pub(crate) fn add(&mut self, limits: &Limits, unenforced: Unenforced) {
        match (&mut self.limits.writes, &limits.writes) {
            (Some(allowed), Some(also)) => allowed.retain(|place| also.contains(place)),
            (allowed @ None, also) => allowed.clone_from(also),
            (Some(_), None) => {}
        }
        if limits.network == Some(false) {
            self.limits.network = Some(false);
        }
        self.unenforced.writes |= unenforced.writes;
        self.unenforced.network |= unenforced.network;
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |place: &Place| match place {
            Place::WorkDir => "the work dir",
            Place::DataDir => "its data folder",
        };
        let mut parts = Vec::new();
        let mut add = |limit: &str, is_unenforced: bool| match is_unenforced {
            true => parts.push(format!("{limit} (NOT enforced by this kernel)")),
            false => parts.push(limit.to_owned()),
        };
        match self.limits.writes.as_deref() {
            Some([]) => add("no writes", self.unenforced.writes),
            Some(places) => {
                let places = Vec::from_iter(places.iter().map(name)).join(" and ");
                add(&format!("writes only in {places}"), self.unenforced.writes);
            }
            None => {}
        }
        if self.limits.network == Some(false) {
            add("no network (TCP)", self.unenforced.network);
        }
        if parts.is_empty() {
            return formatter.write_str("unconfined");
        }
        formatter.write_str(&parts.join("; "))
    }
}
