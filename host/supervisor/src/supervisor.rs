//! Scans the plugin dirs, keeps a slot for each plugin, and publishes the catalogs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::future::poll_fn;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bx_core::{AbsentServer, Catalog, Kind, Plugin, Sets, metrics};
use futures::FutureExt;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::discover::{self, FileKind, Folder};
use crate::server::{ServerFiles, is_near};
use crate::slot::{Change, SlotId};
use crate::watch::Watcher;
use crate::{ErrorKind, Settings, Slot, Source};

/// The folders are also polled, since no event tells of a new plugin dir or a change behind a symlink.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Watching the folders takes a thread and a second scan, which a client's first requests need not wait for.
const WATCH_DELAY: Duration = Duration::from_millis(50);
/// How long a server waits for slow plugins before it begins without them.
pub const START_PATIENCE: Duration = Duration::from_secs(3);

pub struct Supervisor {
    settings: Arc<Settings>,
    slots: BTreeMap<SlotId, Slot>,
    server_files: ServerFiles,
    /// One catalog for each choice of sets. They share the workers.
    views: BTreeMap<Sets, Sender<Arc<Catalog>>>,
    /// Whether clients may have seen a catalog. Until then, a name can still change hands.
    is_followed: bool,
    /// Whether a server has loaded, and is left out of a catalog until one before it has too.
    is_holding_back: bool,
}

impl Supervisor {
    /// Loads the plugins of `views`, waiting up to `patience` for them. Another server that has no
    /// cached list may take a minute to start, so it is waited for only if `patience` is endless.
    pub async fn load(
        settings: Arc<Settings>,
        views: impl IntoIterator<Item = Sets>,
        patience: Duration,
    ) -> Self {
        let folders = discover::folders(&settings.plugin_dirs);
        let views = views.into_iter().map(|sets| (sets, Sender::default()));
        let mut supervisor = Self {
            settings,
            slots: BTreeMap::new(),
            server_files: ServerFiles::default(),
            views: views.collect(),
            is_followed: false,
            is_holding_back: false,
        };
        supervisor.scan(&folders, &HashSet::new());
        let is_awaited = |slot: &Slot| {
            slot.is_loading() && (slot.source.server().is_none() || patience == Duration::MAX)
        };
        let all_loaded = async {
            while supervisor.slots().any(is_awaited) {
                supervisor.next_change().await;
            }
        };
        let _ = timeout(patience, all_loaded).await;
        supervisor.catch_up();
        supervisor
    }

    /// Publishes all that has been loaded or listed by now, and waits for nothing.
    pub fn catch_up(&mut self) {
        while self.next_change().now_or_never().is_some() {}
        self.publish();
    }

