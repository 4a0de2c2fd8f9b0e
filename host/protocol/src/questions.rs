//! A plugin's questions to the client: elicitation, sampling and roots.

use std::collections::{BTreeMap, HashMap};

use bx_core::{Caller, random};
use futures::future::try_join_all;
use rmcp::model::ErrorData;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::call::{Exchange, ExchangeError};
use crate::{ErrorCode, Outbox, Outgoing, RequestId, Revision, request_state};

/// A plugin's input-required result.
#[derive(Deserialize)]
pub struct Questions {
    #[serde(default, rename = "inputRequests")]
    requests: BTreeMap<String, Question>,
    #[serde(rename = "requestState")]
    pub state: Option<String>,
    #[serde(skip)]
    result: Value,
}

#[derive(Deserialize)]
struct Question {
    method: Method,
    #[serde(default)]
    params: Map<String, Value>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Method {
    #[serde(rename = "elicitation/create")]
    Elicitation,
    #[serde(rename = "sampling/createMessage")]
    Sampling,
    #[serde(rename = "roots/list")]
    Roots,
}

impl Question {
    fn is_url_elicitation(&self) -> bool {
        matches!(self.method, Method::Elicitation)
            && self.params.get("mode").is_some_and(|it| it == "url")
    }

    /// The capability that a client must have declared, and the parts of it.
    fn needs(&self, declared: &Value, revision: &Revision) -> (&'static str, Vec<&'static str>) {
        let param = |key| self.params.get(key).filter(|value| !value.is_null());
        match self.method {
            Method::Elicitation if self.is_url_elicitation() => ("elicitation", vec!["url"]),
            // A client that names no mode takes forms.
            Method::Elicitation if declared["elicitation"]["url"].is_object() => {
                ("elicitation", vec!["form"])
            }
            Method::Elicitation => ("elicitation", vec![]),
            Method::Sampling => {
                let tools = param("tools").or(param("toolChoice")).map(|_| "tools");
                // Before 2025-11-25, any client could be asked for context.
                let context = param("includeContext")
                    .filter(|it| *it != "none" && *revision >= Revision::V_2025_11_25);
                (
                    "sampling",
                    tools
                        .into_iter()
                        .chain(context.map(|_| "context"))
                        .collect(),
                )
            }
            Method::Roots => ("roots", vec![]),
        }
    }
}

impl Questions {
    pub fn read(result: Value) -> Result<Self, String> {
        let malformed =
            |cause: String| format!("The plugin's request for input is malformed: {cause}.");
        let questions: Self =
            serde_path_to_error::deserialize(&result).map_err(|it| malformed(it.to_string()))?;
        if questions.requests.is_empty() && questions.state.is_none() {
            return Err(malformed(
                "it has neither inputRequests nor requestState".into(),
            ));
        }
        Ok(Self {
            result,
            ..questions
        })
    }

    /// The result for a client on 2026-07-28, with the plugin's state sealed.
    pub fn into_result(
        mut self,
        caller: &Caller,
        request: &bx_core::Request,
    ) -> Result<Value, String> {
        if let Some(state) = self.state {
            self.result["requestState"] = request_state::seal(&state, caller, request)?.into();
        }
        Ok(self.result)
    }
}

/// The questions that one client has been sent and has not answered, by request id.
#[derive(Default)]
pub struct OpenQuestions {
    next_id: i64,
    waiting: HashMap<i64, oneshot::Sender<Result<Value, String>>>,
}

impl OpenQuestions {
    pub fn answer(&mut self, id: Option<RequestId>, answer: Result<Value, String>) {
        // Some clients send a numeric id back as a string.
        let number = id.and_then(|id| id.to_string().parse().ok());
        if let Some(waiter) = number.and_then(|number| self.waiting.remove(&number)) {
            let _ = waiter.send(answer);
        }
    }
}

/// Withdraws a question that is dropped unanswered, so that the client can close its dialog.
struct Withdrawal<'a> {
    exchange: &'a Exchange,
    outbox: &'a Outbox,
    id: i64,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if self
            .exchange
            .shared
            .questions
            .lock()
            .waiting
            .remove(&self.id)
            .is_some()
        {
            let params = json!({"requestId": self.id});
            self.outbox.push(Outgoing::notification(
                "notifications/cancelled",
                Some(params),
            ));
        }
    }
}

impl Exchange {
    /// Fails if the client has not declared that it can answer all of `questions`.
    pub fn check_capabilities(
        &self,
        questions: &Questions,
        asker: &str,
    ) -> Result<(), ExchangeError> {
        let declared = self.capabilities.as_deref().unwrap_or(&Value::Null);
        let (mut missing, mut names) = (json!({}), Vec::new());
        for question in questions.requests.values() {
            let (name, mut parts) = question.needs(declared, &self.revision);
            parts.retain(|part| !declared[name][part].is_object());
            if parts.is_empty() && !declared[name].is_object() && missing.get(name).is_none() {
                missing[name] = json!({});
                names.push(name.to_owned());
            }
            for part in parts {
                missing[name][part] = json!({});
                names.push(format!("{name}.{part}"));
            }
        }
        if names.is_empty() {
            return Ok(());
        }
        names.sort();
        names.dedup();
        let text = format!(
            "{asker} must ask the client for input, and this client has not declared the capability: {}.",
            names.join(", ")
        );
        if self.revision.has_initialize() {
            return Err(text.into());
        }
        let data = Some(json!({"requiredCapabilities": missing}));
        Err(ErrorData::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, text, data).into())
    }

    /// Sends the questions as requests, which is how the revisions before 2026-07-28 ask.
    pub async fn ask_all(&self, questions: &Questions) -> Result<Map<String, Value>, String> {
        let answers = questions.requests.iter().map(|(key, question)| async move {
            let mut params = question.params.clone();
            // Only 2025-11-25 has this id, so plugins do not know of it.
            if question.is_url_elicitation() {
                let id = random::text::<16>().map_err(|error| error.to_string())?;
                params.entry("elicitationId").or_insert(id.into());
            }
            Ok::<_, String>((key.clone(), self.ask(question.method, params).await?))
        });
        Ok(try_join_all(answers).await?.into_iter().collect())
    }

    pub async fn ask(&self, method: Method, params: Map<String, Value>) -> Result<Value, String> {
        let method = json!(method);
        let name = method.as_str().unwrap_or_default();
        let no_stream = || {
            format!(
                "The client cannot be sent {name}: the request has no open stream; over HTTP, it must accept text/event-stream"
            )
        };
        let outbox = self.outbox.as_ref().ok_or_else(no_stream)?;
        let (waiter, answer) = oneshot::channel();
        let id = {
            let mut open = self.shared.questions.lock();
            let id = open.next_id;
            open.next_id += 1;
            open.waiting.insert(id, waiter);
            id
        };
        let _withdrawal = Withdrawal {
            exchange: self,
            outbox,
            id,
        };
        let question = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        if !outbox.send(Outgoing::message(&question)).await {
            return Err(no_stream());
        }
        let limit = self.shared.session.dispatcher.settings.call_timeout;
        let answer = timeout(limit, answer).await.ok().and_then(Result::ok);
        (answer.unwrap_or_else(|| Err(format!("it timed out after {limit:?}"))))
            .map_err(|cause| format!("The client did not answer {name}: {cause}"))
    }
}
