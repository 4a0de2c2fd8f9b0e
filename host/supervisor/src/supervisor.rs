//! Scans the plugin dirs, keeps a slot for each plugin, and publishes the catalogs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::future::poll_fn;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bx_core::{Catalog, Sets, metrics};
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::discover::{self, Folder, PluginFile};
use crate::slot::{Change, SlotId};
use crate::watch::Watcher;
use crate::{ErrorKind, Settings, Slot, Source};

/// The folders are also polled, since no event tells of a new plugin dir or a change behind a symlink.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a server waits for slow plugins before it begins without them.
pub const START_PATIENCE: Duration = Duration::from_secs(3);

pub struct Supervisor {
    settings: Arc<Settings>,
    slots: BTreeMap<SlotId, Slot>,
    /// One catalog for each choice of sets. They share the workers.
    views: BTreeMap<Sets, Sender<Arc<Catalog>>>,
}

impl Supervisor {
    /// Loads the plugins of `views`, waiting up to `patience` for them.
    pub async fn load(
        settings: Arc<Settings>,
        views: impl IntoIterator<Item = Sets>,
        patience: Duration,
    ) -> Self {
        let views = views
            .into_iter()
            .map(|sets| (sets, Sender::default()))
            .collect();
        let mut supervisor = Self {
            settings,
            slots: BTreeMap::new(),
            views,
        };
        supervisor.scan(
            &discover::folders(&supervisor.settings.plugin_dirs),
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

    /// Fails if the user's settings for a plugin are wrong, and logs every other error.
    pub fn report_start(&self) -> Result<(), String> {
        for slot in self.slots() {
            if let Some(error) = (slot.error.as_ref()).filter(|it| it.kind == ErrorKind::Config) {
                let name = slot.source.name();
                return Err(format!("bad config for the plugin {name}: {error}"));
            }
        }
        for slot in self.slots() {
            metrics::register_plugin(slot.source.name());
            slot.log_error();
            slot.log_unenforced_limits();
        }
        self.warn_of_unknown_names();
        Ok(())
    }

    /// These are not errors, since a name may be meant for a plugin that is added later.
    fn warn_of_unknown_names(&self) {
        let settings = &self.settings;
        for name in settings
            .plugin_settings
            .keys()
            .chain(settings.limits.keys())
        {
            let has_file =
                |folder: &Folder| folder.plugin_files().iter().any(|it| it.name == *name);
            if settings.bundled_library(name).is_none()
                && !self.slots().any(|slot| slot.source.name() == name)
                && !discover::folders(&settings.plugin_dirs)
                    .iter()
                    .any(has_file)
            {
                tracing::warn!(
                    "the config names the plugin `{name}`, and there is none of that name yet"
                );
            }
        }
        for name in &settings.tool_filter.disabled {
            let plugins = self.slots().flat_map(|slot| &slot.serving);
            let mut items = plugins.flat_map(|it| &it.plugin.manifest.items);
            if !items.any(|item| item.key == *name) {
                tracing::warn!("`{name}` is to be disabled, and there is no tool of that name yet");
            }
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

    /// Reloads plugins as their files change. It never returns.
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
                () = watcher.next_event() => watcher.settled_paths().await,
                _ = poll.tick() => HashSet::new(),
            };
            let folders = discover::folders(&self.settings.plugin_dirs);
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
            (Change::Loaded, Some(loaded)) => {
                self.publish();
                metrics::count_reload(&loaded.plugin.name);
                tracing::info!("loaded {}", loaded.plugin.origin);
                slot.log_unenforced_limits();
            }
            (Change::Refreshed, _) => self.publish(),
            (Change::Refused, _) => slot.log_error(),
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
        let bundled: Vec<_> = self
            .settings
            .bundled_sets()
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
                .or_insert_with_key(|id| Slot::new(id, source, self.settings.clone()));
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
                let id = SlotId::of_bundled_replacement(&file, &self.settings)
                    .filter(|id| !files.contains_key(id));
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

    fn publish(&self) {
        let mut new_clashes = BTreeSet::new();
        for (sets, published) in &self.views {
            let previous = published.borrow().clone();
            let plugins = self
                .slots()
                .filter_map(|slot| Some(slot.serving.as_ref()?.plugin.clone()));
            let plugins = plugins
                .filter(|plugin| sets.include(plugin.set.as_deref()))
                .collect();
            let catalog = Catalog::new(plugins, &previous, &self.settings.tool_filter);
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
