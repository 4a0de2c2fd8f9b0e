//! The calls that a server is running, and which of them a question or a log message belongs to.
//!
//! Before 2026-07-28, only the response stream of an HTTP request ties a question to its call.
//! Without that, this module does not guess. A question waits until all the calls that could have
//! asked it are one client's, and clients take turns with the tools that are known to ask.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bx_core::{ClientHandle, Invocation, Notice};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

use super::roots::Owner;

/// How long a call waits to learn whether another client's call of an untried tool will ask.
const UNTRIED_WAIT: Duration = Duration::from_millis(500);
pub const NOBODY: &str = "No client's call is running, so there is nobody to ask";

#[derive(Default)]
pub struct Calls {
    state: Mutex<State>,
    /// Signalled when a call ends.
    changed: Notify,
}

#[derive(Default)]
struct State {
    running: BTreeMap<i64, Call>,
    /// Whether each tool, prompt or resource that has been tried has ever asked, by name.
    asks: HashMap<String, bool>,
    /// How many questions wait for their call to be known.
    waiting: usize,
    /// The calls that were cancelled while a question waited.
    cancelled: Vec<i64>,
    audience: Audience,
}

struct Call {
    name: String,
    client: ClientHandle,
    roots_version: u64,
    notices: Option<mpsc::Sender<Notice>>,
    may_ask: bool,
}

/// Who gets what the server says between calls.
#[derive(Default)]
enum Audience {
    #[default]
    Nobody,
    /// The client of the last call, and the id of the one person who has made every call.
    Last(ClientHandle, Option<String>),
    /// Several people have called, and one must not read what is meant for another.
    Mixed,
}

/// Keeps a call among the running ones.
pub struct Running<'a>(&'a Calls, i64);

/// The calls that may have asked a question.
pub struct Candidates {
    calls: Arc<Calls>,
    ids: Vec<i64>,
    /// Whether the question still counts among those that wait.
    is_waiting: bool,
}

impl Calls {
    /// Waits for the client's turn, if the call needs one.
    pub async fn enter(&self, id: i64, invocation: &Invocation<'_>, may_ask: bool) -> Running<'_> {
        let (name, client) = (
            invocation.request.name,
            &invocation.request.conversation.client,
        );
        let mut deadline = None;
        loop {
            let changed = self.changed.notified();
            let until = {
                let mut state = self.state.lock();
                let asks = state.asks.get(name).copied();
                let rival = |of_kind: fn(Option<bool>) -> bool| {
                    let mut others = state
                        .running
                        .values()
                        .filter(|it| it.may_ask && it.client != *client);
                    may_ask
                        && asks != Some(false)
                        && others.any(|it| of_kind(state.asks.get(&it.name).copied()))
                };
                if asks == Some(true) && rival(|asks| asks == Some(true)) {
                    None
                } else if rival(|asks| asks != Some(false))
                    && deadline.is_none_or(|it| Instant::now() < it)
                {
                    Some(*deadline.get_or_insert_with(|| Instant::now() + UNTRIED_WAIT))
                } else {
                    state.insert(id, invocation, may_ask);
                    return Running(self, id);
                }
            };
            match until {
                Some(deadline) => timeout_at(deadline, changed).await.unwrap_or(()),
                None => changed.await,
            }
        }
    }

    /// Notes that the server has answered a request.
    pub fn answered(&self, id: i64) {
        let mut state = self.state.lock();
        if let Some(call) = state.running.remove(&id) {
            if call.may_ask {
                state.asks.entry(call.name).or_insert(false);
            }
            self.changed.notify_waiters();
        }
    }

    /// Returns false if the call has ended, or its client cannot take the notice.
    pub fn tell(&self, id: i64, notice: Notice) -> bool {
        let state = self.state.lock();
        let notices = state.running.get(&id).and_then(|it| it.notices.as_ref());
        notices.is_some_and(|notices| notices.try_send(notice).is_ok())
    }

    /// Passes on a notice that names no call, unless it may be meant for either of two clients.
    pub fn tell_sole_client(&self, notice: Notice) {
        let state = self.state.lock();
        let mut calls = state.running.values().filter(|it| !it.client.is_host());
        match (calls.next_back(), &state.audience) {
            (Some(newest), _) => {
                if let Some(notices) = &newest.notices
                    && calls.all(|it| it.client == newest.client)
                {
                    let _ = notices.try_send(notice);
                }
            }
            (None, Audience::Last(client, _)) => {
                let client = client.clone();
                drop(state);
                client.notify(notice);
            }
            (None, _) => {}
        }
    }

    pub fn client_of(&self, id: i64) -> Option<Owner> {
        let state = self.state.lock();
        let call = state.running.get(&id)?;
        Some((call.client.clone(), call.roots_version))
    }

    /// The calls that may have asked a question that has just come. Returns `None` if there is none.
    pub fn candidates(self: &Arc<Self>) -> Option<Candidates> {
        let mut state = self.state.lock();
        let calls = state.running.iter().filter(|(_, call)| call.may_ask);
        let ids = Vec::from_iter(calls.map(|(id, _)| *id));
        if ids.is_empty() {
            return None;
        }
        state.waiting += 1;
        Some(Candidates {
            calls: self.clone(),
            ids,
            is_waiting: true,
        })
    }
}

impl State {
    fn insert(&mut self, id: i64, invocation: &Invocation, may_ask: bool) {
        let request = &invocation.request;
        let client = &request.conversation.client;
        let person = request.caller.map(|it| &it.id);
        match &mut self.audience {
            _ if client.is_host() => {}
            Audience::Nobody => self.audience = Audience::Last(client.clone(), person.cloned()),
            Audience::Last(last, id) if id.as_ref() == person => last.clone_from(client),
            _ => self.audience = Audience::Mixed,
        }
        let call = Call {
            name: request.name.to_owned(),
            client: client.clone(),
            roots_version: request.conversation.roots_version,
            notices: invocation.notices.clone(),
            may_ask,
        };
        self.running.insert(id, call);
    }

