//! Other MCP servers that are configured but are not in the catalog, and the calls that wait for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use crate::{Call, Kind, Manifest, Session};

/// The tools and prompts that a server has offered, each as in `tool query`.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct OfferedNames(BTreeSet<String>);

impl OfferedNames {
    pub fn of(manifest: &Manifest) -> Self {
        let named =
            (manifest.items.iter()).filter(|it| matches!(it.kind, Kind::Tool | Kind::Prompt));
        Self(named.map(|it| format!("{} {}", it.kind, it.key)).collect())
    }

    pub(crate) fn contains(&self, kind: Kind, key: &str) -> bool {
        self.0.contains(&format!("{kind} {key}"))
    }
}

/// A server that is starting, broken or disabled. No server after it may take its names.
pub struct AbsentServer {
    pub name: String,
    pub origin: String,
    /// How many of the catalog's plugins come before it.
    pub position: usize,
    pub last_offered: Arc<OfferedNames>,
    /// Set during its first load: until when a call of any unknown name waits for it. All calls
    /// share this time, so that a server that hangs slows only the first ones.
    pub awaited_until: Option<Instant>,
}

impl AbsentServer {
    fn is_about_to_offer(&self, kind: Kind, key: &str) -> bool {
        let unprefixed = key
            .strip_prefix(&self.name)
            .and_then(|it| it.strip_prefix('_'));
        let mut keys = [key].into_iter().chain(unprefixed);
        self.awaited_until.is_some() && keys.any(|key| self.last_offered.contains(kind, key))
    }
}

impl Session {
    /// Waits while a server that is starting may yet offer `key`. A client can know the name from an
    /// earlier process, as after a restart of the shared server.
    pub(crate) async fn wait_for_servers(&self, call: &Call, kind: Kind, key: &str) {
        let mut changes = self.dispatcher.catalog.clone();
        let wait = async {
            loop {
                let catalog = changes.borrow_and_update().clone();
                let is_expected = catalog
                    .absent
                    .iter()
                    .any(|it| it.is_about_to_offer(kind, key));
                let deadline = catalog
                    .absent
                    .iter()
                    .filter_map(|it| it.awaited_until)
                    .max();
                drop(catalog);
                let has_changed = match deadline.filter(|_| self.item(kind, key).is_none()) {
                    None => false,
                    Some(_) if is_expected => changes.changed().await.is_ok(),
                    Some(end) => matches!(timeout_at(end, changes.changed()).await, Ok(Ok(()))),
                };
                if !has_changed {
                    return;
                }
            }
        };
        tokio::select! {
            () = wait => {}
            () = tokio::time::sleep(call.timeout) => {}
            // The signal is passed on, in case the name has just appeared.
            () = call.cancelled.notified() => call.cancel(),
        }
    }
}
