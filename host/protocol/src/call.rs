//! Runs one request to its reply, passing on progress, log messages and questions meanwhile.

use std::sync::Arc;

use bx_core::{CallError, ClientHandle, Kind, Notice, Output, Permit, tool_error};
use parking_lot::Mutex;
use rmcp::model::LoggingLevel;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::action::Deferred;
use crate::connection::{Client, Shared};
use crate::memory::Reservation;
use crate::questions::Questions;
use crate::{ErrorCode, Outbox, Outgoing, Request, RequestId, Revision, RpcError, request_state};

/// How many notices can wait for a slow client. Further ones are dropped.
pub const NOTICE_BACKLOG: usize = 1024;
/// In a task, and before 2026-07-28, the server drives the questions, so only it can end an endless
/// exchange.
pub const MAX_ROUNDS: usize = 32;

pub type Outcome = Result<(Output, Permit), CallError>;

/// One request, and what is known of the client that sent it.
pub struct Exchange {
    pub shared: Arc<Shared>,
    pub id: RequestId,
    pub revision: Revision,
    pub capabilities: Option<Arc<Value>>,
    /// `None` where the reply is all that the client can be sent.
    pub outbox: Option<Outbox>,
    pub progress_token: Option<Value>,
    /// The level that the request names for itself.
    pub log_level: Option<LoggingLevel>,
    roots_version: u64,
    /// What the request takes of the memory budget.
    pub memory: Mutex<Reservation>,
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
            roots_version: client.roots_version,
            memory: Mutex::default(),
        }
    }

    /// A copy for work that goes on after the reply. It takes over the request's memory.
    pub fn detached(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            id: self.id.clone(),
            revision: self.revision.clone(),
            capabilities: self.capabilities.clone(),
            outbox: None,
            progress_token: None,
            log_level: None,
            roots_version: self.roots_version,
            memory: std::mem::take(&mut *self.memory.lock()).into(),
        }
    }

    /// Dropping the future cancels the request.
    pub async fn serve(&self, action: Deferred) -> Outgoing {
        // The rare actions are boxed, so that their state does not make every call's future large.
        match action {
            Deferred::Call(request) => self.call(request).await,
            Deferred::Subscribe(uri) => self.reply(Box::pin(self.subscribe(uri)).await),
            Deferred::Listen(filter) => self.reply(Box::pin(self.listen(filter)).await),
        }
    }

    async fn call(&self, request: Box<bx_core::Request>) -> Outgoing {
        let is_tool = request.kind == Kind::Tool;
        match self.converse(request).await {
            Ok(reply) => reply,
            // A tool's failure is a result, so that the model can read it.
            Err(error)
                if error.code == ErrorCode::INTERNAL_ERROR && is_tool && !error.is_relayed =>
            {
                self.reply(Ok(tool_error(&error.message)))
            }
            Err(error) => self.reply(Err(error)),
        }
    }

    async fn converse(&self, mut request: Box<bx_core::Request>) -> Result<Outgoing, RpcError> {
        if self.shared.options.work_dir_from_roots {
            Box::pin(self.follow_roots()).await?;
        }
        self.introduce_client(&mut request)?;
        self.allow_task(&mut request)?;
        if self.may_suspend(&request) {
            return Box::pin(self.run_suspendably(request.into())).await;
        }
        let channel = self.outbox.as_ref().map(|_| mpsc::channel(NOTICE_BACKLOG));
        let (sender, notices) = channel.unzip();
        // The channel closes when the call ends, so all that was said in it goes out before its reply.
        tokio::join!(self.run_rounds(&mut request, sender), self.relay(notices)).0
    }

    /// Fills in what a plugin needs to know of the client.
    fn introduce_client(&self, request: &mut bx_core::Request) -> Result<(), RpcError> {
        let conversation = &mut request.conversation;
        conversation.client_capabilities = self.capabilities.clone();
        conversation.client = ClientHandle::new(Arc::<Shared>::downgrade(&self.shared));
        conversation.is_stateless = !self.revision.has_initialize();
        conversation.log_level = self.chosen_log_level().map(|level| level as usize);
        conversation.roots_version = self.roots_version;
        if self.shared.session.dispatcher.registry.needs_spans() {
            conversation.envelope = Some((self.revision.to_string(), self.id.to_string()).into());
        }
        let sealed = conversation.state.take();
        if self.revision.has_initialize() {
            conversation.responses.clear();
        } else if let Some(sealed) = sealed {
            let state = request_state::open(&sealed, &self.shared.session.caller, request)?;
            request.conversation.state = Some(state);
        }
        Ok(())
    }

    /// Runs the call again with the client's answers, for as long as its result asks for input.
    async fn run_rounds(
        &self,
        request: &mut bx_core::Request,
        notices: Option<mpsc::Sender<Notice>>,
    ) -> Result<Outgoing, RpcError> {
        for _ in 0..MAX_ROUNDS {
            let outcome = self.shared.session.try_run(request, notices.clone()).await;
            match outcome {
                Ok((output, permit))
                    if self.revision.has_initialize() && asks(&output, request) =>
                {
                    drop(permit);
                    let questions = Questions::read(&output.into_value())?;
                    self.check_capabilities(&questions, &request.key)?;
                    request.conversation.responses = Box::pin(self.ask_all(&questions)).await?;
                    request.conversation.state = questions.state;
                    request.conversation.is_next_round = true;
                }
                outcome => return self.conclude(outcome, request),
            }
        }
        Err(too_many_rounds(request))
    }

    /// Turns a call's error into a result or a JSON-RPC error, whichever the protocol prescribes.
    pub fn settle(
        &self,
        outcome: Outcome,
        request: &bx_core::Request,
    ) -> Result<(Output, Permit), RpcError> {
        let outcome = outcome.or_else(|error| self.shared.session.recover(error, request));
        outcome.map_err(|error| RpcError::from_call(error, request.kind, &request.key))
    }

    /// Makes the reply. If it asks for input, the client will repeat the request with its answers.
    pub fn conclude(
        &self,
        outcome: Outcome,
        request: &bx_core::Request,
    ) -> Result<Outgoing, RpcError> {
        let (mut output, permit) = self.settle(outcome, request)?;
        if asks(&output, request)
            && let Output::Parsed(result) | Output::Relayed(result) = &mut output
        {
            let questions = Questions::read(result)?;
            self.check_capabilities(&questions, &request.key)?;
            if let Some(state) = &questions.state {
                let caller = &self.shared.session.caller;
                result["requestState"] = request_state::seal(state, caller, request)?.into();
            }
        }
        let mut reply = self.reply_with_output(output, request)?;
        reply.hold(permit);
        Ok(reply)
    }
}

pub fn too_many_rounds(request: &bx_core::Request) -> RpcError {
    let name = &request.key;
    RpcError::internal(format!(
        "{name} asked for input {MAX_ROUNDS} times, which is the limit."
    ))
}

fn asks(output: &Output, request: &bx_core::Request) -> bool {
    output.is_input_required() && request.completion.is_none()
}
