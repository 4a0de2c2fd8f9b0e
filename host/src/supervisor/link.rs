//! The host's line to one worker: many requests at once, matched to their answers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::io::BufReader;
use tokio::sync::{mpsc, oneshot};
use tracing::Level;

use super::anchors::Anchors;
use super::channel::{Replies, Requests};
use super::process::Keeper;
use crate::worker::frame::{self, Kind};
use crate::{linux, logging};

/// What a plugin says during a call.
#[derive(Debug)]
pub enum Notice {
    Progress(Progress),
    Log(Log),
}

#[derive(Debug, Deserialize)]
pub struct Progress {
    pub progress: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Log {
    pub level: String,
    pub message: String,
    #[serde(skip)]
    pub plugin: String,
}

/// Why a request has no result, in words that begin with "it".
#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: String,
    /// Whether the worker was killed from outside, through no fault of the plugin.
    pub was_killed: bool,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self {
            cause,
            was_killed: false,
        }
    }
}

pub type Answer = Result<Vec<u8>, Failure>;

/// Dropping it ends the worker.
pub struct Link {
    /// Gone once the worker is.
    requests: Weak<Requests>,
    waiters: Arc<Mutex<Waiters>>,
    /// While this is set, the worker's end is a crash: no failed load, and not the host's doing.
    is_serving: Arc<AtomicBool>,
    next_id: AtomicU64,
    anchors: Anchors,
    _hang_up: oneshot::Sender<()>,
}

/// An `Err` once the worker has ended.
type Waiters = Result<HashMap<u64, Waiter>, Failure>;

struct Waiter {
    answer: oneshot::Sender<Answer>,
    notices: Option<mpsc::Sender<Notice>>,
}

impl Link {
    pub fn open(plugin: &str, keeper: Keeper, requests: Requests, replies: Replies) -> Self {
        let owned = Arc::new(requests);
        let requests = Arc::downgrade(&owned);
        let waiters = Arc::new(Mutex::new(Ok(HashMap::new())));
        let is_serving = Arc::<AtomicBool>::default();
        let (_hang_up, hung_up) = oneshot::channel();
        let pump = Pump {
            plugin: plugin.to_owned(),
            waiters: waiters.clone(),
            is_serving: is_serving.clone(),
        };
        tokio::spawn(pump.run(keeper, owned, replies, hung_up));
        Self {
            requests,
            waiters,
            is_serving,
            next_id: AtomicU64::new(1),
            anchors: Anchors::default(),
            _hang_up,
        }
    }

    pub fn begin_serving(&mut self, anchors: Anchors) {
        self.anchors = anchors;
        self.is_serving.store(true, Relaxed);
    }

    pub fn can_serve(&self) -> bool {
        self.requests.strong_count() > 0 && self.anchors.hold()
    }

    /// Sends at once; the future only waits. Notices that `notices` has no room for are dropped.
    pub fn request(
        &self,
        kind: Kind,
        payload: &[u8],
        notices: Option<mpsc::Sender<Notice>>,
    ) -> (u64, impl Future<Output = Answer> + use<>) {
        let id = self.next_id.fetch_add(1, Relaxed);
        let (answer, answered) = oneshot::channel();
        match &mut *self.waiters.lock() {
            Ok(waiters) => drop(waiters.insert(id, Waiter { answer, notices })),
            Err(failure) => drop(answer.send(Err(failure.clone()))),
        }
        self.send(kind, id, payload);
        let stopped = |_| Err("it was stopped".to_owned().into());
        (id, async move { answered.await.unwrap_or_else(stopped) })
    }

    /// If the request is still running, sets its flag, and returns a new way to wait for its end.
    pub fn cancel(&self, id: u64) -> Option<oneshot::Receiver<Answer>> {
        let mut waiters = self.waiters.lock();
        let waiter = waiters.as_mut().ok()?.get_mut(&id)?;
        let (answer, answered) = oneshot::channel();
        *waiter = Waiter {
            answer,
            notices: None,
        };
        drop(waiters);
        self.send(Kind::Cancel, id, &[]);
        Some(answered)
    }

