//! The table of sessions, and the lobby where legacy SSE streams wait for their first message.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::response::Refusal;
use super::session::{InUse, Mailbox, Session};
use super::{Port, Site};
use crate::auth::Pass;
use crate::random;

/// Anyone may wait there, since a token can come with `initialize`. So it is kept apart from the table.
const LOBBY_SIZE: usize = 256;

pub struct Sessions {
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: HashMap<String, Arc<Session>>,
    lobby: VecDeque<(Guest, oneshot::Sender<Lease>)>,
}

/// A legacy SSE stream that is not yet a session.
#[derive(Clone)]
pub struct Guest {
    pub id: String,
    port: u16,
    /// Set if the stream was opened with a token.
    pub pass: Option<Pass>,
    pub mailbox: Arc<Mailbox>,
}

pub enum Named {
    Session(InUse),
    Guest(Guest),
}

/// Ends its session when dropped.
pub struct Lease {
    pub session: InUse,
    site: Arc<Site>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.site.sessions.end(&self.session);
    }
}

impl Sessions {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            state: Mutex::default(),
        }
    }

    pub fn count(&self, port: &Port) -> usize {
        self.state
            .lock()
            .open
            .values()
            .filter(|it| it.port == port.address.port())
            .count()
    }

    pub fn find(&self, port: &Port, id: &str) -> Option<Named> {
        let (state, port) = (self.state.lock(), port.address.port());
        if let Some(session) = state.open.get(id).filter(|session| session.port == port) {
            return Some(Named::Session(InUse(session.clone())));
        }
        let mut waiting = state.lobby.iter().filter(|(_, stream)| !stream.is_closed());
        let (guest, _) = waiting.find(|(guest, _)| guest.id == id && guest.port == port)?;
        Some(Named::Guest(guest.clone()))
    }

    pub fn get(&self, port: &Port, id: &str) -> Option<InUse> {
        match self.find(port, id)? {
            Named::Session(session) => Some(session),
            Named::Guest(_) => None,
        }
    }

    pub fn open(&self, port: &Port, pass: Pass) -> Result<InUse, Refusal> {
        let session = Session::new(port, new_id()?, pass, Mailbox::new(), false);
        self.state.lock().insert(session, self.limit)
    }

    pub fn end(&self, session: &Session) {
        // In this order, so that whoever sees it end can no longer find it.
        self.state.lock().open.remove(&session.id);
        session.ended.cancel();
    }

    /// In a full lobby the longest wait ends, since a real client speaks at once. Those who have
    /// shown no token go first.
    pub fn receive(
        &self,
        port: &Port,
        pass: Option<Pass>,
    ) -> Result<(Guest, oneshot::Receiver<Lease>), Refusal> {
        let guest = Guest {
            id: new_id()?,
            port: port.address.port(),
            pass,
            mailbox: Mailbox::new(),
        };
        let (stream, lease) = oneshot::channel();
        let lobby = &mut self.state.lock().lobby;
        lobby.retain(|(_, stream)| !stream.is_closed());
        if lobby.len() >= LOBBY_SIZE {
            let stranger = lobby.iter().position(|(guest, _)| guest.pass.is_none());
            lobby.remove(stranger.unwrap_or(0));
        }
        lobby.push_back((guest.clone(), stream));
        Ok((guest, lease))
    }

    /// Makes a guest a session. `None` if it has left the lobby meanwhile.
    pub fn seat(&self, port: &Port, guest: &Guest, pass: Pass) -> Result<Option<InUse>, Refusal> {
        let mut state = self.state.lock();
        let place = state
            .lobby
            .iter()
            .position(|(other, _)| other.id == guest.id);
        let Some((guest, stream)) = place.and_then(|place| state.lobby.remove(place)) else {
            return Ok(None);
        };
        let session = state.insert(
            Session::new(port, guest.id, pass, guest.mailbox, true),
            self.limit,
        )?;
        // A lease that finds its stream gone takes the lock.
        drop(state);
        let _ = stream.send(Lease {
            session: session.clone(),
            site: port.site.clone(),
        });
        Ok(Some(session))
    }
}

impl State {
    fn insert(&mut self, session: Session, limit: usize) -> Result<InUse, Refusal> {
        if self.open.len() >= limit {
            let idle = self
                .open
                .values()
                .filter(|session| Arc::strong_count(session) == 1);
            let longest_idle = idle
                .min_by_key(|session| *session.last_used.lock())
                .map(|it| it.id.clone());
            let full = || {
                Refusal::busy(format!(
                    "The server is at its limit of {limit} sessions, and all are in use"
                ))
            };
            self.open.remove(&longest_idle.ok_or_else(full)?);
        }
        let session = Arc::new(session);
        self.open.insert(session.id.clone(), session.clone());
        Ok(InUse(session))
    }
}

/// An id stands in for its owner's token, so it must be as hard to guess.
fn new_id() -> std::io::Result<String> {
    random::text::<24>()
}
