//! Every HTTP transport on one port: Streamable HTTP, legacy SSE and bare POSTs.

mod delivery;
mod guard;
mod head;
mod listener;
mod monitoring;
mod post;
mod response;
mod resumption;
mod routes;
mod session;
mod sessions;
mod stateless;
mod streams;
mod upload;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bx_core::{Dispatcher, Sets};
use bx_protocol::{Connection, Options};
use futures::future::join_all;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::{Host, Url};

use crate::auth::{Authenticator, Login};
use head::Head;
pub use listener::Listener;
pub use monitoring::Status;
use response::HttpError;
use session::InUse;
use sessions::{Named, Sessions};

/// How long the server spends on telling callers that their calls did not finish in time.
const LAST_ERRORS_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Settings {
    pub work_dir: Arc<Path>,
    /// Ends with a slash.
    pub public_url: Option<Url>,
    pub allowed_hosts: Vec<Host>,
    /// As browsers write them.
    pub allowed_origins: Vec<String>,
    /// Whether every request must carry its token in the `Authorization` header.
    pub strict_auth: bool,
    /// Whether `tools/list` shows only the two fixed tools.
    pub late_tools_only: bool,
    pub max_sessions: usize,
    pub session_idle_timeout: Duration,
    pub upload_timeout: Duration,
    pub shutdown_timeout: Duration,
}

/// What all ports share.
struct Server {
    settings: Settings,
    authenticator: Authenticator,
    sessions: Sessions,
    started: Instant,
    /// The calls of sessions, which can outlive the request that brought them.
    calls: TaskTracker,
    /// The first stage of a shutdown: no new work is taken.
    closing: CancellationToken,
    /// The second: the calls have finished, so streams can end.
    drained: CancellationToken,
    /// The last: the time for calls to finish is up.
    overdue: CancellationToken,
}

/// One port, with its own choice of tool sets.
struct Port {
    server: Arc<Server>,
    address: SocketAddr,
    sets: Sets,
    dispatcher: Arc<Dispatcher>,
}

impl Port {
    /// This port's plugins, as the caller sees them.
    fn view(&self, login: &Login) -> bx_core::Session {
        let work_dir = self.server.settings.work_dir.clone();
        bx_core::Session::new(self.dispatcher.clone(), login.caller.clone(), work_dir)
    }

    fn connect(&self, view: bx_core::Session) -> Connection {
        // A remote client's roots are not folders of this machine.
        let options = Options {
            closing: self.server.closing.clone(),
            late_tools_only: self.server.settings.late_tools_only,
            ..Options::default()
        };
        Connection::new(view, options)
    }

    async fn authenticate(&self, head: &Head) -> Result<Login, HttpError> {
        let (authenticator, token) = (&self.server.authenticator, head.token.as_ref());
        Ok(authenticator.authenticate(token, head.is_local).await?)
    }

    /// Checks that a further request of a session comes from the session's owner.
    async fn authenticate_owner(&self, owner: &Login, head: &Head) -> Result<(), HttpError> {
        // Unless `strict_auth` is set, the session's id stands in for the token that opened it.
        let implied = owner.token().filter(|_| !self.server.settings.strict_auth);
        let token = head.token.as_ref().or(implied);
        if token.is_none() || token != owner.token() {
            let login = self.server.authenticator.authenticate(token, head.is_local);
            if login.await?.caller.id() != owner.caller.id() {
                let cause = "This session belongs to another caller";
                return Err(HttpError::forbidden(cause));
            }
        }
        Ok(owner.confirm().await?)
    }

    /// The session with this id, if it is the caller's.
    async fn own_session(&self, id: &str, head: &Head) -> Result<InUse, HttpError> {
        let Some(Named::Session(session)) = self.server.sessions.find(self, id) else {
            return Err(HttpError::no_such_session());
        };
        self.authenticate_owner(&session.login, head).await?;
        Ok(session)
    }
}

impl Server {
    /// Resolves when a call under way must be given up.
    async fn interruption(&self, login: &Login) -> HttpError {
        tokio::select! {
            error = login.revoked() => error.into(),
            () = self.overdue.cancelled() => {
                HttpError::busy("The server is shutting down, and this request did not finish in time")
            }
        }
    }
}

/// Serves until `stop` resolves. Calls may then finish until their time is up, or `stop` resolves again.
pub async fn serve(
    settings: Settings,
    authenticator: Authenticator,
    listeners: Vec<(Listener, Arc<Dispatcher>)>,
    mut stop: impl AsyncFnMut(),
) {
    let server = Arc::new(Server {
        sessions: Sessions::new(settings.max_sessions),
        settings,
        authenticator,
        started: Instant::now(),
        calls: TaskTracker::new(),
        closing: CancellationToken::new(),
        drained: CancellationToken::new(),
        overdue: CancellationToken::new(),
    });
    let connections = GracefulShutdown::new();
    let room = Arc::new(Semaphore::new(listener::connection_limit()));
    let accepting = listeners.into_iter().map(|(listener, dispatcher)| {
        let port = Port {
            server: server.clone(),
            address: listener.address,
            sets: listener.sets.clone(),
            dispatcher,
        };
        listener.accept(Arc::new(port), &connections, &room)
    });
    tokio::select! {
        _ = join_all(accepting) => {}
        () = server.sessions.expire_idle(server.settings.session_idle_timeout) => {}
        () = stop() => {}
    }

    let limit = server.settings.shutdown_timeout;
    tracing::info!("shutting down; calls have {limit:?} to finish");
    server.closing.cancel();
    server.calls.close();
    let end_streams = async {
        server.calls.wait().await;
        server.drained.cancel();
    };
    let mut finished = std::pin::pin!(async { tokio::join!(connections.shutdown(), end_streams) });
    tokio::select! {
        _ = &mut finished => {}
        _ = timeout(limit, stop()) => {
            server.overdue.cancel();
            let _ = timeout(LAST_ERRORS_TIMEOUT, finished).await;
        }
    }
}