    /// Waits for the servers that are still starting, but only until a tool of that name is served.
    pub async fn wait_for_tool(&mut self, name: &str) {
        let has_it = |view: &Sender<Arc<Catalog>>| view.borrow().get(Kind::Tool, name).is_some();
        while self.slots().any(Slot::is_loading) && !self.views.values().any(has_it) {
            let _ = timeout(POLL_INTERVAL, self.next_change()).await;
            self.publish();
        }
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
            slot.log_warnings();
        }
        self.warn_of_unknown_names();
        Ok(())
    }

    /// These are not errors, since a name may be meant for a plugin that is added later.
    fn warn_of_unknown_names(&self) {
        let settings = &self.settings;
        let configured = settings.plugin_settings.keys().map(|it| ("plugins", it));
        for (table, name) in configured.chain(settings.limits.keys().map(|it| ("limits", it))) {
            let mut names = self.slots().map(|slot| slot.source.name());
            if names.clone().any(|it| it == name) || settings.has_plugin(name) {
                continue;
            }
            let advice = match names.find(|it| is_near(name, it)) {
                Some(meant) => format!("; write [{table}.{meant:?}] for that plugin"),
                None if table == "limits" => ", so those limits confine nothing".to_owned(),
                None => String::new(),
            };
            tracing::warn!(
                "the config names the plugin `{name}`, and there is none of that name yet{advice}"
            );
        }
        for name in &settings.tool_filter.disabled {
            let mut items = self.plugins().flat_map(|plugin| &plugin.manifest.items);
            if !items.any(|item| item.key == *name) {
                tracing::warn!("`{name}` is to be disabled, and there is no tool of that name yet");
            }
        }
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.slots.values()
    }

    fn plugins(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        let serving = self.slots().flat_map(|slot| &slot.serving);
        serving.map(|loaded| &loaded.plugin)
    }

    /// The catalog of one of the views.
    pub fn catalog(&self, view: &Sets) -> Receiver<Arc<Catalog>> {
        let published = self.views.get(view);
        published.map_or_else(|| Sender::default().subscribe(), Sender::subscribe)
    }

    /// Reloads plugins as their files change. It never returns.
    pub async fn follow(mut self) {
        self.is_followed = true;
        tokio::time::sleep(WATCH_DELAY).await;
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
            if self.scan(&folders, &touched) || self.is_holding_back {
                self.publish();
            }
        }
    }

    async fn next_change(&mut self) -> (SlotId, Change) {
        poll_fn(|context| {
            for (id, slot) in &mut self.slots {
                if let Poll::Ready(change) = slot.poll_change(context) {
                    return Poll::Ready((id.clone(), change));
                }
            }
            Poll::Pending
        })
        .await
    }

    fn announce(&mut self, id: &SlotId, change: Change) {
        // Calls may be waiting for a server's first load, so they must learn of a refusal too.
        let is_server = matches!(
            id,
            SlotId::File {
                server: Some(_),
                ..
            }
        );
        match change {
            Change::Nothing => {}
            Change::Refused if !is_server => {}
            _ => self.publish(),
        }
        let Some(slot) = self.slots.get(id) else {
            return;
        };
        match (change, &slot.serving) {
            (Change::Loaded, Some(loaded)) => {
                metrics::count_reload(&loaded.plugin.name);
                tracing::info!("loaded {}", loaded.plugin.origin);
                slot.log_warnings();
            }
            (Change::Refused | Change::Withdrawn, _) => slot.log_error(),
            _ => {}
        }
    }

    /// Starts a load for each file that is new or changed, and returns whether a plugin has gone
    /// or a server has come.
    fn scan(&mut self, folders: &[Folder], touched: &HashSet<PathBuf>) -> bool {
        let mut files = self.sources_by_slot(folders, touched);
        let count = self.slots.len();
        self.slots.retain(|id, slot| {
            let file = files.remove(id);
            let is_touched =
                (file.as_ref().and_then(Source::path)).is_some_and(|it| touched.contains(it));
            let stays = slot.observe(file, is_touched);
            if !stays {
                tracing::info!("removed {}", slot.source);
            }
            stays
        });
        let has_changed =
            self.slots.len() < count || files.values().any(|it| it.server().is_some());
        let bundled = self.settings.bundled_sets();
        let bundled = bundled.filter(|set| self.serves(Some(set)));
        let bundled = bundled.map(|set| (SlotId::Bundled(set), Source::Bundled(set)));
        for (id, source) in Vec::from_iter(files.into_iter().chain(bundled)) {
            let new = |id: &SlotId| Slot::new(id, source, self.settings.clone());
            self.slots.entry(id).or_insert_with_key(new);
        }
        let paths = || self.slots.values().filter_map(|slot| slot.source.path());
        (self.server_files).retain(|path| paths().any(|it| it == path));
        has_changed
    }

    fn sources_by_slot(
        &mut self,
        folders: &[Folder],
        touched: &HashSet<PathBuf>,
    ) -> BTreeMap<SlotId, Source> {
        let mut files = BTreeMap::new();
        for folder in Vec::from_iter(folders.iter().filter(|it| self.serves(it.set.as_deref()))) {
            for file in folder.plugin_files() {
                let id_of = |server| SlotId::File {
                    plugin_dir: folder.plugin_dir,
                    path: file.path.clone(),
                    server,
                };
                if file.kind == FileKind::Servers {
                    let is_touched = touched.contains(&file.path);
                    for server in self.server_files.declarations(&file, is_touched) {
                        files.insert(id_of(Some(server.name.clone())), Source::Server(server));
                    }
                    continue;
                }
                let is_replaced = |set: &&str| {
                    folder.set.as_deref() == Some(set)
                        && file.path.ends_with(bx_os::library_file_name(set))
                };
                let replaced = self.settings.bundled_sets().find(is_replaced);
                let id = replaced.map(SlotId::Bundled);
                let id = id.filter(|id| !files.contains_key(id));
                files.insert(id.unwrap_or_else(|| id_of(None)), Source::File(file));
            }
        }
        files
    }

    fn serves(&self, set: Option<&str>) -> bool {
        self.views.keys().any(|sets| sets.include(set))
    }

    /// The plugins of a view, in their order, and its servers that are not among them.
    ///
    /// A new server waits a little for the new ones before it. If it were listed first, a name that
    /// both offer would be seen as its own, and could then be given to neither.
    fn members(&self, sets: &Sets, previous: &Catalog) -> (Vec<Arc<Plugin>>, Vec<AbsentServer>) {
        let (mut plugins, mut absent, mut must_wait) = (Vec::new(), Vec::new(), false);
        for slot in self.slots().filter(|it| sets.include(it.source.set())) {
            let is_ready = |plugin: &&Arc<Plugin>| {
                !(must_wait && slot.is_new_server())
                    || previous.plugins.iter().any(|it| it.id == plugin.id)
            };
            match slot.serving.as_ref().map(|it| &it.plugin).filter(is_ready) {
                Some(plugin) => plugins.push(plugin.clone()),
                None => absent.extend(slot.as_absent(plugins.len())),
            }
            must_wait |= slot.is_about_to_list();
        }
        (plugins, absent)
    }

    fn publish(&mut self) {
        let (mut new_clashes, unseen) = (BTreeSet::new(), Catalog::default());
        self.is_holding_back = false;
        for (sets, published) in &self.views {
            let previous = published.borrow().clone();
            let (plugins, absent) = self.members(sets, &previous);
            let loaded = self.plugins().filter(|it| sets.include(it.set.as_deref()));
            self.is_holding_back |= loaded.count() > plugins.len();
            let seen = if self.is_followed { &previous } else { &unseen };
            let catalog = Catalog::new(plugins, absent, seen, &self.settings.tool_filter);
            let is_new = |clash: &&_| !previous.clashes.contains(clash);
            new_clashes.extend(catalog.clashes.iter().filter(is_new).cloned());
            published.send_replace(Arc::new(catalog));
        }
        for clash in new_clashes {
            tracing::warn!("{}: {}", clash.origin, clash.cause);
        }
    }
}
