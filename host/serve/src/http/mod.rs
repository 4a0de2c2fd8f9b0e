//! Every HTTP transport on one port: Streamable HTTP, legacy SSE and bare POSTs.

mod callers;
mod console;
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

use bx_core::{Caller, Dispatcher, Sets};
use bx_protocol::{Connection, Options, Revoked};
use futures::future::{BoxFuture, join_all, pending};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::{Host, Url};

use crate::auth::{Authenticator, Login};
use callers::Callers;
use head::Head;
pub use listener::Listener;
pub use monitoring::Status;
use response::HttpError;
use session::InUse;
use sessions::{Named, Sessions};

/// How long the server spends on telling callers that their calls did not finish in time.
const LAST_ERRORS_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Settings {
    /// That of the callers who have none of their own.
    pub work_dir: Arc<Path>,
    /// The tool sets of each port, in the order of the listeners.
    pub sets: Vec<Sets>,
    /// Ends with a slash.
    pub public_url: Option<Url>,
    pub allowed_hosts: Vec<Host>,
    /// As browsers write them.
    pub allowed_origins: Vec<String>,
    /// Whether every request must carry its token in the `Authorization` header.
    pub strict_auth: bool,
    pub max_sessions: usize,
    pub session_idle_timeout: Duration,
    pub upload_timeout: Duration,
    pub shutdown_timeout: Duration,
}

/// What can change while the server runs. Each request takes the latest.
#[derive(Clone)]
pub struct Live {
    pub settings: Arc<Settings>,
    pub authenticator: Arc<Authenticator>,
}

/// The plugins of the callers who have a work dir of their own, or may only read.
pub trait Projects: Send + Sync {
    /// The caller's plugins on the port with that index, or why they cannot serve.
    fn open<'a>(
        &'a self,
        caller: &'a Caller,
        port: usize,
    ) -> BoxFuture<'a, Result<Arc<Dispatcher>, String>>;

    /// Whether the caller with this id has a call, or a process that runs only for them.
    fn runs_anything_for(&self, caller: &str) -> bool;

    /// Ends the processes that run only for the caller with this id.
    fn dismiss(&self, caller: &str);
}

/// What all ports share.
struct Server {
    live: watch::Receiver<Live>,
    projects: Arc<dyn Projects>,
    callers: Callers,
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
    index: usize,
    /// The plugins in the server's own work dir.
    dispatcher: Arc<Dispatcher>,
}

impl Port {
    fn sets(&self) -> Sets {
        let sets = self.server.settings().sets.get(self.index).cloned();
        sets.unwrap_or(Sets::Every)
    }

    /// This port's plugins in the caller's project, which stays open as long as the result does.
    async fn view(&self, login: &Login) -> Result<bx_core::Session, HttpError> {
        let (server, caller) = (&self.server, login.caller.clone());
        let dispatcher = match caller.work_dir.is_some() || caller.read_only {
            true => (server.projects.open(&caller, self.index).await).map_err(HttpError::busy)?,
            false => self.dispatcher.clone(),
        };
        server.follow(login);
        let work_dir =
            (caller.work_dir.clone()).unwrap_or_else(|| server.settings().work_dir.clone());
        Ok(bx_core::Session::new(dispatcher, caller, work_dir))
    }

    fn connect(&self, view: bx_core::Session, login: &Login) -> Connection {
        let revoked = login.caller.id().map(|_| -> Revoked {
            let login = login.clone();
            Arc::new(move || {
                let login = login.clone();
                Box::pin(async move { login.barred().await })
            })
        });
        // A remote client's roots are not folders of this machine.
        let options = Options {
            closing: self.server.closing.clone(),
            revoked,
            ..Options::default()
        };
        Connection::new(view, options)
    }

    async fn authenticate(&self, head: &Head) -> Result<Login, HttpError> {
        let (authenticator, token) = (self.server.authenticator(), head.token.as_ref());
        Ok(authenticator.authenticate(token, head.is_local).await?)
    }

    /// Checks that a further request of a session comes from the session's owner.
    async fn authenticate_owner(&self, owner: &Login, head: &Head) -> Result<(), HttpError> {
        // Unless `strict_auth` is set, the session's id stands in for the token that opened it.
        let implied = owner
            .token()
            .filter(|_| !self.server.settings().strict_auth);
        let token = head.token.as_ref().or(implied);
        let authenticator = self.server.authenticator();
        Ok((authenticator.authenticate_owner(owner, token, head.is_local)).await?)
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
    fn settings(&self) -> Arc<Settings> {
        self.live.borrow().settings.clone()
    }

    fn authenticator(&self) -> Arc<Authenticator> {
        self.live.borrow().authenticator.clone()
    }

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

/// Waits for an authenticator other than `known`.
async fn next_authenticator(
    live: &mut watch::Receiver<Live>,
    known: &Arc<Authenticator>,
) -> Arc<Authenticator> {
    let is_new = |it: &Live| !Arc::ptr_eq(&it.authenticator, known);
    let new = (live.wait_for(is_new).await).map(|it| it.authenticator.clone());
    match new {
        Ok(new) => new,
        Err(_) => pending().await,
    }
}

/// Serves until `stop` resolves. Calls may then finish until their time is up, or `stop` resolves again.
pub async fn serve(
    live: watch::Receiver<Live>,
    projects: Arc<dyn Projects>,
    listeners: Vec<(Listener, Arc<Dispatcher>)>,
    mut stop: impl AsyncFnMut(),
) {
    let server = Arc::new(Server {
        live,
        projects,
        callers: Callers::default(),
        sessions: Sessions::default(),
        started: Instant::now(),
        calls: TaskTracker::new(),
        closing: CancellationToken::new(),
        drained: CancellationToken::new(),
        overdue: CancellationToken::new(),
    });
    let connections = GracefulShutdown::new();
    let room = Arc::new(Semaphore::new(listener::connection_limit()));
    let accepting = (listeners.into_iter().enumerate()).map(|(index, (listener, dispatcher))| {
        let port = Port {
            server: server.clone(),
            address: listener.address,
            index,
            dispatcher,
        };
        listener.accept(Arc::new(port), &connections, &room)
    });
    tokio::select! {
        _ = join_all(accepting) => {}
        () = server.sessions.expire_idle(server.live.clone()) => {}
        () = server.recheck_sessions() => {}
        () = stop() => {}
    }

    let limit = server.settings().shutdown_timeout;
    tracing::info!("shutting down; calls have {limit:?} to finish");
    server.closing.cancel();
    server.calls.close();
    let end_streams = async {
        server.calls.wait().await;
        bx_protocol::tasks_ended().await;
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
