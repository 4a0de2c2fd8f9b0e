//! rmcp's side of a connection: it takes each message that rmcp sends to the request that it is for.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, GetMeta, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use tokio::sync::{mpsc, oneshot};

/// Takes messages to the client, each as one line of JSON.
pub type Outbox = mpsc::Sender<String>;

/// Marks a message to the client as belonging to one of its requests.
#[derive(Clone)]
pub struct PartOf(pub RequestId);

/// A request that has no reply yet.
pub struct Open {
    pub reply: oneshot::Sender<String>,
    pub outbox: Outbox,
}

pub type OpenRequests = Arc<Mutex<HashMap<RequestId, Open>>>;

/// Ends the wait for the answer to a question that could not be put.
#[derive(Debug, thiserror::Error)]
#[error("the request has no open stream; over HTTP, it must accept text/event-stream")]
pub struct Unheard;

pub struct Bridge {
    pub from_client: mpsc::UnboundedReceiver<Box<ClientJsonRpcMessage>>,
    /// For the messages that belong to no request.
    pub outbox: Outbox,
    pub open: OpenRequests,
}

impl Bridge {
    /// Delivers a reply at once, and returns where any other message is to go.
    fn route(&self, message: &ServerJsonRpcMessage) -> Option<(Outbox, String)> {
        let json = serde_json::to_string(message).ok()?;
        let mut open = self.open.lock();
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
