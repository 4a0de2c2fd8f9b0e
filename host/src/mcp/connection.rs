//! One client's conversation with a [`Server`], for a transport to feed: payloads in, replies out.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all, pending, ready};
use rmcp::RoleServer;
use rmcp::model::{
    CancelledNotification, CancelledNotificationParam, ClientJsonRpcMessage, ClientNotification,
    ErrorCode, JsonRpcMessage, ProtocolVersion, RequestId,
};
use rmcp::service::{RunningService, serve_directly};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::announce::Watch;
use super::bridge::{Bridge, Open, OpenRequests, Outbox};
use super::direct::DirectCall;
use super::server::Server;
use super::wire::{self, Message, Payload, Rejection};

/// Further calls wait, while pings and cancellations pass them.
const MAX_RUNNING: usize = 256;

/// Dropping it cancels all its requests.
pub struct Connection {
    service: RunningService<RoleServer, Arc<Server>>,
    shared: Arc<Shared>,
}

struct Shared {
    server: Arc<Server>,
    /// Boxed, since a channel sets aside room for 32 messages, and there can be many sessions.
    to_server: mpsc::UnboundedSender<Box<ClientJsonRpcMessage>>,
    open: OpenRequests,
    running: Arc<Semaphore>,
}

/// Keep it until it is sent: a client that reads no replies then gets no more calls run.
pub struct Reply {
    pub json: String,
    _running: Option<OwnedSemaphorePermit>,
}

impl Connection {
    /// `outbox` takes the messages that belong to no request. No handshake is demanded, since
    /// scripts written for the Python server make none.
    pub fn open(server: Server, outbox: Outbox) -> Self {
        // Unbounded, because each request waits for its turn before it is put in.
        let (to_server, from_client) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            server: Arc::new(server),
            to_server,
            open: OpenRequests::default(),
            running: Arc::new(Semaphore::new(MAX_RUNNING)),
        });
        let bridge = Bridge {
            from_client,
            outbox,
            open: shared.open.clone(),
        };
        Self {
            service: serve_directly(shared.server.clone(), bridge, None),
            shared,
        }
    }

    /// Resolves to `None` if nothing is owed: for notifications, and for a request that the client
    /// cancels. The requests run as the future is polled, and dropping it cancels them. `outbox` takes
    /// their progress, log messages and questions.
    pub fn submit(&self, payload: Payload, outbox: &Outbox) -> BoxFuture<'static, Option<Reply>> {
        match payload {
            Payload::Single(message) => self.submit_one(message, outbox),
            Payload::Batch(_) if !self.takes_batches() => {
                self.submit_one(Err(Rejection::no_batches()), outbox)
            }
            Payload::Batch(messages) => {
                // A reply gives up its turn at once, or two batches could each wait for the other's.
                let replies = messages
                    .into_iter()
                    .map(|it| self.submit_one(it, outbox).map(|reply| Some(reply?.json)));
                let as_one = |replies: Vec<Option<String>>| {
                    let replies: Vec<_> = replies.into_iter().flatten().collect();
                    (!replies.is_empty()).then(|| Reply {
                        json: format!("[{}]", replies.join(",")),
                        _running: None,
                    })
                };
                join_all(replies).map(as_one).boxed()
            }
        }
    }

    /// Answers every open request with an error, and cancels it.
    pub fn abandon(&self, cause: &str) {
        for (id, open) in std::mem::take(&mut *self.shared.open.lock()) {
            let _ = open
                .reply
                .send(Rejection::new(Some(id.clone()), ErrorCode::INTERNAL_ERROR, cause).to_json());
            self.shared.cancel(id);
        }
    }

    /// The specification takes a client that has named no revision to be on 2025-03-26.
    fn takes_batches(&self) -> bool {
        self.revision()
            .is_none_or(|it| it == ProtocolVersion::V_2025_03_26)
    }

    fn revision(&self) -> Option<ProtocolVersion> {
        Some(self.service.peer().peer_info()?.protocol_version.clone())
    }

    fn submit_one(&self, message: Message, outbox: &Outbox) -> BoxFuture<'static, Option<Reply>> {
        let reject = |rejection: Rejection| {
            ready(Some(Reply {
                json: rejection.to_json_for(self.revision().as_ref()),
                _running: None,
            }))
            .boxed()
        };
        let message = match message {
            Ok(message) => message,
            Err(rejection) => return reject(rejection),
        };
        let JsonRpcMessage::Request(request) = &*message else {
            if let JsonRpcMessage::Notification(it) = &*message
                && let ClientNotification::CancelledNotification(cancelled) = &it.notification
                && let Some(id) = &cancelled.params.request_id
            {
                self.shared.open.lock().remove(id);
            }
            let _ = self.shared.to_server.send(message);
            return ready(None).boxed();
        };
        let (id, needs_turn) = (request.id.clone(), wire::runs_a_plugin(&request.request));
        let (reply, replied) = oneshot::channel();
        let mut open = self.shared.open.lock();
        if open.contains_key(&id) {
            return reject(Rejection::invalid(
                Some(id),
                "A request with this id is still open",
            ));
        }
        open.insert(
            id.clone(),
            Open {
                reply,
                outbox: outbox.clone(),
            },
        );
        drop(open);
        Exchange {
            shared: self.shared.clone(),
            id,
            replied,
            is_with_rmcp: false,
        }
        .run(
            DirectCall::of(message, Some(self.service.peer())),
            needs_turn,
        )
        .boxed()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.abandon("The session has ended");
    }
}

