//! Scans the plugin dirs, keeps a slot for each plugin, and publishes the catalogs.

mod log;
mod trial;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bx_core::{AbsentServer, Catalog, Kind, Plugin, Sets};
use futures::FutureExt;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::timeout;

use crate::backend::WorkerBackend;
use crate::discover::{self, FileKind};
use crate::server::ServerFiles;
use crate::slot::{Change, SlotId};
use crate::watch::{Listing, Listings, POLL_INTERVAL};
use crate::{Settings, Slot, Source};
pub use trial::try_settings;

/// How often workers are looked at within the time that they may be idle.
const IDLE_CHECKS: u32 = 4;

pub struct Supervisor {
    settings: Arc<Settings>,
    slots: BTreeMap<SlotId, Slot>,
    server_files: ServerFiles,
    /// One catalog for each choice of sets. They share the workers.
    views: Vec<(Sets, Sender<Arc<Catalog>>)>,
    /// Whether clients may have seen a catalog. Until then, a name can still change hands.
    is_followed: bool,
    /// Whether a server has loaded, and is left out of a catalog until one before it has too.
    is_holding_back: bool,
    last_idle_check: Instant,
}

impl Supervisor {
    /// Loads the plugins of `views`, waiting up to `patience` for them. Another server that has no
    /// cached list may take a minute to start, so it is waited for only if `patience` is endless.
    pub async fn load(
        settings: Arc<Settings>,
        views: impl IntoIterator<Item = Sets>,
        patience: Duration,
    ) -> Self {
        let views = views.into_iter().map(|sets| (sets, Sender::default()));
        let mut supervisor = Self {
            settings,
            slots: BTreeMap::new(),
            server_files: ServerFiles::default(),
            views: views.collect(),
            is_followed: false,
            is_holding_back: false,
            last_idle_check: Instant::now(),
        };
        supervisor.scan(&supervisor.list_served_folders());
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
        let has_it =
            |(_, view): &(_, Sender<Arc<Catalog>>)| view.borrow().get(Kind::Tool, name).is_some();
        while self.slots().any(Slot::is_loading) && !self.views.iter().any(has_it) {
            let _ = timeout(POLL_INTERVAL, self.next_change()).await;
            self.publish();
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
        let published = self.views.iter().find(|(sets, _)| sets == view);
        published.map_or_else(|| Sender::default().subscribe(), |it| it.1.subscribe())
    }

    /// Reloads plugins as their files change, and stops those that are idle. It never returns, and
    /// nothing is lost if it is dropped and called again.
    pub async fn follow(&mut self, listings: &mut Listings) {
        self.is_followed = true;
        let mut scanned = None;
        loop {
            tokio::select! {
                (id, change) = self.next_change() => self.announce(&id, change),
                listing = listings.next() => {
                    let is_known = scanned.replace(listing.number) == Some(listing.number);
                    let needs_scan = !is_known || !self.slots().all(Slot::is_settled);
                    if needs_scan && self.scan(&listing) || self.is_holding_back {
                        self.publish();
                    }
                    self.stop_idle_workers();
                }
            }
        }
    }

    /// Takes new settings, and new sets for each view. It reloads only the plugins that they touch.
    pub fn reconfigure(&mut self, settings: Arc<Settings>, views: &[Sets]) {
        for ((sets, _), new) in self.views.iter_mut().zip(views) {
            sets.clone_from(new);
        }
        let mut slots = std::mem::take(&mut self.slots);
        slots.retain(|_, slot| {
            let stays = self.serves(slot.source.set());
            match stays {
                true => slot.reconfigure(settings.clone()),
                false => slot.log_removal(),
            }
            stays
        });
        (self.slots, self.settings) = (slots, settings);
        self.scan(&self.list_served_folders());
        self.publish();
        self.warn_of_unknown_names();
    }

    fn list_served_folders(&self) -> Listing {
        let folders = discover::folders(&self.settings.plugin_dirs).into_iter();
        let served = folders.filter(|it| self.serves(it.set.as_deref()));
        Listing::of(served, HashSet::new())
    }

    fn stop_idle_workers(&mut self) {
        let limit = self.settings.idle_timeout;
        if self.last_idle_check.elapsed() >= limit / IDLE_CHECKS {
            self.last_idle_check = Instant::now();
            (self.slots().filter_map(Slot::workers)).for_each(|it| it.stop_idle(limit));
        }
    }

    /// Whether a library or a Python plugin has a process.
    pub fn has_workers(&self) -> bool {
        (self.slots().filter_map(Slot::workers)).any(WorkerBackend::is_running)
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
        if let (Change::Loaded, Some(slot)) = (&change, self.slots.get(id)) {
            slot.stop_unneeded_worker();
        }
        // Even a refusal is news: calls may be waiting for a server's first load, and the console shows it.
        self.publish();
        match (change, self.slots.get(id)) {
            (Change::Loaded, Some(slot)) => slot.log_load(),
            (Change::Refused | Change::Withdrawn, Some(slot)) => slot.log_refusal(),
            _ => {}
        }
    }

    /// Starts a load for each file that is new or changed, and returns whether a plugin has gone
    /// or a server has come.
    fn scan(&mut self, listing: &Listing) -> bool {
        let (mut files, touched) = (self.sources_by_slot(listing), &listing.touched);
        let count = self.slots.len();
        self.slots.retain(|id, slot| {
            let file = files.remove(id);
            let is_touched =
                (file.as_ref().and_then(Source::path)).is_some_and(|it| touched.contains(it));
            let stays = slot.observe(file, is_touched);
            if !stays {
                slot.log_removal();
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

    fn sources_by_slot(&mut self, listing: &Listing) -> BTreeMap<SlotId, Source> {
        let mut files = BTreeMap::new();
        for (folder, found) in &listing.folders {
            if !self.serves(folder.set.as_deref()) {
                continue;
            }
            for file in found {
                let id_of = |server| SlotId::File {
                    plugin_dir: folder.plugin_dir,
                    path: file.slot_path().to_owned(),
                    server,
                };
                if file.kind == FileKind::Servers {
                    let is_touched = listing.touched.contains(&file.path);
                    for server in self.server_files.declarations(file, is_touched) {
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
                files.insert(
                    id.unwrap_or_else(|| id_of(None)),
                    Source::File(file.clone()),
                );
            }
        }
        files
    }

    fn serves(&self, set: Option<&str>) -> bool {
        self.views.iter().any(|(sets, _)| sets.include(set))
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
            let mut catalog = Catalog::new(plugins, absent, seen, &self.settings.tool_filter);
            let slots = self.slots().filter(|it| sets.include(it.source.set()));
            catalog.reports = slots.filter_map(Slot::report).collect();
            let is_new = |clash: &&_| !previous.clashes.contains(clash);
            new_clashes.extend(catalog.clashes.iter().filter(is_new).cloned());
            published.send_replace(Arc::new(catalog));
        }
        for clash in new_clashes {
            tracing::warn!("{}: {}", clash.origin, clash.cause);
        }
    }
}

impl Drop for Supervisor {
    /// A session that outlives its project would keep the workers running. A command that only loads
    /// the plugins goes on to use them.
    fn drop(&mut self) {
        for (_, published) in self.views.iter().filter(|_| self.is_followed) {
            published.send_replace(Arc::default());
        }
    }
}
