//! Keeps a worker running for each plugin file, and publishes the catalogs of what they offer.

mod anchors;
pub mod bundled;
mod channel;
mod confinement;
pub mod discover;
mod launch;
mod link;
pub mod load;
pub mod process;
mod python_source;
mod runner;
mod slot;
mod snapshot;
mod watch;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::future::poll_fn;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::catalog::{Catalog, Item, Kind};
use crate::config::{Config, Sets};
use crate::metrics;
pub use confinement::Confinement;
use discover::{Folder, PluginFile};
pub use launch::Blame;
pub use link::{Log, Notice, Progress};
use load::Source;
pub use runner::Runner;
pub use slot::Slot;
use slot::{Change, SlotId};
use watch::Watcher;

/// No event tells of a plugin dir that appears, or of a change behind a symlink.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a server waits for slow plugins before it begins without them.
pub const START_PATIENCE: Duration = Duration::from_secs(3);

pub struct Supervisor {
    config: Arc<Config>,
    slots: BTreeMap<SlotId, Slot>,
    /// One catalog for each choice of sets. They share the workers.
    views: BTreeMap<Sets, Sender<Arc<Catalog>>>,
}

impl Supervisor {
    /// Loads the plugins of `views`, waiting up to `patience` for them.
    pub async fn load(
        config: Arc<Config>,
        views: impl IntoIterator<Item = Sets>,
        patience: Duration,
    ) -> Self {
        let views = views
            .into_iter()
            .map(|sets| (sets, Sender::default()))
            .collect();
        let mut supervisor = Self {
            config,
            slots: BTreeMap::new(),
            views,
        };
        supervisor.scan(
            &discover::folders(&supervisor.config.plugin_dirs),
            &HashSet::new(),
        );
        let all_loaded = async {
            while supervisor.slots().any(Slot::is_loading) {
                supervisor.next_change().await;
            }
        };
        let _ = timeout(patience, all_loaded).await;
        supervisor.publish();
        supervisor
    }

    /// Fails on a fault in the user's config, and logs every other.
    pub fn report_start(&self) -> Result<()> {
        for slot in self.slots() {
            if let Some(fault) = slot
                .fault
                .as_ref()
                .filter(|fault| fault.blame == Blame::Config)
            {
                bail!(
                    "bad config for the plugin {}: {}",
                    slot.source.name(),
                    fault.cause
                );
            }
        }
        for slot in self.slots() {
            metrics::note_plugin(slot.source.name());
            slot.log_fault();
            slot.log_confinement_gaps();
        }
        self.warn_of_unknown_names();
        Ok(())
    }

    /// Each may be a slip, or may be meant for a plugin that comes later.
    fn warn_of_unknown_names(&self) {
        let config = &self.config;
        let folders = discover::folders(&config.plugin_dirs);
        let files = folders
            .iter()
            .flat_map(Folder::plugin_files)
            .map(|file| file.name);
        let plugins: HashSet<_> = files.chain(bundled::sets().map(String::from)).collect();
        for name in config
            .settings
            .keys()
            .chain(config.limits.keys())
            .filter(|it| !plugins.contains(*it))
        {
            tracing::warn!(
                "the config names the plugin `{name}`, and there is none of that name yet"
            );
        }
        let items = self
            .slots()
            .flat_map(|slot| &slot.serving)
            .flat_map(|it| &it.manifest.items);
        let tools: HashSet<_> = items.map(|item| &item.key).collect();
        for name in config
            .disabled_tools
            .iter()
            .filter(|it| !tools.contains(it))
        {
            tracing::warn!("`{name}` is to be disabled, and there is no tool of that name yet");
        }
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.values()
    }

    /// The catalog of one of the views.
    pub fn catalog(&self, view: &Sets) -> Receiver<Arc<Catalog>> {
        self.views
            .get(view)
            .map_or_else(|| Sender::default().subscribe(), Sender::subscribe)
    }

