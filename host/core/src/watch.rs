//! Finds changes in what a session can see. Nothing is read unless someone is waiting for a change.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::StreamExt;
use serde_json::Map;
use tokio::sync::{Mutex, oneshot};
use tokio::time::{sleep, timeout};

use crate::{CallError, Kind, Request, Session, Updates};

/// Most plugins can speak only during a call, so the host finds a changed resource by reading it.
const RESOURCE_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A list or a resource, with the state in which the client last knew it.
pub struct Watch(Subject);

enum Subject {
    List(&'static [Kind], AtomicU64),
    Resource(String, Mutex<Source>),
}

/// How the changes of a resource are found.
enum Source {
    /// The plugin has not yet answered the first read or the subscription.
    Starting(oneshot::Receiver<Source>),
    Announced(Updates),
    /// It holds the fingerprint of the last read.
    Polled(u64),
    /// The plugin's announcements have ended, as they do at a reload or a crash.
    Ended,
}

impl Watch {
    pub fn uri(&self) -> Option<&str> {
        match &self.0 {
            Subject::List(..) => None,
            Subject::Resource(uri, _) => Some(uri),
        }
    }
}

impl Session {
    /// A list changes whenever a plugin that offers one of `kinds` is added, removed or replaced.
    pub fn watch_list(&self, kinds: &'static [Kind]) -> Watch {
        Watch(Subject::List(kinds, self.list_fingerprint(kinds).into()))
    }

    /// A resource changes whenever its plugin says so or, if the plugin cannot, whenever it reads
    /// differently. It need not exist yet.
    ///
    /// This waits for the plugin no longer than `patience`. A plugin that answers later counts as
    /// a change, since one may have been missed meanwhile.
    pub async fn watch_resource(&self, uri: &str, patience: Duration) -> Watch {
        let mut started = self.start_watching(uri);
        let source = timeout(patience, &mut started).await;
        let source = source.map_or(Source::Starting(started), |it| it.unwrap_or(Source::Ended));
        Watch(Subject::Resource(uri.to_owned(), source.into()))
    }

    pub fn check_resource_exists(&self, uri: &str) -> Result<(), CallError> {
        self.find(Kind::Resource, uri).map(drop)
    }

    /// Returns once the subject differs from when the watch began, or from when this last returned.
    /// Dropping the future loses no change.
    pub async fn changed(&self, watch: &Watch) {
        match &watch.0 {
            Subject::List(kinds, known) => {
                let is_new = |fingerprint| known.swap(fingerprint, Relaxed) != fingerprint;
                let mut catalog = self.dispatcher.catalog.clone();
                catalog.mark_unchanged();
                while !is_new(self.list_fingerprint(kinds)) {
                    if catalog.changed().await.is_err() {
                        return std::future::pending().await;
                    }
                }
            }
            Subject::Resource(uri, source) => {
                self.resource_changed(uri, &mut *source.lock().await).await;
            }
        }
    }

    async fn resource_changed(&self, uri: &str, source: &mut Source) {
        loop {
            match source {
                Source::Starting(started) => {
                    *source = started.await.unwrap_or(Source::Ended);
                    return;
                }
                Source::Announced(updates) => match updates.next().await {
                    Some(()) => return,
                    None => *source = Source::Ended,
                },
                Source::Polled(known) => {
                    sleep(RESOURCE_POLL_INTERVAL).await;
                    let known = *known;
                    *source = self.source_of(uri).await;
                    if !matches!(source, Source::Polled(now) if *now == known) {
                        return;
                    }
                }
                Source::Ended => {
                    sleep(RESOURCE_POLL_INTERVAL).await;
                    *source = Source::Starting(self.start_watching(uri));
                }
            }
        }
    }

    /// Runs as a task, which ends with the receiver. A caller that merely stops waiting thus does
    /// not cancel the plugin's read.
    fn start_watching(&self, uri: &str) -> oneshot::Receiver<Source> {
        let (mut sender, receiver) = oneshot::channel();
        let work_dir = self.work_dir.lock().clone();
        let session = Self::new(self.dispatcher.clone(), self.caller.clone(), work_dir);
        let uri = uri.to_owned();
        tokio::spawn(async move {
            tokio::select! {
                source = session.source_of(&uri) => drop(sender.send(source)),
                () = sender.closed() => {}
            }
        });
        receiver
    }

    async fn source_of(&self, uri: &str) -> Source {
        match self.subscribe(uri).await {
            Some(updates) => Source::Announced(updates),
            None => Source::Polled(self.resource_fingerprint(uri).await),
        }
    }

    async fn subscribe(&self, uri: &str) -> Option<Updates> {
        let backend = self
            .find(Kind::Resource, uri)
            .ok()?
            .0
            .plugin
            .backend
            .clone();
        let work_dir = self.work_dir.lock().clone();
        let limit = self.settings().call_timeout;
        timeout(limit, backend.subscribe(uri, &work_dir))
            .await
            .ok()?
    }

    fn list_fingerprint(&self, kinds: &[Kind]) -> u64 {
        let catalog = self.catalog();
        let entries = kinds.iter().flat_map(|kind| catalog.entries(*kind));
        let visible = entries.filter(|entry| self.may_use(entry));
        let versions = visible.map(|entry| (&entry.item.key, entry.plugin.manifest.serial));
        let it = self.settings();
        let late_tools = (
            it.late_tools,
            it.late_tools_only,
            it.late_tools && it.read_only,
        );
        let late_tools = kinds.contains(&Kind::Tool).then_some(late_tools);
        hash((Vec::from_iter(versions), late_tools))
    }

    async fn resource_fingerprint(&self, uri: &str) -> u64 {
        let request = Request::new(Kind::Resource, uri, Map::new());
        let registration = self.register(&request, false);
        let result = self.execute(&registration.call, &request, None).await;
        hash(result.ok().map(|(output, _)| output.into_value()))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
