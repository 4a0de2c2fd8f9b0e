//! Every HTTP transport on one port: Streamable HTTP, legacy SSE and bare POSTs.

mod guard;
mod listener;
mod monitoring;
mod post;
mod request;
mod response;
mod routes;
mod session;
mod sessions;
mod streams;
mod upload;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::{Gate, Pass};
use crate::config::{HttpConfig, Sets};
use crate::dispatch::Dispatcher;
use crate::mcp::Server;
pub use listener::Listener;
pub use monitoring::Status;
pub use response::DENIED;
use response::Refusal;
use sessions::Sessions;

/// For telling the callers whose calls did not finish in time.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);

/// What all ports share.
struct Site {
    config: HttpConfig,
    gate: Gate,
    sessions: Sessions,
    uploads: upload::Budget,
    started: Instant,
    /// The calls of sessions, which can outlive the request that brought them.
    calls: TaskTracker,
    /// The three stages of a shutdown: no new work; the calls are done; their time is up.
    closing: CancellationToken,
    drained: CancellationToken,
    overdue: CancellationToken,
}

/// One port, with its own tools.
struct Port {
    site: Arc<Site>,
    address: SocketAddr,
    sets: Sets,
    dispatcher: Dispatcher,
}

impl Port {
    fn server(&self, pass: &Pass) -> Server {
        Server::new(
            self.dispatcher.clone(),
            pass.caller.clone(),
            self.site.closing.clone(),
        )
    }
}

impl Site {
    /// Resolves when a call under way must be given up.
    async fn interruption(&self, pass: &Pass) -> Refusal {
        tokio::select! {
            denial = pass.lapse() => denial.into(),
            () = self.overdue.cancelled() => {
                Refusal::busy("The server is shutting down, and this request did not finish in time")
            }
        }
    }
}

/// Serves until `stop` resolves, and then lets calls finish until their time is up or it resolves again.
pub async fn serve(
    config: HttpConfig,
    gate: Gate,
    listeners: Vec<(Listener, Dispatcher)>,
    mut stop: impl AsyncFnMut(),
) {
    let site = Arc::new(Site {
        sessions: Sessions::new(config.max_sessions),
        config,
        gate,
        uploads: upload::Budget::default(),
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
            site: site.clone(),
            address: listener.address,
            sets: listener.sets.clone(),
            dispatcher,
        };
        listener.accept(Arc::new(port), &connections, &room)
    });
    tokio::select! {
        _ = join_all(accepting) => {}
        () = stop() => {}
    }

    let patience = site.config.shutdown_timeout;
    tracing::info!("shutting down; calls have {patience:?} to finish");
    site.closing.cancel();
    site.calls.close();
    let end_streams = async {
        site.calls.wait().await;
        site.drained.cancel();
    };
    let mut finished = std::pin::pin!(async { tokio::join!(connections.shutdown(), end_streams) });
    tokio::select! {
        _ = &mut finished => {}
        _ = timeout(patience, stop()) => {
            site.overdue.cancel();
            let _ = timeout(FAREWELL_PATIENCE, finished).await;
        }
    }
}
