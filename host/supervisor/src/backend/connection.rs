//! The host's connection to one worker. It carries many requests at once, and matches their answers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Instant;

use bx_core::{Log, Notice};
use bx_process::Subtree;
use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::sync::{mpsc, oneshot};

use super::channel::{Replies, Requests};
use super::folders::WorkerFolders;
use super::keeper::{Keeper, cause_of_exit};
use crate::frame::{self, Kind};
use crate::sandbox::Sandbox;
use crate::{ErrorKind, PluginError, secrets};

/// The largest request that is kept until its answer comes, to explain a denial.
const MAX_KEPT: usize = 8 << 10;
/// A larger call is sent alone, since a copy of it would cost more than a write.
const MAX_BATCHED: usize = 4 << 10;

pub type Answer = Result<Vec<u8>, PluginError>;

/// Dropping it ends the worker.
pub struct Connection {
    /// The keys that every request to this worker carries, such as `work_dir`, as a JSON object.
    pub context: String,
    /// This is gone once the worker is.
    requests: Weak<Requests>,
    shared: Arc<Shared>,
    next_id: AtomicU64,
    keeper_id: u32,
    folders: WorkerFolders,
    _hang_up: oneshot::Sender<()>,
}

/// What a connection shares with the task that reads its worker's frames.
struct Shared {
    sandbox: Arc<Sandbox>,
    /// The requests that await an answer or, once the worker has ended, the reason why it did.
    waiters: Mutex<Result<HashMap<u64, Waiter>, PluginError>>,
    /// This is set from the end of loading until the host hangs up. An exit in that time is a crash.
    is_serving: AtomicBool,
}

struct Waiter {
    answer: oneshot::Sender<Answer>,
    notices: Option<mpsc::Sender<Notice>>,
}

impl Connection {
    pub fn open(
        sandbox: Arc<Sandbox>,
        context: String,
        worker: (Keeper, Requests, Replies),
    ) -> Self {
        let (keeper, owned, replies) = (worker.0, Arc::new(worker.1), worker.2);
        let (requests, keeper_id) = (Arc::downgrade(&owned), keeper.id);
        let shared = Arc::new(Shared {
            sandbox,
            waiters: Mutex::new(Ok(HashMap::new())),
            is_serving: AtomicBool::new(false),
        });
        let (_hang_up, hung_up) = oneshot::channel();
        tokio::spawn(shared.clone().run(keeper, owned, replies, hung_up));
        Self {
            context,
            requests,
            shared,
            next_id: AtomicU64::new(1),
            keeper_id,
            folders: WorkerFolders::default(),
            _hang_up,
        }
    }

    pub fn begin_serving(&mut self, folders: WorkerFolders) {
        self.folders = folders;
        self.shared.is_serving.store(true, Relaxed);
    }

    pub fn can_serve(&self) -> bool {
        // The first call of a batch has looked at the folders a moment ago.
        (self.requests.upgrade()).is_some_and(|it| it.has_batch() || self.folders.are_usable())
    }

    /// Whether the plugin has started a process that still runs. It is `None` if the system cannot tell.
    pub fn has_child_processes(&self) -> Option<bool> {
        let processes = || Subtree::below(self.keeper_id)?.process_ids();
        // The first is the plugin's own.
        let has_more = || processes().is_some_and(|it| it.len() > 1);
        match self.requests.strong_count() {
            0 => Some(false),
            _ => Subtree::is_supported().then(has_more),
        }
    }

