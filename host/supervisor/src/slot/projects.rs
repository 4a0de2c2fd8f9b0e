//! What the slots of one plugin share across callers' projects, of which there may be hundreds.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::thread::available_parallelism;
use std::time::Duration;

use bx_core::Manifest;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::LoadedPlugin;
use crate::load::{Load, Outcome, Runner};

/// A load that takes longer is most likely waiting, and lets the next one begin.
const MAX_PERMIT_TIME: Duration = Duration::from_secs(1);

/// By plugin name, so that one that hangs holds up no other.
static SEMAPHORES: Mutex<BTreeMap<String, Weak<Semaphore>>> = Mutex::new(BTreeMap::new());
static MANIFESTS: Mutex<Vec<Weak<Manifest>>> = Mutex::new(Vec::new());

/// One change reloads a plugin in every project. All at once, the loads would each hold a copy of the
/// file and a thread, and could all time out.
pub async fn load_throttled(load: Load) -> Outcome {
    let semaphore = semaphore_of(load.source.name());
    let permit = semaphore.acquire().await;
    let mut running = pin!(load.run());
    if let Ok(outcome) = timeout(MAX_PERMIT_TIME, &mut running).await {
        return outcome;
    }
    drop(permit);
    running.await
}

fn semaphore_of(plugin: &str) -> Arc<Semaphore> {
    let mut all = SEMAPHORES.lock();
    all.retain(|_, it| it.strong_count() > 0);
    all.get(plugin).and_then(Weak::upgrade).unwrap_or_else(|| {
        let cores = available_parallelism().map_or(1, NonZero::get);
        let semaphore = Arc::new(Semaphore::new(cores));
        all.insert(plugin.to_owned(), Arc::downgrade(&semaphore));
        semaphore
    })
}

/// Swaps the manifest for an equal one that another project has. Compiled schemas are most of what
/// an idle project would otherwise hold.
pub fn share_manifest(loaded: &mut LoadedPlugin) {
    let Runner::Worker(backend) = &loaded.runner else {
        return;
    };
    let (own, mut all) = (&loaded.plugin.manifest, MANIFESTS.lock());
    all.retain(|it| it.strong_count() > 0);
    let equal = (all.iter().filter_map(Weak::upgrade)).find(|it| it.text == own.text);
    let Some(equal) = equal else {
        return all.push(Arc::downgrade(own));
    };
    *backend.listed.manifest.lock() = equal.clone();
    Arc::make_mut(&mut loaded.plugin).manifest = equal;
}
