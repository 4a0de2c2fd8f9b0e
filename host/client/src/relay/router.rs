//! Matches a server's answers to the requests that wait for them, and hands on its other messages.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use bx_core::ErrorObject;
use bx_core::json::replace_lone_surrogates;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::calls::Calls;
use super::questions::OpenQuestions;
use super::roots::Roots;
use super::subscriptions::Subscriptions;
use super::{Redact, RelayError};
use crate::ClientError;
use crate::transport::Transport;

/// The ids below this are left to rmcp's handshakes.
const FIRST_ID: i64 = 1000;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INTERNAL_ERROR: i32 = -32603;

/// A result, as the JSON that the server wrote, or its error.
pub type Reply = Result<String, ErrorObject>;
pub type Outcome = Result<Reply, RelayError>;

/// The kind of a message that the router has taken.
pub enum Delivered {
    Response(i64),
    Other,
}

pub struct Router {
    pub(super) plugin: String,
    pub(super) redact: Redact,
    next_id: AtomicI64,
    state: Mutex<State>,
    /// Cancelled once new requests are refused.
    pub(super) failed: CancellationToken,
    /// Cancelled once no request waits any more, either.
    pub(super) closed: CancellationToken,
    pub(super) list_changed: Notify,
    pub(super) calls: Arc<Calls>,
    pub(super) questions: OpenQuestions,
    pub(super) roots: Roots,
    pub(super) subscriptions: Subscriptions,
}

#[derive(Default)]
struct State {
    waiting: HashMap<i64, oneshot::Sender<Outcome>>,
    /// Where the answers to the server's own requests go.
    transport: Option<Transport>,
    /// Why the connection has ended, or is about to.
    failure: Option<RelayError>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    jsonrpc: Option<IgnoredAny>,
    id: Option<Value>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Router {
    pub(super) fn new(plugin: &str, redact: Redact) -> Self {
        Self {
            plugin: plugin.to_owned(),
            redact,
            next_id: AtomicI64::new(FIRST_ID),
            state: Mutex::default(),
            failed: CancellationToken::new(),
            closed: CancellationToken::new(),
            list_changed: Notify::new(),
            calls: Arc::default(),
            questions: OpenQuestions::default(),
            roots: Roots::default(),
            subscriptions: Subscriptions::default(),
        }
    }

    pub fn owns(id: i64) -> bool {
        id >= FIRST_ID
    }

    pub(super) fn next_id(&self) -> i64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    pub fn answer_on(&self, transport: Transport) {
        self.state.lock().transport = Some(transport);
    }

    pub(super) fn transport(&self) -> Option<Transport> {
        self.state.lock().transport.clone()
    }

    /// Notes a request that is about to be sent.
    pub(super) fn register(&self, id: i64) -> Result<oneshot::Receiver<Outcome>, RelayError> {
        let mut state = self.state.lock();
        if let Some(failure) = &state.failure {
            return Err(RelayError {
                is_unsent: true,
                ..failure.clone()
            });
        }
        let (sender, receiver) = oneshot::channel();
        state.waiting.insert(id, sender);
        Ok(receiver)
    }

    /// Returns `None` if the request no longer waits.
    pub(super) fn take(&self, id: i64) -> Option<oneshot::Sender<Outcome>> {
        self.state.lock().waiting.remove(&id)
    }

    /// Fails one request, if it still waits.
    pub fn fail(&self, id: i64, error: ClientError) {
        if let Some(waiter) = self.take(id) {
            let _ = waiter.send(Err(error.into()));
        }
    }

    /// Why the connection has ended.
    pub(super) fn failure(&self) -> RelayError {
        let failure = self.state.lock().failure.clone();
        failure.unwrap_or_else(|| ClientError::OutputClosed.into())
    }

    /// Ends the connection, and fails the requests that wait.
    pub(super) fn close(&self, failure: RelayError) {
        let mut state = self.state.lock();
        let failure = state.failure.get_or_insert(failure).clone();
        let waiting = std::mem::take(&mut state.waiting);
        // The transport refers to this router, so keeping it would keep both for good.
        let transport = state.transport.take();
        drop(state);
        drop(transport);
        self.failed.cancel();
        self.closed.cancel();
        for waiter in waiting.into_values() {
            let _ = waiter.send(Err(failure.clone()));
        }
    }

    /// Takes no more requests, because a remote server is gone or has forgotten its session. Those
    /// that have been sent go on, since a server that is shutting down may still answer them.
    pub fn lose(&self, failure: RelayError) {
        self.state.lock().failure.get_or_insert(failure);
        self.failed.cancel();
    }

    /// `origin` is the request on whose stream the message came. Returns `None` for an answer to
    /// rmcp, and for text that is not a message, such as a banner.
    pub fn deliver(self: &Arc<Self>, message: &[u8], origin: Option<i64>) -> Option<Delivered> {
        let text = String::from_utf8_lossy(message.trim_ascii());
        let mut delivered = None;
        if text.starts_with('[') {
            let batch: Vec<&RawValue> = serde_json::from_str(&text).unwrap_or_default();
            for message in batch {
                delivered = self.deliver_one(message.get(), origin).or(delivered);
            }
        } else {
            delivered = self.deliver_one(&text, origin);
        }
        delivered
    }

    fn deliver_one(self: &Arc<Self>, text: &str, origin: Option<i64>) -> Option<Delivered> {
        let plugin = &self.plugin;
        let message = match serde_json::from_str::<Envelope>(text) {
            Ok(message) if text.starts_with('{') => message,
            Err(error) if text.starts_with('{') && text.contains("\"jsonrpc\"") => {
                tracing::warn!(
                    "the plugin {plugin} sent a message that is not valid JSON-RPC: {error}"
                );
                return None;
            }
            _ => return None,
        };
        // A line of a log in JSON can have a `method` or an `error` too. rmcp must not see it either.
        if message.jsonrpc.is_none() && (message.method.is_some() || message.id.is_none()) {
            return Some(Delivered::Other);
        }
        if let Some(method) = message.method {
            let params: Map<String, Value> = message
                .params
                .and_then(|it| parse(it.get()))
                .unwrap_or_default();
            match message.id {
                Some(id) => self.on_request(id, method, params, origin),
                None => self.on_notification(&method, params, origin),
            }
            return Some(Delivered::Other);
        }
        let reply = match (message.error, message.result) {
            (Some(error), _) => {
                let unusual = || ErrorObject::new(INTERNAL_ERROR, error.get());
                Err(parse(error.get()).unwrap_or_else(unusual))
            }
            (None, Some(result)) => Ok(result.get().to_owned()),
            (None, None) => message.jsonrpc.map(|_| Ok("{}".to_owned()))?,
        };
        let id = message.id.as_ref().map_or(origin, number);
        let id = id.filter(|id| Self::owns(*id))?;
        if let Some(waiter) = self.take(id) {
            self.calls.answered(id);
            let _ = waiter.send(Ok(reply));
        }
        Some(Delivered::Response(id))
    }
}

/// Some servers send a numeric id or token back as a string.
pub fn number(id: &Value) -> Option<i64> {
    id.as_i64().or_else(|| id.as_str()?.parse().ok())
}

pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Option<T> {
    let repaired = || serde_json::from_slice(&replace_lone_surrogates(json.as_bytes())).ok();
    serde_json::from_str(json).ok().or_else(repaired)
}
