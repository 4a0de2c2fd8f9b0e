//! Tells one caller of the changes that they can see.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use serde_json::Map;

use super::{Caller, Dispatcher, Output, Refusal, Request};
use crate::catalog::{Catalog, Kind};

/// Plugins can speak only during a call, so the host finds changes by reading.
const RESOURCE_POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Dispatcher {
    /// Yields whenever a plugin that offers one of `kinds` comes, goes or is replaced, from now on.
    pub fn list_changes(
        &self,
        caller: Arc<Caller>,
        kinds: &'static [Kind],
    ) -> impl Stream<Item = ()> + use<> {
        let fingerprint = move |catalog: &Catalog| {
            let entries = kinds.iter().flat_map(|kind| catalog.entries(*kind));
            let visible = entries.filter(|entry| caller.may_use(&entry.plugin));
            hash(
                visible
                    .map(|entry| (&entry.item.key, entry.plugin.manifest.serial))
                    .collect::<Vec<_>>(),
            )
        };
        let mut catalog = self.catalog.clone();
        let first = fingerprint(&catalog.borrow_and_update());
        let later = stream::unfold(
            (catalog, fingerprint),
            |(mut catalog, fingerprint)| async move {
                catalog.changed().await.ok()?;
                let next = fingerprint(&catalog.borrow_and_update());
                Some((next, (catalog, fingerprint)))
            },
        );
        differences(first, later)
    }

    /// Yields whenever the resource reads differently, from now on.
    pub async fn resource_changes(
        &self,
        caller: Arc<Caller>,
        uri: String,
    ) -> impl Stream<Item = ()> + use<> {
        let first = self.fingerprint_of(&caller, &uri).await;
        let later = stream::unfold((self.clone(), caller, uri), |state| async move {
            tokio::time::sleep(RESOURCE_POLL_INTERVAL).await;
            Some((state.0.fingerprint_of(&state.1, &state.2).await, state))
        });
        differences(first, later)
    }

    pub fn check_resource_exists(&self, caller: &Caller, uri: &str) -> Result<(), Refusal> {
        self.find(caller, Kind::Resource, uri).map(drop)
    }

    async fn fingerprint_of(&self, caller: &Caller, uri: &str) -> u64 {
        hash(
            self.run_unaudited(caller, Request::new(Kind::Resource, uri, Map::new()), None)
                .await
                .ok()
                .map(Output::into_value),
        )
    }
}

fn differences(mut last: u64, fingerprints: impl Stream<Item = u64>) -> impl Stream<Item = ()> {
    fingerprints.filter_map(move |next| {
        std::future::ready((std::mem::replace(&mut last, next) != next).then_some(()))
    })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
