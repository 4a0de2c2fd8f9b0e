//! The table of sessions, and the legacy SSE streams that are waiting for their first message.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bx_core::random;
use bx_protocol::Outbox;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::response::HttpError;
use super::session::{InUse, Session};
use super::{Live, Port, Server};
use crate::auth::Login;

/// Anyone can open such a stream, since a token may come later with `initialize`. They have a limit
/// of their own, so that they cannot push out sessions.
const MAX_PENDING: usize = 256;

#[derive(Default)]
pub struct Sessions {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: HashMap<String, Arc<Session>>,
    pending: VecDeque<(PendingStream, oneshot::Sender<SessionGuard>)>,
}

/// A legacy SSE stream that is not yet a session.
#[derive(Clone)]
pub struct PendingStream {
    pub id: String,
    port: u16,
    /// Set if the stream was opened with a token.
    pub login: Option<Login>,
    pub outbox: Outbox,
}

/// What a session id in a request names.
pub enum Named {
    Session(InUse),
    Pending(PendingStream),
}

/// Ends its session when dropped.
pub struct SessionGuard {
    pub session: InUse,
    server: Arc<Server>,
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        self.server.sessions.end(&self.session);
    }
}

impl Sessions {
    pub fn all(&self) -> Vec<Arc<Session>> {
        self.state.lock().open.values().cloned().collect()
    }

    pub fn count(&self, port: &Port) -> usize {
        let (state, port) = (self.state.lock(), port.address.port());
        state.open.values().filter(|it| it.port == port).count()
    }

    pub fn find(&self, port: &Port, id: &str) -> Option<Named> {
        let (state, port) = (self.state.lock(), port.address.port());
        if let Some(session) = state.open.get(id).filter(|session| session.port == port) {
            return Some(Named::Session(InUse(session.clone())));
        }
        let (stream, sender) = state.pending.iter().find(|(stream, _)| stream.id == id)?;
        (stream.port == port && !sender.is_closed()).then(|| Named::Pending(stream.clone()))
    }

    pub async fn open(&self, port: &Port, login: Login) -> Result<InUse, HttpError> {
        let view = port.view(&login).await?;
        let session = Session::new(port, new_id()?, (login, view), None);
        let limit = port.server.settings().max_sessions;
        self.state.lock().insert(session, limit)
    }

    pub fn end(&self, session: &Session) {
        // It is removed first, so that whoever sees it end can no longer find it.
        self.state.lock().open.remove(&session.id);
        session.ended.cancel();
    }

    /// Ends each session that has been idle for too long, and never returns.
    pub async fn expire_idle(&self, mut live: watch::Receiver<Live>) {
        loop {
            let limit = live.borrow_and_update().settings.session_idle_timeout;
            tokio::select! {
                () = tokio::time::sleep((limit / 4).min(Duration::from_secs(60))) => {}
                Ok(()) = live.changed() => continue,
            }
            let open = &mut self.state.lock().open;
            open.retain(|_, it| !is_idle(it) || it.last_used.lock().elapsed() < limit);
        }
    }

    /// Returns the stream's id, and a receiver of the session that it becomes. If too many streams
    /// are waiting, the oldest is closed, since a real client speaks at once. Those with no token go first.
    pub fn add_pending(
        &self,
        port: &Port,
        login: Option<Login>,
        outbox: Outbox,
    ) -> Result<(String, oneshot::Receiver<SessionGuard>), HttpError> {
        let stream = PendingStream {
            id: new_id()?,
            port: port.address.port(),
            login,
            outbox,
        };
        let (sender, established) = oneshot::channel();
        let pending = &mut self.state.lock().pending;
        pending.retain(|(_, sender)| !sender.is_closed());
        if pending.len() >= MAX_PENDING {
            let stranger = pending.iter().position(|(it, _)| it.login.is_none());
            pending.remove(stranger.unwrap_or(0));
        }
        pending.push_back((stream.clone(), sender));
        Ok((stream.id, established))
    }

    /// Turns a waiting stream into a session. Returns `None` if it is no longer waiting.
    pub async fn establish(
        &self,
        port: &Port,
        stream: &PendingStream,
        login: Login,
    ) -> Result<Option<InUse>, HttpError> {
        let view = port.view(&login).await?;
        let mut state = self.state.lock();
        let index = state.pending.iter().position(|(it, _)| it.id == stream.id);
        let Some((stream, sender)) = index.and_then(|index| state.pending.remove(index)) else {
            return Ok(None);
        };
        let session = Session::new(port, stream.id, (login, view), Some(stream.outbox));
        let session = state.insert(session, port.server.settings().max_sessions)?;
        // If the stream has gone, the guard is dropped here, and that takes the lock.
        drop(state);
        let _ = sender.send(SessionGuard {
            session: session.clone(),
            server: port.server.clone(),
        });
        Ok(Some(session))
    }
}

impl State {
    fn insert(&mut self, session: Session, limit: usize) -> Result<InUse, HttpError> {
        if self.open.len() >= limit {
            let idle = self.open.values().filter(|session| is_idle(session));
            let Some(longest_idle) = idle.min_by_key(|session| *session.last_used.lock()) else {
                return Err(HttpError::busy(format!(
                    "The server is at its limit of {limit} sessions, and all are in use"
                )));
            };
            self.open.remove(&longest_idle.id.clone());
        }
        let session = Arc::new(session);
        self.open.insert(session.id.clone(), session.clone());
        Ok(InUse(session))
    }
}

/// Each open stream and call holds its session, so only the table holds an idle one.
fn is_idle(session: &Arc<Session>) -> bool {
    Arc::strong_count(session) == 1
}

/// An id stands in for its owner's token, so it must be as hard to guess.
fn new_id() -> std::io::Result<String> {
    random::text::<24>()
}
