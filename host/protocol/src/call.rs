//! Runs one request to its reply, passing on progress, log messages and questions meanwhile.

use std::sync::Arc;

use bx_core::{CallError, Kind, Log, Notice, Output, Permit, Progress, tool_error};
use rmcp::model::{ErrorData, LoggingLevel};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::connection::Shared;
use crate::error::from_call_error;
use crate::questions::Questions;
use crate::request::Deferred;
use crate::{Outbox, Outgoing, Request, RequestId, Revision, request_state};

/// How many notices can wait for a slow client. Further ones are dropped.
const NOTICE_BACKLOG: usize = 1024;
/// Before 2026-07-28 the server drives the questions, so only it can end an endless exchange.
const MAX_ROUNDS: usize = 32;

/// One request, and what is known of the client that sent it.
pub struct Exchange {
    pub shared: Arc<Shared>,
    pub id: RequestId,
    pub revision: Revision,
    pub capabilities: Option<Arc<Value>>,
    /// `None` where the reply is all that the client can be sent.
    pub outbox: Option<Outbox>,
    progress_token: Option<Value>,
    log_level: Option<LoggingLevel>,
}

/// Why a call has no result from its plugin.
pub enum ExchangeError {
    Protocol(ErrorData),
    /// For a tool, this becomes a result, so that the model can read it.
    Failed(String),
}

impl From<ErrorData> for ExchangeError {
    fn from(error: ErrorData) -> Self {
        Self::Protocol(error)
    }
}

impl From<String> for ExchangeError {
    fn from(text: String) -> Self {
        Self::Failed(text)
    }
}

impl Exchange {
    pub fn new(
        shared: Arc<Shared>,
        request: &Request,
        revision: Revision,
        outbox: Option<Outbox>,
    ) -> Self {
        let own = request.capabilities().cloned().map(Arc::new);
        let capabilities = own.or_else(|| shared.client.lock().capabilities.clone());
        let token = request.meta.get("progressToken");
        Self {
            shared,
            id: request.id.clone(),
            revision,
            capabilities,
            outbox,
            progress_token: token.filter(|it| it.is_string() || it.is_number()).cloned(),
            log_level: request.log_level().unwrap_or_default(),
        }
    }

    /// Dropping the future cancels the request.
    pub async fn serve(&self, action: Deferred) -> Outgoing {
        // The rare actions are boxed, so that their state does not make every call's future large.
        match action {
            Deferred::Call(request) => self.call(request).await,
            Deferred::Subscribe(uri) => self.reply(Box::pin(self.subscribe(uri)).await),
            Deferred::Listen(filter) => self.reply(Ok(Box::pin(self.listen(filter)).await)),
        }
    }

    async fn call(&self, mut request: Box<bx_core::Request>) -> Outgoing {
        let channel = self.outbox.as_ref().map(|_| mpsc::channel(NOTICE_BACKLOG));
        let (sender, notices) = channel.unzip();
        let reply = async {
            let reply = self
                .converse(&mut request, sender)
                .await
                .and_then(|(output, permit)| {
                    let mut reply = self.reply_with_output(output, &request)?;
                    reply.hold(permit);
                    Ok(reply)
                });
            reply.unwrap_or_else(|error| {
                self.reply(match error {
                    ExchangeError::Failed(text) if request.kind == Kind::Tool => {
                        Ok(tool_error(&text))
                    }
                    ExchangeError::Failed(text) => Err(ErrorData::internal_error(text, None)),
                    ExchangeError::Protocol(error) => Err(error),
                })
            })
        };
        // The channel closes when the call ends, so all that was said in it goes out before its reply.
        tokio::join!(reply, self.relay(notices)).0
    }

    /// Runs the call, and deals with the plugin's questions as the client's revision prescribes.
    async fn converse(
        &self,
        request: &mut bx_core::Request,
        notices: Option<mpsc::Sender<Notice>>,
    ) -> Result<(Output, Permit), ExchangeError> {
        let session = &self.shared.session;
        if self.shared.options.work_dir_from_roots {
            Box::pin(self.follow_roots()).await?;
        }
        request.conversation.client_capabilities = self.capabilities.clone();
        let sealed = request.conversation.state.take();
        if self.revision.has_initialize() {
            request.conversation.responses.clear();
        } else if let Some(sealed) = sealed {
            request.conversation.state =
                Some(request_state::open(&sealed, &session.caller, request)?);
        }
        for _ in 0..MAX_ROUNDS {
            let (output, permit) = (session.run(request, notices.clone()).await)
                .map_err(|error: CallError| from_call_error(error, request.kind, &request.key))?;
            if !output.is_input_required() || request.completion.is_some() {
                return Ok((output, permit));
            }
            drop(permit);
            let questions = Questions::read(output.into_value())?;
            self.check_capabilities(&questions, &request.key)?;
            if !self.revision.has_initialize() {
                // The client gets the questions as a result, and repeats the request with its answers.
                let result = questions.into_result(&session.caller, request)?;
                return Ok((Output::Parsed(result), Permit::default()));
            }
            request.conversation.responses = Box::pin(self.ask_all(&questions)).await?;
            request.conversation.state = questions.state;
        }
        Err(format!(
            "{} asked for input {MAX_ROUNDS} times, which is the limit.",
            request.key
        )
        .into())
    }

    async fn relay(&self, notices: Option<mpsc::Receiver<Notice>>) {
        let (Some(mut notices), Some(outbox)) = (notices, &self.outbox) else {
            return;
        };
        let mut last_progress = f64::NEG_INFINITY;
        while let Some(notice) = notices.recv().await {
            let notification = match notice {
                Notice::Progress(progress) => {
                    self.progress_notification(progress, &mut last_progress)
                }
                Notice::Log(log) => self.log_notification(log),
            };
            if let Some(notification) = notification {
                outbox.send(notification).await;
            }
        }
    }

    fn progress_notification(&self, report: Progress, last: &mut f64) -> Option<Outgoing> {
        // The protocol requires each report to be further on than the last.
        let token = self
            .progress_token
            .as_ref()
            .filter(|_| report.progress > *last)?;
        *last = report.progress;
        let mut params = json!({"progressToken": token, "progress": report.progress});
        let optional = [
            ("total", json!(report.total)),
            ("message", json!(report.message)),
        ];
        for (key, value) in optional.into_iter().filter(|(_, value)| !value.is_null()) {
            params[key] = value;
        }
        Some(Outgoing::notification(
            "notifications/progress",
            Some(params),
        ))
    }

    fn log_notification(&self, log: Log) -> Option<Outgoing> {
        // From 2026-07-28 on, each request names its own level, and one that names none gets no messages.
        let wanted = match self.revision.has_initialize() {
            true => self
                .shared
                .client
                .lock()
                .log_level
                .unwrap_or(LoggingLevel::Info),
            false => self.log_level?,
        };
        let level = match log.level.to_ascii_lowercase() {
            name if name == "warn" => LoggingLevel::Warning,
            name => serde_json::from_value(name.into()).unwrap_or(LoggingLevel::Info),
        };
        let params = json!({"level": level, "logger": log.plugin, "data": log.message});
        (level as u8 >= wanted as u8)
            .then(|| Outgoing::notification("notifications/message", Some(params)))
    }
}
