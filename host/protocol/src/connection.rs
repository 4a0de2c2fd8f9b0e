//! One client's conversation with the server: payloads in, replies out.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use bx_core::Session;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use parking_lot::Mutex;
use rmcp::model::LoggingLevel;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;
use tokio_util::sync::CancellationToken;

use crate::action::{Action, Deferred};
use crate::batch::{self, BatchQueue};
use crate::call::Exchange;
use crate::memory::Reservation;
use crate::outgoing::result_lost;
use crate::questions::OpenQuestions;
use crate::subscriptions::Subscriptions;
use crate::{Message, Outbox, Outgoing, Payload, Request, RequestId, Revision, RpcError};

pub(crate) const PANICKED: &str = "bx-mcp failed while serving this request; see its log.";

/// Takes a folder, and gives the name that its plugins know it by, or why they cannot serve there.
pub type EnterWorkDir =
    Arc<dyn Fn(PathBuf) -> BoxFuture<'static, Result<PathBuf, String>> + Send + Sync>;

/// Gives a future that resolves once the caller is no longer let in.
pub type Revoked = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    /// Ends each `subscriptions/listen`, which would otherwise never be answered.
    pub closing: CancellationToken,
    /// Whether the client's first root becomes the session's work dir.
    pub work_dir_from_roots: bool,
    /// Readies the plugins in a folder before it becomes the session's work dir.
    pub enter_work_dir: Option<EnterWorkDir>,
    /// Ends the tasks that began on this connection, which outlive it.
    pub revoked: Option<Revoked>,
}

/// Dropping it cancels all its requests, but not its tasks.
pub struct Connection(pub(crate) Arc<Shared>);

/// What a connection shares with its requests.
pub(crate) struct Shared {
    pub session: Session,
    pub options: Options,
    pub client: Mutex<Client>,
    pub subscriptions: Subscriptions,
    batch_queue: Arc<BatchQueue>,
    /// The `roots_version` that the work dir was taken from. It is locked while the client is asked
    /// for its roots, so that concurrent calls ask only once.
    pub followed_roots: tokio::sync::Mutex<Option<u64>>,
}

/// What is remembered about a client between its messages.
#[derive(Default)]
pub(crate) struct Client {
    /// The revision that `initialize` agreed on.
    pub revision: Option<Revision>,
    /// The revision of the latest request, for wording an error about a message that names none.
    latest_revision: Option<Revision>,
    pub capabilities: Option<Arc<Value>>,
    pub log_level: Option<LoggingLevel>,
    /// Counts the times that the client has said that its roots changed.
    pub roots_version: u64,
    pub questions: OpenQuestions,
    /// The stream for messages that belong to no request, while one is open.
    pub stream: Weak<Outbox>,
    /// Dropping a sender cancels its request. Sending on it ends the request with that error.
    requests: HashMap<RequestId, oneshot::Sender<RpcError>>,
}

/// Resolves to `None` if no reply is owed.
pub(crate) type Reply = BoxFuture<'static, Option<Outgoing>>;

impl Connection {
    /// No handshake is demanded, since scripts written for the Python server make none.
    pub fn new(session: Session, options: Options) -> Self {
        Self(Arc::new(Shared {
            session,
            options,
            client: Mutex::default(),
            subscriptions: Subscriptions::default(),
            batch_queue: Arc::default(),
            followed_roots: tokio::sync::Mutex::default(),
        }))
    }

    /// The revision that `initialize` agreed on.
    pub fn revision(&self) -> Option<Revision> {
        self.0.client.lock().revision.clone()
    }

    /// Takes in a payload, and returns a future of its reply. Notifications, and requests that the
    /// host answers itself, take effect before this returns. Other requests run as the future is
    /// polled, and dropping it cancels them.
    ///
    /// `outbox` takes their progress, log messages and questions, if the transport can carry those.
    pub fn submit(&self, mut payload: Payload, outbox: Option<&Outbox>) -> Reply {
        if let Some(message) = payload.messages.pop_if(|_| !payload.is_batch) {
            return self.accept(message, outbox, payload.memory);
        }
        // The specification takes a client that has named no revision to be on 2025-03-26.
        if self
            .revision()
            .is_some_and(|it| it != Revision::V_2025_03_26)
        {
            return self.reject(RpcError::batch_not_allowed());
        }
        if let Some(named) = payload.revision_without_batches() {
            return ready(Some(RpcError::batch_not_allowed().encode(Some(&named)))).boxed();
        }
        let queue = payload.may_take_long().then(|| self.0.batch_queue.clone());
        let accept = |message| self.accept(message, outbox, Reservation::default());
        let replies = payload.messages.into_iter().map(accept).collect();
        Box::pin(async move {
            let _memory = payload.memory;
            let list = batch::join(replies, queue).await;
            list.unwrap_or_else(|error| Some(result_lost(error).encode(None)))
        })
    }

