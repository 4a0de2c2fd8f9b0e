//! The streams that a GET opens.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use tokio::time::timeout;
use url::Url;

use super::Port;
use super::request::Head;
use super::response::{self, Refusal, Response};
use super::session::{InUse, Mailbox, Session};

const LOBBY_PATIENCE: Duration = Duration::from_secs(30);

/// Carries what the server says to a session unasked.
pub fn listen(port: &Arc<Port>, session: InUse) -> Response {
    let port = port.clone();
    response::event_stream(messages(session.mailbox.clone()), async move {
        tokio::select! {
            () = end_of(&session) => {}
            () = port.site.drained.cancelled() => {}
        }
    })
}

pub async fn open_legacy(port: &Arc<Port>, head: &Head) -> Result<Response, Refusal> {
    let site = port.site.clone();
    let pass = match &head.token {
        Some(token) => Some(site.gate.admit(Some(token), head.is_local).await?),
        None => None,
    };
    let (guest, lease) = site
        .sessions
        .receive(port, pass.filter(|pass| pass.token().is_some()))?;
    let base = site.config.public_url.as_ref().map_or("/", Url::as_str);
    let endpoint = response::event("endpoint", &format!("{base}?session_id={}", guest.id));
    let life = async {
        if let Ok(Ok(lease)) = timeout(LOBBY_PATIENCE, lease).await {
            end_of(&lease.session).await;
        }
    };
    let events = stream::once(ready(endpoint)).chain(messages(guest.mailbox));
    Ok(response::event_stream(events, async move {
        site.drained.run_until_cancelled(life).await;
    }))
}

fn messages(mailbox: Arc<Mailbox>) -> impl Stream<Item = String> {
    let replaced = mailbox.take_over().cancelled_owned();
    stream::poll_fn(move |context| mailbox.poll_message(context))
        .take_until(replaced)
        .map(response::message)
}

async fn end_of(session: &Session) {
    session
        .ended
        .run_until_cancelled(session.pass.lapse())
        .await;
}
