//! One client's conversation with a [`Server`], for a transport to feed: payloads in, replies out.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all, ready};
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    CancelledNotification, CancelledNotificationParam, ClientJsonRpcMessage, ClientNotification,
    ErrorCode, GetExtensions, GetMeta, JsonRpcMessage, ProtocolVersion, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::service::{RunningService, serve_directly};
use rmcp::transport::Transport;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::server::Server;
use super::wire::{self, Message, Payload, Rejection};

/// Further calls wait, while pings and cancellations pass them.
const MAX_RUNNING: usize = 256;

/// Takes messages to the client, each as one line of JSON.
pub type Outbox = mpsc::Sender<String>;

/// Marks a message to the client as belonging to one of its requests.
#[derive(Clone)]
pub struct PartOf(pub RequestId);

/// Dropping it cancels all its requests.
pub struct Connection {
    service: RunningService<RoleServer, Server>,
    shared: Arc<Shared>,
}

struct Shared {
    /// Boxed, since a channel sets aside room for 32 messages, and there can be many sessions.
    to_server: mpsc::UnboundedSender<Box<ClientJsonRpcMessage>>,
    open: Mutex<HashMap<RequestId, Open>>,
    running: Arc<Semaphore>,
}

/// A request that has no reply yet.
struct Open {
    reply: oneshot::Sender<String>,
    outbox: Outbox,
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
            to_server,
            open: Mutex::default(),
            running: Arc::new(Semaphore::new(MAX_RUNNING)),
        });
        let bridge = Bridge {
            from_client,
            outbox,
            shared: shared.clone(),
        };
        Self {
            service: serve_directly(server, bridge, None),
            shared,
        }
    }

    /// Resolves to `None` if nothing is owed: for notifications, and for a request that the client
    /// cancels. Dropping the future cancels its requests. `outbox` takes their progress, log messages
    /// and questions.
    pub fn submit(&self, payload: Payload, outbox: &Outbox) -> BoxFuture<'static, Option<Reply>> {
        match payload {
            Payload::Single(message) => self.submit_one(message, outbox),
            Payload::Batch(_) if !self.takes_batches() => self.submit_one(
                Err(Rejection::invalid(
                    None,
                    "Only protocol revision 2025-03-26 has batches",
                )),
                outbox,
            ),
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
        Exchange {
            shared: self.shared.clone(),
            id,
            replied,
        }
        .run(message, needs_turn)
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
    replied: oneshot::Receiver<String>,
}

impl Exchange {
    async fn run(mut self, request: Box<ClientJsonRpcMessage>, needs_turn: bool) -> Option<Reply> {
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
        self.shared.to_server.send(request).ok()?;
        Some(Reply {
            json: (&mut self.replied).await.ok()?,
            _running,
        })
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        // Once the sender is gone the id may be another request's.
        let mut open = self.shared.open.lock();
        if self.replied.try_recv() == Err(oneshot::error::TryRecvError::Empty)
            && open.remove(&self.id).is_some()
        {
            self.shared.cancel(self.id.clone());
        }
    }
}

/// Ends the wait for the answer to a question that could not be put.
#[derive(Debug, thiserror::Error)]
#[error("the request has no open stream; over HTTP, it must accept text/event-stream")]
struct Unheard;

/// rmcp's side of the connection.
struct Bridge {
    from_client: mpsc::UnboundedReceiver<Box<ClientJsonRpcMessage>>,
    outbox: Outbox,
    shared: Arc<Shared>,
}

impl Bridge {
    /// Delivers a reply at once, and returns where any other message is to go.
    fn route(&self, message: &ServerJsonRpcMessage) -> Option<(Outbox, String)> {
        let json = serde_json::to_string(message).ok()?;
        let mut open = self.shared.open.lock();
        let part_of = |extensions: &rmcp::model::Extensions| {
            extensions.get::<PartOf>().map(|it| it.0.clone())
        };
        let (id, is_reply) = match message {
            JsonRpcMessage::Response(response) => (Some(response.id.clone()), true),
            JsonRpcMessage::Error(error) => (error.id.clone(), true),
            JsonRpcMessage::Request(it) => (part_of(it.request.extensions()), false),
            JsonRpcMessage::Notification(it) => (
                part_of(it.notification.extensions())
                    .or_else(|| it.notification.get_meta().subscription_id()),
                false,
            ),
        };
        match id {
            Some(id) if is_reply => open.remove(&id)?.reply.send(json).ok().and(None),
            Some(id) => Some((open.get(&id)?.outbox.clone(), json)),
            None => Some((self.outbox.clone(), json)),
        }
    }
}

impl Transport<RoleServer> for Bridge {
    type Error = Unheard;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Unheard>> + Send + 'static {
        let delivery = self.route(&message);
        async move {
            match delivery {
                Some((outbox, json)) => outbox.send(json).await.map_err(|_| Unheard),
                None => Ok(()),
            }
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.from_client.recv().await.map(|message| *message)
    }

    async fn close(&mut self) -> Result<(), Unheard> {
        Ok(())
    }
}
