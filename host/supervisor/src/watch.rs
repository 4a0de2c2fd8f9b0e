//! Watches the plugin folders. An event is only a hint that it is time to scan them again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bx_os::FileStamp;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::discover::Folder;

/// How long events must stop before a scan. It is longer than the gaps between the writes of one `cp`.
const QUIET: Duration = Duration::from_millis(10);
/// A folder that is never quiet must not hold up reloads.
const MAX_DELAY: Duration = Duration::from_millis(100);

pub struct Watcher {
    /// `None` when the system is out of watches; the supervisor's poll still finds every change.
    inner: Option<RecommendedWatcher>,
    watched: HashMap<PathBuf, FileStamp>,
    events: Arc<Events>,
}

#[derive(Default)]
struct Events {
    paths: Mutex<HashSet<PathBuf>>,
    arrived: Notify,
}

impl Watcher {
    pub fn new() -> Self {
        let events = Arc::<Events>::default();
        let inbox = events.clone();
        let handler = move |event: notify::Result<notify::Event>| {
            let paths = event.into_iter().flat_map(|event| event.paths);
            inbox.paths.lock().extend(paths);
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
    pub fn watch(&mut self, folders: &[Folder]) {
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

    pub async fn next_event(&self) {
        self.events.arrived.notified().await;
    }

    /// Waits for the events to stop, and returns the paths that they named.
    pub async fn settled_paths(&self) -> HashSet<PathBuf> {
        let deadline = Instant::now() + MAX_DELAY;
        while Instant::now() < deadline && timeout(QUIET, self.next_event()).await.is_ok() {}
        std::mem::take(&mut self.events.paths.lock())
    }
}
