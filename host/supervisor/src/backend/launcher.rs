//! Holds a plugin's running process or connection, and starts another when that one cannot serve.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::{ErrorKind, PluginError};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Dropping it breaks off a launch that is under way.
pub struct Launcher<T> {
    state: Arc<Mutex<State<T>>>,
    alive: watch::Sender<()>,
}

enum State<T> {
    Stopped,
    Running(Arc<T>),
    /// The last launch failed, and the next may not begin before `until`.
    BackingOff {
        error: PluginError,
        backoff: Duration,
        until: Instant,
    },
}

/// How long to wait after a failure, given the wait after the failure before it.
pub fn next_backoff(last: Option<Duration>) -> Duration {
    last.map_or(FIRST_BACKOFF, |last| MAX_BACKOFF.min(last * 2))
}

impl<T: Send + Sync + 'static> Launcher<T> {
    pub fn new(running: Option<T>) -> Self {
        let state = running.map_or(State::Stopped, |it| State::Running(Arc::new(it)));
        Self {
            state: Arc::new(Mutex::new(state)),
            alive: watch::Sender::new(()),
        }
    }

    /// Returns what is running if it `can_serve`, and otherwise what `launch` gives. Callers that
    /// come during a launch wait for that one.
    pub async fn get<F>(
        &self,
        can_serve: impl Fn(&T) -> bool,
        launch: impl FnOnce() -> F,
    ) -> Result<Arc<T>, PluginError>
    where
        F: Future<Output = Result<T, PluginError>> + Send + 'static,
    {
        let mut state = self.state.clone().lock_owned().await;
        let backoff = next_backoff(match &*state {
            State::Running(running) if can_serve(running) => return Ok(running.clone()),
            State::BackingOff { error, until, .. } if Instant::now() < *until => {
                return Err(error.clone());
            }
            State::BackingOff { backoff, .. } => Some(*backoff),
            State::Running(_) | State::Stopped => None,
        });
        *state = State::Stopped;
        let (launch, mut alive) = (Box::pin(launch()), self.alive.subscribe());
        // The launch has a task of its own, so that it finishes even if this call is cancelled.
        let task = tokio::spawn(async move {
            let launched = tokio::select! {
                launched = launch => launched.map(Arc::new),
                _ = alive.changed() => Err(ErrorKind::System.because("it was stopped")),
            };
            *state = match &launched {
                Ok(running) => State::Running(running.clone()),
                // Another try costs little, and the system or the remote server may be well again.
                Err(error) if matches!(error.kind, ErrorKind::System | ErrorKind::Unreachable) => {
                    State::Stopped
                }
                Err(error) => State::BackingOff {
                    error: error.clone(),
                    backoff,
                    until: Instant::now() + backoff,
                },
            };
            launched
        });
        (task.await).map_err(|error| ErrorKind::System.because(error.to_string()))?
    }

    /// A launch that is under way counts as running.
    pub fn is_running(&self) -> bool {
        (self.state.try_lock()).map_or(true, |state| matches!(*state, State::Running(_)))
    }

    /// Stops what is running if nobody else holds it and it `is_idle`.
    pub fn stop_if(&self, is_idle: impl Fn(&T) -> bool) {
        if let Ok(mut state) = self.state.try_lock()
            && matches!(&*state, State::Running(it) if Arc::strong_count(it) == 1 && is_idle(it))
        {
            *state = State::Stopped;
        }
    }

    /// Sends new calls elsewhere, if what is running `is_it`. Returns whether it was.
    pub async fn retire(&self, is_it: impl Fn(&Arc<T>) -> bool) -> bool {
        let mut state = self.state.lock().await;
        let is_current = matches!(&*state, State::Running(running) if is_it(running));
        if is_current {
            *state = State::Stopped;
        }
        is_current
    }
}
