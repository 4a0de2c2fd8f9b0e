//! The plugins of each work dir that is in use, on any transport.
//!
//! What a plugin offers can depend on its work dir, so each work dir has a supervisor of its own.
//! Sessions in one work dir share it, and it ends with all its plugins a while after the last has left.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use bx_core::{Caller, Dispatcher, Registry, Sets};
use bx_serve::http;
use bx_supervisor::{Listings, START_PATIENCE, Supervisor};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::project_key::ProjectKey;
use crate::bundled;
use crate::commands::report_start;
use crate::config::Config;

const MAX_PROJECTS: usize = 4096;
/// The request that opens a caller's project may be a call of any plugin, so it waits for them all.
/// Each load has its own time limit, but may first wait for the loads of other projects.
const CALLERS_PATIENCE: Duration = Duration::from_secs(300);
/// How often a project is looked at within the time that it may go unused.
const IDLE_CHECKS: u32 = 4;

pub struct Projects {
    current: watch::Sender<Current>,
    calls: watch::Sender<bx_core::Settings>,
    open: Mutex<HashMap<ProjectKey, Arc<Project>>>,
    listings: OnceLock<Listings>,
    /// The server's work dir with its links resolved, as a key may name it.
    real_work_dir: OnceLock<Option<PathBuf>>,
    this: Weak<Self>,
}

/// The settings in force.
#[derive(Clone)]
pub struct Current {
    pub config: Arc<Config>,
    /// The choices of sets that are served: one for each port, or else just one.
    pub views: Vec<Sets>,
}

struct Project {
    running: OnceCell<Running>,
    last_used: Mutex<Instant>,
    /// The ids of the authenticated callers who have used it.
    callers: Mutex<HashSet<String>>,
}

struct Running {
    /// One for each view. Whoever holds one keeps the project open.
    dispatchers: Vec<Arc<Dispatcher>>,
    _supervisor: AbortOnDropHandle<()>,
}

impl Projects {
    pub fn new(config: &Config, views: Vec<Sets>) -> Result<Arc<Self>> {
        bundled::build_under_cargo_run(&views)?;
        Ok(Arc::new_cyclic(|this| Self {
            calls: watch::Sender::new(config.calls),
            current: watch::Sender::new(Current {
                config: Arc::new(config.clone()),
                views,
            }),
            open: Mutex::default(),
            listings: OnceLock::new(),
            real_work_dir: OnceLock::new(),
            this: this.clone(),
        }))
    }

    pub fn current(&self) -> Current {
        self.current.borrow().clone()
    }

    /// Fails if a plugin that the change touches refuses its settings.
    pub async fn try_settings(&self, new: &Current) -> Result<()> {
        let old = self.current();
        // A shared server's own work dir is not a project, so the trial is in one that is open.
        let keys = Vec::from_iter(self.open.lock().keys().cloned());
        let key = (keys.into_iter()).find(|it| !it.is_for_callers() && it.work_dir.is_dir());
        let key = key.unwrap_or_else(|| ProjectKey::local(old.config.supervisor.work_dir.clone()));
        let (before, after) = (key.settings(&old.config), key.settings(&new.config));
        let trial = bx_supervisor::try_settings((&before, &old.views), (&after, &new.views));
        trial.await.map_err(|cause| anyhow!(cause))
    }

    /// Gives new settings to every project, open or yet to come.
    pub fn reconfigure(&self, new: Current) {
        self.calls.send_replace(new.config.calls);
        self.current.send_replace(new);
    }

    /// The plugins of one view in a project, which stays open as long as the result is held.
    pub async fn open(
        &self,
        key: &ProjectKey,
        view: usize,
        caller: Option<&str>,
    ) -> Result<Arc<Dispatcher>> {
        let project = self.find_or_add(key, caller)?;
        let start = || Box::pin(self.start(key));
        let running = project.running.get_or_try_init(start).await?;
        let dispatcher = running.dispatchers.get(view).cloned();
        dispatcher.ok_or_else(|| anyhow!("there is no such port"))
    }

    fn find_or_add(&self, key: &ProjectKey, caller: Option<&str>) -> Result<Arc<Project>> {
        let mut open = self.open.lock();
        let project = match open.get(key) {
            Some(project) => project.clone(),
            None => {
                // These did not start, and nobody is trying any more.
                open.retain(|_, it| it.running.initialized() || Arc::strong_count(it) > 1);
                let has_room = open.len() < MAX_PROJECTS;
                ensure!(
                    has_room,
                    "the server is at its limit of {MAX_PROJECTS} open projects"
                );
                let project = Arc::new(Project {
                    running: OnceCell::new(),
                    last_used: Mutex::new(Instant::now()),
                    callers: Mutex::default(),
                });
                open.insert(key.clone(), project.clone());
                project
            }
        };
        *project.last_used.lock() = Instant::now();
        if let Some(caller) = caller.filter(|it| !project.callers.lock().contains(*it)) {
            project.callers.lock().insert(caller.to_owned());
        }
        Ok(project)
    }

