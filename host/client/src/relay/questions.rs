//! Answers the requests of a server that is older than 2026-07-28, mostly by asking a client.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bx_core::{ClientHandle, ErrorObject, Notice, Question};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Router;
use super::calls::{Candidates, NOBODY};
use super::roots::Owner;
use super::router::{INTERNAL_ERROR, METHOD_NOT_FOUND};

const MAX_OPEN_QUESTIONS: usize = 1024;
const KEPT_ELICITATIONS: usize = 64;

type Answer = Result<Value, ErrorObject>;

#[derive(Default)]
pub struct OpenQuestions {
    /// Withdraws each question, by its id as JSON.
    by_id: Mutex<HashMap<String, CancellationToken>>,
    /// The clients that were last sent a URL elicitation, with its id.
    elicitations: Mutex<VecDeque<(Value, ClientHandle)>>,
}

/// What is known of the call that caused a question.
enum Cause {
    Call(i64),
    OneOf(Candidates),
    NoCall,
}

impl OpenQuestions {
    pub fn withdraw(&self, id: &Value) {
        if let Some(withdrawal) = self.by_id.lock().remove(&id.to_string()) {
            withdrawal.cancel();
        }
    }

    /// The client that was sent the URL elicitation with this id.
    pub fn take_elicited(&self, id: &Value) -> Option<ClientHandle> {
        let mut elicitations = self.elicitations.lock();
        let index = elicitations.iter().position(|(it, _)| it == id)?;
        Some(elicitations.remove(index)?.1)
    }

    fn note_elicited(&self, id: Value, client: ClientHandle) {
        let mut elicitations = self.elicitations.lock();
        elicitations.push_front((id, client));
        elicitations.truncate(KEPT_ELICITATIONS);
    }
}

impl Router {
    pub(super) fn on_request(
        self: &Arc<Self>,
        id: Value,
        method: String,
        params: Map<String, Value>,
        origin: Option<i64>,
    ) {
        let is_for_roots = method == "roots/list";
        match method.as_str() {
            "ping" => return self.respond(id, Ok(json!({}))),
            "roots/list" | "elicitation/create" | "sampling/createMessage" => {}
            _ => {
                let error = ErrorObject::new(METHOD_NOT_FOUND, "Method not found");
                return self.respond(id, Err(error));
            }
        }
        if is_for_roots && let Some(roots) = self.roots.take_announced() {
            self.respond(id, Ok(roots));
            return self.roots.fetched.notify_one();
        }
        let withdrawal = self.closed.child_token();
        let mut open = self.questions.by_id.lock();
        if open.len() >= MAX_OPEN_QUESTIONS {
            let text = format!("{MAX_OPEN_QUESTIONS} questions are open, which is the limit");
            return self.respond(id, Err(ErrorObject::new(INTERNAL_ERROR, text)));
        }
        open.insert(id.to_string(), withdrawal.clone());
        // The candidates are taken now, since a call that begins later cannot have asked.
        let cause = match origin {
            Some(call) => Cause::Call(call),
            None => self.calls.candidates().map_or(Cause::NoCall, Cause::OneOf),
        };
        let router = self.clone();
        tokio::spawn(async move {
            let answer = async {
                match cause {
                    Cause::NoCall if is_for_roots => Ok(router.roots.current()),
                    cause if is_for_roots => {
                        Ok(router.roots.adopt(router.ask(cause, method, params).await))
                    }
                    cause => Ok(router.ask(cause, method, params).await?.0),
                }
            };
            if let Some(answer) = withdrawal.run_until_cancelled(answer).await {
                router.questions.withdraw(&id);
                router.respond(id, answer);
            }
        });
    }

    async fn ask(
        &self,
        cause: Cause,
        method: String,
        params: Map<String, Value>,
    ) -> Result<(Value, Owner), ErrorObject> {
        let failed = |text: &str| ErrorObject::new(INTERNAL_ERROR, text);
        let calls = match cause {
            Cause::Call(call) => vec![call],
            // Servers ask for the roots on a timer too, whatever call is running.
            Cause::OneOf(candidates) => candidates
                .asker(method != "roots/list")
                .await
                .map_err(failed)?,
            Cause::NoCall => return Err(failed(NOBODY)),
        };
        // If the call that carries the question ends first, another of the client's calls asked it.
        for id in calls {
            let Some(client) = self.calls.client_of(id) else {
                continue;
            };
            if let Some(id) = params.get("elicitationId") {
                self.questions.note_elicited(id.clone(), client.0.clone());
            }
            let (answer, answered) = oneshot::channel();
            let (method, params) = (method.clone(), params.clone());
            if !self.calls.tell(
                id,
                Notice::Question(Question {
                    method,
                    params,
                    answer,
                }),
            ) {
                return Err(failed(
                    "The client cannot be asked; over HTTP, it must accept text/event-stream",
                ));
            }
            if let Ok(answer) = answered.await {
                return answer.map(|answer| (answer, client));
            }
        }
        Err(failed("The client's call has ended"))
    }

    fn respond(&self, id: Value, answer: Answer) {
        let response = match answer {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
        };
        let sending = self
            .transport()
            .and_then(|it| it.send_json(response.to_string()));
        if let Some(sending) = sending {
            tokio::spawn(sending);
        }
    }
}
