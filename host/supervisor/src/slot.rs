//! One plugin through all its versions: which is serving, which is loading, and which was refused.

mod projects;

use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bx_core::{AbsentServer, OfferedNames, PluginId};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::backend::WorkerBackend;
use crate::backend::launcher::next_backoff;
use crate::load::{Inputs, Load, Outcome, Runner};
use crate::report::Reporter;
use crate::server::NameRecord;
use crate::snapshot::Snapshot;
use crate::{ErrorKind, LoadedPlugin, PluginError, Settings, Source};

/// How long a server waits for slow plugins before it begins without them.
pub const START_PATIENCE: Duration = Duration::from_secs(3);
/// Builds and installers remove a file before they write the new one, and no call may fail between.
const REMOVAL_GRACE: Duration = Duration::from_millis(500);
/// How often a load is tried again after the system broke it off.
const MAX_RETRIES: u32 = 3;

/// Ids sort in the order in which plugins claim tool names at start.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SlotId {
    /// A file that replaces a bundled plugin takes over its slot.
    Bundled(&'static str),
    File {
        plugin_dir: usize,
        path: PathBuf,
        /// A `NAME.mcp.json` has a slot for each server that it names.
        server: Option<String>,
    },
}

pub struct Slot {
    pub(crate) settings: Arc<Settings>,
    pub(crate) reporter: Reporter,
    id: PluginId,
    /// The bundled plugin, which serves when the file that replaces it is missing or bad.
    fallback: Option<Source>,
    /// What should be serving.
    pub source: Source,
    pub serving: Option<LoadedPlugin>,
    /// The settings under which that version was loaded.
    served_under: Arc<Settings>,
    /// How many versions have been served.
    pub(crate) versions: u64,
    /// Whether the version before had a worker for calls to go to.
    was_in_use: bool,
    /// Why `source` is not serving.
    pub error: Option<PluginError>,
    refused: Option<Arc<Snapshot>>,
    /// Those of the latest load, even if it was refused.
    inputs: Arc<Inputs>,
    retries: u32,
    /// When a remote server was last found unreachable, and how long to leave it alone.
    backoff: Option<(Instant, Duration)>,
    missing_since: Option<Instant>,
    loading: Option<(Source, BoxFuture<'static, Outcome>)>,
    refreshing: Option<BoxFuture<'static, LoadedPlugin>>,
    created: Instant,
    has_finished_a_load: bool,
    /// What a server offered when it was last served, here or in an earlier process.
    last_offered: Option<Arc<OfferedNames>>,
}

pub enum Change {
    Loaded,
    Refreshed,
    Refused,
    /// The load was refused, and the version that was serving may not stay.
    Withdrawn,
    Nothing,
}

impl Slot {
    pub(crate) fn new(id: &SlotId, source: Source, settings: Arc<Settings>) -> Self {
        let record = (source.server()).map(|it| NameRecord::new(&settings, &it.to_string()));
        let mut slot = Self {
            created: Instant::now(),
            has_finished_a_load: false,
            last_offered: record.and_then(|it| it.read()).map(Arc::new),
            inputs: Inputs::new(&settings),
            reporter: Reporter::new(&settings, &source),
            served_under: settings.clone(),
            settings,
            id: PluginId::default(),
            fallback: match id {
                SlotId::Bundled(set) => Some(Source::Bundled(set)),
                SlotId::File { .. } => None,
            },
            source: source.clone(),
            serving: None,
            versions: 0,
            was_in_use: false,
            error: None,
            refused: None,
            retries: 0,
            backoff: None,
            missing_since: None,
            loading: None,
            refreshing: None,
        };
        slot.load(source);
        slot
    }

    /// What is odd in the plugin's file, but does not keep it from being served.
    pub fn warnings(&self) -> &[String] {
        self.source.warnings()
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.loading.is_some()
    }

    /// It is `None` for another server, and while no version is serving.
    pub(crate) fn workers(&self) -> Option<&WorkerBackend> {
        match &self.serving.as_ref()?.runner {
            Runner::Worker(backend) => Some(backend),
            Runner::Server(_) => None,
        }
    }