    /// Answers every open request with an error, and cancels it.
    pub fn abandon(&self, cause: &str) {
        for (_, request) in self.0.client.lock().requests.drain() {
            let _ = request.send(RpcError::internal(cause));
        }
    }

    fn reject(&self, error: RpcError) -> Reply {
        let client = self.0.client.lock();
        let revision = client.revision.as_ref().or(client.latest_revision.as_ref());
        ready(Some(error.encode(revision))).boxed()
    }

    fn accept(&self, message: Message, outbox: Option<&Outbox>, memory: Reservation) -> Reply {
        match message {
            Message::Request(request) => {
                let id = Some(request.id.clone());
                let reply = self.start(*request, outbox, memory);
                return reply.unwrap_or_else(|error| self.reject(error.with_id(id)));
            }
            Message::Invalid(error) => return self.reject(error),
            Message::Response(id, answer) => self.0.client.lock().questions.answer(id, answer),
            Message::Cancellation(id) => drop(self.0.client.lock().requests.remove(&id)),
            Message::RootsChanged => self.0.client.lock().roots_version += 1,
            Message::OtherNotification => {}
        }
        ready(None).boxed()
    }

    fn start(
        &self,
        request: Request,
        outbox: Option<&Outbox>,
        memory: Reservation,
    ) -> Result<Reply, RpcError> {
        let shared = &self.0;
        let mut client = shared.client.lock();
        let revision = request.check(client.revision.clone())?;
        if !revision.has_initialize() {
            client.latest_revision = Some(revision.clone());
        }
        if client.requests.contains_key(&request.id) {
            let text = "A request with this id is still open";
            return Err(RpcError::invalid_request(text));
        }
        let mut exchange = Exchange::new(shared, &client, &request, revision, outbox);
        let result = match request.action {
            Ok(Action::Deferred(action)) => {
                let (sender, interrupted) = oneshot::channel();
                client.requests.insert(request.id, sender);
                *exchange.memory.get_mut() = memory;
                let open = OpenRequest {
                    exchange,
                    interrupted,
                };
                return Ok(open.serve(action).boxed());
            }
            Ok(Action::Initialize(revision, capabilities)) => {
                client.revision = Some(revision.clone());
                client.capabilities = Some(Arc::new(capabilities));
                shared.initialize(&revision)
            }
            Ok(Action::Task(id, action)) => {
                drop(client);
                return Ok(ready(Some(exchange.reply(exchange.serve_task(&id, action)))).boxed());
            }
            Ok(Action::Discover) => shared.discover(),
            Ok(Action::List(kind)) => {
                return Ok(ready(Some(exchange.reply_with_list(kind))).boxed());
            }
            Ok(Action::SetLevel(level)) => {
                client.log_level = Some(level);
                json!({})
            }
            Ok(Action::Unsubscribe(uri)) => {
                shared.subscriptions.remove(&uri);
                json!({})
            }
            // `check` has refused the last two.
            Ok(Action::Ping | Action::Unknown) | Err(_) => json!({}),
        };
        Ok(ready(Some(exchange.reply(Ok(result)))).boxed())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.abandon("The session has ended");
    }
}

/// A request that can be cancelled by its id. Dropping it frees the id.
struct OpenRequest {
    exchange: Exchange,
    interrupted: oneshot::Receiver<RpcError>,
}

impl OpenRequest {
    async fn serve(mut self, action: Deferred) -> Option<Outgoing> {
        // A panic would leave the request unanswered.
        let work = AssertUnwindSafe(self.exchange.serve(action)).catch_unwind();
        let error = tokio::select! {
            biased;
            error = &mut self.interrupted => error.ok()?,
            reply = work => match reply {
                Ok(reply) => return Some(reply),
                Err(_) => RpcError::internal(PANICKED),
            },
        };
        Some(self.exchange.reply(Err(error)))
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        // If the sender is gone, the id was freed then, and may belong to another request by now.
        let mut client = self.exchange.shared.client.lock();
        if matches!(self.interrupted.try_recv(), Err(TryRecvError::Empty)) {
            client.requests.remove(&self.exchange.id);
        }
    }
}
