//! Lets a running call ask a client of 2026-07-28, which can be sent no request.
//!
//! The call is set aside, and its question goes out as an input-required result. When the client
//! repeats the request with the answer, it is joined to the same call, so nothing runs twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use bx_core::{CallError, Notice, Output, Permit, Question, Request, random};
use futures::FutureExt;
use futures::future::{BoxFuture, MaybeDone, maybe_done};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::call::{Exchange, NOTICE_BACKLOG, Outcome};
use crate::{Outgoing, RpcError};

/// Begins a `requestState` that names a suspended call.
const STATE_PREFIX: &str = "bx-mcp/suspended/";
const MAX_SUSPENDED: usize = 4096;

/// The suspended calls by their state, each with the task that removes it at its timeout. They
/// belong to the process, since over HTTP each request has a connection of its own.
static SUSPENDED: Mutex<BTreeMap<String, (RunningCall, AbortOnDropHandle<()>)>> =
    Mutex::new(BTreeMap::new());

/// Dropping it cancels the call.
struct RunningCall {
    outcome: BoxFuture<'static, Outcome>,
    is_spawned: bool,
    notices: mpsc::Receiver<Notice>,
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
                || suspended_state(request).is_some())
    }

    /// Starts or resumes the call, and runs it until it ends or asks a question.
    pub async fn run_suspendably(&self, request: Arc<Request>) -> Result<Outgoing, RpcError> {
        let mut call = match suspended_state(&request) {
            Some(state) => RunningCall::resume(state, &request.conversation.responses)?,
            None => self.start(request.clone()),
        };
        if call.questions.is_empty() {
            let mut outcome = maybe_done(call.outcome);
            let question = {
                let mut asked = Box::pin(self.answerable_question(&mut call.notices));
                tokio::select! {
                    biased;
                    () = &mut outcome => asked.await,
                    question = &mut asked => question,
                }
            };
            call.outcome = match (outcome, question) {
                (MaybeDone::Future(outcome), Some(question)) => {
                    call.asked += 1;
                    call.questions
                        .insert(format!("question_{}", call.asked), question);
                    outcome
                }
                (MaybeDone::Future(outcome), None) => {
                    return self.conclude(outcome.await, &request);
                }
                (MaybeDone::Done(outcome), _) => return self.conclude(outcome, &request),
                (MaybeDone::Gone, _) => {
                    return Err(RpcError::internal("The call's result is lost"));
                }
            };
        }
        let result = self.suspend(call)?;
        self.conclude(Ok((Output::Relayed(result), Permit::default())), &request)
    }

    fn start(&self, request: Arc<Request>) -> RunningCall {
        let (sender, notices) = mpsc::channel(NOTICE_BACKLOG);
        let shared = self.shared.clone();
        RunningCall {
            outcome: async move { shared.session.run(&request, Some(sender)).await }.boxed(),
            is_spawned: false,
            notices,
            questions: BTreeMap::new(),
            asked: 0,
        }
    }

    /// Passes on notices and refuses questions, until there is one that the client can answer.
    async fn answerable_question(&self, notices: &mut mpsc::Receiver<Notice>) -> Option<Question> {
        let mut last_progress = f64::NEG_INFINITY;
        loop {
            let mut question = self.next_question(notices, &mut last_progress).await?;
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
        let (key, limit) = (
            state.clone(),
            self.shared.session.dispatcher.settings.call_timeout,
        );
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