    async fn start(&self, key: &ProjectKey) -> Result<Running> {
        let mut changes = self.current.subscribe();
        let Current { config, views } = changes.borrow_and_update().clone();
        let settings = key.settings(&config);
        let patience = match key.is_for_callers() {
            true => CALLERS_PATIENCE,
            false => START_PATIENCE,
        };
        let (is_there, shown) = (key.work_dir.is_dir(), key.work_dir.display());
        ensure!(is_there || !key.is_callers, "the work dir {shown} is gone");
        let supervisor = Supervisor::load(settings, views.iter().cloned(), patience).await;
        report_start(&supervisor)?;
        let dispatcher = |sets| {
            Arc::new(Dispatcher {
                settings: self.calls.subscribe(),
                catalog: supervisor.catalog(sets),
                registry: config.registry.clone(),
            })
        };
        let dispatchers = views.iter().map(dispatcher).collect();
        let watch = || Listings::watch(config.supervisor.plugin_dirs.clone());
        let listings = self.listings.get_or_init(watch).clone();
        let run = run(
            self.this.clone(),
            key.clone(),
            supervisor,
            listings,
            changes,
        );
        Ok(Running {
            dispatchers,
            _supervisor: AbortOnDropHandle::new(tokio::spawn(run)),
        })
    }

    fn close_if_unused(&self, key: &ProjectKey, limit: Duration) {
        let mut open = self.open.lock();
        let Some(project) = open.get(key) else {
            return;
        };
        let mut dispatchers = project
            .running
            .get()
            .into_iter()
            .flat_map(|it| &it.dispatchers);
        if Arc::strong_count(project) > 1 || dispatchers.any(|it| Arc::strong_count(it) > 1) {
            *project.last_used.lock() = Instant::now();
        } else if project.last_used.lock().elapsed() > limit {
            open.remove(key);
        }
    }

    fn key_of(&self, caller: &Caller) -> ProjectKey {
        let current = self.current.borrow();
        let servers = &current.config.supervisor.work_dir;
        let real = self
            .real_work_dir
            .get_or_init(|| servers.canonicalize().ok());
        let own = caller.work_dir.as_deref();
        ProjectKey {
            work_dir: own.unwrap_or(servers).to_owned(),
            is_callers: own.is_some_and(|it| it != servers && Some(it) != real.as_deref()),
            read_only: caller.read_only,
        }
    }
}

/// A project's task. Closing the project ends it.
async fn run(
    projects: Weak<Projects>,
    key: ProjectKey,
    mut supervisor: Supervisor,
    mut listings: Listings,
    mut changes: watch::Receiver<Current>,
) {
    loop {
        let limit = match (key.is_for_callers(), &changes.borrow().config) {
            (true, config) => config.supervisor.idle_timeout,
            (false, config) => config.sharing.idle_timeout,
        };
        let interval = limit / IDLE_CHECKS;
        tokio::select! {
            () = supervisor.follow(&mut listings) => {}
            Ok(()) = changes.changed() => {
                let Current { config, views } = changes.borrow_and_update().clone();
                supervisor.reconfigure(key.settings(&config), &views);
            }
            () = sleep(interval) => {
                // A caller's workers stop by themselves, unless one has a command running.
                let is_busy = key.is_for_callers() && supervisor.has_workers();
                if let (Some(projects), false) = (projects.upgrade(), is_busy) {
                    // The last session may have left just before this check.
                    projects.close_if_unused(&key, limit.saturating_add(interval));
                }
            }
        }
    }
}

impl Project {
    fn is_only_for(&self, caller: &str) -> bool {
        let callers = self.callers.lock();
        callers.len() == 1 && callers.contains(caller)
    }
}

impl http::Projects for Projects {
    fn open<'a>(
        &'a self,
        caller: &'a Caller,
        port: usize,
    ) -> BoxFuture<'a, Result<Arc<Dispatcher>, String>> {
        async move {
            let key = self.key_of(caller);
            let opened = Self::open(self, &key, port, caller.id()).await;
            opened.map_err(|error| format!("Your project cannot be opened: {error:#}"))
        }
        .boxed()
    }

    fn runs_anything_for(&self, caller: &str) -> bool {
        let is_own = |(key, project): (&ProjectKey, &Arc<Project>)| {
            key.is_for_callers() && project.is_only_for(caller)
        };
        bx_supervisor::has_workers_for(caller)
            || self.open.lock().iter().any(is_own)
            || (Registry::global().calls().iter()).any(|it| it.caller.id() == Some(caller))
    }

    fn dismiss(&self, caller: &str) {
        bx_supervisor::end_workers_for(caller);
        self.open.lock().retain(|key, project| {
            let is_own = key.is_for_callers() && project.is_only_for(caller);
            project.callers.lock().remove(caller);
            !is_own
        });
    }
}
