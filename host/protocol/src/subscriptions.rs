//! Tells a client of changed lists and resources: on its session, or on a `subscriptions/listen` stream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bx_core::{Kind, Session, Watch};
use futures::future::{join_all, pending};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use crate::action::Filter;
use crate::call::Exchange;
use crate::{Connection, Outbox, Outgoing, RpcError, tasks};

/// For one session or stream. A subscription can cost its plugin two reads a second.
const MAX_SUBSCRIPTIONS: usize = 100;
/// How long a plugin can delay the acknowledgement of a `subscriptions/listen`.
const LISTEN_PATIENCE: Duration = Duration::from_secs(1);
const TOOLS: &str = "notifications/tools/list_changed";
const PROMPTS: &str = "notifications/prompts/list_changed";
const RESOURCES: &str = "notifications/resources/list_changed";
const LISTS: [(&str, &[Kind]); 3] = [
    (TOOLS, &[Kind::Tool]),
    (PROMPTS, &[Kind::Prompt]),
    (RESOURCES, &[Kind::Resource, Kind::ResourceTemplate]),
];

/// Something to watch, and the method of the notification to send when it changes.
#[derive(Clone)]
struct Topic(Arc<Watch>, &'static str);

/// What a session before 2026-07-28 is told of.
#[derive(Default)]
pub struct Subscriptions(watch::Sender<Topics>);

#[derive(Default)]
struct Topics {
    lists: Vec<Topic>,
    resources: BTreeMap<String, Topic>,
}

impl Topic {
    fn list(session: &Session, (method, kinds): (&'static str, &'static [Kind])) -> Self {
        Self(session.watch_list(kinds).into(), method)
    }

    async fn resource(session: &Session, uri: &str, patience: Duration) -> Self {
        let watch = session.watch_resource(uri, patience).await;
        Self(watch.into(), "notifications/resources/updated")
    }
}

/// Sends a notification with this `_meta` for each change of `topics`, and never returns.
async fn announce(session: &Session, topics: Vec<Topic>, meta: &Value, outbox: &Outbox) {
    let follow = |Topic(watch, method)| async move {
        loop {
            session.changed(&watch).await;
            let params = json!({"uri": watch.uri(), "_meta": meta});
            // It is queued at once, so that dropping this future cannot lose it. The next one
            // waits until it has been sent.
            let mut notification = Outgoing::notification(method, params);
            let (guard, sent) = oneshot::channel::<()>();
            notification.hold(guard);
            outbox.push(notification);
            let _ = sent.await;
        }
    };
    let _: Vec<()> = join_all(topics.into_iter().map(follow)).await;
    pending().await
}

impl Subscriptions {
    pub fn watch_lists(&self, session: &Session) {
        let lists = LISTS.map(|list| Topic::list(session, list)).into();
        self.0.send_modify(|topics| topics.lists = lists);
    }

    pub fn remove(&self, uri: &str) {
        let remove = |topics: &mut Topics| topics.resources.remove(uri).is_some();
        self.0.send_if_modified(remove);
    }
}

impl Connection {
    /// Sends the session's notifications to `outbox`, and never returns. Resources are polled only
    /// while this runs. A change that happens between two runs is announced by the second.
    pub fn announce(&self, outbox: Outbox) -> impl Future<Output = ()> + Send + use<> {
        let shared = self.0.clone();
        async move {
            let outbox = Arc::new(outbox);
            shared.client.lock().stream = Arc::downgrade(&outbox);
            let mut subscriptions = shared.subscriptions.0.subscribe();
            loop {
                let topics: Vec<_> = {
                    let Topics { lists, resources } = &*subscriptions.borrow_and_update();
                    lists.iter().chain(resources.values()).cloned().collect()
                };
                tokio::select! {
                    biased;
                    _ = subscriptions.changed() => {}
                    () = announce(&shared.session, topics, &Value::Null, &outbox) => {}
                }
            }
        }
    }
}

impl Exchange {
    pub async fn subscribe(&self, uri: String) -> Result<Value, RpcError> {
        let (session, subscriptions) = (&self.shared.session, &self.shared.subscriptions.0);
        let exists = session.check_resource_exists(&uri);
        exists.map_err(|error| RpcError::from_call(error, Kind::Resource, &uri))?;
        let patience = session.settings().call_timeout;
        let topic = Topic::resource(session, &uri, patience).await;
        let is_added = subscriptions.send_if_modified(|Topics { resources, .. }| {
            let has_room = resources.len() < MAX_SUBSCRIPTIONS || resources.contains_key(&uri);
            has_room.then(|| resources.insert(uri, topic)).is_some()
        });
        if !is_added {
            let text = format!("The limit is {MAX_SUBSCRIPTIONS} subscriptions");
            return Err(RpcError::invalid_request(text));
        }
        Ok(json!({}))
    }

    /// Announces the changes that `filter` asks for, until the server closes.
    pub async fn listen(&self, mut filter: Filter) -> Result<Value, RpcError> {
        let mut followed = Vec::new();
        if let Some(ids) = &mut filter.task_ids {
            self.check_declares_tasks("`taskIds`")?;
            ids.truncate(MAX_SUBSCRIPTIONS);
            followed.extend(ids.iter().filter_map(|id| self.own_task(id)));
            *ids = followed.iter().map(|task| task.id.clone()).collect();
        }
        let session = &self.shared.session;
        let meta = json!({"io.modelcontextprotocol/subscriptionId": self.id});
        let listen = async {
            let outbox = self.outbox.as_ref()?;
            let wanted = [
                &mut filter.changes.tools_list_changed,
                &mut filter.changes.prompts_list_changed,
                &mut filter.changes.resources_list_changed,
            ];
            let mut topics = Vec::new();
            for (list, is_wanted) in LISTS.into_iter().zip(wanted) {
                *is_wanted = is_wanted.filter(|is_wanted| *is_wanted);
                topics.extend(is_wanted.map(|_| Topic::list(session, list)));
            }
            if let Some(uris) = &mut filter.changes.resource_subscriptions {
                uris.truncate(MAX_SUBSCRIPTIONS);
                let watch = |uri| Topic::resource(session, uri, LISTEN_PATIENCE);
                topics.extend(join_all(uris.iter().map(String::as_str).map(watch)).await);
            }
            // The watches begin first, so that a change right after the acknowledgement is heard.
            let method = "notifications/subscriptions/acknowledged";
            let params = json!({"_meta": meta, "notifications": filter});
            outbox.send(Outgoing::notification(method, params)).await;
            let follow = |task| tasks::announce(task, &meta, outbox);
            let tasks = join_all(followed.into_iter().map(follow));
            tokio::join!(tasks, announce(session, topics, &meta, outbox));
            Some(())
        };
        tokio::select! {
            biased;
            _ = listen => {}
            () = self.shared.options.closing.cancelled() => {}
        }
        Ok(json!({"_meta": meta}))
    }
}