    /// Sends at once, and the future only waits. The exception is a small call to a busy worker: its
    /// future sends it, with the calls of all other tasks that are ready. The worker is then woken once
    /// for them all. Notices that `notices` has no room for are dropped.
    pub fn request(
        &self,
        kind: Kind,
        payload: &[u8],
        notices: Option<mpsc::Sender<Notice>>,
    ) -> (u64, impl Future<Output = Answer> + use<>) {
        let (id, start) = (self.next_id.fetch_add(1, Relaxed), Instant::now());
        let (answer, answered) = oneshot::channel();
        let is_busy = match &mut *self.shared.waiters.lock() {
            Ok(waiters) => {
                waiters.insert(id, Waiter { answer, notices });
                waiters.len() > 1
            }
            Err(failure) => {
                let _ = answer.send(Err(failure.clone()));
                false
            }
        };
        let may_batch = is_busy && kind == Kind::Call && payload.len() <= MAX_BATCHED;
        let batched = may_batch.then(|| self.requests.clone());
        match batched.as_ref().and_then(Weak::upgrade) {
            Some(requests) => requests.add_to_batch(&frame::encode(kind, id, payload)),
            None => self.send(kind, id, payload),
        }
        let sandbox = &self.shared.sandbox;
        let denials = (!matches!(kind, Kind::Preconfine | Kind::Confine)
            && sandbox.explains_denials())
        .then(|| {
            // The arguments may name the path that an error does not.
            let request = Vec::from(if payload.len() <= MAX_KEPT {
                payload
            } else {
                &[]
            });
            (sandbox.clone(), request)
        });
        let answer = async move {
            if let Some(requests) = batched {
                tokio::task::yield_now().await;
                requests.upgrade().inspect(|it| it.flush());
            }
            let stopped = |_| Err("it was stopped".to_owned().into());
            let answer = answered.await.unwrap_or_else(stopped);
            let Some((sandbox, request)) = denials else {
                return answer;
            };
            match answer {
                Ok(result) => Ok(sandbox.explain_result(result, &request, start)),
                Err(error) => Err((error.kind).because(sandbox.explain(error.cause, start))),
            }
        };
        (id, answer)
    }

    pub fn describe(&self) -> impl Future<Output = Answer> + use<> {
        self.request(Kind::Describe, self.context.as_bytes(), None)
            .1
    }

    /// If the request is still running, sets its flag, and returns a new way to wait for its end.
    pub fn cancel(&self, id: u64) -> Option<oneshot::Receiver<Answer>> {
        let mut waiters = self.shared.waiters.lock();
        let waiter = waiters.as_mut().ok()?.get_mut(&id)?;
        let (answer, answered) = oneshot::channel();
        (waiter.answer, waiter.notices) = (answer, None);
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

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.is_serving.store(false, Relaxed);
    }
}

impl Shared {
    /// Reads the worker's frames until it ends, and then fails the requests that are left.
    async fn run(
        self: Arc<Self>,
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
        let status = keeper.finish().await;
        let failure = match (self.sandbox.memory_failure(), error) {
            (Some(failure), _) => failure,
            (_, Some(error)) if error.kind() == io::ErrorKind::InvalidData => {
                format!("it sent {error}").into()
            }
            _ => cause_of_exit(status),
        };
        if crashed {
            (self.sandbox.settings).report_crash(&self.sandbox.plugin, &failure.cause);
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

    /// Returns `None` for a frame that is malformed, or that nobody is waiting for.
    fn deliver(&self, kind: Kind, id: u64, payload: Vec<u8>) -> Option<()> {
        let notice = match kind {
            Kind::Result | Kind::Failure => {
                let waiter = self.waiters.lock().as_mut().ok()?.remove(&id)?;
                let answer = match kind {
                    Kind::Result => Ok(payload),
                    _ => Err(ErrorKind::Plugin.because(String::from_utf8_lossy(&payload))),
                };
                return waiter.answer.send(answer).ok();
            }
            Kind::Progress => Notice::Progress(serde_json::from_slice(&payload).ok()?),
            Kind::Log => Notice::Log(self.record(serde_json::from_slice(&payload).ok()?)),
            Kind::Preconfine | Kind::Confine | Kind::Describe | Kind::Call | Kind::Cancel => {
                return None;
            }
        };
        let waiters = self.waiters.lock();
        let notices = waiters.as_ref().ok()?.get(&id)?.notices.as_ref()?;
        notices.try_send(notice).ok()
    }

    fn record(&self, log: Log) -> Log {
        let log = Log {
            plugin: self.sandbox.plugin.clone(),
            message: secrets::redact(&log.message).into_owned(),
            ..log
        };
        self.sandbox.record(&log);
        log
    }
}
