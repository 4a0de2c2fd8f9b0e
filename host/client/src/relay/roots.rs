//! Keeps a server's idea of the roots in step with the client that is calling.
//!
//! Many servers ask for the roots once, right after the handshake, when there is no call to tie the
//! question to. Such a server is told of a change before the call of a client whose roots differ.

use std::time::Duration;

use bx_core::{ClientHandle, Conversation, ErrorObject, Invocation, Notice, Question};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::channel::Channel;

/// How long a client has to list its roots.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server has to react, before the call goes ahead anyway.
const SERVER_TIMEOUT: Duration = Duration::from_millis(500);
/// Nothing says when a server has applied new roots, and some look at each on disk first.
const SETTLING_TIME: Duration = Duration::from_millis(50);

/// A client, and how often it had said that its roots changed.
pub type Owner = (ClientHandle, u64);

#[derive(Default)]
pub struct Roots {
    state: Mutex<State>,
    /// Signalled when the server has been sent the roots that were announced to it.
    pub fetched: Notify,
}

#[derive(Default)]
struct State {
    /// Whether the server has ever asked. It is `None` until it has had the time to.
    is_wanted: Option<bool>,
    /// The last roots that the server was sent, or is about to fetch.
    list: Vec<Value>,
    owner: Option<Owner>,
    is_announced: bool,
}

impl Roots {
    pub fn may_be_stale(&self, conversation: &Conversation) -> bool {
        let state = self.state.lock();
        if !has_roots(conversation) {
            return !state.list.is_empty();
        }
        let is_owner = |(client, version): &Owner| {
            *client == conversation.client && *version == conversation.roots_version
        };
        state.is_wanted != Some(false) && !state.owner.as_ref().is_some_and(is_owner)
    }

    /// Notes that the server asks. Returns the roots if it asks because it was told of a change.
    pub fn take_announced(&self) -> Option<Value> {
        let mut state = self.state.lock();
        state.is_wanted = Some(true);
        std::mem::take(&mut state.is_announced).then(|| json!({"roots": state.list}))
    }

    pub fn current(&self) -> Value {
        json!({"roots": self.state.lock().list})
    }

    /// Notes what a client has answered during a call. A client that cannot answer has no roots.
    pub fn adopt(&self, answer: Result<(Value, Owner), ErrorObject>) -> Value {
        let (result, owner) = answer.ok().unzip();
        let mut state = self.state.lock();
        (state.list, state.owner) = (result.map(list_in).unwrap_or_default(), owner);
        json!({"roots": state.list})
    }
}

impl Channel {
    pub async fn update_roots(&self, invocation: &Invocation<'_>) {
        let (roots, conversation) = (&self.router.roots, invocation.request.conversation);
        if roots.state.lock().is_wanted.is_none() {
            // A server that asks right after the handshake has done so when it answers this.
            let _ = timeout(SERVER_TIMEOUT, self.request("ping", json!({}))).await;
            if !*roots.state.lock().is_wanted.get_or_insert(false) {
                return;
            }
        }
        let listed = timeout(CLIENT_TIMEOUT, ask_client(invocation)).await;
        let list = listed.ok().flatten().unwrap_or_default();
        {
            let mut state = roots.state.lock();
            state.owner = Some((conversation.client.clone(), conversation.roots_version));
            if state.list == list {
                return;
            }
            (state.list, state.is_announced) = (list, true);
        }
        self.notify("notifications/roots/list_changed", json!({}));
        match timeout(SERVER_TIMEOUT, roots.fetched.notified()).await {
            Ok(()) => sleep(SETTLING_TIME).await,
            Err(_) => roots.state.lock().is_announced = false,
        }
    }
}

async fn ask_client(invocation: &Invocation<'_>) -> Option<Vec<Value>> {
    let notices = invocation.notices.as_ref();
    let notices = notices.filter(|_| has_roots(invocation.request.conversation))?;
    let (answer, answered) = oneshot::channel();
    let (method, params) = ("roots/list".to_owned(), Map::new());
    notices
        .try_send(Notice::Question(Question {
            method,
            params,
            answer,
        }))
        .ok()?;
    answered.await.ok()?.ok().map(list_in)
}

fn has_roots(conversation: &Conversation) -> bool {
    let capabilities = conversation.client_capabilities.as_ref();
    capabilities.is_some_and(|it| it["roots"].is_object())
}

fn list_in(result: Value) -> Vec<Value> {
    result["roots"].as_array().cloned().unwrap_or_default()
}
