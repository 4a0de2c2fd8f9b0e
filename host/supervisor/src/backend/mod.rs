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
use tokio::sync::Notify;

use connection::Connection;
use instance::Instance;
pub use keeper::wait_for_keepers;
pub use launch::Program;

pub struct WorkerBackend {
    pub program: Arc<Program>,
    pub listed: Arc<ListedManifest>,
    /// The instance in the work dir of the settings. It alone is asked for the manifest.
    pub main: Arc<Instance>,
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
    pub fn new(
        program: Arc<Program>,
        manifest: Arc<Manifest>,
        connection: Option<Connection>,
    ) -> Arc<Self> {
        let listed = Arc::new(ListedManifest {
            manifest: Mutex::new(manifest),
            outdated: Notify::new(),
        });
        let work_dir = &program.settings.work_dir;
        Arc::new(Self {
            main: Instance::new(&program, work_dir, &listed, connection),
            others: Mutex::default(),
            program,
            listed,
        })
    }

    fn instance(&self, work_dir: &Path) -> Arc<Instance> {
        if work_dir == self.program.settings.work_dir {
            return self.main.clone();
        }
        let new = || Instance::new(&self.program, work_dir, &self.listed, None);
        let mut others = self.others.lock();
        others.entry(work_dir.into()).or_insert_with(new).clone()
    }
}

impl Backend for WorkerBackend {
    fn call<'a>(&'a self, invocation: Invocation<'a>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        let instance = self.instance(invocation.work_dir);
        Box::pin(async move { instance.call(invocation).await.map_err(|it| it.cause) })
    }

    fn prepare(&self, work_dir: &Path) {
        let instance = self.instance(work_dir);
        tokio::spawn(async move { instance.connection().await.map(drop) });
    }

    fn refresh_manifest(&self) {
        self.listed.outdated.notify_one();
    }
}
