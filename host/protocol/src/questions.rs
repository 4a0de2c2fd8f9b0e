//! A plugin's questions to the client: elicitation, sampling and roots.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bx_core::{ErrorObject, random};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::call::Exchange;
use crate::{ErrorCode, Outgoing, RequestId, Revision, RpcError, clip};

type Answer = Result<Value, ErrorObject>;

/// A plugin's input-required result.
#[derive(Deserialize)]
pub struct Questions {
    #[serde(default, rename = "inputRequests")]
    requests: BTreeMap<String, Question>,
    #[serde(rename = "requestState")]
    pub state: Option<String>,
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
        let mode = self.params.get("mode");
        matches!(self.method, Method::Elicitation) && mode.is_some_and(|it| it == "url")
    }

    /// The capabilities that a client must have declared, as dotted paths.
    fn needs(&self, declared: &Value, revision: &Revision) -> Vec<&'static str> {
        let param = |key| self.params.get(key).filter(|value| !value.is_null());
        // A client that names no mode of elicitation takes forms.
        let names_modes = declared["elicitation"]["url"].is_object();
        let uses_tools = param("tools").or(param("toolChoice")).is_some();
        // Before 2025-11-25, any client could be asked for context.
        let uses_context = param("includeContext").is_some_and(|it| it != "none")
            && *revision >= Revision::V_2025_11_25;
        match (self.method, uses_tools, uses_context) {
            (Method::Elicitation, ..) if self.is_url_elicitation() => vec!["elicitation.url"],
            (Method::Elicitation, ..) if names_modes => vec!["elicitation.form"],
            (Method::Elicitation, ..) => vec!["elicitation"],
            (Method::Sampling, true, true) => vec!["sampling.tools", "sampling.context"],
            (Method::Sampling, true, false) => vec!["sampling.tools"],
            (Method::Sampling, false, true) => vec!["sampling.context"],
            (Method::Sampling, false, false) => vec!["sampling"],
            (Method::Roots, ..) => vec!["roots"],
        }
    }
}

impl Questions {
    pub fn read(result: &Value) -> Result<Self, RpcError> {
        let cause = match serde_path_to_error::deserialize::<_, Self>(result) {
            Ok(it) if !it.requests.is_empty() || it.state.is_some() => return Ok(it),
            Ok(_) => "it has neither inputRequests nor requestState".to_owned(),
            Err(error) => error.to_string(),
        };
        let text = format!("The plugin's request for input is malformed: {cause}.");
        Err(RpcError::internal(text))
    }

    /// Each question's key, method and parameters.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Method, &Map<String, Value>)> {
        (self.requests.iter()).map(|(key, it)| (key.as_str(), it.method, &it.params))
    }
}

/// The questions that one client has been sent and has not answered, by request id.
#[derive(Default)]
pub struct OpenQuestions {
    next_id: Option<i64>,
    waiting: HashMap<i64, oneshot::Sender<Answer>>,
}

impl OpenQuestions {
    fn add(&mut self, waiter: oneshot::Sender<Answer>) -> i64 {
        // A client can outlive a shared server. Its late answer must not fit a question of the next.
        let first = || i64::from(random::bytes().map_or(0, u32::from_le_bytes) >> 2);
        let id = self.next_id.unwrap_or_else(first);
        self.next_id = Some(id + 1);
        self.waiting.insert(id, waiter);
        id
    }

    pub fn answer(&mut self, id: Option<RequestId>, answer: Answer) {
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
    id: i64,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Exchange { shared, outbox, .. } = self.exchange;
        let waiter = shared.client.lock().questions.waiting.remove(&self.id);
        if let (Some(_), Some(outbox)) = (waiter, outbox) {
            let params = json!({"requestId": self.id});
            outbox.push(Outgoing::notification("notifications/cancelled", params));
        }
    }
}

impl Exchange {
    /// The client's capabilities, or null.
    pub fn declared(&self) -> &Value {
        self.capabilities.as_deref().unwrap_or(&Value::Null)
    }

