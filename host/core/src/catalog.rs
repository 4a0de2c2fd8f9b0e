//! What the plugins offer at one moment. A catalog never changes: a reload publishes a new one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use crate::admission::MAX_CALLS_PER_PLUGIN;
use crate::{Backend, Item, Kind, Manifest, valid_tool_name};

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

/// An item that is renamed or not served, because another plugin already serves one of that name.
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
    /// goes to the one that comes first in `plugins`. A relayed plugin's tool or prompt gives way to
    /// any other kind of plugin, since it can still be served as `PLUGIN_name`.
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
            (
                item.is_relayed,
                held.is_none_or(|held| held.plugin.id != plugin.id),
            )
        });
        let mut catalog = Self {
            plugins,
            ..Self::default()
        };
        // The new names come last, so that none takes a name that a plugin gave its own item.
        offers.retain(|offer| !catalog.insert(offer));
        for Entry { plugin, item } in offers {
            let Item { kind, key, .. } = &*item;
            let Some(holder) = catalog.get(*kind, key).map(|it| &it.plugin.origin) else {
                continue;
            };
            let origin = plugin.origin.clone();
            let mut cause = format!("name clash: its {kind} `{key}` is already served by {holder}");
            if let Some(name) = prefixed_name(&plugin, &item) {
                let item = Arc::new(item.renamed(name.clone()));
                if !filter.allows(&item) {
                    continue;
                }
                if catalog.insert(&Entry { plugin, item }) {
                    cause += &format!(", so it is served as `{name}`");
                }
            }
            catalog.clashes.push(Clash { origin, cause });
        }
        catalog
    }

    /// Returns false if the name is taken.
    fn insert(&mut self, entry: &Entry) -> bool {
        let of_kind = self.entries.entry(entry.item.kind).or_default();
        let is_free = !of_kind.contains_key(&entry.item.key);
        if is_free {
            of_kind.insert(entry.item.key.clone(), entry.clone());
        }
        is_free
    }

    /// The name under which an item of `plugin`'s manifest is served, if it is served.
    pub fn served_as(&self, plugin: &Plugin, item: &Item) -> Option<&str> {
        let own = |key: &str| {
            let entry = self.get(item.kind, key)?;
            let is_own = entry.plugin.id == plugin.id && entry.item.name() == item.name();
            is_own.then_some(entry.item.key.as_str())
        };
        own(&item.key).or_else(|| own(&prefixed_name(plugin, item)?))
    }

    /// The plugin to ask for a resource that nobody lists, as a tool's result may link to one. It
    /// is the first that lists a URI of the same scheme, or else the only one that can have any.
    pub(crate) fn unlisted(&self, uri: &str, may_use: impl Fn(&Plugin) -> bool) -> Option<Entry> {
        let scheme = &uri[..=uri.find(':')?];
        let lists_scheme = |plugin: &&&Arc<Plugin>| {
            (plugin.manifest.items.iter()).any(|item| item.key.starts_with(scheme))
        };
        let can_have_it = |it: &&Arc<Plugin>| it.manifest.unlisted.is_some() && may_use(it);
        let candidates = Vec::from_iter(self.plugins.iter().filter(can_have_it));
        let only = candidates.first().filter(|_| candidates.len() == 1);
        let plugin = Arc::clone(candidates.iter().find(lists_scheme).or(only)?);
        let item = plugin.manifest.unlisted.clone()?;
        Some(Entry { plugin, item })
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

/// The name that an item gets if its own is taken, if it can have another.
fn prefixed_name(plugin: &Plugin, item: &Item) -> Option<String> {
    let name = format!("{}_{}", plugin.name, item.key);
    match item.kind {
        Kind::Tool if item.is_relayed => Some(valid_tool_name(&name)),
        Kind::Prompt if item.is_relayed => Some(name),
        _ => None,
    }
}
