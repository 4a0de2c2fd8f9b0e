//! The streams that a GET opens.

use std::sync::Arc;
use std::time::Duration;

use bx_protocol::Outbox;
use tokio::time::timeout;
use url::Url;

use super::Port;
use super::delivery::messages;
use super::head::Head;
use super::response::{self, HttpError, Response};
use super::session::{InUse, Session};

/// How long a legacy SSE stream may wait for its first message.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(30);

/// Resumes a call's stream, or opens the stream of the session's notifications.
pub fn listen(port: &Arc<Port>, session: InUse, head: &Head) -> Response {
    let last_event_id = head.parts.headers.get("last-event-id");
    if let Some(response) = last_event_id.and_then(|id| session.streams.resume(id.to_str().ok()?)) {
        return response;
    }
    let ((outbox, inbox), server) = (Outbox::channel(), port.server.clone());
    let replaced = session.listener.take_over();
    response::event_stream(None, messages(inbox), async move {
        let life = announce_until_end(&session, outbox, replaced);
        server.drained.run_until_cancelled(life).await;
    })
}

pub async fn open_legacy(port: &Arc<Port>, head: &Head) -> Result<Response, HttpError> {
    let (server, settings) = (port.server.clone(), port.server.settings());
    // A client may also bring its token with `initialize`, unless `strict_auth` forbids that.
    let login = match head.token.is_some() || settings.strict_auth {
        true => Some(port.authenticate(head).await?).filter(|login| login.token().is_some()),
        false => None,
    };
    let (outbox, inbox) = Outbox::channel();
    let (id, established) = server.sessions.add_pending(port, login, outbox.clone())?;
    let base = settings.public_url.as_ref().map_or("/", Url::as_str);
    let endpoint = format!("event: endpoint\ndata: {base}?session_id={id}\n\n");
    let life = async {
        if let Ok(Ok(guard)) = timeout(FIRST_MESSAGE_TIMEOUT, established).await {
            announce_until_end(&guard.session, outbox, guard.session.listener.take_over()).await;
        }
    };
    let end = async move { _ = server.drained.run_until_cancelled(life).await };
    Ok(response::event_stream(Some(endpoint), messages(inbox), end))
}

async fn announce_until_end(session: &Session, outbox: Outbox, replaced: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = replaced => {}
        () = session.ended.cancelled() => {}
        _ = session.login.revoked() => {}
        () = session.connection.announce(outbox) => {}
    }
}
