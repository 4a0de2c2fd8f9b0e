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
mod per_caller;
mod server_process;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bx_core::{Backend, Invocation, Manifest};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;

use connection::Connection;
use instance::Instance;
pub use keeper::wait_for_keepers;
pub use launch::Program;
use per_caller::CallerInstances;
pub use per_caller::{end_workers_for, has_workers_for};
pub use server_process::{ServerCommand, ServerProcess};

pub struct WorkerBackend {
    pub program: Arc<Program>,
    pub listed: Arc<ListedManifest>,
    /// It gives the manifest, and runs the calls that no caller's own instance does.
    pub main: Arc<Instance>,
    per_caller: Option<Arc<CallerInstances>>,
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
        let per_caller = manifest.per_caller.then(CallerInstances::new);
        let listed = Arc::new(ListedManifest {
            manifest: Mutex::new(manifest),
            outdated: Notify::new(),
        });
        Arc::new(Self {
            main: Instance::new(&program, &listed, connection),
            program,
            listed,
            per_caller,
        })
    }

    pub fn is_running(&self) -> bool {
        self.main.is_running() || self.per_caller.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// Stops the workers that run for callers and have been idle for `limit`.
    pub fn stop_idle(&self, limit: Duration) {
        if self.program.settings.stops_when_idle {
            self.main.stop_if_idle(limit, false);
        }
        if let Some(instances) = &self.per_caller {
            instances.stop_idle(limit);
        }
    }
}

impl Backend for WorkerBackend {
    fn call<'a>(&'a self, invocation: Invocation<'a>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move {
            // A client can move to another root while its call waits for admission.
            if invocation.work_dir != self.program.settings.work_dir {
                return Err("the work dir changed while the call was waiting".into());
            }
            let new = || Instance::new(&self.program, &self.listed, None);
            let own = (self.per_caller.as_ref().zip(invocation.request.caller))
                .map(|(instances, caller)| instances.of(&caller.id, new));
            let instance = own.as_ref().unwrap_or(&self.main);
            instance.call(invocation).await.map_err(|it| it.cause)
        })
    }

    fn prepare(&self, _work_dir: &Path) {
        if self.per_caller.is_some() && self.program.settings.stops_when_idle {
            return;
        }
        // One poll gives the launch a task of its own, which then runs before the caller's next turn.
        self.main.connection().now_or_never();
    }

    fn refresh_manifest(&self) {
        self.listed.outdated.notify_one();
    }
}
