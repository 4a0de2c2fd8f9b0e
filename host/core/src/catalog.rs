//! What the plugins offer at one moment. A catalog never changes: a reload publishes a new one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use crate::admission::MAX_CALLS_PER_PLUGIN;
use crate::{Backend, Item, Kind, Manifest};

/// One version of a plugin, loaded and valid.
#[derive(Clone)]
pub struct Plugin {
    pub id: PluginId,
    pub name: String,
    /// `None` for a plugin that is served under every type.
    pub set: Option<String>,
    /// Where it came from, for people to read.
    pub origin: String,
    pub manifest: Arc<Manifest>,
    pub backend: Arc<dyn Backend>,
}

/// Identifies a plugin from version to version, and holds the state that a reload keeps. The
/// default is a new identity, equal only to its clones.
#[derive(Clone)]
pub struct PluginId(Arc<PluginState>);

struct PluginState {
    number: u64,
    running: Semaphore,
    last_failure: Mutex<Option<String>>,
}

impl Default for PluginId {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(PluginState {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            running: Semaphore::new(MAX_CALLS_PER_PLUGIN),
            last_failure: Mutex::default(),
        }))
    }
}

impl PartialEq for PluginId {
    fn eq(&self, other: &Self) -> bool {
        self.number() == other.number()
    }
}

impl PluginId {
    pub(crate) fn number(&self) -> u64 {
        self.0.number
    }

    pub(crate) fn running(&self) -> &Semaphore {
        &self.0.running
    }

    /// Why the plugin's latest call got no result, if it got none.
    pub(crate) fn last_failure(&self) -> MutexGuard<'_, Option<String>> {
        self.0.last_failure.lock()
    }
}

/// The tools that the user has chosen to leave out.
#[derive(Clone, Default)]
pub struct ToolFilter {
    pub read_only: bool,
    pub disabled: Vec<String>,
}

impl ToolFilter {
    fn allows(&self, item: &Item) -> bool {
        item.kind != Kind::Tool
            || (item.is_read_only() || !self.read_only) && !self.disabled.contains(&item.key)
    }
}

/// An item, with the plugin that serves it.
#[derive(Clone)]
pub struct Entry {
    pub plugin: Arc<Plugin>,
    pub item: Arc<Item>,
}

/// An item that is not served, because another plugin already serves one of that name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clash {
    pub origin: String,
    pub cause: String,
}

#[derive(Default)]
pub struct Catalog {
    pub plugins: Vec<Arc<Plugin>>,
    pub clashes: Vec<Clash>,
    entries: BTreeMap<Kind, BTreeMap<String, Entry>>,
}

impl Catalog {
    /// If two plugins offer one name, it stays with the one that had it in `previous`. Otherwise it
    /// goes to the one that comes first in `plugins`.
    pub fn new(plugins: Vec<Arc<Plugin>>, previous: &Self, filter: &ToolFilter) -> Self {
        let mut offers = Vec::new();
        for plugin in &plugins {
            for item in plugin.manifest.items.iter().filter(|it| filter.allows(it)) {
                let (plugin, item) = (plugin.clone(), item.clone());
                offers.push(Entry { plugin, item });
            }
        }
        offers.sort_by_key(|Entry { plugin, item }| {
            let held = previous.get(item.kind, &item.key);
            held.is_none_or(|held| held.plugin.id != plugin.id)
        });
        let mut catalog = Self {
            plugins,
            ..Self::default()
        };
        for offer in offers {
            let Item { kind, key, .. } = &*offer.item;
            let of_kind = catalog.entries.entry(*kind).or_default();
            if let Some(holder) = of_kind.get(key) {
                let (origin, holder) = (offer.plugin.origin.clone(), &holder.plugin.origin);
                let cause = format!("name clash: its {kind} `{key}` is already served by {holder}");
                catalog.clashes.push(Clash { origin, cause });
            } else {
                of_kind.insert(key.clone(), offer);
            }
        }
        catalog
    }

    /// Sorted by name.
    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        let of_kind = self.entries.get(&kind);
        of_kind.into_iter().flat_map(BTreeMap::values)
    }

    pub fn get(&self, kind: Kind, key: &str) -> Option<&Entry> {
        self.entries.get(&kind)?.get(key)
    }

    /// The entries that `key` names, best first. A URI can match resource templates too, and each
    /// of those comes with the values of its variables.
    pub(crate) fn matches<'a>(
        &'a self,
        kind: Kind,
        key: &'a str,
    ) -> impl Iterator<Item = (&'a Entry, Map<String, Value>)> {
        let is_uri = matches!(kind, Kind::Resource | Kind::ResourceTemplate);
        let resource = self.get(Kind::Resource, key).filter(|_| is_uri);
        let exact = self.get(kind, key).into_iter().chain(resource);
        let templates = (self.entries(Kind::ResourceTemplate)).take_while(move |_| is_uri);
        let variables = |entry: &Entry| entry.item.template.as_ref()?.variables(key);
        let templates = templates.filter_map(move |entry| Some((entry, variables(entry)?)));
        exact.map(|entry| (entry, Map::new())).chain(templates)
    }
}
