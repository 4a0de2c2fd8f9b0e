//! Runs the calls of one version of a plugin on workers, one for each work dir.
//!
//! Each call holds on to its worker. A worker that has been replaced, or whose plugin has, therefore
//! ends by itself when its last call does.

mod channel;
mod connection;
mod folders;
mod instance;
mod keeper;
mod launch;

use std::collections::HashMap;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_core::{Backend, Invocation, Manifest};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::PluginError;
use connection::Connection;
use instance::Instance;
pub use keeper::wait_for_keepers;
pub use launch::Program;

pub struct WorkerBackend {
    pub program: Program,
    pub listed: Arc<ListedManifest>,
    /// The instance in the work dir of the settings. It alone is asked for the manifest.
    main: Arc<Instance>,
    others: Mutex<HashMap<PathBuf, Arc<Instance>>>,
}

/// The manifest that the catalog shows.
pub struct ListedManifest {
    pub manifest: Mutex<Arc<Manifest>>,
    /// Signalled when the plugin should be asked for its manifest again.
    pub outdated: Notify,
}

impl WorkerBackend {
    /// Without a `connection`, it starts a worker when it is first asked something.
    pub fn new(program: Program, manifest: Arc<Manifest>, connection: Option<Connection>) -> Self {
        let main = Instance::new(program.clone(), &program.settings.work_dir, connection);
        let listed = Arc::new(ListedManifest {
            manifest: Mutex::new(manifest),
            outdated: Notify::new(),
        });
        Self {
            program,
            listed,
            main,
            others: Mutex::default(),
        }
    }

    pub async fn ensure_started(&self) -> Result<(), PluginError> {
        self.main.connection(None).await.map(drop)
    }

    pub async fn describe(&self) -> Result<Value, PluginError> {
        self.main.describe().await
    }

    /// Also returns the manifest that the instance's workers are compared with, if any.
    fn instance(&self, work_dir: &Path) -> (Arc<Instance>, Option<&Arc<ListedManifest>>) {
        if work_dir == self.program.settings.work_dir {
            return (self.main.clone(), Some(&self.listed));
        }
        let new = || Instance::new(self.program.clone(), work_dir, None);
        let mut others = self.others.lock();
        (
            others.entry(work_dir.into()).or_insert_with(new).clone(),
            None,
        )
    }
}

impl Backend for WorkerBackend {
    fn call<'a>(&'a self, invocation: Invocation<'a>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        let (instance, listed) = self.instance(invocation.work_dir);
        Box::pin(async move {
            instance
                .call(invocation, listed)
                .await
                .map_err(|it| it.cause)
        })
    }

    fn prepare(&self, work_dir: &Path) {
        let (instance, listed) = self.instance(work_dir);
        let listed = listed.cloned();
        tokio::spawn(async move { instance.connection(listed.as_ref()).await.map(drop) });
    }

    fn refresh_manifest(&self) {
        self.listed.outdated.notify_one();
    }
}
