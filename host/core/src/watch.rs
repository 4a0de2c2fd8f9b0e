//! Finds changes in what a session can see. Nothing is read unless someone is waiting for a change.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::Map;

use crate::{CallError, Kind, Request, Session};

/// Plugins can speak only during a call, so the host finds a changed resource by reading it.
const RESOURCE_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A list or a resource, with the state in which the client last knew it.
pub struct Watch {
    subject: Subject,
    fingerprint: AtomicU64,
}

enum Subject {
    List(&'static [Kind]),
    Resource(String),
}

impl Watch {
    pub fn uri(&self) -> Option<&str> {
        match &self.subject {
            Subject::List(_) => None,
            Subject::Resource(uri) => Some(uri),
        }
    }
}

impl Session {
    /// A list changes whenever a plugin that offers one of `kinds` is added, removed or replaced.
    pub fn watch_list(&self, kinds: &'static [Kind]) -> Watch {
        Watch {
            subject: Subject::List(kinds),
            fingerprint: self.list_fingerprint(kinds).into(),
        }
    }

    /// A resource changes whenever it reads differently. It need not exist yet.
    pub async fn watch_resource(&self, uri: &str) -> Watch {
        Watch {
            subject: Subject::Resource(uri.to_owned()),
            fingerprint: self.resource_fingerprint(uri).await.into(),
        }
    }

    pub fn check_resource_exists(&self, uri: &str) -> Result<(), CallError> {
        self.find(Kind::Resource, uri).map(drop)
    }

    /// Returns once the subject differs from when the watch began, or from when this last returned.
    /// Dropping the future loses no change.
    pub async fn changed(&self, watch: &Watch) {
        let is_new = |fingerprint| watch.fingerprint.swap(fingerprint, Relaxed) != fingerprint;
        match &watch.subject {
            Subject::List(kinds) => {
                let mut catalog = self.dispatcher.catalog.clone();
                catalog.mark_unchanged();
                while !is_new(self.list_fingerprint(kinds)) {
                    if catalog.changed().await.is_err() {
                        return std::future::pending().await;
                    }
                }
            }
            Subject::Resource(uri) => loop {
                tokio::time::sleep(RESOURCE_POLL_INTERVAL).await;
                if is_new(self.resource_fingerprint(uri).await) {
                    return;
                }
            },
        }
    }

    fn list_fingerprint(&self, kinds: &[Kind]) -> u64 {
        let catalog = self.catalog();
        let entries = kinds.iter().flat_map(|kind| catalog.entries(*kind));
        let visible = entries.filter(|entry| self.caller.may_use(&entry.plugin));
        let versions = visible.map(|entry| (&entry.item.key, entry.plugin.manifest.serial));
        hash(Vec::from_iter(versions))
    }

    async fn resource_fingerprint(&self, uri: &str) -> u64 {
        let request = Request::new(Kind::Resource, uri, Map::new());
        let mut registration = self.register(&request);
        registration.outcome = None;
        let result = self.execute(&registration.call, &request, None).await;
        hash(result.ok().map(|(output, _)| output.into_value()))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
