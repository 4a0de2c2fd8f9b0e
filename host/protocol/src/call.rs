//! Runs one request to its reply, passing on progress, log messages and questions meanwhile.

use std::sync::Arc;

use bx_core::{Kind, Log, Notice, Output, tool_error};
use rmcp::model::LoggingLevel;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::action::Deferred;
use crate::connection::{Client, Shared};
use crate::questions::Questions;
use crate::{ErrorCode, Outbox, Outgoing, Request, RequestId, Revision, RpcError, request_state};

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

impl Exchange {
    pub fn new(
        shared: &Arc<Shared>,
        client: &Client,
        request: &Request,
        revision: Revision,
        outbox: Option<&Outbox>,
    ) -> Self {
        let own = request.capabilities().cloned().map(Arc::new);
        let token = request.meta.get("progressToken");
        Self {
            shared: shared.clone(),
            id: request.id.clone(),
            revision,
            capabilities: own.or_else(|| client.capabilities.clone()),
            outbox: outbox.cloned(),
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
        // The channel closes when the call ends, so all that was said in it goes out before its reply.
        let (outcome, ()) = tokio::join!(self.converse(&mut request, sender), self.relay(notices));
        match outcome {
            Ok(reply) => reply,
            // A tool's failure is a result, so that the model can read it.
            Err(error) if error.code == ErrorCode::INTERNAL_ERROR && request.kind == Kind::Tool => {
                self.reply(Ok(tool_error(&error.message)))
            }
            Err(error) => self.reply(Err(error)),
        }
    }

    /// Runs the call, and deals with the plugin's questions as the client's revision prescribes.
    async fn converse(
        &self,
        request: &mut bx_core::Request,
        notices: Option<mpsc::Sender<Notice>>,
    ) -> Result<Outgoing, RpcError> {
        let session = &self.shared.session;
        if self.shared.options.work_dir_from_roots {
            Box::pin(self.follow_roots()).await?;
        }
        request.conversation.client_capabilities = self.capabilities.clone();
        let sealed = request.conversation.state.take();
        if self.revision.has_initialize() {
            request.conversation.responses.clear();
        } else if let Some(sealed) = sealed {
            let state = request_state::open(&sealed, &session.caller, request)?;
            request.conversation.state = Some(state);
        }
        for _ in 0..MAX_ROUNDS {
            let outcome = session.run(request, notices.clone()).await;
            let failed = |error| RpcError::from_call(error, request.kind, &request.key);
            let (output, permit) = outcome.map_err(failed)?;
            if !output.is_input_required() || request.completion.is_some() {
                let mut reply = self.reply_with_output(output, request)?;
                reply.hold(permit);
                return Ok(reply);
            }
            drop(permit);
            let mut result = output.into_value();
            let questions = Questions::read(&result)?;
            self.check_capabilities(&questions, &request.key)?;
            if !self.revision.has_initialize() {
                // The client gets the questions as a result, and repeats the request with its answers.
                if let Some(state) = &questions.state {
                    let sealed = request_state::seal(state, &session.caller, request)?;
                    result["requestState"] = sealed.into();
                }
                return self.reply_with_output(Output::Parsed(result), request);
            }
            request.conversation.responses = Box::pin(self.ask_all(&questions)).await?;
            request.conversation.state = questions.state;
        }
        let name = &request.key;
        let text = format!("{name} asked for input {MAX_ROUNDS} times, which is the limit.");
        Err(RpcError::internal(text))
    }

    async fn relay(&self, notices: Option<mpsc::Receiver<Notice>>) {
        let (Some(mut notices), Some(outbox)) = (notices, &self.outbox) else {
            return;
        };
        let mut last_progress = f64::NEG_INFINITY;
        while let Some(notice) = notices.recv().await {
            let notification = match (notice, &self.progress_token) {
                // The protocol requires each report to be further on than the last.
                (Notice::Progress(it), Some(token)) if it.progress > last_progress => {
                    last_progress = it.progress;
                    let params = json!({"progressToken": token, "progress": it.progress, "total": it.total, "message": it.message});
                    Some(Outgoing::notification("notifications/progress", params))
                }
                (Notice::Progress(_), _) => None,
                (Notice::Log(log), _) => self.log_notification(log),
            };
            if let Some(notification) = notification {
                outbox.send(notification).await;
            }
        }
    }

    fn log_notification(&self, log: Log) -> Option<Outgoing> {
        // From 2026-07-28 on, each request names its own level, and one that names none gets no messages.
        let of_session = self.shared.client.lock().log_level;
        let wanted = match self.revision.has_initialize() {
            true => of_session.unwrap_or(LoggingLevel::Info),
            false => self.log_level?,
        };
        let level = match log.level.to_ascii_lowercase() {
            name if name == "warn" => LoggingLevel::Warning,
            name => serde_json::from_value(name.into()).unwrap_or(LoggingLevel::Info),
        };
        let params = json!({"level": level, "logger": log.plugin, "data": log.message});
        let is_wanted = level as u8 >= wanted as u8;
        is_wanted.then(|| Outgoing::notification("notifications/message", params))
    }
}
