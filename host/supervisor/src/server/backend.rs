//! Runs the calls of one version of another server, and starts and stops it as they need.
//!
//! Each call holds on to its link. A server that has been replaced, or has been idle, therefore ends
//! when its last call does.

use std::future::pending;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bx_client::oauth::Credentials;
use bx_core::report::Activity;
use bx_core::{Backend, Invocation, Manifest, OfferedNames, Updates};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::definition::{Definition, Endpoint};
use super::link::{CallError, Link, start_timeout};
use super::listing::ListCache;
use super::{NameRecord, TypedSecrets, Watched};
use crate::backend::launcher::{Launcher, next_backoff};
use crate::error::blocking;
use crate::{Confinement, ErrorKind, PluginError, Settings};

/// The least time between two requests for a server's lists. Some announce a change at every turn.
const LIST_INTERVAL: Duration = Duration::from_millis(50);
const FIRST_RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// The servers that do not depend on a work dir, for the supervisors of all work dirs to share.
static SHARED: Mutex<Vec<Weak<ServerBackend>>> = Mutex::new(Vec::new());

pub struct ServerBackend {
    pub(super) server: Arc<Server>,
    launcher: Launcher<Connection>,
    this: Weak<Self>,
}

/// What a start needs. It is apart from the backend, so that dropping the backend breaks a start off.
pub(super) struct Server {
    pub definition: Definition,
    pub watched: Arc<Watched>,
    settings: Arc<Settings>,
    credentials: Option<Arc<Credentials>>,
    activity: Arc<Activity>,
    cache: ListCache,
    /// `None` until the server has listed what it offers, or the cache has.
    manifest: watch::Sender<Option<Arc<Manifest>>>,
}

struct Connection {
    link: Arc<Link>,
    _upkeep: AbortOnDropHandle<()>,
}

impl ServerBackend {
    /// Starts nothing. It gives the backend of another work dir if that one will do.
    pub(super) fn new(
        definition: Definition,
        typed: &str,
        settings: &Arc<Settings>,
        previous: Option<&Watched>,
    ) -> Result<Arc<Self>, PluginError> {
        let mut shared = SHARED.lock();
        shared.retain(|it| it.strong_count() > 0);
        let mut running = shared.iter().filter_map(Weak::upgrade);
        // An instance with looser limits must not serve those who have tighter ones.
        let will_do = |it: &Arc<Self>| {
            it.is_current(&definition)
                && it
                    .server
                    .settings
                    .confines_alike(settings, &definition.name)
        };
        if let Some(found) = running.find(will_do) {
            return Ok(found);
        }
        let is_shared = definition.work_dir.is_none();
        let mut settings = settings.clone();
        if is_shared && let Endpoint::Local { cwd, .. } = &definition.endpoint {
            // The work dir that first asked for the server may be gone before the server is.
            Arc::make_mut(&mut settings).work_dir = cwd.clone();
            Arc::make_mut(&mut settings).project_data_dir = None;
        }
        let credentials = definition.credentials(&settings);
        let server = Arc::new(Server {
            watched: Arc::new(Watched::new(
                definition.watched.clone(),
                credentials.clone(),
                previous,
            )?),
            credentials,
            activity: settings.activity_of(&definition.name),
            cache: ListCache::new(&definition, typed, &settings),
            manifest: watch::Sender::new(None),
            definition,
            settings,
        });
        let backend = Arc::new_cyclic(|this| Self {
            server,
            launcher: Launcher::new(None),
            this: this.clone(),
        });
        shared.extend(is_shared.then(|| Arc::downgrade(&backend)));
        Ok(backend)
    }

    pub(super) fn is_current(&self, definition: &Definition) -> bool {
        self.server.definition == *definition && !self.server.watched.is_outdated()
    }

    pub fn activity(&self) -> &Arc<Activity> {
        &self.server.activity
    }

    pub fn typed_secrets(&self) -> &TypedSecrets {
        &self.server.definition.secrets
    }

