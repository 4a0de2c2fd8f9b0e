//! Hears of a server's changed resources and lists: by `resources/subscribe`, or from 2026-07-28 on
//! by `subscriptions/listen`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bx_core::Updates;
use futures::{StreamExt, future, stream};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::runtime::Handle;
use tokio::sync::broadcast;
use tokio::time::{sleep, timeout};

use super::Relay;
use super::channel::{Channel, InFlight};

/// A subscriber that falls further behind is told of one change.
const BACKLOG: usize = 256;
/// How long the start of a server waits for its first listen to be acknowledged.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(2);
const RELISTEN_DELAY: Duration = Duration::from_secs(1);

/// Each holds the id of the `subscriptions/listen` that it belongs to, if it names one.
#[derive(Clone)]
pub enum Event {
    Acknowledged(Option<i64>),
    Updated(Arc<str>, Option<i64>),
}

pub struct Subscriptions {
    events: broadcast::Sender<Event>,
    /// How many subscribers each URI has. The server knows of only one.
    counts: Mutex<HashMap<String, usize>>,
}

impl Default for Subscriptions {
    fn default() -> Self {
        Self {
            events: broadcast::Sender::new(BACKLOG),
            counts: Mutex::default(),
        }
    }
}

impl Subscriptions {
    pub fn publish(&self, event: Event) {
        let _ = self.events.send(event);
    }
}

/// One subscriber's interest in one resource.
struct Subscription {
    channel: Channel,
    uri: String,
    events: broadcast::Receiver<Event>,
    listen: Option<InFlight>,
}

impl Relay {
    /// Returns `None` if the server does not announce the changes of this resource. The stream ends
    /// with the connection.
    pub async fn subscribe(&self, uri: &str) -> Option<Updates> {
        if self.capability("resources")["subscribe"] != true {
            return None;
        }
        let (channel, subscriptions) = (&self.main, &self.main.router.subscriptions);
        *subscriptions
            .counts
            .lock()
            .entry(uri.to_owned())
            .or_default() += 1;
        let mut subscription = Subscription {
            channel: channel.clone(),
            uri: uri.to_owned(),
            events: subscriptions.events.subscribe(),
            listen: None,
        };
        if channel.is_stateless {
            subscription.listen = Some(
                channel
                    .listen(json!({"resourceSubscriptions": [uri]}))
                    .await?,
            );
        } else {
            let subscribed = channel.request("resources/subscribe", json!({"uri": uri}));
            subscribed.await.ok()?.ok()?;
        }
        let updates = stream::unfold(subscription, |mut it| async move {
            Some((it.changed().await?, it))
        });
        Some(updates.boxed())
    }

    pub fn has_subscriptions(&self) -> bool {
        !self.main.router.subscriptions.counts.lock().is_empty()
    }

    /// A server of 2026-07-28 announces changed lists only to those who ask.
    pub(super) async fn listen_for_list_changes(&self) {
        let lists = ["tools", "prompts", "resources"].into_iter();
        let changing = lists.filter(|list| self.capability(list)["listChanged"] == true);
        let filter =
            Map::from_iter(changing.map(|list| (format!("{list}ListChanged"), true.into())));
        if filter.is_empty() {
            return;
        }
        let (channel, filter) = (self.main.clone(), Value::from(filter));
        let first = timeout(ACKNOWLEDGEMENT_TIMEOUT, channel.listen(filter.clone())).await;
        // A server that refuses is not asked again.
        let mut listen = match first {
            Ok(None) => return,
            first => first.ok().flatten(),
        };
        let failed = channel.router.failed.clone();
        tokio::spawn(failed.run_until_cancelled_owned(async move {
            loop {
                if let Some(mut listen) = listen {
                    let _ = listen.outcome().await;
                }
                sleep(RELISTEN_DELAY).await;
                listen = channel.listen(filter.clone()).await;
                if listen.is_some() {
                    // A change may have been missed meanwhile.
                    channel.router.list_changed.notify_one();
                }
            }
        }));
    }
}

impl Channel {
    /// Returns the open request once the server has acknowledged it.
    async fn listen(&self, filter: Value) -> Option<InFlight> {
        let mut events = self.router.subscriptions.events.subscribe();
        let mut listen = self
            .begin("subscriptions/listen", json!({"notifications": filter}))
            .ok()?;
        loop {
            let event = tokio::select! {
                _ = listen.outcome() => return None,
                event = events.recv() => event,
            };
            match event {
                Ok(Event::Acknowledged(id)) if id.is_none_or(|id| id == listen.id) => {
                    return Some(listen);
                }
                Ok(_) => {}
                // The acknowledgement may be among the events that were missed.
                Err(_) => return Some(listen),
            }
        }
    }
}

impl Subscription {
    /// Returns `None` when the server will announce no more.
    async fn changed(&mut self) -> Option<()> {
        let own_id = self.listen.as_ref().map(|listen| listen.id);
        loop {
            let listen = self.listen.as_mut();
            let ended = async {
                match listen {
                    Some(listen) => drop(listen.outcome().await),
                    None => future::pending().await,
                }
            };
            let event = tokio::select! {
                biased;
                event = self.events.recv() => event,
                () = ended => return None,
                () = self.channel.router.failed.cancelled() => return None,
            };
            match event {
                Ok(Event::Updated(uri, id)) => {
                    let is_own = own_id.is_none() || id.is_none() || id == own_id;
                    if is_own && covers(&self.uri, &uri) {
                        return Some(());
                    }
                }
                Ok(Event::Acknowledged(_)) => {}
                Err(_) => return Some(()),
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut counts = self.channel.router.subscriptions.counts.lock();
        if let Some(count @ 2..) = counts.get_mut(&self.uri) {
            *count -= 1;
            return;
        }
        counts.remove(&self.uri);
        if !self.channel.is_stateless
            && let Ok(runtime) = Handle::try_current()
            && let Ok(mut request) = self
                .channel
                .begin("resources/unsubscribe", json!({"uri": self.uri}))
        {
            runtime.spawn(async move { request.outcome().await });
        }
    }
}

/// A server may name a part of the resource that was subscribed to.
fn covers(subscribed: &str, updated: &str) -> bool {
    let rest = updated.strip_prefix(subscribed.trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
