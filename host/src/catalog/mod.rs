//! What is on offer at one moment. A catalog never changes, and does no I/O.

mod manifest;
mod schema;
mod uri_template;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::supervisor::{Confinement, Runner};
pub use manifest::{Item, Kind, Manifest};
pub use schema::nearest;

/// One version of a plugin, loaded and valid.
#[derive(Clone)]
pub struct Plugin {
    pub name: String,
    /// `None` for a plugin that is served under every type.
    pub set: Option<String>,
    /// Where it came from, for people to read.
    pub origin: String,
    pub manifest: Arc<Manifest>,
    pub confinement: Confinement,
    pub runner: Arc<Runner>,
    /// Stays the same from version to version.
    pub lineage: u64,
}

#[derive(Clone)]
pub struct Entry {
    pub plugin: Arc<Plugin>,
    pub item: Arc<Item>,
}

/// A name that a plugin offers, and that another has.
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
    /// A name stays with the plugin that had it in `previous`, and else goes to the first of `plugins`.
    pub fn new(plugins: Vec<Arc<Plugin>>, previous: &Self, allows: impl Fn(&Item) -> bool) -> Self {
        let mut offers = Vec::new();
        for plugin in &plugins {
            let items = plugin.manifest.items.iter().filter(|item| allows(item));
            offers.extend(items.map(|item| Entry {
                plugin: plugin.clone(),
                item: item.clone(),
            }));
        }
        offers.sort_by_key(|Entry { plugin, item }| {
            previous
                .get(item.kind, &item.key)
                .is_none_or(|held| held.plugin.lineage != plugin.lineage)
        });
        let mut catalog = Self {
            plugins,
            ..Self::default()
        };
        for offer in offers {
            let Item { kind, key, .. } = &*offer.item;
            match catalog.get(*kind, key) {
                Some(holder) => catalog.clashes.push(Clash {
                    origin: offer.plugin.origin.clone(),
                    cause: format!(
                        "name clash: its {kind} `{key}` is already served by {}",
                        holder.plugin.origin
                    ),
                }),
                None => drop(
                    catalog
                        .entries
                        .entry(*kind)
                        .or_default()
                        .insert(key.clone(), offer),
                ),
            }
        }
        catalog
    }

    /// Sorted by name.
    pub fn entries(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.entries
            .get(&kind)
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    pub fn get(&self, kind: Kind, key: &str) -> Option<&Entry> {
        self.entries.get(&kind)?.get(key)
    }

    /// The entries that answer to `uri`, best first, each with the values of its variables.
    pub fn resources_at<'a>(
        &'a self,
        uri: &'a str,
    ) -> impl Iterator<Item = (&'a Entry, Map<String, Value>)> {
        let exact = self
            .get(Kind::Resource, uri)
            .map(|entry| (entry, Map::new()));
        let templates = self.entries(Kind::ResourceTemplate);
        exact.into_iter().chain(
            templates
                .filter_map(|entry| Some((entry, entry.item.template.as_ref()?.variables(uri)?))),
        )
    }
}
