//! Limits how many calls run at once. Each plugin has limits of its own, so a plugin that hangs
//! makes only its own calls wait.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::PluginId;

/// Each running call takes a thread in the plugin's worker.
pub const MAX_CALLS_PER_PLUGIN: usize = 1024;
/// One session gets a part of that, so that it cannot keep other sessions from a plugin.
pub const MAX_CALLS_PER_SESSION: usize = 256;

/// One session's limit for each plugin that it has called, by the plugin's number.
#[derive(Default)]
pub struct SessionLimits(Mutex<HashMap<u64, Arc<Semaphore>>>);

/// A call's place among the running calls of its session. Keep it until the result has been sent:
/// a client that reads no results then gets no more calls run.
#[derive(Default)]
pub struct Permit(#[expect(dead_code, reason = "it is only held")] Option<OwnedSemaphorePermit>);

impl SessionLimits {
    /// Waits until the session may run one more call of `plugin`. Calls are admitted in order.
    pub async fn admit(&self, plugin: &PluginId) -> Permit {
        let new_limit = || Arc::new(Semaphore::new(MAX_CALLS_PER_SESSION));
        let limit = (self.0.lock().entry(plugin.number()))
            .or_insert_with(new_limit)
            .clone();
        Permit(limit.acquire_owned().await.ok())
    }
}
