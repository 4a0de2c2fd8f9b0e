//! A plugin in one work dir, and the worker that serves it there. The worker is replaced when it must
//! be, and can be stopped while it is idle.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bx_core::Invocation;
use bx_core::report::Activity;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use super::connection::{Answer, Connection};
use super::launcher::Launcher;
use super::{ListedManifest, Program, launch};
use crate::frame::Kind;
use crate::{ErrorKind, PluginError};

/// How long a cancelled call may go on before its worker is replaced.
const CANCEL_GRACE: Duration = Duration::from_secs(2);

pub struct Instance {
    program: Arc<Program>,
    /// It is marked outdated if a new worker's manifest differs, as it may after a crash, or
    /// when the listed one came from the cache.
    listed: Arc<ListedManifest>,
    launcher: Launcher<Connection>,
    activity: Arc<Activity>,
    /// Whether a call has ended since the last check for idleness.
    was_used: AtomicBool,
    idle_since: Mutex<Instant>,
    /// Whether the worker was stopped for being idle. Only a call starts it again.
    is_asleep: watch::Sender<bool>,
}

impl Instance {
    pub fn new(
        program: &Arc<Program>,
        listed: &Arc<ListedManifest>,
        connection: Option<Connection>,
    ) -> Arc<Self> {
        Arc::new(Self {
            program: program.clone(),
            listed: listed.clone(),
            launcher: Launcher::new(connection),
            activity: program.settings.activity_of(program.source.name()),
            was_used: AtomicBool::new(false),
            idle_since: Mutex::new(Instant::now()),
            is_asleep: watch::Sender::new(false),
        })
    }

    /// Dropping the future cancels the call.
    pub async fn call(self: &Arc<Self>, invocation: Invocation<'_>) -> Answer {
        self.activity.note_caller(invocation.request.caller);
        let connection = self.connection().await?;
        let mut request = serde_json::to_vec(&invocation.request).map_err(|it| it.to_string())?;
        // This joins two JSON objects into one.
        request.pop();
        request.push(b',');
        request.extend(connection.context.bytes().skip(1));
        let (id, answer) = connection.request(Kind::Call, &request, invocation.notices);
        drop(request);
        let guard = CancelOnDrop {
            instance: self,
            connection,
            id,
        };
        let answer = answer.await;
        // A new worker may list other tools, so one starts now. Since only a failed call does this,
        // a plugin that keeps crashing is not restarted in a loop.
        if answer.is_err() && !guard.connection.can_serve() {
            self.listed.outdated.notify_one();
        }
        answer
    }

    pub async fn describe(self: &Arc<Self>) -> Result<Value, PluginError> {
        // A plugin that lists things on a timer would otherwise never stay stopped.
        let _ = self.is_asleep.subscribe().wait_for(|it| !it).await;
        let connection = self.connection().await?;
        let limit = self.program.settings.load_timeout;
        let Ok(answer) = timeout(limit, connection.describe()).await else {
            self.retire(&connection).await;
            return Err(ErrorKind::Plugin.because("it hung while describing itself"));
        };
        launch::read_manifest(answer)
    }

    /// Returns a worker that can serve, and starts one if there is none.
    pub async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>, PluginError> {
        let launch = || self.clone().launch();
        self.launcher.get(Connection::can_serve, launch).await
    }

    async fn launch(self: Arc<Self>) -> Result<Connection, PluginError> {
        self.was_used.store(true, Relaxed);
        self.is_asleep.send_replace(false);
        let launched = self.program.launch(&self.program.settings.work_dir).await;
        let launched = launched.map_err(|PluginError { cause, kind }| {
            kind.because(format!("its worker did not start: {cause}"))
        })?;
        if !self.listed.manifest.lock().is_same_as(&launched.manifest) {
            self.listed.outdated.notify_one();
        }
        Ok(launched.connection)
    }

    pub fn is_running(&self) -> bool {
        self.launcher.is_running()
    }

    /// Stops the worker if it has had no call and no child process for `limit`. Only the checks tell
    /// when it last had one, which spares each call a look at the clock. Where the system cannot tell of child
    /// processes, a worker that `may_run_commands` is taken to have some.
    pub fn stop_if_idle(&self, limit: Duration, may_run_commands: bool) {
        self.launcher.stop_if(|connection| {
            let mut idle_since = self.idle_since.lock();
            let is_busy = || connection.has_child_processes().unwrap_or(may_run_commands);
            if self.was_used.swap(false, Relaxed) || is_busy() {
                *idle_since = Instant::now();
            }
            let is_idle = idle_since.elapsed() >= limit;
            self.is_asleep.send_replace(is_idle);
            is_idle
        });
    }

    /// Sends new calls to a fresh worker. Returns false if they already go to one.
    async fn retire(&self, connection: &Arc<Connection>) -> bool {
        self.launcher.retire(|it| Arc::ptr_eq(it, connection)).await
    }
}

/// Cancels a call that is dropped before its answer has come.
struct CancelOnDrop<'a> {
    instance: &'a Arc<Instance>,
    connection: Arc<Connection>,
    id: u64,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.instance.was_used.store(true, Relaxed);
        let Some(answer) = self.connection.cancel(self.id) else {
            return;
        };
        let Ok(runtime) = Handle::try_current() else {
            return;
        };
        let (instance, connection) = (self.instance.clone(), self.connection.clone());
        runtime.spawn(async move {
            if timeout(CANCEL_GRACE, answer).await.is_err() && instance.retire(&connection).await {
                let name = instance.program.source.name();
                tracing::warn!("the plugin {name} ignored a cancellation for {CANCEL_GRACE:?}, so it gets a new worker");
            }
        });
    }
}
