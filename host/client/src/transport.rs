//! What the three transports share.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use futures::future::{self, BoxFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use reqwest::StatusCode;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ClientResult, CustomRequest,
    CustomResult, RequestId, ServerJsonRpcMessage,
};
use rmcp::service::RoleClient;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{StreamableHttpClientTransport, Transport as _};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::ClientError;
use crate::http::HttpServer;
use crate::relay::{Delivered, Router};
use crate::stdio::Pipes;

/// The most that a server may send: to a relay in one message, and to a client in all.
const MAX_BYTES: usize = 16 << 20;

pub type Sending = BoxFuture<'static, Result<(), ClientError>>;
pub type Incoming = Arc<tokio::sync::Mutex<BoxStream<'static, ServerJsonRpcMessage>>>;
/// It is `None` once it has been closed.
type Worker = Arc<Mutex<Option<StreamableHttpClientTransport<HttpServer>>>>;

/// One type for every transport, so that rmcp's large generic session is compiled once. A relay
/// sends through a clone of the one that rmcp has.
#[derive(Clone)]
pub enum Transport {
    Stdio(Pipes),
    LegacySse(Arc<HttpServer>, Incoming),
    StreamableHttp(Worker, Arc<Monitor>),
}

impl Transport {
    /// Sends a message that is already JSON. On stdio that is done when this returns.
    pub fn send_json(&self, message: String) -> Option<Sending> {
        if let Self::Stdio(pipes) = self {
            pipes.send(message);
            return None;
        }
        Some(match typed(&message) {
            Ok(message) => self.send_message(message),
            Err(_) => future::err(ClientError::NotJsonRpc).boxed(),
        })
    }

    fn send_message(&self, message: ClientJsonRpcMessage) -> Sending {
        match self {
            Self::Stdio(pipes) => {
                pipes.send(serde_json::to_string(&message).unwrap_or_default());
                future::ok(()).boxed()
            }
            Self::LegacySse(server, _) => {
                let server = server.clone();
                async move { server.post_to_endpoint(&message).await }.boxed()
            }
            Self::StreamableHttp(worker, _) => match &mut *worker.lock() {
                Some(worker) => worker.send(message).map_err(cause_of).boxed(),
                None => future::err(ClientError::EmptyResponse).boxed(),
            },
        }
    }
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = ClientError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), ClientError>> + 'static {
        self.send_message(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match self {
            Self::Stdio(Pipes { incoming, .. }) | Self::LegacySse(_, incoming) => {
                incoming.lock().await.next().await
            }
            Self::StreamableHttp(worker, monitor) => loop {
                let message = next_from(worker).await?;
                let id = match &message {
                    ServerJsonRpcMessage::Response(response) => Some(&response.id),
                    ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
                    _ => None,
                };
                // The router has had each real answer first. A request that still waits now has
                // lost its stream.
                match (&monitor.router, id) {
                    (Some(router), Some(RequestId::Number(id))) if Router::owns(*id) => {
                        // The monitor's other errors belong to other requests.
                        let error = match monitor.take_error() {
                            error @ ClientError::TooMuchData => error,
                            _ => ClientError::BrokenResponse,
                        };
                        router.fail(*id, error);
                    }
                    _ => return Some(message),
                }
            },
        }
    }

    async fn close(&mut self) -> Result<(), ClientError> {
        if let Self::StreamableHttp(worker, _) = self {
            let worker = worker.lock().take();
            if let Some(mut worker) = worker {
                let _ = worker.close().await;
            }
        }
        Ok(())
    }
}

/// Holds the lock only while it polls, so that others can send meanwhile.
async fn next_from(worker: &Worker) -> Option<ServerJsonRpcMessage> {
    future::poll_fn(|context| {
        let mut worker = worker.lock();
        let Some(worker) = worker.as_mut() else {
            return Poll::Ready(None);
        };
        pin!(worker.receive()).poll(context)
    })
    .await
}

fn cause_of(error: StreamableHttpError<ClientError>) -> ClientError {
    match error {
        StreamableHttpError::Client(error) => error,
        StreamableHttpError::SessionExpired => ClientError::HttpStatus(StatusCode::NOT_FOUND),
        _ => ClientError::EmptyResponse,
    }
}