    fn stop_waiting(&mut self) {
        self.waiting -= 1;
        if self.waiting == 0 {
            self.cancelled.clear();
        }
    }

    /// Returns `None` while it is too early to tell.
    fn find_asker(
        &mut self,
        ids: &[i64],
        is_habit: bool,
    ) -> Option<Result<Vec<i64>, &'static str>> {
        // A cancelled call may be the one that asked, so its end rules nothing out.
        if ids.iter().any(|id| self.cancelled.contains(id)) {
            return Some(Err("A call that may have asked this was cancelled"));
        }
        let mut calls = Vec::from_iter(
            ids.iter()
                .filter_map(|id| Some((*id, self.running.get(id)?))),
        );
        // Tools that are known to ask come first, then untried ones, and of each kind the newest call.
        calls.sort_by_key(|(id, call)| {
            (
                self.asks
                    .get(&call.name)
                    .map_or(1, |asks| 2 * u8::from(!asks)),
                -id,
            )
        });
        let Some((_, likeliest)) = calls.first() else {
            return Some(Err(NOBODY));
        };
        if calls
            .iter()
            .all(|(_, call)| call.client == likeliest.client)
        {
            if is_habit && calls.iter().all(|(_, call)| call.name == likeliest.name) {
                self.asks.insert(likeliest.name.clone(), true);
            }
            return Some(Ok(calls.iter().map(|(id, _)| *id).collect()));
        }
        if self.waiting < calls.len() {
            return None;
        }
        // Every call waits for an answer, so none will end unless one question is refused.
        self.asks
            .extend(calls.iter().map(|(_, call)| (call.name.clone(), true)));
        Some(Err(
            "Several clients' calls asked at once, and bx-mcp cannot tell whose question this is; call again",
        ))
    }
}

impl Candidates {
    /// Returns the calls of the client that caused the question, the likeliest first, or why there
    /// are none. `is_habit` says that the call's tool is likely to ask again.
    pub async fn asker(mut self, is_habit: bool) -> Result<Vec<i64>, &'static str> {
        loop {
            let changed = self.calls.changed.notified();
            {
                let mut state = self.calls.state.lock();
                if let Some(found) = state.find_asker(&self.ids, is_habit) {
                    // This is under the same lock, or two questions could each be refused for the other.
                    state.stop_waiting();
                    self.is_waiting = false;
                    return found;
                }
            }
            changed.await;
        }
    }
}

impl Drop for Candidates {
    fn drop(&mut self) {
        if self.is_waiting {
            self.calls.state.lock().stop_waiting();
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if state.running.remove(&self.1).is_some() {
            if state.waiting > 0 {
                state.cancelled.push(self.1);
            }
            self.0.changed.notify_waiters();
        }
    }
}
