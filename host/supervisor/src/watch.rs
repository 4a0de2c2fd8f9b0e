//! Watches the plugin folders, once for the supervisors of all work dirs. An event is only a hint that
//! it is time to list them again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bx_os::{FileStamp, LIBRARY_EXTENSION};
use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use crate::discover::{self, Folder, PluginFile};

/// The folders are also polled, since no event tells of a new plugin dir or a change behind a symlink.
pub const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Watching the folders takes a thread and a second scan, which a client's first requests need not wait for.
const WATCH_DELAY: Duration = Duration::from_millis(50);
/// How long events must stop before a scan. It is longer than the gaps between the writes of one `cp`.
const QUIET: Duration = Duration::from_millis(10);
/// The same for libraries that their writers have closed. Other plugins may be several files, which
/// are saved one after another.
const QUIET_AFTER_CLOSE: Duration = Duration::from_millis(2);
/// A folder that is never quiet must not hold up reloads.
const MAX_DELAY: Duration = Duration::from_millis(100);

/// The plugin files at one moment.
#[derive(Default)]
pub(crate) struct Listing {
    pub folders: Vec<(Folder, Vec<PluginFile>)>,
    /// The paths that events have named since the listing before.
    pub touched: HashSet<PathBuf>,
    /// Two listings of one watch that have the same number hold nothing different.
    pub number: u64,
}

impl Listing {
    pub fn of(folders: impl IntoIterator<Item = Folder>, touched: HashSet<PathBuf>) -> Self {
        let with_files = |folder: Folder| {
            let files = folder.plugin_files();
            (folder, files)
        };
        let folders = folders.into_iter().map(with_files).collect();
        Self {
            folders,
            touched,
            number: 0,
        }
    }

    fn files(&self) -> impl Iterator<Item = &PluginFile> {
        self.folders.iter().flat_map(|(_, files)| files)
    }
}

/// Gives a new listing after each change of the plugin dirs, and at each poll. Clones share one
/// watch, which ends with the last of them.
pub struct Listings(watch::Receiver<Arc<Listing>>);

impl Listings {
    pub fn watch(plugin_dirs: Vec<PathBuf>) -> Self {
        let (sender, receiver) = watch::channel(Arc::default());
        tokio::spawn(list_again_and_again(plugin_dirs, sender));
        Self(receiver)
    }

    pub(crate) async fn next(&mut self) -> Arc<Listing> {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.0.borrow_and_update().clone()
    }
}

impl Clone for Listings {
    /// The clone waits for the next listing, since its owner may have seen newer files than the last has.
    fn clone(&self) -> Self {
        let mut receiver = self.0.clone();
        receiver.mark_unchanged();
        Self(receiver)
    }
}

async fn list_again_and_again(plugin_dirs: Vec<PathBuf>, listings: watch::Sender<Arc<Listing>>) {
    sleep(WATCH_DELAY).await;
    let mut watcher = Watcher::new();
    let mut poll = interval(POLL_INTERVAL);
    poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !listings.is_closed() {
        let touched = tokio::select! {
            () = watcher.next_event() => watcher.settled_paths().await,
            _ = poll.tick() => HashSet::new(),
        };
        let folders = discover::folders(&plugin_dirs);
        // Watched before they are listed, so that no change falls between the two.
        watcher.watch(&folders);
        let (mut new, last) = (Listing::of(folders, touched), listings.borrow().clone());
        let is_same = new.touched.is_empty() && new.files().eq(last.files());
        new.number = last.number + u64::from(!is_same);
        listings.send_replace(Arc::new(new));
    }
}

struct Watcher {
    /// `None` when the system is out of watches; the poll still finds every change.
    inner: Option<RecommendedWatcher>,
    watched: HashMap<PathBuf, FileStamp>,
    events: Arc<Events>,
}

#[derive(Default)]
struct Events {
    changes: Mutex<Changes>,
    arrived: Notify,
}

