//! What the three transports share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::StreamableHttpClientTransport;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::ClientError;
use crate::http::HttpServer;

/// The most that one server may send.
const MAX_BYTES: usize = 16 << 20;

type Sender = Box<dyn Fn(ClientJsonRpcMessage) -> Sending + Send>;
type Sending = BoxFuture<'static, Result<(), ClientError>>;
pub type Incoming = Arc<tokio::sync::Mutex<BoxStream<'static, ServerJsonRpcMessage>>>;

/// One type for every transport, so that rmcp's large generic session is compiled once.
pub enum Transport {
    /// Stdio or legacy SSE, where all messages from the server come on one stream.
    Duplex(Sender, Incoming),
    StreamableHttp(StreamableHttpClientTransport<HttpServer>),
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = ClientError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), ClientError>> + 'static {
        match self {
            Self::Duplex(send, _) => send(message),
            // The cause has been recorded in the monitor.
            Self::StreamableHttp(http) => http
                .send(message)
                .map_err(|_| ClientError::EmptyResponse)
                .boxed(),
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match self {
            Self::Duplex(_, incoming) => incoming.lock().await.next().await,
            Self::StreamableHttp(http) => http.receive().await,
        }
    }

    async fn close(&mut self) -> Result<(), ClientError> {
        if let Self::StreamableHttp(http) = self {
            let _ = http.close().await;
        }
        Ok(())
    }
}

/// Counts what a server sends, and keeps the transport's last error. rmcp reports many of those
/// errors only as a closed connection.
#[derive(Default)]
pub struct Monitor {
    received_bytes: AtomicUsize,
    pub over_limit: CancellationToken,
    last_error: Mutex<Option<ClientError>>,
}

impl Monitor {
    pub fn count(&self, bytes: usize) -> Result<(), ClientError> {
        if self.received_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > MAX_BYTES {
            self.over_limit.cancel();
            return Err(ClientError::TooMuchData);
        }
        Ok(())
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

fn set_default(object: &mut Value, key: &str, default: Value) {
    if object.is_object() && object[key].is_null() {
        object[key] = default;
    }
}
