//! Runs a request to its result, passing on progress and log messages meanwhile.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use rmcp::model::{
    CallToolRequestParams, ErrorData, GetExtensions, InputRequiredResult, InputResponses,
    LoggingLevel, LoggingMessageNotification, LoggingMessageNotificationParam,
    ProgressNotification, ProgressNotificationParam, ServerNotification,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::bridge::PartOf;
use super::downgrade;
use super::input::{self, Questions, Seal};
use super::origin::Origin;
use super::server::{Context, Server};
use crate::catalog::Kind;
use crate::dispatch::{Output, Refusal, Request};
use crate::supervisor::{Log, Notice, Progress};

/// What waits for a slow client; a plugin that says more than this meanwhile goes unheard.
const NOTICE_BACKLOG: usize = 1024;
/// Of questions to a client that is asked by requests, and so cannot itself end an endless exchange.
const MAX_ROUNDS: usize = 32;

/// What a client on 2026-07-28 adds when it repeats a request.
pub struct Retry {
    pub responses: Option<InputResponses>,
    pub state: Option<String>,
}

pub type Outcome = Result<Output, Failure>;

pub enum Failure {
    Protocol(ErrorData),
    /// For a tool, this is a result that the model can read.
    Explained(String),
}

impl From<ErrorData> for Failure {
    fn from(error: ErrorData) -> Self {
        Self::Protocol(error)
    }
}

impl From<String> for Failure {
    fn from(text: String) -> Self {
        Self::Explained(text)
    }
}

pub fn tool_request(params: CallToolRequestParams) -> (Request, Retry) {
    let arguments = params.arguments.unwrap_or_default();
    let retry = Retry {
        responses: params.input_responses,
        state: params.request_state,
    };
    (Request::new(Kind::Tool, params.name, arguments), retry)
}

pub fn protocol_error(refusal: Refusal, kind: Kind, key: &str) -> ErrorData {
    match refusal {
        Refusal::Unknown(text) if kind == Kind::Resource => {
            ErrorData::resource_not_found(text, Some(json!({"uri": key})))
        }
        Refusal::Unknown(text) | Refusal::InvalidArguments(text) => {
            ErrorData::invalid_params(text, None)
        }
        Refusal::Failed(text) => ErrorData::internal_error(text, None),
    }
}

/// Gives an outcome the protocol's type. `as_result` puts an explanation into a result, for the
/// kind of request that can carry one.
pub fn typed<Complete, Response>(
    outcome: Outcome,
    as_result: Option<fn(&str) -> Value>,
) -> Result<Response, ErrorData>
where
    Complete: DeserializeOwned,
    Response: From<Complete> + From<InputRequiredResult>,
{
    let convert = |output: Output| -> Result<Response, String> {
        if output.is_input_required() {
            serde_json::from_value::<InputRequiredResult>(output.into_value()).map(Response::from)
        } else {
            serde_json::from_value::<Complete>(output.into_value()).map(Response::from)
        }
        .map_err(|error| format!("The plugin's result is malformed: {error}."))
    };
    let outcome = outcome.and_then(|output| Ok(convert(output)?));
    outcome.or_else(|failure| match (failure, as_result) {
        (Failure::Protocol(error), _) => Err(error),
        (Failure::Explained(text), Some(as_result)) => convert(Output::Parsed(as_result(&text)))
            .map_err(|it| ErrorData::internal_error(it, None)),
        (Failure::Explained(text), None) => Err(ErrorData::internal_error(text, None)),
    })
}

impl Server {
    /// Dropping the future cancels the request.
    pub(super) async fn serve(&self, request: Request, retry: Retry, origin: &Origin) -> Outcome {
        // A panic would leave the request unanswered. The future is large and its callers move
        // theirs about, hence the box.
        let work = AssertUnwindSafe(Box::pin(self.converse(request, retry, origin)));
        let failed = "bx-mcp failed while serving this request; see its log.";
        (work.catch_unwind().await).unwrap_or_else(|_| Err(failed.to_owned().into()))
    }

    /// rmcp lets a cancelled request's handler run on.
    pub(super) async fn serve_until_cancelled(
        &self,
        request: Request,
        retry: Retry,
        context: Context,
    ) -> Outcome {
        let origin = Origin {
            id: context.id,
            meta: context.meta,
            peer: Some(context.peer),
        };
        let work = self.serve(request, retry, &origin);
        (context.ct.run_until_cancelled(work).await)
            .unwrap_or_else(|| Err("The request was cancelled.".to_owned().into()))
    }