    /// A reload starts a worker to check the new version. An idle project has no further use for it.
    pub(crate) fn stop_unneeded_worker(&self) {
        if let Some(workers) = self.workers().filter(|_| !self.was_in_use) {
            workers.stop_idle(Duration::ZERO);
        }
    }

    /// Loads the plugin again if the new settings touch it.
    pub(crate) fn reconfigure(&mut self, settings: Arc<Settings>) {
        let old = std::mem::replace(&mut self.settings, settings);
        if !self.settings.runs_alike(&old, &self.source) {
            (self.refused, self.retries, self.backoff) = (None, 0, None);
            self.load(self.source.clone());
        }
    }

    fn serves_old_settings(&self) -> bool {
        self.serving.is_some() && !self.settings.runs_alike(&self.served_under, &self.source)
    }

    /// Whether this is a server whose names were unknown when it was found.
    pub(crate) fn is_new_server(&self) -> bool {
        self.source.server().is_some() && self.last_offered.is_none()
    }

    /// Whether this is a new server that may be about to list its names.
    pub(crate) fn is_about_to_list(&self) -> bool {
        self.is_new_server() && !self.has_finished_a_load && self.created.elapsed() < START_PATIENCE
    }

    /// Describes a server to a catalog that does not have it. It is `None` for any other plugin.
    pub(crate) fn as_absent(&self, position: usize) -> Option<AbsentServer> {
        let server = self.source.server()?;
        let is_coming = !self.has_finished_a_load || self.serving.is_some();
        let deadline = self.created.checked_add(self.settings.load_timeout);
        Some(AbsentServer {
            name: server.name.clone(),
            origin: server.to_string(),
            position,
            last_offered: self.last_offered.clone().unwrap_or_default(),
            awaited_until: deadline.filter(|_| is_coming).map(Into::into),
        })
    }

    /// Whether a scan that finds the same files as the last would leave this slot as it is.
    pub(crate) fn is_settled(&self) -> bool {
        self.missing_since.is_none() && self.error.is_none() && !self.inputs.are_outdated()
    }

    /// Takes in what a scan found, and returns whether the slot stays. A file that was `touched`
    /// is read again whatever its stamp says, since writes through `mmap` need not change that.
    pub(crate) fn observe(&mut self, found: Option<Source>, touched: bool) -> bool {
        let is_missing = found.is_none() && !matches!(self.source, Source::Bundled(_));
        self.missing_since = is_missing.then(|| self.missing_since.unwrap_or_else(Instant::now));
        let is_recent = |since: Instant| since.elapsed() < REMOVAL_GRACE;
        if self.missing_since.is_some_and(is_recent) {
            return true;
        }
        let Some(source) = found.or_else(|| self.fallback.clone()) else {
            return false;
        };
        let are_inputs_outdated = self.inputs.are_outdated() || self.serves_revoked_secret();
        let has_changed = (source != self.source || touched) && !self.is_undisturbed_by(&source);
        if has_changed || are_inputs_outdated {
            // Saving or touching a refused file asks for another try: what it lacked may be installed now.
            let stamp = |source: &Source| source.file().map(|it| it.stamp);
            if stamp(&source) != stamp(&self.source) || are_inputs_outdated {
                self.refused = None;
            }
            (self.retries, self.backoff) = (0, None);
            self.source = source.clone();
            self.load(source);
        } else if self.deserves_retry() {
            self.retries = self.retries.saturating_add(1);
            self.load(source);
        } else {
            self.source = source;
        }
        true
    }

    /// An edit to one server of a file must not restart the others, even while they are starting.
    fn is_undisturbed_by(&self, source: &Source) -> bool {
        let both = source.server().zip(self.source.server());
        let asks_for_retry = self.error.is_some() && *source != self.source;
        both.is_some_and(|(new, old)| new.entry == old.entry) && !asks_for_retry
    }

    /// The last good version of a broken file may hold a secret that the latest load never named.
    fn serves_revoked_secret(&self) -> bool {
        let is_revoked = |it: &LoadedPlugin| it.inputs.substitutions.is_revoked();
        self.error.is_some() && !self.is_loading() && self.serving.as_ref().is_some_and(is_revoked)
    }

