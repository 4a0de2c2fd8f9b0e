//! One client's conversation with the server: payloads in, replies out.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bx_core::Session;
use futures::future::{BoxFuture, OptionFuture, ready};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use rmcp::model::LoggingLevel;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::call::Exchange;
use crate::questions::OpenQuestions;
use crate::request::{Action, Deferred};
use crate::subscriptions::Subscriptions;
use crate::{
    ErrorCode, Message, Outbox, Outgoing, Payload, Request, RequestId, Revision, RpcError, result,
};

/// A batch's replies leave together, so these two limits bound what one client's batches hold.
const MAX_RUNNING_BATCHES: usize = 4;
const MAX_RUNNING_IN_BATCH: usize = 16;

#[derive(Clone, Default)]
pub struct Options {
    /// Ends each `subscriptions/listen`, which would otherwise never be answered.
    pub closing: CancellationToken,
    /// Whether the client's first root becomes the session's work dir.
    pub work_dir_from_roots: bool,
}

/// Dropping it cancels all its requests.
pub struct Connection(pub(crate) Arc<Shared>);

/// What a connection shares with its requests.
pub(crate) struct Shared {
    pub session: Session,
    pub options: Options,
    pub client: Mutex<Client>,
    pub questions: Mutex<OpenQuestions>,
    pub subscriptions: Subscriptions,
    /// Dropping a sender cancels its request. Sending on it ends the request with that error.
    open: Mutex<HashMap<RequestId, oneshot::Sender<RpcError>>>,
    batches: Arc<Semaphore>,
    /// Held while the client is asked for its roots, so that concurrent calls ask only once.
    pub asking_for_roots: tokio::sync::Mutex<()>,
}

/// What the revisions with a handshake remember about a client between requests.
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
    pub followed_roots_version: Option<u64>,
}

/// Resolves to `None` if no reply is owed.
type Reply = BoxFuture<'static, Option<Outgoing>>;