    pub fn manifest(&self) -> Option<Arc<Manifest>> {
        self.server.manifest.borrow().clone()
    }

    /// What the server is known to offer, without starting it.
    pub(super) fn known_manifest(&self) -> Option<Arc<Manifest>> {
        let Server {
            cache,
            watched,
            manifest,
            ..
        } = &*self.server;
        if self.manifest().is_none() {
            let cached = Arc::new(cache.read(watched)?);
            manifest.send_modify(|listed| _ = listed.get_or_insert(cached));
        }
        self.manifest()
    }

    /// Returns once the server offers something other than `current`.
    pub async fn next_manifest(&self, current: &Manifest) -> Arc<Manifest> {
        let mut changes = self.server.manifest.subscribe();
        loop {
            if let Some(manifest) = self.manifest().filter(|it| it.serial != current.serial) {
                return manifest;
            }
            // This cannot fail, since the sender is a part of `self`.
            let _ = changes.changed().await;
        }
    }

    /// Starts the server if it is not running. A remote one has no confinement.
    pub async fn start(&self) -> Result<Option<Confinement>, PluginError> {
        Ok(self.connection().await?.link.confinement())
    }

    async fn connection(&self) -> Result<Arc<Connection>, PluginError> {
        let launch = || self.server.clone().launch(self.this.clone());
        self.launcher.get(|it| it.link.can_serve(), launch).await
    }

    async fn retire(&self, link: &Arc<Link>) -> bool {
        self.launcher.retire(|it| Arc::ptr_eq(&it.link, link)).await
    }

    async fn run(&self, invocation: &Invocation<'_>) -> Result<Vec<u8>, PluginError> {
        self.server.activity.note_caller(invocation.request.caller);
        let mut may_resend = true;
        loop {
            let connection = self.connection().await?;
            let calling = self.server.watched.calling();
            let answer = connection.link.call(invocation).await;
            if calling.is_some_and(|it| it.has_found_output())
                && let Some(manifest) = self.manifest()
            {
                // The cached list must no longer depend on that file.
                self.server.cache_list(&manifest);
            }
            match answer {
                Ok(result) => return Ok(result),
                Err(CallError::Unsent(_)) if may_resend => may_resend = false,
                Err(CallError::Unsent(error) | CallError::Failed(error)) => return Err(error),
            }
            self.retire(&connection.link).await;
        }
    }
}

impl Backend for ServerBackend {
    fn call<'a>(&'a self, invocation: Invocation<'a>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move {
            let work_dir = self.server.definition.work_dir.as_ref();
            // A client can move to another root while its call waits for admission.
            if work_dir.is_some_and(|it| it != invocation.work_dir) {
                return Err("the work dir changed while the call was waiting".into());
            }
            self.run(&invocation).await.map_err(|it| it.cause)
        })
    }

    fn subscribe<'a>(&'a self, uri: &'a str, _: &'a Path) -> BoxFuture<'a, Option<Updates>> {
        Box::pin(async move {
            self.connection()
                .await
                .ok()?
                .link
                .relay
                .subscribe(uri)
                .await
        })
    }

    /// A server announces its changes itself.
    fn refresh_manifest(&self) {}
}

impl Server {
    async fn launch(
        self: Arc<Self>,
        backend: Weak<ServerBackend>,
    ) -> Result<Connection, PluginError> {
        let starting = self.watched.starting();
        let opened = Link::open(&self.definition, &self.settings, self.credentials.clone()).await;
        drop(starting);
        let (link, manifest) = opened.map_err(|PluginError { cause, kind }| {
            let what = match kind {
                ErrorKind::SignIn => return kind.because(cause),
                _ if self.definition.is_remote() => "cannot be reached",
                _ => "did not start",
            };
            kind.because(format!("its server {what}: {cause}"))
        })?;
        self.publish(manifest).await?;
        let link = Arc::new(link);
        let upkeep = tokio::spawn(self.upkeep(link.clone(), backend));
        Ok(Connection {
            link,
            _upkeep: AbortOnDropHandle::new(upkeep),
        })
    }

