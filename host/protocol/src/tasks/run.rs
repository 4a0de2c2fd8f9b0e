//! Takes a call that has become a task to its end.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};

use bx_core::{CallError, Notice, Question, TaskMark};
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Map, Value};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::store;
use super::task::{End, State, Task};
use crate::call::{Exchange, MAX_ROUNDS, Outcome, too_many_rounds};
use crate::connection::PANICKED;
use crate::outgoing::result_lost;
use crate::questions::Questions;
use crate::suspension::RunningCall;
use crate::{Outgoing, RpcError};

/// How many questions of a running call are shown at once. Further ones wait.
const MAX_OPEN_QUESTIONS: usize = 64;

static RUNNING: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Returns once no task is running. It is for a shutdown, when no new ones begin.
pub async fn tasks_ended() {
    RUNNING.close();
    RUNNING.wait().await;
}

impl Exchange {
    /// Returns `None` if there is no room for a task, or if its client could never poll it.
    pub fn new_task(&self, mark: &TaskMark) -> Option<Arc<Task>> {
        if self.shared.options.closing.is_cancelled() {
            return None;
        }
        store::add(&self.shared.session.caller, mark.timeout)
    }

    /// Lets the call go on as the task, and returns the reply that names it.
    pub fn detach(&self, call: RunningCall, mark: Arc<TaskMark>, task: Arc<Task>) -> Outgoing {
        mark.begin();
        let reply = self.reply(Ok(task.handle()));
        let exchange = self.detached();
        RUNNING.spawn(async move {
            let work = AssertUnwindSafe(exchange.run_task(call, &mark, &task)).catch_unwind();
            let mut changes = task.changes();
            let end = tokio::select! {
                biased;
                _ = changes.wait_for(State::has_ended).map(drop) => return,
                cause = exchange.interruption(&task) => End::Cancelled(cause),
                result = work => match result.unwrap_or_else(|_| Err(RpcError::internal(PANICKED))) {
                    _ if mark.is_cancelled() => End::Cancelled("It was cancelled on the server."),
                    Ok(result) => End::Completed(result),
                    Err(error) => End::Failed(error),
                },
            };
            task.end(end);
        });
        reply
    }

    /// Returns when the task must be given up, and says why.
    async fn interruption(&self, task: &Task) -> &'static str {
        let options = &self.shared.options;
        let revoked = async {
            match &options.revoked {
                Some(revoked) => revoked().await,
                None => pending().await,
            }
        };
        // A server that is closing takes no more answers.
        let unanswerable = async {
            options.closing.cancelled().await;
            drop(task.changes().wait_for(State::needs_input).await);
        };
        tokio::select! {
            () = revoked => "Its caller's access has ended.",
            () = unanswerable => "The server is shutting down.",
        }
    }

    /// Runs the call again with the client's answers, for as long as its result asks for input.
    async fn run_task(
        &self,
        mut call: RunningCall,
        mark: &TaskMark,
        task: &Task,
    ) -> Result<Outgoing, RpcError> {
        for _ in 0..MAX_ROUNDS {
            let mut request = call.request.clone();
            let (output, _) = match self.run_round(call, task).await {
                // The extension has a crash or a timeout fail the task. Other errors are results.
                Err(CallError::Failed(cause)) => return Err(RpcError::internal(cause)),
                outcome => self.settle(outcome, &request)?,
            };
            if !output.is_input_required() {
                let result = self.with_common_fields(self.result_of(output, &request)?);
                return Outgoing::kept(&result).map_err(result_lost);
            }
            let questions = Questions::read(&output.into_value())?;
            self.check_capabilities(&questions, &request.key)?;
            let answers = answers(&questions, mark, task).await?;
            let conversation = &mut Arc::make_mut(&mut request).conversation;
            conversation.responses = answers;
            conversation.state = questions.state;
            conversation.is_next_round = true;
            call = self.start(request);
        }
        Err(too_many_rounds(&call.request))
    }

    /// Shows the call's progress and questions in the task. Tasks have no log messages.
    async fn run_round(&self, mut call: RunningCall, task: &Task) -> Outcome {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                outcome = &mut call.outcome => return outcome,
                Some(()) = open.next() => {}
                Some(notice) = call.notices.recv(), if open.len() < MAX_OPEN_QUESTIONS => match notice {
                    Notice::Progress(report) => task.report(report),
                    Notice::Question(question) => open.push(self.show(question, task)),
                    Notice::Log(_) | Notice::ElicitationComplete(_) => {}
                },
            }
        }
    }

    /// Shows a running call's question, unless the plugin withdraws it first.
    async fn show(&self, mut question: Question, task: &Task) {
        let answer = match self.check_question(&mut question) {
            Ok(method) => tokio::select! {
                answer = task.ask(method, question.params) => Ok(answer),
                () = question.answer.closed() => return,
            },
            Err(error) => Err(error),
        };
        let _ = question.answer.send(answer);
    }
}

async fn answers(
    questions: &Questions,
    mark: &TaskMark,
    task: &Task,
) -> Result<Map<String, Value>, RpcError> {
    let answers = questions.iter().map(|(key, method, params)| async move {
        (key.to_owned(), task.ask(method, params.clone()).await)
    });
    let answers = join_all(Vec::from_iter(answers));
    match timeout(mark.time_left().unwrap_or_default(), answers).await {
        Ok(answers) => Ok(answers.into_iter().collect()),
        Err(_) => Err(RpcError::internal(format!(
            "The task timed out after {:?} (see task_timeout), still waiting for the client's answers.",
            mark.timeout
        ))),
    }
}