impl Shared {
    fn cancel(&self, id: RequestId) {
        let notification =
            CancelledNotification::new(CancelledNotificationParam::new(Some(id), None));
        let _ = self
            .to_server
            .send(JsonRpcMessage::notification(notification.into()).into());
    }
}

/// One request's wait for its turn and then for its reply.
struct Exchange {
    shared: Arc<Shared>,
    id: RequestId,
    /// Takes rmcp's reply or that of [`Connection::abandon`], and closes if the client cancels.
    replied: oneshot::Receiver<String>,
    is_with_rmcp: bool,
}

impl Exchange {
    async fn run(
        mut self,
        request: Result<Box<DirectCall>, Box<ClientJsonRpcMessage>>,
        needs_turn: bool,
    ) -> Option<Reply> {
        let turn = async {
            if needs_turn {
                self.shared.running.clone().acquire_owned().await.ok()
            } else {
                None
            }
        };
        let _running = tokio::select! {
            biased;
            early = &mut self.replied => return Some(Reply { json: early.ok()?, _running: None }),
            turn = turn => turn,
        };
        let work = async {
            match request {
                Ok(call) => {
                    Some((call.answer(&self.shared.server).await).unwrap_or_else(|it| it.to_json()))
                }
                Err(message) => {
                    let message = with_watch(message, &self.shared.server).await;
                    self.shared.to_server.send(message).ok()?;
                    self.is_with_rmcp = true;
                    pending().await
                }
            }
        };
        let json = tokio::select! {
            biased;
            json = &mut self.replied => json.ok()?,
            json = work => json?,
        };
        Some(Reply { json, _running })
    }
}

async fn with_watch(
    mut message: Box<ClientJsonRpcMessage>,
    server: &Server,
) -> Box<ClientJsonRpcMessage> {
    if let Some(watch) = Watch::begin(server, &message).await {
        message.insert_extension(watch);
    }
    message
}

impl Drop for Exchange {
    fn drop(&mut self) {
        // Once the sender is gone the id may be another request's.
        let mut open = self.shared.open.lock();
        if self.replied.try_recv() == Err(oneshot::error::TryRecvError::Empty)
            && open.remove(&self.id).is_some()
            && self.is_with_rmcp
        {
            self.shared.cancel(self.id.clone());
        }
    }
}
