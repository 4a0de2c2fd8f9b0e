//! Turns changes into notifications: for a whole session, or on a `subscriptions/listen` stream.

use std::sync::Arc;

use axum::http::request::Parts;
use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, Extensions, JsonRpcMessage, JsonRpcRequest,
    PromptListChangedNotification, ResourceListChangedNotification, ResourceUpdatedNotification,
    ResourceUpdatedNotificationParam, ServerNotification, SubscriptionFilter,
    ToolListChangedNotification,
};
use rmcp::service::SubscriptionContext;
use rmcp::{Peer, RoleServer};
use tokio_util::task::AbortOnDropHandle;

use super::server::Server;
use crate::catalog::Kind;
use crate::dispatch::{Caller, Dispatcher};

/// For one session or stream. Each costs the plugin two reads a second.
pub const MAX_SUBSCRIPTIONS: usize = 100;

type Notifications = BoxStream<'static, ServerNotification>;

/// With no filter, the changes of every list.
pub fn list_changes(
    dispatcher: &Dispatcher,
    caller: &Arc<Caller>,
    filter: Option<&SubscriptionFilter>,
) -> Notifications {
    let lists: [(_, &[Kind], ServerNotification); 3] = [
        (
            filter.map(|it| it.tools_list_changed),
            &[Kind::Tool],
            ToolListChangedNotification::default().into(),
        ),
        (
            filter.map(|it| it.prompts_list_changed),
            &[Kind::Prompt],
            PromptListChangedNotification::default().into(),
        ),
        (
            filter.map(|it| it.resources_list_changed),
            &[Kind::Resource, Kind::ResourceTemplate],
            ResourceListChangedNotification::default().into(),
        ),
    ];
    let wanted = lists
        .into_iter()
        .filter(|(asked, ..)| asked.is_none_or(|asked| asked == Some(true)));
    let changes = wanted.map(|(_, kinds, notification)| {
        dispatcher
            .list_changes(caller.clone(), kinds)
            .map(move |()| notification.clone())
            .boxed()
    });
    SelectAll::from_iter(changes).boxed()
}

pub async fn resource_updates(
    dispatcher: &Dispatcher,
    caller: &Arc<Caller>,
    uri: &str,
) -> Notifications {
    let notification = ResourceUpdatedNotification::new(ResourceUpdatedNotificationParam::new(uri));
    dispatcher
        .resource_changes(caller.clone(), uri.to_owned())
        .await
        .map(move |()| notification.clone().into())
        .boxed()
}

pub fn forward(mut notifications: Notifications, peer: Peer<RoleServer>) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(notification) = notifications.next().await {
            let _ = peer.send_notification(notification).await;
        }
    }))
}

/// The changes that a `subscriptions/listen` asks for. It is begun before rmcp sees the request, and
/// travels in its extensions: rmcp acknowledges first, and a change right after that must be heard.
#[derive(Clone)]
pub struct Watch(Arc<Mutex<Option<SelectAll<Notifications>>>>);

impl Watch {
    /// `None` for any other message.
    pub async fn begin(server: &Server, message: &ClientJsonRpcMessage) -> Option<Self> {
        let JsonRpcMessage::Request(JsonRpcRequest {
            request: ClientRequest::SubscriptionsListenRequest(listen),
            ..
        }) = message
        else {
            return None;
        };
        let (dispatcher, caller) = (&server.dispatcher, &server.caller);
        let filter = &listen.params.notifications;
        let mut changes = SelectAll::from_iter([list_changes(dispatcher, caller, Some(filter))]);
        for uri in filter
            .resource_subscriptions
            .iter()
            .flatten()
            .take(MAX_SUBSCRIPTIONS)
        {
            changes.push(resource_updates(dispatcher, caller, uri).await);
        }
        // A filter that asks for nothing still keeps its stream open.
        changes.push(futures::stream::pending().boxed());
        Some(Self(Arc::new(Mutex::new(Some(changes)))))
    }

    fn take_from(extensions: &Extensions) -> Option<SelectAll<Notifications>> {
        let by_http = || extensions.get::<Parts>()?.extensions.get();
        extensions.get::<Self>().or_else(by_http)?.0.lock().take()
    }
}

/// Returns once the stream has closed.
pub async fn listen(subscription: &SubscriptionContext) {
    let watched = Watch::take_from(&subscription.request_context().extensions);
    let mut notifications = watched.unwrap_or_default();
    while let Some(notification) = notifications.next().await {
        if subscription.sink().send(notification).await.is_err() {
            return;
        }
    }
}