    /// Follows the plugin dirs for good.
    pub async fn follow(mut self) {
        let mut watcher = Watcher::new();
        let mut poll = interval(POLL_INTERVAL);
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let touched = tokio::select! {
                (id, change) = self.next_change() => {
                    self.announce(&id, change);
                    continue;
                }
                () = watcher.hinted() => watcher.settled_paths().await,
                _ = poll.tick() => HashSet::new(),
            };
            let folders = discover::folders(&self.config.plugin_dirs);
            // Watched before they are listed, so that no change falls between the two.
            watcher.watch(&folders);
            if self.scan(&folders, &touched) {
                self.publish();
            }
        }
    }

    async fn next_change(&mut self) -> (SlotId, Change) {
        poll_fn(|context| {
            let mut changes = self
                .slots
                .iter_mut()
                .map(|(id, slot)| slot.poll_change(context).map(|it| (id.clone(), it)));
            changes.find(Poll::is_ready).unwrap_or(Poll::Pending)
        })
        .await
    }

    fn announce(&self, id: &SlotId, change: Change) {
        let Some(slot) = self.slots.get(id) else {
            return;
        };
        match (change, &slot.serving) {
            (Change::Loaded, Some(plugin)) => {
                self.publish();
                metrics::count_reload(&plugin.name);
                tracing::info!("loaded {}", plugin.origin);
                slot.log_confinement_gaps();
            }
            (Change::Refreshed, _) => self.publish(),
            (Change::Refused, _) => slot.log_fault(),
            _ => {}
        }
    }

    /// Starts a load for each file that is new or changed, and returns whether a plugin has gone.
    fn scan(&mut self, folders: &[Folder], touched: &HashSet<PathBuf>) -> bool {
        let mut files = self.files_by_slot(folders);
        let count = self.slots.len();
        self.slots.retain(|id, slot| {
            let file = files.remove(id);
            let is_touched = file
                .as_ref()
                .is_some_and(|file| touched.contains(&file.path));
            let stays = slot.observe(file, is_touched);
            if !stays {
                tracing::info!("removed {}", slot.source);
            }
            stays
        });
        let has_shrunk = self.slots.len() < count;
        let bundled: Vec<_> = bundled::sets()
            .filter(|set| self.serves(Some(set)))
            .collect();
        let files = files.into_iter().map(|(id, file)| (id, Source::File(file)));
        for (id, source) in files.chain(
            bundled
                .into_iter()
                .map(|set| (SlotId::Bundled(set), Source::Bundled(set))),
        ) {
            self.slots
                .entry(id)
                .or_insert_with_key(|id| Slot::new(id, source, self.config.clone()));
        }
        has_shrunk
    }

    fn files_by_slot(&self, folders: &[Folder]) -> BTreeMap<SlotId, PluginFile> {
        let mut files = BTreeMap::new();
        for folder in folders
            .iter()
            .filter(|folder| self.serves(folder.set.as_deref()))
        {
            for file in folder.plugin_files() {
                let id = SlotId::of_bundled_replacement(&file).filter(|id| !files.contains_key(id));
                let id = id.unwrap_or_else(|| SlotId::File {
                    plugin_dir: folder.plugin_dir,
                    path: file.path.clone(),
                });
                files.insert(id, file);
            }
        }
        files
    }

    fn serves(&self, set: Option<&str>) -> bool {
        self.views.keys().any(|sets| sets.include(set))
    }

    fn allows(&self, item: &Item) -> bool {
        let config = &self.config;
        item.kind != Kind::Tool
            || (item.is_read_only() || !config.read_only)
                && !config.disabled_tools.contains(&item.key)
    }

    fn publish(&self) {
        let mut new_clashes = BTreeSet::new();
        for (sets, published) in &self.views {
            let previous = published.borrow().clone();
            let plugins = self.slots().filter_map(|slot| slot.serving.clone());
            let plugins = plugins
                .filter(|plugin| sets.include(plugin.set.as_deref()))
                .collect();
            let catalog = Catalog::new(plugins, &previous, |item| self.allows(item));
            new_clashes.extend(
                catalog
                    .clashes
                    .iter()
                    .filter(|it| !previous.clashes.contains(it))
                    .cloned(),
            );
            published.send_replace(Arc::new(catalog));
        }
        for clash in new_clashes {
            tracing::warn!("{}: {}", clash.origin, clash.cause);
        }
    }
}
