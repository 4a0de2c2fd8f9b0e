//! Runs the calls of one version of a plugin, in the work dir of its supervisor.
//!
//! Each call holds on to its worker. A worker that has been replaced, or whose plugin has, therefore
//! ends by itself when its last call does.

mod channel;
mod connection;
mod folders;
mod instance;
mod keeper;
mod launch;
pub mod launcher;
mod output;
mod server_process;

use std::path::Path;
use std::sync::Arc;

use bx_core::{Backend, Invocation, Manifest};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;

use connection::Connection;
use instance::Instance;
pub use keeper::wait_for_keepers;
pub use launch::Program;
pub use server_process::{ServerCommand, ServerProcess};

pub struct WorkerBackend {
    pub program: Arc<Program>,
    pub listed: Arc<ListedManifest>,
    pub main: Arc<Instance>,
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
        Arc::new(Self {
            main: Instance::new(&program, &listed, connection),
            program,
            listed,
        })
    }
}

impl Backend for WorkerBackend {
    fn call<'a>(&'a self, invocation: Invocation<'a>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move {
            // A client can move to another root while its call waits for admission.
            if invocation.work_dir != self.program.settings.work_dir {
                return Err("the work dir changed while the call was waiting".into());
            }
            self.main.call(invocation).await.map_err(|it| it.cause)
        })
    }

    fn prepare(&self, _work_dir: &Path) {
        // One poll gives the launch a task of its own, which then runs before the caller's next turn.
        self.main.connection().now_or_never();
    }

    fn refresh_manifest(&self) {
        self.listed.outdated.notify_one();
    }
}