    fn deserves_retry(&self) -> bool {
        let is_due = match self.error.as_ref().map(|error| error.kind) {
            Some(ErrorKind::System) => self.retries < MAX_RETRIES,
            Some(ErrorKind::Unreachable) => {
                (self.backoff).is_some_and(|(since, wait)| since.elapsed() >= wait)
            }
            _ => false,
        };
        is_due && !self.is_loading()
    }

    /// Dropping a load under way ends its worker.
    fn load(&mut self, source: Source) {
        self.inputs = Inputs::new(&self.settings);
        let load = Load {
            source: source.clone(),
            id: self.id.clone(),
            settings: self.settings.clone(),
            inputs: self.inputs.clone(),
            // Under other settings, the same code is a new version.
            serving: (self.serving.clone()).filter(|_| !self.serves_old_settings()),
            refused: self.refused.clone(),
        };
        let running = match self.settings.stops_when_idle && source.server().is_none() {
            true => projects::load_throttled(load).boxed(),
            false => load.run().boxed(),
        };
        self.loading = Some((source, running));
    }

    pub(crate) fn poll_change(&mut self, context: &mut Context<'_>) -> Poll<Change> {
        if let Some((source, loading)) = &mut self.loading
            && let Poll::Ready(outcome) = loading.poll_unpin(context)
        {
            let is_fallback = matches!(source, Source::Bundled(_)) && *source != self.source;
            (self.loading, self.has_finished_a_load) = (None, true);
            let change = self.finish_load(outcome, is_fallback);
            self.report_load(&change);
            return Poll::Ready(change);
        }
        let Some(refreshing) = &mut self.refreshing else {
            return Poll::Pending;
        };
        refreshing.poll_unpin(context).map(|plugin| {
            self.serve(plugin);
            Change::Refreshed
        })
    }

    fn finish_load(&mut self, outcome: Outcome, is_fallback: bool) -> Change {
        if !is_fallback && matches!(outcome, Outcome::Loaded(_) | Outcome::AlreadyServing) {
            (self.error, self.refused) = (None, None);
        }
        let change = match outcome {
            Outcome::Loaded(plugin) => {
                self.was_in_use = self.workers().is_some_and(|it| it.main.is_running());
                self.served_under = self.settings.clone();
                self.versions += 1;
                self.serve(plugin);
                Change::Loaded
            }
            Outcome::Refused(error, snapshot) if !is_fallback => self.refuse(error, snapshot),
            _ => Change::Nothing,
        };
        if let Some(fallback) = self.fallback.clone()
            && self.serving.is_none()
            && !is_fallback
            && fallback != self.source
        {
            self.load(fallback);
        }
        change
    }

    fn refuse(&mut self, error: PluginError, snapshot: Option<Arc<Snapshot>>) -> Change {
        self.refused = snapshot.filter(|_| error.kind != ErrorKind::System);
        let is_repeat = self.backoff.is_some() && self.error.as_ref() == Some(&error);
        let wait = next_backoff(self.backoff.map(|(_, wait)| wait));
        self.backoff = (error.kind == ErrorKind::Unreachable).then(|| (Instant::now(), wait));
        // The last good version may not keep limits or settings that the user has taken back.
        let is_overruled = self.serves_old_settings()
            && (error.kind == ErrorKind::MissingSettings
                || !(self.settings).confines_alike(&self.served_under, self.source.name()));
        let must_go = |serving: &mut LoadedPlugin| {
            matches!(error.kind, ErrorKind::Disabled | ErrorKind::MisplacedLimits)
                || is_overruled
                || serving.inputs.substitutions.is_revoked()
        };
        let withdrawn = self.serving.take_if(must_go);
        self.error = Some(error);
        if let Some(LoadedPlugin { plugin, .. }) = withdrawn {
            self.last_offered = Some(OfferedNames::of(&plugin.manifest).into());
            self.refreshing = None;
            Change::Withdrawn
        } else if is_repeat {
            Change::Nothing
        } else {
            Change::Refused
        }
    }

    fn serve(&mut self, mut loaded: LoadedPlugin) {
        if self.settings.stops_when_idle {
            projects::share_manifest(&mut loaded);
        }
        self.refreshing = Some(loaded.clone().with_next_manifest().boxed());
        self.serving = Some(loaded);
    }
}
