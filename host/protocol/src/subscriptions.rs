//! Tells a client of changed lists and resources: on its session, or on a `subscriptions/listen` stream.

use std::collections::BTreeMap;
use std::sync::Arc;

use bx_core::{Kind, Session, Watch};
use futures::future::{join_all, pending};
use rmcp::model::{ErrorData, SubscriptionFilter};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use crate::call::Exchange;
use crate::error::from_call_error;
use crate::{Connection, Outbox, Outgoing};

/// For one session or stream. Each subscription costs its plugin two reads a second.
const MAX_SUBSCRIPTIONS: usize = 100;
const LISTS: [(&str, &[Kind]); 3] = [
    ("notifications/tools/list_changed", &[Kind::Tool]),
    ("notifications/prompts/list_changed", &[Kind::Prompt]),
    (
        "notifications/resources/list_changed",
        &[Kind::Resource, Kind::ResourceTemplate],
    ),
];

/// Something to watch, and the notification to send when it changes.
struct Topic {
    watch: Watch,
    method: &'static str,
    uri: Option<String>,
}

/// What a session before 2026-07-28 is told of.
#[derive(Default)]
pub struct Subscriptions(watch::Sender<Topics>);

#[derive(Default)]
struct Topics {
    lists: Vec<Arc<Topic>>,
    resources: BTreeMap<String, Arc<Topic>>,
}

impl Topic {
    fn list(session: &Session, (method, kinds): (&'static str, &'static [Kind])) -> Arc<Self> {
        Arc::new(Self {
            watch: session.watch_list(kinds),
            method,
            uri: None,
        })
    }

    async fn resource(session: &Session, uri: &str) -> Arc<Self> {
        let (watch, uri) = (session.watch_resource(uri).await, Some(uri.to_owned()));
        Arc::new(Self {
            watch,
            method: "notifications/resources/updated",
            uri,
        })
    }
}

/// Sends a notification with this `_meta` for each change of `topics`, and never returns.
async fn announce(session: &Session, topics: &[Arc<Topic>], meta: Option<&Value>, outbox: &Outbox) {
    let follow = |topic: &Arc<Topic>| {
        let topic = topic.clone();
        async move {
            loop {
                session.changed(&topic.watch).await;
                let fields = [("uri", json!(topic.uri)), ("_meta", json!(meta))];
                let fields: Vec<_> = fields.into_iter().filter(|(_, it)| !it.is_null()).collect();
                let params = (!fields.is_empty()).then(|| Value::from_iter(fields));
                // It is queued at once, so that dropping this future cannot lose it. The next one
                // waits until it has been sent.
                let mut notification = Outgoing::notification(topic.method, params);
                let (guard, sent) = oneshot::channel::<()>();
                notification.hold(guard);
                outbox.push(notification);
                let _ = sent.await;
            }
        }
    };
    let _: Vec<()> = join_all(topics.iter().map(follow)).await;
    pending().await
}

impl Subscriptions {
    pub fn watch_lists(&self, session: &Session) {
        let lists = LISTS.map(|list| Topic::list(session, list)).into();
        self.0.send_modify(|topics| topics.lists = lists);
    }

    pub fn remove(&self, uri: &str) {
        self.0
            .send_if_modified(|topics| topics.resources.remove(uri).is_some());
    }
}

impl Connection {
    /// Sends the session's notifications to `outbox`, and never returns. Resources are polled only
    /// while this runs. A change that happens between two runs is announced by the second.
    pub fn announce(&self, outbox: Outbox) -> impl Future<Output = ()> + Send + use<> {
        let shared = self.0.clone();
        async move {
            let mut subscriptions = shared.subscriptions.0.subscribe();
            loop {
                let topics: Vec<_> = {
                    let topics = subscriptions.borrow_and_update();
                    topics
                        .lists
                        .iter()
                        .chain(topics.resources.values())
                        .cloned()
                        .collect()
                };
                tokio::select! {
                    biased;
                    _ = subscriptions.changed() => {}
                    () = announce(&shared.session, &topics, None, &outbox) => {}
                }
            }
        }
    }
}

impl Exchange {
    pub async fn subscribe(&self, uri: String) -> Result<Value, ErrorData> {
        let session = &self.shared.session;
        (session.check_resource_exists(&uri))
            .map_err(|error| from_call_error(error, Kind::Resource, &uri))?;
        let topic = Topic::resource(session, &uri).await;
        let is_added =
            self.shared
                .subscriptions
                .0
                .send_if_modified(|Topics { resources, .. }| {
                    let has_room =
                        resources.len() < MAX_SUBSCRIPTIONS || resources.contains_key(&uri);
                    has_room.then(|| resources.insert(uri, topic)).is_some()
                });
        let full = || {
            ErrorData::invalid_request(
                format!("The limit is {MAX_SUBSCRIPTIONS} subscriptions"),
                None,
            )
        };
        is_added.then(|| json!({})).ok_or_else(full)
    }

    /// Announces the changes that `filter` asks for, until the server closes.
    pub async fn listen(&self, mut filter: SubscriptionFilter) -> Value {
        let session = &self.shared.session;
        let meta = json!({"io.modelcontextprotocol/subscriptionId": self.id});
        let listen = async {
            let outbox = self.outbox.as_ref()?;
            let wanted = [
                &mut filter.tools_list_changed,
                &mut filter.prompts_list_changed,
                &mut filter.resources_list_changed,
            ];
            let mut topics = Vec::new();
            for (list, is_wanted) in LISTS.into_iter().zip(wanted) {
                *is_wanted = is_wanted.filter(|is_wanted| *is_wanted);
                topics.extend(is_wanted.map(|_| Topic::list(session, list)));
            }
            if let Some(uris) = &mut filter.resource_subscriptions {
                uris.truncate(MAX_SUBSCRIPTIONS);
                topics.extend(join_all(uris.iter().map(|uri| Topic::resource(session, uri))).await);
            }
            // The watches begin first, so that a change right after the acknowledgement is heard.
            let params = Some(json!({"_meta": meta, "notifications": filter}));
            outbox
                .send(Outgoing::notification(
                    "notifications/subscriptions/acknowledged",
                    params,
                ))
                .await;
            announce(session, &topics, Some(&meta), outbox).await;
            Some(())
        };
        tokio::select! {
            biased;
            _ = listen => {}
            () = self.shared.options.closing.cancelled() => {}
        }
        json!({"_meta": meta})
    }
}
