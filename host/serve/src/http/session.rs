//! One client's session, on Streamable HTTP or on legacy SSE.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bx_core::Dispatcher;
use bx_protocol::{Connection, Outbox, Outgoing, Payload};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Port;
use super::delivery::Outcome;
use super::response::HttpError;
use super::resumption::CallStreams;
use crate::auth::Login;
use crate::backlog::Backlog;
use crate::quota::Quota;

/// A session's calls of one plugin that have no answer yet.
const MAX_OPEN_CALLS: usize = 4096;
/// The longest that a call waits for room.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// The bytes of the replies that a legacy SSE client has not read.
const MAX_UNREAD: usize = 64 << 20;
const MIN_REPLY_COST: usize = 4 << 10;

pub struct Session {
    pub id: String,
    pub port: u16,
    pub login: Login,
    pub connection: Connection,
    /// A legacy SSE session takes all its messages on this one stream, and ends with it.
    pub legacy_stream: Option<Outbox>,
    /// The reader of the session's notifications.
    pub listener: LatestReader,
    pub streams: CallStreams,
    pub ended: CancellationToken,
    pub last_used: Mutex<Instant>,
    project: Arc<Dispatcher>,
    backlog: HttpBacklog,
    unread: Quota,
}

/// A handle on a session. While one exists, the session is not idle.
#[derive(Clone)]
pub struct InUse(pub Arc<Session>);

/// Gives a stream to the newest connection that asks for it, since the one before is most likely dead.
#[derive(Default)]
pub struct LatestReader(Mutex<Option<DropGuard>>);

impl LatestReader {
    /// Ends the turn of the last reader. The future resolves when the next one takes over.
    pub fn take_over(&self) -> impl Future<Output = ()> + Send + use<> {
        let replaced = CancellationToken::new();
        *self.0.lock() = Some(replaced.clone().drop_guard());
        replaced.cancelled_owned()
    }
}

/// The open calls of a session, or of one POST that has none.
pub struct HttpBacklog(Backlog);

impl Default for HttpBacklog {
    fn default() -> Self {
        Self(Backlog::new(MAX_OPEN_CALLS, MAX_WAIT))
    }
}

impl HttpBacklog {
    pub async fn admit(
        &self,
        connection: &Connection,
        payload: &mut Payload,
    ) -> Result<Option<OwnedSemaphorePermit>, HttpError> {
        // A cancellation, or the answer to a question, must get through to a session that is full.
        if !payload.may_take_long() {
            return Ok(None);
        }
        let room = self.0.admit(connection, payload).await;
        room.map(Some).map_err(HttpError::busy)
    }
}

impl Session {
    pub fn new(
        port: &Port,
        id: String,
        (login, view): (Login, bx_core::Session),
        legacy_stream: Option<Outbox>,
    ) -> Self {
        Self {
            id,
            port: port.address.port(),
            project: view.dispatcher.clone(),
            connection: port.connect(view, &login),
            login,
            legacy_stream,
            listener: LatestReader::default(),
            streams: CallStreams::default(),
            ended: CancellationToken::new(),
            last_used: Mutex::new(Instant::now()),
            backlog: HttpBacklog::default(),
            unread: Quota::new(MAX_UNREAD, MIN_REPLY_COST),
        }
    }
}

impl InUse {
    /// `outbox` takes what is said before the reply.
    pub async fn submit(
        &self,
        port: &Port,
        mut payload: Payload,
        outbox: Option<Outbox>,
    ) -> Result<impl Future<Output = Outcome> + use<>, HttpError> {
        // The project has closed if its caller was barred. One who is let in again starts anew.
        if self.project.catalog.has_changed().is_err() {
            port.server.sessions.end(self);
            return Err(HttpError::no_such_session());
        }
        let room = self.backlog.admit(&self.connection, &mut payload).await?;
        port.server.follow(&self.login);
        let (id, session, server) = (payload.id(), self.clone(), port.server.clone());
        let reply = self.connection.submit(payload, outbox.as_ref());
        Ok(async move {
            let _room = room;
            let error = tokio::select! {
                biased;
                reply = reply => return Ok(reply),
                error = server.interruption(&session.login) => error,
                () = session.ended.cancelled() => HttpError::no_such_session(),
            };
            Err(error.with_id(id))
        })
    }

    /// Ends the session instead if its client has left too many replies unread.
    pub fn push_to_legacy_stream(&self, port: &Port, mut reply: Outgoing) {
        let room = self.unread.try_take(reply.size());
        if let (Some(room), Some(stream)) = (room, &self.legacy_stream) {
            reply.hold(room);
            stream.push(reply);
        } else if !self.ended.is_cancelled() {
            port.server.sessions.end(self);
            let (caller, limit) = (self.login.caller.name(), MAX_UNREAD >> 20);
            tracing::warn!(
                "ended a session of {caller:?}, which left {limit} MiB of replies unread"
            );
        }
    }
}

impl Deref for InUse {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        *self.last_used.lock() = Instant::now();
    }
}
