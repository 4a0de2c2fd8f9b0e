//! Lets a running call ask a client of 2026-07-28, which can be sent no request.
//!
//! The call is set aside, and its question goes out as an input-required result. When the client
//! repeats the request with the answer, it is joined to the same call, so nothing runs twice.
//! A call that takes long may be set aside for good, as a task.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use bx_core::{CallError, Notice, Output, Permit, Question, Request, random};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::call::{Exchange, NOTICE_BACKLOG, Outcome};
use crate::tasks::Support;
use crate::{Outgoing, RpcError};

/// Begins a `requestState` that names a suspended call.
const STATE_PREFIX: &str = "bx-mcp/suspended/";
const MAX_SUSPENDED: usize = 4096;

/// The suspended calls by their state, each with the task that removes it at its timeout. They
/// belong to the process, since over HTTP each request has a connection of its own.
static SUSPENDED: Mutex<BTreeMap<String, (RunningCall, AbortOnDropHandle<()>)>> =
    Mutex::new(BTreeMap::new());

/// Dropping it cancels the call.
pub struct RunningCall {
    pub request: Arc<Request>,
    pub outcome: BoxFuture<'static, Outcome>,
    /// What `outcome` gave, once it has.
    ended: Option<Outcome>,
    is_spawned: bool,
    pub notices: mpsc::Receiver<Notice>,
    /// The questions that have no answer yet, by their key in `inputRequests`.
    questions: BTreeMap<String, Question>,
    asked: usize,
}

impl Exchange {
    pub fn may_suspend(&self, request: &Request) -> bool {
        let can_answer = |kind| self.declared()[kind].is_object();
        !self.revision.has_initialize()
            && request.completion.is_none()
            && (["elicitation", "sampling", "roots"]
                .into_iter()
                .any(can_answer)
                || request.conversation.task.is_some()
                || suspended_state(request).is_some())
    }

    /// Starts or resumes the call, and runs it until it ends, asks a question or becomes a task.
    pub async fn run_suspendably(&self, request: Arc<Request>) -> Result<Outgoing, RpcError> {
        let mut call = match suspended_state(&request) {
            Some(state) => RunningCall::resume(state, &request.conversation.responses)?,
            None => self.start(request.clone()),
        };
        // Both the request that began the call and this one must allow a task.
        let mark = (request.conversation.task.as_ref()).and(call.request.conversation.task.clone());
        let mut last_progress = f64::NEG_INFINITY;
        if let Some(mark) = mark.filter(|_| call.questions.is_empty()) {
            let support = self.task_support(&request);
            let patience = self.patience(support);
            if !patience.is_zero() {
                let _ = timeout(patience, self.advance(&mut call, &mut last_progress)).await;
            }
            let is_due = match &call.ended {
                None => call.questions.is_empty(),
                Some(Ok((output, _))) => {
                    support == Support::Required && !output.is_input_required()
                }
                Some(Err(_)) => false,
            };
            if is_due && let Some(task) = self.new_task(&mark) {
                if let Some(outcome) = call.ended.take() {
                    call.outcome = ready(outcome).boxed();
                }
                return Ok(self.detach(call, mark, task));
            }
        }
        self.advance(&mut call, &mut last_progress).await;
        let outcome = match call.ended.take() {
            Some(outcome) => outcome,
            None => Ok((Output::Relayed(self.suspend(call)?), Permit::default())),
        };
        self.conclude(outcome, &request)
    }

    pub fn start(&self, request: Arc<Request>) -> RunningCall {
        let (sender, notices) = mpsc::channel(NOTICE_BACKLOG);
        let (shared, running) = (self.shared.clone(), request.clone());
        RunningCall {
            request,
            outcome: async move { shared.session.try_run(&running, Some(sender)).await }.boxed(),
            ended: None,
            is_spawned: false,
            notices,
            questions: BTreeMap::new(),
            asked: 0,
        }
    }

    /// Runs the call until it has ended or has a question. The future may be dropped, and made anew.
    async fn advance(&self, call: &mut RunningCall, last_progress: &mut f64) {
        if !call.questions.is_empty() {
            return;
        }
        let mut asked = pin!(self.answerable_question(&mut call.notices, last_progress));
        if call.ended.is_some() {
            return drop(asked.await);
        }
        tokio::select! {
            biased;
            outcome = &mut call.outcome => {
                call.ended = Some(outcome);
                // All that was said in the call goes out before its reply.
                asked.await;
            }
            question = &mut asked => match question {
                Some(question) => {
                    call.asked += 1;
                    call.questions.insert(format!("question_{}", call.asked), question);
                }
                None => call.ended = Some((&mut call.outcome).await),
            },
        }
    }

    /// Passes on notices and refuses questions, until there is one that the client can answer.
    async fn answerable_question(
        &self,
        notices: &mut mpsc::Receiver<Notice>,
        last_progress: &mut f64,
    ) -> Option<Question> {
        loop {
            let mut question = self.next_question(notices, last_progress).await?;
            match self.check_question(&mut question) {
                Ok(_) if question.answer.is_closed() => {}
                Ok(_) => return Some(question),
                Err(error) => drop(question.answer.send(Err(error))),
            }
        }
    }

    /// Sets the call aside, and returns the result that asks its questions.
    fn suspend(&self, mut call: RunningCall) -> Result<Value, RpcError> {
        let id = random::text::<16>().map_err(|it| RpcError::internal(it.to_string()))?;
        let state = format!("{STATE_PREFIX}{id}");
        let ask = |(key, it): (&String, &Question)| {
            (
                key.clone(),
                json!({"method": it.method, "params": it.params}),
            )
        };
        let requests = Map::from_iter(call.questions.iter().map(ask));
        let result = json!({"resultType": "input_required", "inputRequests": requests, "requestState": state});
        if !call.is_spawned {
            // The call must go on while nobody waits for it, so that it can end or time out.
            let task = AbortOnDropHandle::new(tokio::spawn(call.outcome));
            let failed = |error: tokio::task::JoinError| Err(CallError::Failed(error.to_string()));
            call.outcome = task.map(move |it| it.unwrap_or_else(failed)).boxed();
            call.is_spawned = true;
        }
        let mut suspended = SUSPENDED.lock();
        if suspended.len() >= MAX_SUSPENDED {
            let text = format!("{MAX_SUSPENDED} calls wait for an answer, which is the limit.");
            return Err(RpcError::internal(text));
        }
        let (key, limit) = (state.clone(), self.shared.session.settings().call_timeout);
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(limit).await;
            SUSPENDED.lock().remove(&key);
        });
        suspended.insert(state, (call, AbortOnDropHandle::new(expiry)));
        Ok(result)
    }
}

impl RunningCall {
    /// A question that the client has left unanswered stays, and is asked again.
    fn resume(state: &str, responses: &Map<String, Value>) -> Result<Self, RpcError> {
        let gone = "The call that this requestState belongs to has ended; begin again without it";
        let call = SUSPENDED.lock().remove(state);
        let (mut call, _) = call.ok_or_else(|| RpcError::invalid_params(gone))?;
        for (key, response) in responses {
            if let Some(question) = call.questions.remove(key) {
                let _ = question.answer.send(Ok(response.clone()));
            }
        }
        call.questions.retain(|_, it| !it.answer.is_closed());
        Ok(call)
    }
}

fn suspended_state(request: &Request) -> Option<&str> {
    let state = request.conversation.state.as_deref();
    state.filter(|state| state.starts_with(STATE_PREFIX))
}
