//! Passes the calls of bx-mcp's clients to another server, and what the server says back to them.
//!
//! rmcp opens the session. After that, messages go around its typed model by way of the [`Router`],
//! so that they keep their order and every field, and a result is not parsed on its way through.

mod call;
mod calls;
mod channel;
mod manifest;
mod notifications;
mod questions;
mod roots;
mod router;
mod subscriptions;

use std::borrow::Cow;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::Arc;

use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use url::Url;

use self::channel::Channel;
pub use self::router::{Delivered, Router};
use crate::handshake::{CLOSE_TIMEOUT, DISCOVER_TIMEOUT, Server, Session};
use crate::http::HttpServer;
use crate::oauth::{Credentials, LoginError};
use crate::stdio::Pipes;
use crate::transport::{Monitor, Transport};
use crate::{ClientError, HttpTransport};

/// Hides the secrets in a server's log message, which editors write to their own log files.
pub type Redact = fn(&str) -> Cow<'_, str>;

/// Where a server is.
pub enum Target {
    /// The pipes of a process that the caller owns.
    Stdio { stdin: OwnedFd, stdout: OwnedFd },
    Http {
        url: Url,
        /// They are sent only to the URL's origin.
        headers: Vec<(String, String)>,
        transport: HttpTransport,
        /// If given, these are used in place of what the host's name resolves to. With an empty list,
        /// only a proxy can reach the host.
        addresses: Option<Vec<SocketAddr>>,
        credentials: Option<Arc<Credentials>>,
    },
}

/// Why a request got no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct RelayError {
    /// It may quote the server, and so hold secrets.
    pub cause: String,
    /// Whether the server cannot have run the request, so that it is safe to send again.
    pub is_unsent: bool,
    /// Whether the relay refused a message for its size. A local server then loses its pipes.
    pub is_too_large: bool,
    /// Whether the server wants an OAuth sign-in, and there is none.
    pub needs_sign_in: bool,
}

impl RelayError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            is_unsent: false,
            is_too_large: false,
            needs_sign_in: false,
        }
    }
}

impl From<ClientError> for RelayError {
    fn from(error: ClientError) -> Self {
        let cause = match error.detail() {
            Some(detail) => format!("{error}: {detail}"),
            None => error.to_string(),
        };
        Self {
            is_too_large: matches!(error, ClientError::TooMuchData),
            needs_sign_in: matches!(error, ClientError::Login(LoginError::Missing { .. })),
            ..Self::new(cause)
        }
    }
}

/// One connection to one server. It does not reconnect, and no request of it has a timeout.
/// Dropping it closes the connection.
pub struct Relay {
    server: Server,
    monitor: Arc<Monitor>,
    main: Channel,
    /// The channel for clients of 2026-07-28, if the server speaks that beside an older revision.
    stateless: OnceCell<Option<Channel>>,
    /// What the server said of itself in the handshake.
    info: Value,
    /// The level that the server's session has been set to.
    log_level: Mutex<Option<usize>>,
    sessions: TaskTracker,
    _closer: Closer,
}

struct Closer(Arc<Router>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close(RelayError::new("it was stopped"));
    }
}

impl Relay {
    /// `plugin` names the server in the log.
    pub async fn connect(plugin: &str, target: Target, redact: Redact) -> Result<Self, RelayError> {
        let router = Arc::new(Router::new(plugin, redact));
        let closer = Closer(router.clone());
        let monitor = Arc::new(Monitor::for_relay(router.clone()));
        let server = match target {
            Target::Stdio { stdin, stdout } => {
                let pipes = Pipes::new(stdin.into(), stdout.into(), &monitor);
                Server::Stdio(pipes.map_err(ClientError::from)?)
            }
            Target::Http {
                url,
                headers,
                transport,
                addresses,
                credentials,
            } => Server::Http(
                HttpServer::new(url, &headers, addresses.as_deref(), &monitor)?
                    .with_credentials(credentials),
                transport,
            ),
        };
        let (session, transport) = Box::pin(server.open(&monitor)).await?;
        let info = session.peer_info();
        let is_stateless = (info.as_ref()).is_some_and(|it| !it.protocol_version.has_initialize());
        let relay = Self {
            server,
            monitor,
            main: Channel {
                router,
                transport,
                is_stateless,
            },
            stateless: OnceCell::new(),
            info: json!(info.as_deref()),
            log_level: Mutex::default(),
            sessions: TaskTracker::new(),
            _closer: closer,
        };
        relay.keep(session);
        if is_stateless {
            relay.listen_for_list_changes().await;
        }
        Ok(relay)
    }

    /// Returns when the server says that a list has changed. A change before the wait is not lost.
    pub async fn list_changed(&self) {
        self.main.router.list_changed.notified().await;
    }

    /// Whether it takes no more requests. Those that a remote server already has may still succeed.
    pub fn is_closed(&self) -> bool {
        self.main.router.failed.is_cancelled()
    }

    /// Returns when it takes no more requests, with the reason.
    pub fn closed(&self) -> impl Future<Output = RelayError> + Send + use<> {
        let router = self.main.router.clone();
        async move {
            router.failed.cancelled().await;
            router.failure()
        }
    }

    /// Closes the server's input, or ends its HTTP session and waits for that.
    pub async fn close(&self) {
        self.main.router.close(RelayError::new("it was stopped"));
        self.sessions.close();
        self.sessions.wait().await;
    }

    fn capability(&self, name: &str) -> &Value {
        &self.info["capabilities"][name]
    }

    /// Ties rmcp's session, which drives the transport, to the router: each ends with the other.
    fn keep(&self, session: Session) {
        let (router, monitor) = (self.main.router.clone(), self.monitor.clone());
        let transport = self.main.transport.clone();
        self.sessions.spawn(async move {
            let cancellation = session.cancellation_token();
            let mut ended = pin!(session.waiting());
            match router.closed.run_until_cancelled(&mut ended).await {
                Some(_) => router.close(monitor.take_error().into()),
                None => {
                    cancellation.cancel();
                    let _ = timeout(CLOSE_TIMEOUT, ended).await;
                }
            }
            if let Transport::Stdio(pipes) = transport {
                pipes.close_input();
            }
        });
    }

    /// A client of 2026-07-28 is served on that revision if the server has it, as it would be
    /// without bx-mcp.
    async fn channel_for(&self, client_is_stateless: bool) -> &Channel {
        // Servers that predate 2025-11-25 are not asked, since some exit on an unknown method.
        let may_have_both =
            || self.info["protocolVersion"] == ProtocolVersion::V_2025_11_25.as_str();
        if !client_is_stateless || !may_have_both() {
            return &self.main;
        }
        let stateless = self
            .stateless
            .get_or_init(|| Box::pin(self.open_stateless()));
        stateless.await.as_ref().unwrap_or(&self.main)
    }

    async fn open_stateless(&self) -> Option<Channel> {
        let mut channel = Channel {
            is_stateless: true,
            ..self.main.clone()
        };
        match &self.main.transport {
            Transport::LegacySse(..) => None,
            Transport::Stdio(_) => {
                let asked = channel.request("server/discover", json!({}));
                let description = timeout(DISCOVER_TIMEOUT, asked).await.ok()?.ok()?.ok()?;
                let wanted = json!(ProtocolVersion::V_2026_07_28);
                let versions = description["supportedVersions"].as_array()?;
                versions.contains(&wanted).then_some(channel)
            }
            Transport::StreamableHttp(..) => {
                let (session, transport) = self.server.discover(&self.monitor).await?;
                self.keep(session);
                channel.transport = transport;
                channel.learn_tool_headers().await;
                Some(channel)
            }
        }
    }
}
