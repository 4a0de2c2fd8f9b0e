//! A plugin in one work dir, and the worker that serves it there, which is replaced when it must be.

use std::sync::Arc;
use std::time::Duration;

use bx_core::Invocation;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::connection::{Answer, Connection};
use super::{ListedManifest, Program, launch};
use crate::frame::Kind;
use crate::{ErrorKind, PluginError};

/// How long a cancelled call may go on before its worker is replaced.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub struct Instance {
    program: Arc<Program>,
    /// It is marked outdated if a new worker's manifest differs, as it may after a crash, or
    /// when the listed one came from the cache.
    listed: Arc<ListedManifest>,
    state: Arc<Mutex<State>>,
}

enum State {
    Stopped,
    Running(Arc<Connection>),
    /// The last launch failed, and the next may not begin before `until`.
    BackingOff {
        error: PluginError,
        backoff: Duration,
        until: Instant,
    },
}

impl Instance {
    pub fn new(
        program: &Arc<Program>,
        listed: &Arc<ListedManifest>,
        connection: Option<Connection>,
    ) -> Arc<Self> {
        let state = connection.map_or(State::Stopped, |it| State::Running(Arc::new(it)));
        Arc::new(Self {
            program: program.clone(),
            listed: listed.clone(),
            state: Arc::new(Mutex::new(state)),
        })
    }

    /// Dropping the future cancels the call.
    pub async fn call(self: &Arc<Self>, invocation: Invocation<'_>) -> Answer {
        let connection = self.connection().await?;
        let mut request = serde_json::to_vec(&invocation.request).map_err(|it| it.to_string())?;
        // This joins two JSON objects into one.
        request.pop();
        request.push(b',');
        request.extend(connection.context.bytes().skip(1));
        let (id, answer) = connection.request(Kind::Call, &request, invocation.notices);
        drop(request);
        let _guard = CancelOnDrop {
            instance: self,
            connection,
            id,
        };
        answer.await
    }

    pub async fn describe(self: &Arc<Self>) -> Result<Value, PluginError> {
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
        let mut state = self.state.clone().lock_owned().await;
        let backoff = match &*state {
            State::Running(connection) if connection.can_serve() => return Ok(connection.clone()),
            State::BackingOff { error, until, .. } if Instant::now() < *until => {
                return Err(error.clone());
            }
            State::BackingOff { backoff, .. } => MAX_BACKOFF.min(*backoff * 2),
            State::Running(_) | State::Stopped => FIRST_BACKOFF,
        };
        *state = State::Stopped;
        let instance = self.clone();
        // The launch has a task of its own, so that it finishes even if this call is cancelled.
        let launch = tokio::spawn(async move {
            let program = &instance.program;
            let launched = program.launch(&program.settings.work_dir).await;
            let launched = launched.map_err(|PluginError { cause, kind }| {
                let error = kind.because(format!("its worker did not start: {cause}"));
                if kind != ErrorKind::System {
                    *state = State::BackingOff {
                        error: error.clone(),
                        backoff,
                        until: Instant::now() + backoff,
                    };
                }
                error
            })?;
            if instance.listed.manifest.lock().json != launched.manifest {
                instance.listed.outdated.notify_one();
            }
            let connection = Arc::new(launched.connection);
            *state = State::Running(connection.clone());
            Ok(connection)
        });
        (launch.await).map_err(|error| ErrorKind::System.because(error.to_string()))?
    }

    /// Sends new calls to a fresh worker. Returns false if they already go to one.
    async fn retire(&self, connection: &Arc<Connection>) -> bool {
        let mut state = self.state.lock().await;
        let is_current = matches!(&*state, State::Running(it) if Arc::ptr_eq(it, connection));
        if is_current {
            *state = State::Stopped;
        }
        is_current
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