impl Connection {
    /// No handshake is demanded, since scripts written for the Python server make none.
    pub fn new(session: Session, options: Options) -> Self {
        Self(Arc::new(Shared {
            session,
            options,
            client: Mutex::default(),
            questions: Mutex::default(),
            subscriptions: Subscriptions::default(),
            open: Mutex::default(),
            batches: Arc::new(Semaphore::new(MAX_RUNNING_BATCHES)),
            asking_for_roots: tokio::sync::Mutex::default(),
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
    pub fn submit(&self, payload: Payload, outbox: Option<&Outbox>) -> Reply {
        let may_take_long = payload.may_take_long();
        let Payload {
            messages,
            is_batch,
            memory,
        } = payload;
        // The specification takes a client that has named no revision to be on 2025-03-26.
        if is_batch
            && self
                .revision()
                .is_some_and(|it| it != Revision::V_2025_03_26)
        {
            return self.reject(RpcError::batch_not_allowed());
        }
        let mut replies = messages
            .into_iter()
            .map(|it| self.submit_message(it, outbox));
        let reply = match is_batch {
            true => self.join(replies.collect(), may_take_long),
            false => replies.next().unwrap_or_else(|| ready(None).boxed()),
        };
        reply.inspect(move |_| drop(memory)).boxed()
    }

    /// Answers every open request with an error, and cancels it.
    pub fn abandon(&self, cause: &str) {
        for (id, request) in std::mem::take(&mut *self.0.open.lock()) {
            let _ = request.send(RpcError::new(Some(id), ErrorCode::INTERNAL_ERROR, cause));
        }
    }

    fn reject(&self, error: RpcError) -> Reply {
        let client = self.0.client.lock();
        let revision = client.revision.as_ref().or(client.latest_revision.as_ref());
        ready(Some(error.encode(revision))).boxed()
    }

    fn submit_message(&self, message: Message, outbox: Option<&Outbox>) -> Reply {
        match message {
            Message::Request(request) => {
                return self
                    .submit_request(*request, outbox)
                    .unwrap_or_else(|error| self.reject(error));
            }
            Message::Invalid(error) => return self.reject(error),
            Message::Response(id, answer) => self.0.questions.lock().answer(id, answer),
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                if let Ok(id) = RequestId::deserialize(&params["requestId"]) {
                    self.0.open.lock().remove(&id);
                }
            }
            Message::Notification { method, .. }
                if method == "notifications/roots/list_changed" =>
            {
                self.0.client.lock().roots_version += 1;
            }
            Message::Notification { .. } => {}
        }
        ready(None).boxed()
    }

    fn submit_request(&self, request: Request, outbox: Option<&Outbox>) -> Result<Reply, RpcError> {
        let shared = &self.0;
        let revision =
            request.check(self.revision().unwrap_or(Revision::LATEST_WITH_INITIALIZE))?;
        if !revision.has_initialize() {
            shared.client.lock().latest_revision = Some(revision.clone());
        }
        if shared.open.lock().contains_key(&request.id) {
            return Err(id_in_use(request.id));
        }
        let exchange = Exchange::new(shared.clone(), &request, revision, outbox.cloned());
        let result = match request.action {
            Ok(Action::Deferred(action)) => return self.defer(exchange, action),
            Ok(Action::Initialize {
                revision,
                capabilities,
            }) => shared.initialize(&revision, capabilities),
            Ok(Action::Discover) => shared.discover(),
            Ok(Action::List(kind)) => result::list(&shared.session, kind, &exchange.revision),
            Ok(Action::SetLevel(level)) => {
                shared.client.lock().log_level = Some(level);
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

    /// Keeps the request among the open ones while it runs, so that it can be cancelled.
    fn defer(&self, exchange: Exchange, action: Deferred) -> Result<Reply, RpcError> {
        let (sender, interrupted) = oneshot::channel();
        let (shared, id) = (self.0.clone(), exchange.id.clone());
        match self.0.open.lock().entry(id.clone()) {
            Entry::Occupied(_) => return Err(id_in_use(id)),
            vacant => vacant.or_insert(sender),
        };
        let mut open = OpenRequest {
            shared,
            id,
            interrupted,
        };
        Ok(async move {
            // A panic would leave the request unanswered.
            let work = AssertUnwindSafe(exchange.serve(action)).catch_unwind();
            let error = tokio::select! {
                biased;
                error = &mut open.interrupted => error.ok()?,
                reply = work => match reply {
                    Ok(reply) => return Some(reply),
                    Err(_) => internal_error(Some(open.id.clone()), "bx-mcp failed while serving this request; see its log."),
                },
            };
            Some(error.encode(Some(&exchange.revision)))
        }
        .boxed())
    }

    /// Joins the replies of a batch into one list, in the order of their requests.
    fn join(&self, replies: Vec<Reply>, needs_turn: bool) -> Reply {
        let batches = needs_turn.then(|| self.0.batches.clone());
        let joined = async move {
            let turn = OptionFuture::from(batches.map(Semaphore::acquire_owned)).await;
            let mut replies = stream::iter(replies).buffered(MAX_RUNNING_IN_BATCH);
            let mut list = Outgoing::reply(Vec::new())?;
            while let Some(reply) = replies.next().await {
                let separator = if list.size() == 0 { "[" } else { "," };
                for chunk in reply
                    .into_iter()
                    .flat_map(|it| it.into_chunks(separator, ""))
                {
                    list.append(chunk?)?;
                }
            }
            if list.size() == 0 {
                return Ok(None);
            }
            list.append(b"]".into())?;
            list.hold(turn);
            Ok(Some(list))
        };
        let unsendable = |error: io::Error| Some(cannot_keep(None, &error).encode(None));
        joined
            .map(move |list| list.unwrap_or_else(unsendable))
            .boxed()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.abandon("The session has ended");
    }
}

/// Frees a request's id when the request ends or is dropped.
struct OpenRequest {
    shared: Arc<Shared>,
    id: RequestId,
    interrupted: oneshot::Receiver<RpcError>,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        // If the sender is gone, the id was freed then, and may belong to another request by now.
        let mut open = self.shared.open.lock();
        if matches!(
            self.interrupted.try_recv(),
            Err(oneshot::error::TryRecvError::Empty)
        ) {
            open.remove(&self.id);
        }
    }
}

fn id_in_use(id: RequestId) -> RpcError {
    RpcError::invalid_request(Some(id), "A request with this id is still open")
}

fn internal_error(id: Option<RequestId>, text: impl Into<String>) -> RpcError {
    RpcError::new(id, ErrorCode::INTERNAL_ERROR, text)
}

pub(crate) fn cannot_keep(id: Option<RequestId>, error: &io::Error) -> RpcError {
    let cause =
        "The result is lost: earlier ones have not been read, and it cannot wait in a temp file";
    internal_error(id, format!("{cause}: {error}"))
}