/// Requests and results get rmcp's custom types, since its others drop the fields that they lack.
fn typed(message: &str) -> serde_json::Result<ClientJsonRpcMessage> {
    fn read<T: DeserializeOwned>(value: &mut Value) -> serde_json::Result<T> {
        serde_json::from_value(value.take())
    }
    let mut message: Value = serde_json::from_str(message)?;
    if message["id"].is_null() {
        let notification: ClientNotification = read(&mut message)?;
        return Ok(ClientJsonRpcMessage::notification(notification));
    }
    let id = read(&mut message["id"])?;
    Ok(if message["method"].is_string() {
        let request: CustomRequest = read(&mut message)?;
        ClientJsonRpcMessage::request(ClientRequest::CustomRequest(request), id)
    } else if message["error"].is_object() {
        ClientJsonRpcMessage::error(read(&mut message["error"])?, Some(id))
    } else {
        let result = CustomResult(message["result"].take());
        ClientJsonRpcMessage::response(ClientResult::CustomResult(result), id)
    })
}

/// Sees what a server sends before rmcp does, and keeps the transport's last error. rmcp reports
/// many of those errors only as a closed connection.
#[derive(Default)]
pub struct Monitor {
    /// Only a relay has one.
    pub router: Option<Arc<Router>>,
    received_bytes: AtomicUsize,
    pub over_limit: CancellationToken,
    last_error: Mutex<Option<ClientError>>,
}

impl Monitor {
    pub fn for_relay(router: Arc<Router>) -> Self {
        Self {
            router: Some(router),
            ..Self::default()
        }
    }

    /// Counts `bytes` more, which bring the message that is being read to `message_size`.
    pub fn count(&self, bytes: usize, message_size: usize) -> Result<(), ClientError> {
        let size = match self.router {
            Some(_) => message_size,
            None => self.received_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes,
        };
        if size > MAX_BYTES {
            self.record(&ClientError::TooMuchData);
            self.over_limit.cancel();
            return Err(ClientError::TooMuchData);
        }
        Ok(())
    }

    /// Offers a message to the relay. `origin` is the request on whose stream it came. Returns
    /// `None` for a message that is left to rmcp.
    pub fn divert(&self, message: &[u8], origin: Option<i64>) -> Option<Delivered> {
        self.router.as_ref()?.deliver(message, origin)
    }

    pub fn record(&self, error: &ClientError) {
        *self.last_error.lock() = Some(error.clone());
    }

    pub fn take_error(&self) -> ClientError {
        let error = self.last_error.lock().take();
        error.unwrap_or(ClientError::EmptyResponse)
    }
}

/// Parses a message. Small servers often leave out fields that the specification requires and that
/// a client can do without, so those get defaults.
pub fn decode(bytes: &[u8]) -> Result<ServerJsonRpcMessage, ClientError> {
    let Ok(mut message @ Value::Object(_)) = serde_json::from_slice(bytes) else {
        return Err(ClientError::NotJsonRpc);
    };
    set_default(&mut message, "jsonrpc", json!("2.0"));
    if let Some(error) = message.get_mut("error") {
        set_default(error, "code", json!(0));
        set_default(error, "message", json!(""));
    }
    if let Some(result) = message.get_mut("result") {
        if result.get("protocolVersion").is_some() {
            set_default(result, "capabilities", json!({}));
            set_default(result, "serverInfo", json!({"name": ""}));
            set_default(&mut result["serverInfo"], "version", json!(""));
        }
        if let Some(Value::Array(tools)) = result.get_mut("tools") {
            for tool in tools {
                set_default(tool, "inputSchema", json!({"type": "object"}));
            }
        }
        if result["nextCursor"] == "" {
            result["nextCursor"] = Value::Null;
        }
    }
    if let Some(fields) = message.as_object_mut() {
        fields.retain(|key, value| key != "error" || !value.is_null());
    }
    serde_json::from_value(message).map_err(|_| ClientError::NotJsonRpc)
}

pub fn set_default(object: &mut Value, key: &str, default: Value) {
    if object.is_object() && object[key].is_null() {
        object[key] = default;
    }
}
