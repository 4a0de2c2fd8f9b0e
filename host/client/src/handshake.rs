//! Finds the transport and the revision that a server speaks, and opens a session on them.

use std::time::Duration;

use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{self, ClientLifecycleMode as Lifecycle, RoleClient, RunningService};
use serde_json::json;
use tokio::time::timeout;

use crate::http::HttpServer;
use crate::stdio::Pipes;
use crate::transport::{Monitor, Transport};
use crate::{ClientError, HttpTransport};

/// How long a server that has just answered `initialize` has to answer `server/discover`.
pub const DISCOVER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a remote server has to end its session.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub type Session = RunningService<RoleClient, ClientConfig>;
/// A session, and a clone of the transport that it runs on.
type Opened = Result<(Session, Transport), ClientError>;

pub enum Server {
    Stdio(Pipes),
    Http(HttpServer, HttpTransport),
}

impl Server {
    pub async fn open(&self, monitor: &Monitor) -> Opened {
        let legacy_sse = match self {
            Self::Stdio(_) => return self.negotiate(monitor).await,
            Self::Http(server, HttpTransport::Sse) => server.open_legacy_sse().await?,
            Self::Http(server, kind) => match self.negotiate(monitor).await {
                Err(error) if error.suggests_other_protocol() && *kind == HttpTransport::Either => {
                    server.open_legacy_sse().await.map_err(|_| error)?
                }
                outcome => return outcome,
            },
        };
        initialize(legacy_sse, monitor).await
    }

    /// Opens a session of 2026-07-28, if the server speaks that.
    pub async fn discover(&self, monitor: &Monitor) -> Option<(Session, Transport)> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let mode = Lifecycle::Discover { preferred_versions };
        let opening = handshake(self.transport(), mode, monitor);
        timeout(DISCOVER_TIMEOUT, opening).await.ok()?.ok()
    }

    /// Tries `initialize` first, as editors do, since some older servers exit or hang on any other
    /// first message. A server that refuses it may speak only 2026-07-28, which has `server/discover`.
    async fn negotiate(&self, monitor: &Monitor) -> Opened {
        let refusal = match initialize(self.transport(), monitor).await {
            Err(error @ ClientError::Rpc(..)) => error,
            Err(error) if error.suggests_other_protocol() => error,
            outcome => return outcome,
        };
        self.discover(monitor).await.ok_or(refusal)
    }

    fn transport(&self) -> Transport {
        match self {
            Self::Stdio(pipes) => Transport::Stdio(pipes.clone()),
            Self::Http(server, _) => server.streamable_http(),
        }
    }
}

async fn initialize(transport: Transport, monitor: &Monitor) -> Opened {
    // A server may ask its first question before the handshake has returned.
    if let Some(router) = &monitor.router {
        router.answer_on(transport.clone());
    }
    handshake(transport, Lifecycle::Initialize, monitor).await
}

async fn handshake(transport: Transport, mode: Lifecycle, monitor: &Monitor) -> Opened {
    // A relay's session serves clients that have yet to connect, so it offers all that one might.
    let capabilities = match monitor.router {
        Some(_) => json!({
            "elicitation": {"form": {}, "url": {}},
            "sampling": {"tools": {}},
            "roots": {"listChanged": true},
        }),
        None => json!({}),
    };
    let capabilities = serde_json::from_value(capabilities).unwrap_or_default();
    let identity = Implementation::new("bx-mcp", env!("CARGO_PKG_VERSION"));
    let config = ClientConfig::new(capabilities, identity)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let opening = service::serve_client_with_lifecycle(config, transport.clone(), mode);
    match Box::pin(opening).await {
        Ok(session) => Ok((session, transport)),
        Err(error) => Err(ClientError::of_handshake(error, monitor)),
    }
}