    async fn publish(self: &Arc<Self>, mut json: Value) -> Result<(), PluginError> {
        self.definition.selection.apply(&mut json)?;
        if (self.manifest.borrow().as_ref()).is_some_and(|it| it.is_same_as(&json)) {
            return Ok(());
        }
        let this = self.clone();
        let manifest = blocking(move || {
            let manifest = Manifest::parse(json)?;
            let (names, definition) = (OfferedNames::of(&manifest), &this.definition);
            if !definition.secrets.are_quoted_in(&json!(names).to_string()) {
                NameRecord::new(&this.settings, &definition.origin).write(&names);
            }
            this.cache_list(&manifest);
            Ok(manifest)
        });
        self.manifest.send_replace(Some(Arc::new(manifest.await?)));
        Ok(())
    }

    fn cache_list(&self, manifest: &Manifest) {
        let Definition {
            origin, secrets, ..
        } = &self.definition;
        // After a change of its files, the list may belong to either version.
        if !self.watched.is_outdated()
            && !self
                .cache
                .write(&manifest.to_json(), &self.watched, secrets)
        {
            tracing::warn!(
                "{origin} lists what looks like one of its secrets, so its list is not cached, and it starts whenever bx-mcp does"
            );
        }
    }

    /// Follows a running server until it should take no more calls, and then sees that it gets none.
    async fn upkeep(self: Arc<Self>, link: Arc<Link>, backend: Weak<ServerBackend>) {
        let Definition {
            name, idle_limit, ..
        } = &self.definition;
        let idle = async {
            match idle_limit {
                Some(limit) => link.idle_for(*limit).await,
                None => pending().await,
            }
        };
        tokio::select! {
            _ = link.why_it_ended() => {
                if self.definition.is_remote() && idle_limit.is_none() {
                    tokio::spawn(reconnect(backend.clone()));
                }
            }
            () = idle => tracing::info!("the server {name} is idle, so it stops until its next call"),
            () = self.hung(&link) => {
                tracing::warn!("the server {name} has not answered since a call was cancelled, so it gets a new process");
            }
            () = self.follow_lists(&link) => {}
        }
        if let Some(backend) = backend.upgrade() {
            backend.retire(&link).await;
        }
    }

    /// Never returns.
    async fn follow_lists(self: &Arc<Self>, link: &Link) {
        loop {
            link.relay.list_changed().await;
            let outcome = match timeout(start_timeout(&self.settings), link.relay.manifest()).await
            {
                Ok(Ok(json)) => self.publish(json).await,
                Ok(Err(error)) => Err(error.cause.into()),
                Err(_) => Err(String::from("it did not answer").into()),
            };
            if let Err(error) = outcome {
                tracing::warn!("{} keeps its last list: {error}", self.definition.origin);
            }
            sleep(LIST_INTERVAL).await;
        }
    }

    /// A server with one thread that is stuck in a cancelled call would stall every later call. It
    /// is asked for its lists, since no revision of the protocol lacks that request.
    async fn hung(&self, link: &Link) {
        loop {
            link.call_cancelled.notified().await;
            let limit = self.settings.load_timeout;
            if !self.definition.is_remote() && timeout(limit, link.relay.manifest()).await.is_err()
            {
                return;
            }
            sleep(LIST_INTERVAL).await;
        }
    }
}

/// A call would reconnect too, but until then the server's changes would go unnoticed.
fn reconnect(backend: Weak<ServerBackend>) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let mut delay = FIRST_RECONNECT_DELAY;
        loop {
            sleep(delay).await;
            match backend.upgrade() {
                Some(backend) if backend.connection().await.is_err() => {}
                _ => return,
            }
            delay = next_backoff(Some(delay));
        }
    })
}
