//! The stream of events that keeps a console up to date.
//!
//! An update is made only when the client has read the one before, so a slow page holds no queue.

use std::sync::Arc;
use std::time::Duration;

use bx_core::{Catalog, Session, Subscription};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::calls::Calls;
use super::plugins::Plugins;
use crate::auth::Login;
use crate::http::head::Head;
use crate::http::response::{self, HttpError, KEEP_ALIVE_INTERVAL, Response};
use crate::http::{Port, next_authenticator};

/// Each open console adds a little work to every call.
const MAX_PER_CALLER: usize = 16;
const MIN_INTERVAL: Duration = Duration::from_millis(200);
/// No event says that a call has stopped waiting and runs.
const OPEN_CALLS_INTERVAL: Duration = Duration::from_secs(1);

/// The caller's id, for each open console.
static OPEN: Mutex<Vec<Option<String>>> = Mutex::new(Vec::new());

struct Permit(Option<String>);

impl Permit {
    fn take(login: &Login) -> Result<Self, HttpError> {
        let (id, mut open) = (login.caller.id().map(String::from), OPEN.lock());
        if open.iter().filter(|it| **it == id).count() >= MAX_PER_CALLER {
            let cause = format!("You have {MAX_PER_CALLER} consoles open; close one");
            return Err(HttpError::busy(cause));
        }
        open.push(id.clone());
        Ok(Self(id))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut open = OPEN.lock();
        if let Some(index) = open.iter().position(|it| *it == self.0) {
            open.swap_remove(index);
        }
    }
}

/// Server-sent events, encoded.
#[derive(Default)]
pub struct Events(Vec<Vec<u8>>);

impl Events {
    pub fn push(&mut self, name: &str, data: &Value) {
        self.0
            .push(format!("event: {name}\ndata: {data}\n\n").into());
    }
}

struct Feed {
    view: Session,
    catalog: watch::Receiver<Arc<Catalog>>,
    plugins: Plugins,
    plugin_changes: FuturesUnordered<BoxFuture<'static, ()>>,
    calls: Arc<Calls>,
    updated: Instant,
    /// How long after an update the next comes, even if nothing is known to have changed.
    max_interval: Duration,
    _observing: Subscription,
    _permit: Permit,
}

pub async fn open(port: &Port, head: &Head) -> Result<Response, HttpError> {
    let (mut live, authenticator) = (port.server.live.clone(), port.server.authenticator());
    let login = port.authenticate(head).await?;
    let _permit = Permit::take(&login)?;
    let (view, calls) = (port.view(&login).await?, Calls::new(login.caller.clone()));
    let mut events = Events::default();
    let server = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "type": port.sets().to_string(),
        "caller": login.caller.identity.as_ref().map(|it| &it.name),
        "read_only": login.caller.read_only,
    });
    events.push("server", &server);
    let mut feed = Feed {
        catalog: view.dispatcher.catalog.clone(),
        _observing: view.dispatcher.registry.subscribe(calls.clone()),
        view,
        plugins: Plugins::default(),
        plugin_changes: FuturesUnordered::new(),
        calls,
        updated: Instant::now(),
        max_interval: KEEP_ALIVE_INTERVAL,
        _permit,
    };
    feed.update(&mut events);

    let closing = port.server.closing.clone();
    let end = async move {
        let error = tokio::select! {
            error = login.revoked() => error.into(),
            // The page connects again, and is then judged by the new rules.
            _ = next_authenticator(&mut live, &authenticator) => {
                HttpError::busy("The settings of authentication have changed")
            }
            () = closing.cancelled() => HttpError::busy("The server is shutting down"),
        };
        json!({"status": error.status.as_u16(), "message": error.error.message})
    };
    let later = stream::unfold(Some((feed, end.boxed())), async |state| {
        let ((mut feed, mut end), mut events) = (state?, Events::default());
        tokio::select! {
            biased;
            cause = &mut end => {
                events.push("end", &cause);
                return Some((events, None));
            }
            () = feed.changed() => feed.update(&mut events),
        }
        Some((events, Some((feed, end))))
    });
    let chunks = (stream::iter([events]).chain(later)).flat_map(|events| stream::iter(events.0));
    Ok(response::encoded_events(chunks.map(Ok)))
}

impl Feed {
    async fn changed(&mut self) {
        sleep_until(self.updated + MIN_INTERVAL).await;
        tokio::select! {
            Ok(()) = self.catalog.changed() => {}
            Some(()) = self.plugin_changes.next() => {}
            () = self.calls.changed.notified() => {}
            () = sleep(self.max_interval) => {}
        }
    }

    /// It always adds the calls, which also keeps a quiet stream open.
    fn update(&mut self, events: &mut Events) {
        self.catalog.mark_unchanged();
        self.plugin_changes = self
            .plugins
            .update(&self.view, events)
            .into_iter()
            .collect();
        let calls = self.calls.take_update(&self.view.dispatcher.registry);
        self.max_interval = match calls["open_count"] == 0 {
            true => KEEP_ALIVE_INTERVAL,
            false => OPEN_CALLS_INTERVAL,
        };
        events.push("calls", &calls);
        self.updated = Instant::now();
    }
}