    /// Fails if the client has not declared that it can answer all of `questions`.
    pub fn check_capabilities(&self, questions: &Questions, asker: &str) -> Result<(), RpcError> {
        let (declared, questions) = (self.declared(), questions.requests.values());
        let mut missing =
            BTreeSet::from_iter(questions.flat_map(|it| it.needs(declared, &self.revision)));
        let lookup = |path: &str| path.split('.').fold(declared, |it, key| &it[key]);
        missing.retain(|path| !lookup(path).is_object());
        if missing.is_empty() {
            return Ok(());
        }
        let mut required = json!({});
        for path in &missing {
            *path.split('.').fold(&mut required, |it, key| &mut it[key]) = json!({});
        }
        let names = Vec::from_iter(missing).join(", ");
        let text = format!(
            "{asker} must ask the client for input, and this client has not declared the capability: {names}."
        );
        if self.revision.has_initialize() {
            return Err(RpcError::internal(text));
        }
        let error = RpcError::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, text);
        Err(error.with_data(json!({"requiredCapabilities": required})))
    }

    /// Fails if a running call's question is of no known kind, or the client cannot answer it.
    pub fn check_question(&self, question: &mut bx_core::Question) -> Result<Method, ErrorObject> {
        // Older servers ask any client for context, which is only a wish.
        if self.revision >= Revision::V_2025_11_25
            && !self.declared()["sampling"]["context"].is_object()
        {
            question.params.shift_remove("includeContext");
        }
        let not_found = |text| ErrorObject::new(ErrorCode::METHOD_NOT_FOUND.0, text);
        let method = serde_json::from_value(question.method.as_str().into())
            .map_err(|_| not_found(format!("Unknown method `{}`", clip(&question.method))))?;
        let params = question.params.clone();
        let requests = [(String::new(), Question { method, params })].into();
        let questions = Questions {
            requests,
            state: None,
        };
        let checked = self.check_capabilities(&questions, "The server");
        checked.map(|()| method).map_err(|it| not_found(it.message))
    }

    /// Asks the client a running call's question, unless the plugin withdraws it first.
    pub async fn pass_on(&self, mut question: bx_core::Question) {
        let answer = match self.check_question(&mut question) {
            Ok(method) => tokio::select! {
                answer = self.request(method, question.params) => answer,
                () = question.answer.closed() => return,
            },
            Err(error) => Err(error),
        };
        let _ = question.answer.send(answer);
    }

    /// Sends the questions as requests, which is how the revisions before 2026-07-28 ask.
    pub async fn ask_all(&self, questions: &Questions) -> Result<Map<String, Value>, RpcError> {
        let answers = questions.requests.iter().map(|(key, question)| async move {
            let mut params = question.params.clone();
            // Only 2025-11-25 has this id, so plugins do not know of it.
            if question.is_url_elicitation() {
                let id = random::text::<16>().map_err(|it| RpcError::internal(it.to_string()))?;
                params.entry("elicitationId").or_insert(id.into());
            }
            Ok::<_, RpcError>((key.clone(), self.ask(question.method, params).await?))
        });
        Ok(try_join_all(answers).await?.into_iter().collect())
    }

    pub async fn ask(&self, method: Method, params: Map<String, Value>) -> Result<Value, RpcError> {
        self.request(method, params).await.map_err(|error| {
            let (method, cause) = (json!(method), error.message);
            let name = method.as_str().unwrap_or_default();
            RpcError::internal(format!("The client did not answer {name}: {cause}"))
        })
    }

    async fn request(&self, method: Method, params: Map<String, Value>) -> Answer {
        let failed = |cause: &str| ErrorObject::new(ErrorCode::INTERNAL_ERROR.0, cause);
        let no_stream = || {
            failed("the request has no open stream; over HTTP, it must accept text/event-stream")
        };
        let outbox = self.outbox.as_ref().ok_or_else(no_stream)?;
        let (waiter, answer) = oneshot::channel();
        let id = self.shared.client.lock().questions.add(waiter);
        let _withdrawal = Withdrawal { exchange: self, id };
        let question = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        if !outbox.send(Outgoing::message(&question)).await {
            return Err(no_stream());
        }
        let limit = self.shared.session.settings().call_timeout;
        let answer = timeout(limit, answer).await.ok().and_then(Result::ok);
        answer.unwrap_or_else(|| Err(failed(&format!("it timed out after {limit:?}"))))
    }
}