    fn send(&self, kind: Kind, id: u64, payload: &[u8]) {
        if let Some(requests) = self.requests.upgrade() {
            requests.send(frame::encode(kind, id, payload));
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.is_serving.store(false, Relaxed);
    }
}

struct Pump {
    plugin: String,
    waiters: Arc<Mutex<Waiters>>,
    is_serving: Arc<AtomicBool>,
}

impl Pump {
    async fn run(
        self,
        mut keeper: Keeper,
        requests: Arc<Requests>,
        replies: Replies,
        hung_up: oneshot::Receiver<()>,
    ) {
        let error = tokio::select! {
            // Results that a worker sent before it died are still delivered.
            biased;
            () = requests.write_backlog() => None,
            Err(error) = self.read_frames(replies) => Some(error),
            _ = hung_up => None,
            _ = keeper.exited() => None,
        };
        let crashed = self.is_serving.load(Relaxed);
        drop(requests);
        let status = keeper.exited().await;
        keeper.clean_up().await;
        let failure = match (error, status) {
            (Some(error), _) if error.kind() == io::ErrorKind::InvalidData => {
                format!("it sent {error}").into()
            }
            (_, Err(error)) => format!("it ended: {error}").into(),
            (_, Ok(status)) => Failure {
                cause: format!("it {}", linux::describe_exit(status)),
                was_killed: std::os::unix::process::ExitStatusExt::signal(&status)
                    == Some(libc::SIGKILL),
            },
        };
        if crashed {
            crate::metrics::count_crash(&self.plugin);
            tracing::error!("the plugin {} crashed: {}", self.plugin, failure.cause);
        }
        let waiters = std::mem::replace(&mut *self.waiters.lock(), Err(failure.clone()));
        for waiter in waiters.into_iter().flat_map(HashMap::into_values) {
            let _ = waiter.answer.send(Err(failure.clone()));
        }
    }

    async fn read_frames(&self, replies: Replies) -> io::Result<Infallible> {
        let mut reader = BufReader::with_capacity(32 << 10, replies);
        loop {
            let (header, payload) = frame::read_async(&mut reader).await?;
            self.deliver(header.kind, header.id, payload);
            tokio::task::coop::consume_budget().await;
        }
    }

    fn deliver(&self, kind: Kind, id: u64, payload: Vec<u8>) {
        let notice = match kind {
            Kind::Result => return self.answer(id, Ok(payload)),
            Kind::Failure => {
                return self.answer(
                    id,
                    Err(String::from_utf8_lossy(&payload).into_owned().into()),
                );
            }
            Kind::Progress => serde_json::from_slice(&payload).ok().map(Notice::Progress),
            Kind::Log => serde_json::from_slice(&payload)
                .ok()
                .map(|log| Notice::Log(self.record(log))),
            Kind::Confine | Kind::Describe | Kind::Call | Kind::Cancel => None,
        };
        if let (Some(notice), Ok(waiters)) = (notice, &*self.waiters.lock())
            && let Some(Waiter {
                notices: Some(notices),
                ..
            }) = waiters.get(&id)
        {
            let _ = notices.try_send(notice);
        }
    }

    fn answer(&self, id: u64, answer: Answer) {
        if let Some(waiter) = self
            .waiters
            .lock()
            .as_mut()
            .ok()
            .and_then(|waiters| waiters.remove(&id))
        {
            let _ = waiter.answer.send(answer);
        }
    }

    fn record(&self, log: Log) -> Log {
        let (plugin, message) = (&self.plugin, &log.message);
        match logging::parse_level(&log.level).unwrap_or(Level::INFO) {
            Level::ERROR => tracing::error!("{plugin}: {message}"),
            Level::WARN => tracing::warn!("{plugin}: {message}"),
            Level::INFO => tracing::info!("{plugin}: {message}"),
            _ => tracing::debug!("{plugin}: {message}"),
        }
        Log {
            plugin: plugin.clone(),
            ..log
        }
    }
}
