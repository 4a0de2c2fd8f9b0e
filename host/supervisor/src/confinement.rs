//! Says in words which limits hold for a plugin: the user's, and the needs that its manifest declares.

use std::fmt;

use bx_os::sandbox::{Limit, Unenforced};
use bx_proxy::HostPattern;
use serde_json::Value;

use crate::limits::VariablePattern;
use crate::{Limits, Place, Settings};

/// The limits of a plugin, and the parts of them that the kernel could not enforce.
#[derive(Clone, Default)]
pub struct Confinement {
    limits: Box<Limits>,
    pub(crate) unenforced: Unenforced,
}

pub fn declared_needs(manifest: &Value) -> Result<Option<Limits>, String> {
    let invalid = |cause: &dyn fmt::Display| format!("its manifest's `needs` is invalid: {cause}");
    let Some(needs) = manifest.get("needs") else {
        return Ok(None);
    };
    let needs: Limits = serde_path_to_error::deserialize(needs).map_err(|it| invalid(&it))?;
    match needs.contradiction() {
        Some(cause) => Err(invalid(&cause)),
        None => Ok(Some(needs.spelled_out())),
    }
}

impl Confinement {
    /// What `limits` alone would allow.
    pub fn of(settings: &Settings, plugin: &str, limits: &Limits) -> Self {
        let mut confinement = Self::default();
        confinement.add(settings, plugin, limits);
        confinement.unenforced = limits.unenforceable();
        confinement
    }

    /// Whether the kernel enforces all of it.
    pub fn is_enforced(&self) -> bool {
        !self.unenforced.any()
    }

    /// What will hold once the plugin starts. It is `None` if a start may be refused, or warn.
    pub(crate) fn predict(settings: &Settings, plugin: &str, manifest: &Value) -> Option<Self> {
        let mut confinement = Self::default();
        confinement.add(settings, plugin, &settings.limits_of(plugin));
        if let Some(needs) = declared_needs(manifest).ok()? {
            confinement.add(settings, plugin, &needs);
        }
        let limits = &confinement.limits;
        (limits.contradiction().is_none() && !limits.unenforceable().any()).then_some(confinement)
    }

    /// Policies stack in the kernel, so an action must be allowed by all of them.
    pub(crate) fn add(&mut self, settings: &Settings, plugin: &str, added: &Limits) {
        let covers = |outer: &Place, inner: &Place| {
            let [outer, inner] = [outer, inner].map(|it| it.path(settings, plugin));
            outer
                .zip(inner)
                .is_some_and(|(outer, inner)| inner.starts_with(outer))
        };
        // What may be written may be read.
        let readable = (added.reads.clone()).map(|mut reads| {
            let writes = added.writes.iter().flatten();
            reads.extend(Vec::from_iter(
                writes.filter(|it| !reads.contains(it)).cloned(),
            ));
            reads
        });
        let limits = &mut self.limits;
        limits.sandbox |= added.sandbox;
        intersect(&mut limits.reads, &readable, covers);
        intersect(&mut limits.writes, &added.writes, covers);
        intersect(&mut limits.hosts, &added.hosts, covers_host);
        intersect(
            &mut limits.env,
            &added.env,
            |outer: &VariablePattern, inner| outer.matches(&inner.0),
        );
        limits.memory = limits.memory.into_iter().chain(added.memory).min();
        if added.network == Some(false) {
            limits.network = Some(false);
        }
    }
}

fn intersect<T: Clone + PartialEq>(
    allowed: &mut Option<Vec<T>>,
    also: &Option<Vec<T>>,
    covers: impl Fn(&T, &T) -> bool,
) {
    let (Some(first), Some(second)) = (allowed.as_ref(), also) else {
        *allowed = allowed.take().or_else(|| also.clone());
        return;
    };
    let mut both = Vec::new();
    for (list, other) in [(first, second), (second, first)] {
        for entry in list {
            let is_in = |list: &[T]| list.iter().any(|it| covers(it, entry));
            if is_in(other) && !is_in(&both) {
                both.push(entry.clone());
            }
        }
    }
    *allowed = Some(both);
}

/// No connection depends on this. The proxy checks each host against both lists.
pub fn covers_host(outer: &HostPattern, inner: &HostPattern) -> bool {
    let (outer, inner) = (outer.to_string(), inner.to_string());
    let without_port = inner.rsplit_once(':').map_or(&*inner, |it| it.0);
    let outer = VariablePattern(outer);
    outer.matches(&inner) || outer.matches(without_port)
}

fn listed(names: impl Iterator<Item = impl ToString>) -> String {
    let names = Vec::from_iter(names.map(|it| it.to_string()));
    match &names[..] {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

fn name_of(place: &Place) -> &str {
    match place {
        Place::WorkDir => "the work dir",
        Place::DataDir => "its data folder",
        Place::Path(path) => path,
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (limits, mut parts) = (&self.limits, Vec::new());
        let mut add = |text: &str, limit| match self.unenforced.0.contains(&limit) {
            true => parts.push(format!("{text} (NOT enforced by this kernel)")),
            false => parts.push(text.to_owned()),
        };
        if limits.sandbox {
            add("sandbox", Limit::Isolation);
        }
        if let Some(places) = &limits.reads {
            let names = ["its program", "the system"]
                .into_iter()
                .chain(places.iter().map(name_of));
            add(&format!("reads only {}", listed(names)), Limit::Reads);
        }
        match limits.writes.as_deref() {
            Some([]) => add("no writes", Limit::Writes),
            Some(places) => {
                let places = listed(places.iter().map(name_of));
                add(&format!("writes only in {places}"), Limit::Writes);
            }
            None => {}
        }
        match (limits.hosts.as_deref(), limits.network == Some(false)) {
            (Some([]), _) => add("no network", Limit::Isolation),
            (_, true) if limits.sandbox || limits.hosts.is_some() => {
                add("no network", Limit::Isolation)
            }
            (_, true) => add("no network (TCP)", Limit::Tcp),
            (Some(hosts), _) => add(
                &format!("reaches only {}", listed(hosts.iter())),
                Limit::Isolation,
            ),
            (None, false) => {}
        }
        if let Some(names) = &limits.env {
            let names = ["PATH", "HOME"]
                .into_iter()
                .chain(names.iter().map(|it| &*it.0));
            add(&format!("no variables but {}", listed(names)), Limit::Env);
        }
        if let Some(size) = limits.memory {
            add(&format!("at most {size} of memory"), Limit::Memory);
        }
        if parts.is_empty() {
            return formatter.write_str("unconfined");
        }
        formatter.write_str(&parts.join("; "))
    }
}
