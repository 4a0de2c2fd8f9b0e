//! One client's session, on either transport that has them.

use std::ops::Deref;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Port;
use super::request::Head;
use super::response::Refusal;
use super::upload::Share;
use crate::auth::Pass;
use crate::mcp::wire::Payload;
use crate::mcp::{Connection, Outbox};

/// The bytes of a session's calls that have no answer yet.
const MAX_BACKLOG: usize = 64 << 20;
/// What a call counts for at least, which makes the limit one of 4,096 calls too.
const MIN_CALL_COST: usize = 16 << 10;
/// The bytes of the replies that wait for a legacy SSE client to read on.
const MAX_UNREAD: usize = 64 << 20;

pub struct Session {
    pub id: String,
    pub port: u16,
    pub pass: Pass,
    /// A legacy SSE session takes its replies on its one stream, and ends with it.
    pub is_legacy: bool,
    pub ended: CancellationToken,
    pub last_used: Mutex<Instant>,
    pub mailbox: Arc<Mailbox>,
    connection: Connection,
    backlog: Arc<Semaphore>,
    unread: Semaphore,
}

/// Holds what the server says unasked until a stream takes it.
pub struct Mailbox {
    pub outbox: Outbox,
    messages: Mutex<mpsc::Receiver<String>>,
    reader: Mutex<Option<DropGuard>>,
}

/// While one exists, its session is not idle.
#[derive(Clone)]
pub struct InUse(pub Arc<Session>);

impl Mailbox {
    pub fn new() -> Arc<Self> {
        let (outbox, messages) = mpsc::channel(1);
        Arc::new(Self {
            outbox,
            messages: Mutex::new(messages),
            reader: Mutex::default(),
        })
    }

    /// The newest stream takes over, since the one before it is most likely dead. The token tells it of the next.
    pub fn take_over(&self) -> CancellationToken {
        let replaced = CancellationToken::new();
        *self.reader.lock() = Some(replaced.clone().drop_guard());
        replaced
    }

    pub fn poll_message(&self, context: &mut Context<'_>) -> Poll<Option<String>> {
        self.messages.lock().poll_recv(context)
    }
}

impl Session {
    pub fn new(
        port: &Port,
        id: String,
        pass: Pass,
        mailbox: Arc<Mailbox>,
        is_legacy: bool,
    ) -> Self {
        Self {
            id,
            port: port.address.port(),
            connection: Connection::open(port.server(&pass), mailbox.outbox.clone()),
            pass,
            is_legacy,
            ended: CancellationToken::new(),
            last_used: Mutex::new(Instant::now()),
            mailbox,
            backlog: Arc::new(Semaphore::new(MAX_BACKLOG)),
            unread: Semaphore::new(MAX_UNREAD),
        }
    }
}

impl InUse {
    /// Resolves to the reply, if one is owed. `notices` takes what is said meanwhile.
    pub fn submit(
        &self,
        port: &Port,
        payload: Payload,
        share: Share,
        notices: &Outbox,
    ) -> Result<impl Future<Output = Result<Option<String>, Refusal>> + use<>, Refusal> {
        // A cancellation, or the answer to a question, must get through to a session that is full.
        let cost = match payload.requests().count() {
            count if payload.may_take_long() => share.size.max(count * MIN_CALL_COST),
            _ => 0,
        };
        let room = u32::try_from(cost)
            .ok()
            .and_then(|cost| self.backlog.clone().try_acquire_many_owned(cost).ok());
        let room = room.ok_or_else(|| {
            Refusal::busy(
                "Too many calls of this session are open: the limit is 4096 of them, or 64 MiB",
            )
        })?;
        let (id, session, site) = (payload.id(), self.clone(), port.site.clone());
        let reply = self.connection.submit(payload, notices);
        Ok(async move {
            let _held = (room, share);
            let refusal = tokio::select! {
                biased;
                reply = reply => return Ok(reply.map(|reply| reply.json)),
                refusal = site.interruption(&session.pass) => refusal,
                () = session.ended.cancelled() => Refusal::no_such_session(),
            };
            Err(refusal.answering(id))
        })
    }

    /// Puts a reply on the session's stream, and ends a session that has left too many there.
    pub async fn deliver(&self, port: &Port, reply: String) {
        let size =
            u32::try_from(reply.len().clamp(MIN_CALL_COST / 4, MAX_UNREAD)).unwrap_or(u32::MAX);
        if let Ok(_waiting) = self.unread.try_acquire_many(size) {
            self.ended
                .run_until_cancelled(self.mailbox.outbox.send(reply))
                .await;
        } else if !self.ended.is_cancelled() {
            port.site.sessions.end(self);
            let caller = self.pass.caller.name();
            tracing::warn!(
                "ended a session of {caller:?}, which left {} MiB of replies unread",
                MAX_UNREAD >> 20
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

impl Port {
    /// The session that a request with no body names, if it is the caller's.
    pub(super) async fn resume(&self, id: &str, head: &Head) -> Result<InUse, Refusal> {
        let session = self
            .site
            .sessions
            .get(self, id)
            .ok_or_else(Refusal::no_such_session)?;
        self.site
            .gate
            .readmit(&session.pass, head.token.as_ref(), head.is_local)
            .await?;
        Ok(session)
    }
}
