//! Runs the calls of one version of a plugin, on a worker that it replaces when it must.
//!
//! Each call holds its worker. So a worker that has been replaced, or whose plugin has, ends by
//! itself when its last call does.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::time::{Instant, timeout};

use super::launch::{self, Blame, Fault, Program};
use super::link::{Answer, Link, Notice};
use crate::worker::frame::Kind;

/// How long a cancelled call may go on before its worker is given up.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub struct Runner {
    pub program: Program,
    state: Arc<Mutex<State>>,
    /// Signalled when the manifest may have changed.
    pub refresh_wanted: Arc<Notify>,
}

enum State {
    Unstarted,
    Running(Arc<Link>),
    Stopped,
    Failing {
        cause: String,
        backoff: Duration,
        until: Instant,
    },
}

impl Runner {
    /// With no worker yet, it starts one when it is first asked something.
    pub fn new(program: Program, link: Option<Link>) -> Self {
        let state = Arc::new(Mutex::new(
            link.map(Arc::new).map_or(State::Unstarted, State::Running),
        ));
        Self {
            program,
            state,
            refresh_wanted: Arc::default(),
        }
    }

    pub fn is_unstarted(&self) -> bool {
        self.state
            .try_lock()
            .is_ok_and(|state| matches!(*state, State::Unstarted))
    }

    /// `request` is a JSON object. Dropping the future cancels the call.
    pub async fn call(&self, request: Vec<u8>, notices: Option<mpsc::Sender<Notice>>) -> Answer {
        let link = self.link().await?;
        let (id, answer) =
            link.request(Kind::Call, &self.program.complete_request(request), notices);
        let _pending = Pending {
            runner: self,
            link,
            id,
        };
        answer.await
    }

    pub async fn describe_again(&self) -> Result<Value, Fault> {
        let link = self.link().await?;
        match timeout(
            self.program.config.load_timeout,
            self.program.describe(&link),
        )
        .await
        {
            Ok(answer) => launch::read_manifest(answer),
            Err(_) => {
                retire(&self.state, &link).await;
                Err("it hung while describing itself".to_owned().into())
            }
        }
    }

    async fn link(&self) -> Result<Arc<Link>, String> {
        let mut state = self.state.lock().await;
        let backoff = match &*state {
            State::Running(link) if link.can_serve() => return Ok(link.clone()),
            State::Failing { cause, until, .. } if Instant::now() < *until => {
                return Err(cause.clone());
            }
            State::Failing { backoff, .. } => MAX_BACKOFF.min(*backoff * 2),
            State::Unstarted | State::Running(_) | State::Stopped => FIRST_BACKOFF,
        };
        match self.program.launch().await {
            Ok(launched) => {
                // Until now the manifest has been the build's word.
                if matches!(*state, State::Unstarted) {
                    self.refresh_wanted.notify_one();
                }
                let link = Arc::new(launched.link);
                *state = State::Running(link.clone());
                Ok(link)
            }
            Err(fault) => {
                let cause = format!("its worker did not start: {}", fault.cause);
                let until = Instant::now() + backoff;
                *state = match fault.blame {
                    Blame::System => State::Stopped,
                    _ => State::Failing {
                        cause: cause.clone(),
                        backoff,
                        until,
                    },
                };
                Err(cause)
            }
        }
    }
}

/// Sends new calls to a fresh worker. Returns whether they were not going to one already.
async fn retire(state: &Mutex<State>, link: &Arc<Link>) -> bool {
    let mut state = state.lock().await;
    let is_current = matches!(&*state, State::Running(current) if Arc::ptr_eq(current, link));
    if is_current {
        *state = State::Stopped;
    }
    is_current
}

/// Cancels a call that is dropped before its answer has come.
struct Pending<'a> {
    runner: &'a Runner,
    link: Arc<Link>,
    id: u64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let (Some(answered), Ok(runtime)) = (self.link.cancel(self.id), Handle::try_current())
        else {
            return;
        };
        let (state, link, name) = (
            self.runner.state.clone(),
            self.link.clone(),
            self.runner.program.name.clone(),
        );
        runtime.spawn(async move {
            if timeout(CANCEL_GRACE, answered).await.is_err() && retire(&state, &link).await {
                tracing::warn!("the plugin {name} ignored a cancellation for {CANCEL_GRACE:?}, so it gets a new worker");
            }
        });
    }
}
