//! What the plugins offer at one moment. A catalog never changes: a reload publishes a new one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use crate::admission::MAX_CALLS_PER_PLUGIN;
use crate::report::Report;
use crate::{AbsentServer, Backend, Item, Kind, Manifest, valid_tool_name};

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
    /// One for each plugin of these sets, even if it is not served.
    pub reports: Vec<Report>,
    pub(crate) absent: Vec<AbsentServer>,
    entries: BTreeMap<Kind, BTreeMap<String, Entry>>,
    /// The origin of the plugin that last had each tool's or prompt's name, here or in an earlier catalog.
    owners: BTreeMap<(Kind, String), String>,
}

impl Catalog {
    /// If two plugins offer one name, it stays with the one that had it in `previous`. Otherwise it
    /// goes to the one that comes first in `plugins`.
    ///
    /// Another server's tool or prompt can be served as `PLUGIN_name`, so it has stricter rules. It
    /// gives way to any other kind of plugin, and to every server before it, even an `absent` one.
    /// And it never gets a name that another plugin has had, since a client may still mean that one.
    pub fn new(
        plugins: Vec<Arc<Plugin>>,
        absent: Vec<AbsentServer>,
        previous: &Self,
        filter: &ToolFilter,
    ) -> Self {
        let mut offers = Vec::new();
        for (position, plugin) in plugins.iter().enumerate() {
            for item in plugin.manifest.items.iter().filter(|it| filter.allows(it)) {
                let (plugin, item) = (plugin.clone(), item.clone());
                offers.push((position, Entry { plugin, item }));
            }
        }
        offers.sort_by_key(|(_, Entry { plugin, item })| {
            let held = previous.get(item.kind, &item.key);
            let is_holder = held.is_some_and(|held| held.plugin.id == plugin.id);
            (item.is_relayed, can_be_renamed(item) || !is_holder)
        });
        let mut catalog = Self {
            plugins,
            owners: previous.owners.clone(),
            ..Self::default()
        };
        let mut first_offers = BTreeMap::new();
        let mut losers = Vec::new();
        for (position, offer) in &offers {
            let Item { kind, key, .. } = &*offer.item;
            let first = *first_offers.entry((kind, key)).or_insert(&offer.plugin);
            let keeps_it = |it: &&AbsentServer| {
                can_be_renamed(&offer.item)
                    && it.position <= *position
                    && it.last_offered.contains(*kind, key)
            };
            let reason = if first.id != offer.plugin.id {
                match catalog.get(*kind, key) {
                    Some(holder) => format!("is already served by {}", holder.plugin.origin),
                    None => format!("is also offered by {}", first.origin),
                }
            } else if let Some(server) = absent.iter().find(keeps_it) {
                let owner = catalog.owners.entry((*kind, key.clone()));
                owner.or_insert_with(|| server.origin.clone());
                format!("is kept for {}", server.origin)
            } else if let Err(owner) = catalog.insert(offer) {
                format!("has been served by {owner} since bx-mcp started")
            } else {
                continue;
            };
            losers.push((offer.clone(), reason));
        }
        // The new names come last, so that none takes a name that a plugin gave its own item.
        for (Entry { plugin, item }, reason) in losers {
            let origin = plugin.origin.clone();
            let mut cause = format!("name clash: its {} `{}` {reason}", item.kind, item.key);
            if let Some(name) = prefixed_name(&plugin, &item) {
                let item = Arc::new(item.renamed(name.clone()));
                if !filter.allows(&item) {
                    continue;
                }
                if catalog.insert(&Entry { plugin, item }).is_ok() {
                    cause += &format!(", so it is served as `{name}`");
                }
            }
            catalog.clashes.push(Clash { origin, cause });
        }
        Self { absent, ..catalog }
    }

    /// Fails with the origin of the plugin that the name belongs to.
    fn insert(&mut self, entry: &Entry) -> Result<(), String> {
        let (Item { kind, key, .. }, origin) = (&*entry.item, &entry.plugin.origin);
        if let Some(holder) = self.get(*kind, key) {
            return Err(holder.plugin.origin.clone());
        }
        if matches!(kind, Kind::Tool | Kind::Prompt) {
            let owner = self.owners.entry((*kind, key.clone())).or_default();
            if entry.item.is_relayed && !owner.is_empty() && owner != origin {
                return Err(owner.clone());
            }
            owner.clone_from(origin);
        }
        let of_kind = self.entries.entry(*kind).or_default();
        of_kind.insert(key.clone(), entry.clone());
        Ok(())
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

fn can_be_renamed(item: &Item) -> bool {
    item.is_relayed && matches!(item.kind, Kind::Tool | Kind::Prompt)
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
