//! bx-mcp as a client of another MCP server: over stdio, Streamable HTTP or legacy SSE, on every
//! revision of the protocol.
//!
//! rmcp runs the session. This crate supplies its transports, so that a local server's whole process
//! tree is owned, what a server sends is bounded, and each failure has a [`ClientError`] of its own.
//!
//! It must not know about editors, plugins, or how bx-mcp serves a call.

mod error;
mod http;
mod stdio;
#[cfg(test)]
mod tests;
mod transport;

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

pub use rmcp::model::Tool;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{self, ClientLifecycleMode as Lifecycle, RoleClient, RunningService};
use tokio::time::timeout;
pub use url::Url;

pub use crate::error::ClientError;
use crate::http::HttpServer;
pub use crate::http::{HttpTransport, http_client_builder, is_loopback};
use crate::stdio::StdioServer;
pub use crate::stdio::{EXIT_GRACE, ServerExit};
use crate::transport::{Monitor, Transport};

/// How long a server that has just refused `initialize` has to answer `server/discover`.
const DISCOVER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a remote server has to end its session.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

type Session = RunningService<RoleClient, ClientConfig>;

/// A connection to one server. Dropping it ends a local server and all that the server started.
pub struct Client {
    session: Option<Session>,
    server: Server,
    monitor: Arc<Monitor>,
}

/// Where a server is.
pub enum Endpoint<'a> {
    Stdio(Box<Command>),
    /// The headers are sent only to the URL's origin.
    Http(Url, &'a [(String, String)], HttpTransport),
}

enum Server {
    Stdio(StdioServer),
    Http(HttpServer, HttpTransport),
}

impl Client {
    /// Starts a local server. A remote one is not contacted yet.
    pub fn new(endpoint: Endpoint) -> Result<Self, ClientError> {
        let monitor = Arc::<Monitor>::default();
        let server = match endpoint {
            Endpoint::Stdio(command) => Server::Stdio(StdioServer::spawn(*command, &monitor)?),
            Endpoint::Http(url, headers, transport) => {
                Server::Http(HttpServer::new(url, headers, &monitor)?, transport)
            }
        };
        Ok(Self {
            session: None,
            server,
            monitor,
        })
    }

    /// Lists the server's tools, from every page. The first request opens the session.
    pub async fn list_tools(&mut self) -> Result<Vec<Tool>, ClientError> {
        let monitor = self.monitor.clone();
        let listing = async {
            let session = match &self.session {
                Some(session) => session,
                None => self.session.insert(self.open_session().await?),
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
        match self.server {
            Server::Stdio(server) => server.stop().await,
            Server::Http(..) => ServerExit::default(),
        }
    }

    async fn open_session(&self) -> Result<Session, ClientError> {
        let legacy_sse = match &self.server {
            Server::Stdio(server) => return self.negotiate(|| server.transport()).await,
            Server::Http(server, HttpTransport::Sse) => server.open_legacy_sse().await?,
            Server::Http(server, kind) => match self.negotiate(|| server.streamable_http()).await {
                Err(error) if error.suggests_other_protocol() && *kind == HttpTransport::Either => {
                    server.open_legacy_sse().await.map_err(|_| error)?
                }
                outcome => return outcome,
            },
        };
        self.handshake(legacy_sse, Lifecycle::Initialize).await
    }

    /// Tries `initialize` first, as editors do, since some older servers exit or hang on any other
    /// first message. A server that refuses it may speak only 2026-07-28, which has `server/discover`.
    async fn negotiate(&self, transport: impl Fn() -> Transport) -> Result<Session, ClientError> {
        let initialize = self.handshake(transport(), Lifecycle::Initialize);
        let refusal = match initialize.await {
            Err(error @ ClientError::Rpc(..)) => error,
            Err(error) if error.suggests_other_protocol() => error,
            outcome => return outcome,
        };
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let discover = Lifecycle::Discover { preferred_versions };
        let outcome = timeout(DISCOVER_TIMEOUT, self.handshake(transport(), discover)).await;
        outcome.ok().and_then(Result::ok).ok_or(refusal)
    }

    async fn handshake(&self, link: Transport, mode: Lifecycle) -> Result<Session, ClientError> {
        let identity = Implementation::new("bx-mcp", env!("CARGO_PKG_VERSION"));
        let config = ClientConfig::new(Default::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let session = service::serve_client_with_lifecycle(config, link, mode).await;
        session.map_err(|error| ClientError::of_handshake(error, &self.monitor))
    }
}
