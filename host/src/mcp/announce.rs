//! Turns changes into notifications: for a whole session, or on a `subscriptions/listen` stream.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use rmcp::model::{
    PromptListChangedNotification, ResourceListChangedNotification, ResourceUpdatedNotification,
    ResourceUpdatedNotificationParam, ServerNotification, SubscriptionFilter,
    ToolListChangedNotification,
};
use rmcp::service::SubscriptionContext;
use rmcp::{Peer, RoleServer};
use tokio_util::task::AbortOnDropHandle;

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

/// Returns once the stream has closed.
pub async fn listen(
    dispatcher: &Dispatcher,
    caller: &Arc<Caller>,
    subscription: &SubscriptionContext,
) {
    let filter = subscription.accepted();
    let mut notifications = SelectAll::from_iter([list_changes(dispatcher, caller, Some(filter))]);
    for uri in filter.resource_subscriptions.iter().flatten() {
        notifications.push(resource_updates(dispatcher, caller, uri).await);
    }
    // A filter that asks for nothing still keeps its stream open.
    notifications.push(futures::stream::pending().boxed());
    while let Some(notification) = notifications.next().await {
        if subscription.sink().send(notification).await.is_err() {
            return;
        }
    }
}
