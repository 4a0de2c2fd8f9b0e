//! bx-mcp as a client of another MCP server: over stdio, Streamable HTTP or legacy SSE, on every
//! revision of the protocol.
//!
//! rmcp opens the session and runs Streamable HTTP. This crate supplies its transports, so that a
//! local server's whole process tree is owned, what a server sends is bounded, and each failure has
//! a [`ClientError`] of its own. A [`Client`] only lists a server's tools. A [`Relay`] passes on the
//! calls of bx-mcp's own clients, and all that the server says about them. [`oauth`] signs in to a
//! remote server.
//!
//! It must not know about editors, or how plugins are found and restarted.

mod error;
mod handshake;
mod http;
mod http_client;
pub mod oauth;
mod relay;
mod stdio;
#[cfg(test)]
mod tests;
mod transport;

use std::process::Command;
use std::sync::Arc;

pub use rmcp::model::Tool;
pub use url::Url;

pub use crate::error::ClientError;
use crate::handshake::{CLOSE_TIMEOUT, Server, Session};
use crate::http::HttpServer;
pub use crate::http::HttpTransport;
pub use crate::http_client::{http_client_builder, is_loopback};
pub use crate::relay::{Redact, Relay, RelayError, Target};
use crate::stdio::ServerProcess;
pub use crate::stdio::{EXIT_GRACE, ServerExit, read_tail};
use crate::transport::Monitor;

/// A connection to one server. Dropping it ends a local server and all that the server started.
pub struct Client {
    session: Option<Session>,
    server: Server,
    process: Option<ServerProcess>,
    monitor: Arc<Monitor>,
}

/// Where a server is.
pub enum Endpoint<'a> {
    Stdio(Box<Command>),
    /// The headers are sent only to the URL's origin.
    Http(Url, &'a [(String, String)], HttpTransport),
}

impl Client {
    /// Starts a local server. A remote one is not contacted yet.
    pub fn new(endpoint: Endpoint) -> Result<Self, ClientError> {
        let monitor = Arc::<Monitor>::default();
        let (server, process) = match endpoint {
            Endpoint::Stdio(command) => {
                let (process, pipes) = ServerProcess::spawn(*command, &monitor)?;
                (Server::Stdio(pipes), Some(process))
            }
            Endpoint::Http(url, headers, transport) => {
                let server = HttpServer::new(url, headers, None, &monitor)?;
                (Server::Http(server, transport), None)
            }
        };
        Ok(Self {
            session: None,
            server,
            process,
            monitor,
        })
    }

    /// Lists the server's tools, from every page. The first request opens the session.
    pub async fn list_tools(&mut self) -> Result<Vec<Tool>, ClientError> {
        let monitor = self.monitor.clone();
        let listing = async {
            let session = match &self.session {
                Some(session) => session,
                None => self.session.insert(self.server.open(&monitor).await?.0),
            };
            let server = session.peer_info();
            if server.is_none_or(|server| server.capabilities.tools.is_none()) {
                return Ok(Vec::new());
            }
            let tools = session.list_all_tools().await;
            tools.map_err(|error| ClientError::of_request("tools/list", error, &monitor))
        };
        let outcome = monitor.over_limit.run_until_cancelled(listing).await;
        let outcome = outcome.filter(|_| !monitor.over_limit.is_cancelled());
        outcome.unwrap_or(Err(ClientError::TooMuchData))
    }

    /// Ends the session. For a local server, it also ends its processes and says how it exited.
    pub async fn close(self) -> ServerExit {
        if let Some(mut session) = self.session {
            let _ = session.close_with_timeout(CLOSE_TIMEOUT).await;
        }
        drop(self.server);
        match self.process {
            Some(process) => process.stop().await,
            None => ServerExit::default(),
        }
    }
}