/// What events have told since the last scan.
#[derive(Default)]
struct Changes {
    paths: HashSet<PathBuf>,
    /// The files that may be half written. Only Linux reports a close, so elsewhere none leaves this set.
    open: HashSet<PathBuf>,
}

impl Changes {
    fn add(&mut self, Event { kind, paths, .. }: Event) {
        match kind {
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                paths.iter().for_each(|it| _ = self.open.remove(it));
            }
            EventKind::Modify(ModifyKind::Name(_) | ModifyKind::Metadata(_))
            | EventKind::Remove(_) => {}
            _ => self.open.extend(paths.iter().cloned()),
        }
        self.paths.extend(paths);
    }

    fn quiet_time(&self) -> Duration {
        let is_library = |it: &PathBuf| it.extension().is_some_and(|it| it == LIBRARY_EXTENSION);
        match self.open.is_empty() && self.paths.iter().all(is_library) {
            true => QUIET_AFTER_CLOSE,
            false => QUIET,
        }
    }
}

impl Watcher {
    fn new() -> Self {
        let events = Arc::<Events>::default();
        let inbox = events.clone();
        let handler = move |event: notify::Result<Event>| {
            inbox.changes.lock().add(event.unwrap_or_default());
            inbox.arrived.notify_one();
        };
        // With reads among the events, taking a snapshot would trigger the next one.
        let config = notify::Config::default()
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let inner = RecommendedWatcher::new(handler, config).inspect_err(|error| {
            tracing::warn!("plugins will reload more slowly, without file events: {error}")
        });
        Self {
            inner: inner.ok(),
            watched: HashMap::new(),
            events,
        }
    }

    /// A watch dies with its folder, so a folder that has changed in any way is watched anew.
    fn watch(&mut self, folders: &[Folder]) {
        let Some(inner) = &mut self.inner else { return };
        let mut previous = std::mem::take(&mut self.watched);
        for Folder { path, stamp, .. } in folders {
            let is_current = previous.get(path) == Some(stamp);
            if is_current || inner.watch(path, RecursiveMode::NonRecursive).is_ok() {
                self.watched.insert(path.clone(), *stamp);
            }
        }
        previous.retain(|path, _| !self.watched.contains_key(path));
        for gone in previous.keys() {
            let _ = inner.unwatch(gone);
        }
    }

    async fn next_event(&self) {
        self.events.arrived.notified().await;
    }

    /// Waits for the events to stop, and returns the paths that they named.
    async fn settled_paths(&self) -> HashSet<PathBuf> {
        let deadline = Instant::now() + MAX_DELAY;
        let quiet = || self.events.changes.lock().quiet_time();
        while Instant::now() < deadline && timeout(quiet(), self.next_event()).await.is_ok() {}
        std::mem::take(&mut *self.events.changes.lock()).paths
    }
}

#[cfg(test)]
mod tests {
    use notify::event::{CreateKind, DataChange, RenameMode};

    use super::*;

    #[test]
    fn the_wait_is_short_only_for_libraries_that_are_closed() {
        let closed = EventKind::Access(AccessKind::Close(AccessMode::Write));
        let written = EventKind::Modify(ModifyKind::Data(DataChange::Any));
        let renamed = EventKind::Modify(ModifyKind::Name(RenameMode::To));
        let mut changes = Changes::default();
        for (kind, path, quiet) in [
            (EventKind::Create(CreateKind::File), "a", QUIET),
            (written, "b", QUIET),
            (closed, "a", QUIET),
            (renamed, "c", QUIET),
            (closed, "b", QUIET_AFTER_CLOSE),
            (renamed, "c", QUIET_AFTER_CLOSE),
            (written, "a", QUIET),
            (closed, "a", QUIET_AFTER_CLOSE),
        ] {
            changes.add(Event::new(kind).add_path(bx_os::library_file_name(path).into()));
            assert_eq!(changes.quiet_time(), quiet, "after {kind:?} of {path}");
        }
        changes.add(Event::new(closed).add_path("tool.py".into()));
        assert_eq!((changes.paths.len(), changes.quiet_time()), (4, QUIET));
    }
}
