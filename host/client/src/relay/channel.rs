//! Sends requests and notifications to a server, in the form of one revision.

use std::sync::Arc;

use bx_core::ErrorObject;
use futures::future::OptionFuture;
use rmcp::model::ProtocolVersion;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::router::{Outcome, parse};
use super::{RelayError, Router};
use crate::ClientError;
use crate::transport::{Sending, Transport};

pub const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";

#[derive(Clone)]
pub struct Channel {
    pub router: Arc<Router>,
    pub transport: Transport,
    /// Whether it speaks 2026-07-28, where each request describes its client.
    pub is_stateless: bool,
}

/// A request that has been sent. Dropping it before its answer has come cancels it.
pub struct InFlight {
    pub id: i64,
    channel: Channel,
    sending: Option<Sending>,
    outcome: oneshot::Receiver<Outcome>,
}

#[derive(Serialize)]
struct Request<'a, P> {
    jsonrpc: &'static str,
    id: i64,
    method: &'a str,
    params: P,
}

impl Channel {
    /// Adds to a request's `_meta` what this revision requires.
    pub fn describe_client(&self, meta: &mut Map<String, Value>, capabilities: Option<&Value>) {
        if self.is_stateless {
            let client = json!({"name": "bx-mcp", "version": env!("CARGO_PKG_VERSION")});
            let capabilities = capabilities.cloned().unwrap_or_else(|| json!({}));
            meta.insert(REVISION_KEY.into(), json!(ProtocolVersion::V_2026_07_28));
            meta.insert(CLIENT_KEY.into(), client);
            meta.insert(CAPABILITIES_KEY.into(), capabilities);
        }
    }

    pub fn send(
        &self,
        id: i64,
        method: &str,
        params: impl Serialize,
    ) -> Result<InFlight, RelayError> {
        let jsonrpc = "2.0";
        let request = serde_json::to_string(&Request {
            jsonrpc,
            id,
            method,
            params,
        });
        let request = request.map_err(|error| RelayError::new(error.to_string()))?;
        let outcome = self.router.register(id)?;
        Ok(InFlight {
            id,
            channel: self.clone(),
            sending: self.transport.send_json(request),
            outcome,
        })
    }

    /// Sends a request of the relay's own.
    pub fn begin(&self, method: &str, mut params: Value) -> Result<InFlight, RelayError> {
        let mut meta = Map::new();
        self.describe_client(&mut meta, None);
        if !meta.is_empty() {
            params["_meta"] = meta.into();
        }
        self.send(self.router.next_id(), method, params)
    }

    /// Makes a request of the relay's own, and returns the server's result or its error.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
    ) -> Result<Result<Value, ErrorObject>, RelayError> {
        let reply = self.begin(method, params)?.outcome().await?;
        Ok(reply.map(|result| parse(&result).unwrap_or_default()))
    }

    pub fn notify(&self, method: &str, params: Value) {
        let notification = json!({"jsonrpc": "2.0", "method": method, "params": params});
        let sending = self.transport.send_json(notification.to_string());
        if let (Some(sending), Ok(runtime)) = (sending, Handle::try_current()) {
            runtime.spawn(sending);
        }
    }
}

impl InFlight {
    /// Dropping the future loses nothing. It must not be called again once it has returned.
    pub async fn outcome(&mut self) -> Outcome {
        let router = &self.channel.router;
        let stopped = |_| Err(router.failure());
        let sent = tokio::select! {
            biased;
            outcome = &mut self.outcome => return outcome.unwrap_or_else(stopped),
            sent = OptionFuture::from(self.sending.as_mut()) => sent,
        };
        self.sending = None;
        match sent {
            // An error that came in the body of an HTTP refusal has answered the request already.
            Some(Err(error)) if router.take(self.id).is_some() => Err(refused(router, error)),
            _ => (&mut self.outcome).await.unwrap_or_else(stopped),
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if self.channel.router.take(self.id).is_some() {
            let params = json!({"requestId": self.id});
            self.channel.notify("notifications/cancelled", params);
        }
    }
}

fn refused(router: &Router, error: ClientError) -> RelayError {
    let is_unsent = match &error {
        ClientError::Connect { is_unsent, .. } => *is_unsent,
        ClientError::HttpStatus(status) => status.as_u16() == 404 && router.failed.is_cancelled(),
        _ => false,
    };
    RelayError {
        is_unsent,
        ..error.into()
    }
}
