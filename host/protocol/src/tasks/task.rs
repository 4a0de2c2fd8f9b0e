//! The state of one task, and how it is shown to the client.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bx_core::Progress;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::questions::Method;
use crate::{Outgoing, RpcError, clip};

/// How long a task is kept after its end.
pub const RETENTION: Duration = Duration::from_secs(60 * 60);
/// A client is told to poll at a tenth of the task's age, within these bounds.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);

pub struct Task {
    pub id: String,
    created_at: Timestamp,
    began: Instant,
    state: watch::Sender<State>,
    is_collected: AtomicBool,
}

pub struct State {
    updated_at: Timestamp,
    /// How long after its beginning the task may be forgotten.
    lifetime: Duration,
    progress: Option<String>,
    /// The questions that have no answer yet, by key. No key is used twice.
    questions: BTreeMap<String, (Value, oneshot::Sender<Value>)>,
    asked: usize,
    end: Option<End>,
}

pub enum End {
    /// It holds the JSON of the result.
    Completed(Outgoing),
    Failed(RpcError),
    Cancelled(&'static str),
}

impl State {
    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    pub fn needs_input(&self) -> bool {
        !self.questions.is_empty()
    }
}

impl Task {
    pub fn new(id: String, timeout: Duration) -> Self {
        let now = Timestamp::now();
        Self {
            id,
            created_at: now,
            began: Instant::now(),
            state: watch::Sender::new(State {
                updated_at: now,
                lifetime: timeout.saturating_add(RETENTION),
                progress: None,
                questions: BTreeMap::new(),
                asked: 0,
                end: None,
            }),
            is_collected: AtomicBool::new(false),
        }
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// When it began, if the client has been shown how it ended.
    pub fn collected(&self) -> Option<Instant> {
        self.is_collected.load(Relaxed).then_some(self.began)
    }

    /// `change` returns whether it changed anything. A task that has ended stays as it is.
    fn update(&self, change: impl FnOnce(&mut State) -> bool) {
        self.state.send_if_modified(|state| {
            let has_changed = !state.has_ended() && change(state);
            if has_changed {
                state.updated_at = Timestamp::now();
            }
            has_changed
        });
    }

    pub fn end(&self, end: End) {
        self.update(|state| {
            state.lifetime = self.began.elapsed() + RETENTION;
            state.questions.clear();
            state.end = Some(end);
            true
        });
    }

    pub fn report(&self, report: Progress) {
        let text = match (report.message, report.total) {
            (Some(message), _) => clip(&message).to_owned(),
            (None, Some(total)) => format!("{} of {total}", report.progress),
            (None, None) => report.progress.to_string(),
        };
        self.update(|state| state.progress.replace(text) != state.progress);
    }

    /// Shows a question until it is answered, or the future is dropped.
    pub async fn ask(&self, method: Method, mut params: Map<String, Value>) -> Value {
        // 2026-07-28 has removed this id, which older servers give a URL elicitation.
        params.shift_remove("elicitationId");
        let (sender, answer) = oneshot::channel();
        let mut shown = ShownQuestion {
            task: self,
            key: String::new(),
        };
        self.update(|state| {
            state.asked += 1;
            shown.key = format!("question_{}", state.asked);
            let question = json!({"method": method, "params": params});
            state
                .questions
                .insert(shown.key.clone(), (question, sender));
            true
        });
        match answer.await {
            Ok(answer) => answer,
            // The task has ended, so its call is about to be dropped.
            Err(_) => std::future::pending().await,
        }
    }

    /// An answer to no open question is ignored.
    pub fn answer(&self, answers: Map<String, Value>) {
        self.update(|state| {
            let open = state.questions.len();
            for (key, answer) in answers {
                if let Some((_, sender)) = state.questions.remove(&key) {
                    let _ = sender.send(answer);
                }
            }
            state.questions.len() < open
        });
    }

    /// The result that answers the call in place of its own.
    pub fn handle(&self) -> Value {
        let mut handle = self.summary(&self.state.borrow());
        handle["resultType"] = "task".into();
        handle
    }

    /// The task with its questions, its result or its error.
    pub fn in_full(&self) -> Value {
        let state = self.state.borrow();
        let mut task = self.summary(&state);
        match &state.end {
            None if state.needs_input() => {
                let questions = state.questions.iter();
                task["inputRequests"] = questions.map(|(key, it)| (key, it.0.clone())).collect();
            }
            None | Some(End::Cancelled(_)) => {}
            Some(End::Failed(error)) => task["error"] = json!(error),
            Some(End::Completed(result)) => match result.to_json() {
                Ok(result) => task["result"] = result,
                Err(error) => {
                    task["status"] = "failed".into();
                    let text = format!("The result cannot be read from its temp file: {error}");
                    task["error"] = json!(RpcError::internal(text));
                }
            },
        }
        self.is_collected.fetch_or(state.has_ended(), Relaxed);
        task
    }

    fn summary(&self, state: &State) -> Value {
        let (status, message) = match &state.end {
            None if state.needs_input() => ("input_required", None),
            None => ("working", state.progress.as_deref()),
            Some(End::Completed(_)) => ("completed", None),
            Some(End::Failed(error)) => ("failed", Some(error.message.as_str())),
            Some(End::Cancelled(cause)) => ("cancelled", Some(*cause)),
        };
        let interval = (self.began.elapsed() / 10).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        let mut summary = json!({
            "taskId": self.id,
            "status": status,
            "createdAt": format!("{:.3}", self.created_at),
            "lastUpdatedAt": format!("{:.3}", state.updated_at),
            "ttlMs": u64::try_from(state.lifetime.as_millis()).ok(),
            "pollIntervalMs": interval.as_millis() as u64,
        });
        if let Some(message) = message {
            summary["statusMessage"] = message.into();
        }
        summary
    }
}

/// Withdraws its question when dropped.
struct ShownQuestion<'a> {
    task: &'a Task,
    key: String,
}

impl Drop for ShownQuestion<'_> {
    fn drop(&mut self) {
        (self.task).update(|state| state.questions.remove(&self.key).is_some());
    }
}