    async fn converse(&self, mut request: Request, retry: Retry, origin: &Origin) -> Outcome {
        let revision = origin.revision();
        request.conversation.client_capabilities = json!(origin.capabilities());
        if !revision.has_initialize() {
            return self.run_one_round(request, retry, origin).await;
        }
        for _ in 0..MAX_ROUNDS {
            let mut output = self.run(request.clone(), origin).await?;
            if !output.is_input_required() {
                if let Output::Parsed(result) = &mut output {
                    downgrade::for_revision(result, &revision);
                }
                return Ok(output);
            }
            let questions = Questions::read(&output.into_value())?;
            if let Some(missing) =
                questions.missing_capabilities(&request.conversation.client_capabilities)
            {
                return Err(input::lack_in_words(&request.key, &missing).into());
            }
            let answers = questions.ask(origin, self.dispatcher.config.call_timeout);
            request.conversation.responses = answers.await?;
            request.conversation.state = questions.state;
        }
        Err(format!(
            "{} asked for input {MAX_ROUNDS} times, which is the limit.",
            request.key
        )
        .into())
    }

    /// On 2026-07-28 the client gets the questions as a result, and repeats the request with its answers.
    async fn run_one_round(&self, mut request: Request, retry: Retry, origin: &Origin) -> Outcome {
        let seal = Seal {
            caller: &self.caller,
            request: &request,
        };
        let state = retry.state.map(|state| seal.open(&state)).transpose()?;
        request.conversation.state = state;
        request.conversation.responses = retry.responses.into_iter().flatten().collect();
        let output = self.run(request.clone(), origin).await?;
        if !output.is_input_required() {
            return Ok(output);
        }
        let mut result = output.into_value();
        let questions = Questions::read(&result)?;
        if let Some(missing) =
            questions.missing_capabilities(&request.conversation.client_capabilities)
        {
            return Err(input::lack_as_error(&request.key, missing).into());
        }
        if let Some(state) = questions.state {
            let seal = Seal {
                caller: &self.caller,
                request: &request,
            };
            result["requestState"] = seal.close(&state)?.into();
        }
        Ok(Output::Parsed(result))
    }

    async fn run(&self, request: Request, origin: &Origin) -> Result<Output, ErrorData> {
        let (kind, key) = (request.kind, request.key.clone());
        let (sender, mut notices) = mpsc::channel(NOTICE_BACKLOG);
        let relay = async {
            let mut last_progress = f64::NEG_INFINITY;
            while let Some(notice) = notices.recv().await {
                let notification = match notice {
                    Notice::Progress(progress) => {
                        progress_notification(progress, &mut last_progress, origin)
                    }
                    Notice::Log(log) => self.log_notification(log, origin),
                };
                if let (Some(mut notification), Some(peer)) = (notification, &origin.peer) {
                    notification
                        .extensions_mut()
                        .insert(PartOf(origin.id.clone()));
                    let _ = peer.send_notification(notification).await;
                }
            }
        };
        // The channel closes with the call, and what was said in it goes out before its result.
        let (outcome, ()) = tokio::join!(
            self.dispatcher.run(&self.caller, request, Some(sender)),
            relay
        );
        outcome.map_err(|refusal| protocol_error(refusal, kind, &key))
    }

    fn log_notification(&self, log: Log, origin: &Origin) -> Option<ServerNotification> {
        // From 2026-07-28 on, each request says what it wants to hear, and silence means nothing.
        let wanted = if origin.revision().has_initialize() {
            self.session.lock().log_level
        } else {
            origin.meta.log_level()?
        };
        let name = log.level.to_ascii_lowercase();
        let level = if name == "warn" {
            LoggingLevel::Warning
        } else {
            serde_json::from_value(name.into()).unwrap_or(LoggingLevel::Info)
        };
        let params =
            LoggingMessageNotificationParam::new(level, log.message.into()).with_logger(log.plugin);
        (level as u8 >= wanted as u8).then(|| LoggingMessageNotification::new(params).into())
    }
}

fn progress_notification(
    report: Progress,
    last: &mut f64,
    origin: &Origin,
) -> Option<ServerNotification> {
    // The protocol requires each report to be further on than the last.
    let token = origin
        .meta
        .get_progress_token()
        .filter(|_| report.progress > *last)?;
    *last = report.progress;
    let mut params = ProgressNotificationParam::new(token, report.progress);
    (params.total, params.message) = (report.total, report.message);
    Some(ProgressNotification::new(params).into())
}
