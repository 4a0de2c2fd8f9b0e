//! The legacy transport of HTTP with SSE: one event stream from the server, and a POST for each message.

use std::sync::Arc;

use futures::{StreamExt, stream};
use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode};
use rmcp::model::ClientJsonRpcMessage;

use super::{EVENT_STREAM, Events, Headers, HttpServer, Origin};
use crate::ClientError;
use crate::transport::{Transport, decode};

impl HttpServer {
    /// Opens the event stream, whose first event names the URL to post messages to.
    pub async fn open_legacy_sse(&self) -> Result<Transport, ClientError> {
        let request = self.request(Method::GET, None, Headers::new());
        let response = self.fetch(request.header(ACCEPT, EVENT_STREAM)).await?;
        let base = response.url().clone();
        let mut events = self.events(response, Origin::default());
        let endpoint = next_data("endpoint", &mut events).await;
        let endpoint = endpoint.ok_or_else(|| self.monitor.take_error())?;
        let mut server = self.clone();
        server.url = match base.join(&endpoint) {
            Ok(url) if url.origin() == base.origin() => url,
            _ => return Err(ClientError::ForeignEndpoint),
        };
        let messages = stream::unfold(events, |mut events| async {
            let data = next_data("message", &mut events).await?;
            Some((stream::iter(decode(data.as_bytes())), events))
        });
        let incoming = Arc::new(messages.fuse().flatten().boxed().into());
        Ok(Transport::LegacySse(server.into(), incoming))
    }

    /// Sends a message of legacy SSE. Its answer comes on the event stream.
    pub async fn post_to_endpoint(
        &self,
        message: &ClientJsonRpcMessage,
    ) -> Result<(), ClientError> {
        let response = self.post(message, None, Headers::new()).await?;
        if response.status() == StatusCode::NOT_FOUND {
            self.lose_session();
        }
        self.check_post(response).map(drop)
    }
}

/// Returns the data of the next event of this kind, or `None` at the end or an error.
async fn next_data(kind: &str, events: &mut Events) -> Option<String> {
    loop {
        let event = events.next().await?.ok()?;
        if event.event.as_deref().unwrap_or("message") == kind && event.data.is_some() {
            return event.data;
        }
    }
}
