//! One plugin through all its versions: which is serving, which is loading, and which was refused.

use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bx_core::PluginId;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::discover::PluginFile;
use crate::load::{Load, Outcome};
use crate::snapshot::Snapshot;
use crate::{ErrorKind, LoadedPlugin, PluginError, Settings, Source};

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
    },
}

pub struct Slot {
    settings: Arc<Settings>,
    id: PluginId,
    /// The bundled plugin, which serves when the file that replaces it is missing or bad.
    fallback: Option<Source>,
    /// What should be serving.
    pub source: Source,
    pub serving: Option<LoadedPlugin>,
    /// Why `source` is not serving.
    pub error: Option<PluginError>,
    refused: Option<Arc<Snapshot>>,
    retries: u32,
    missing_since: Option<Instant>,
    loading: Option<(Source, BoxFuture<'static, Outcome>)>,
    refreshing: Option<BoxFuture<'static, LoadedPlugin>>,
}

pub enum Change {
    Loaded,
    Refreshed,
    Refused,
    Nothing,
}

impl Slot {
    pub(crate) fn new(id: &SlotId, source: Source, settings: Arc<Settings>) -> Self {
        let mut slot = Self {
            settings,
            id: PluginId::default(),
            fallback: match id {
                SlotId::Bundled(set) => Some(Source::Bundled(set)),
                SlotId::File { .. } => None,
            },
            source: source.clone(),
            serving: None,
            error: None,
            refused: None,
            retries: 0,
            missing_since: None,
            loading: None,
            refreshing: None,
        };
        slot.load(source);
        slot
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.loading.is_some()
    }

    /// Takes in what a scan found, and returns whether the slot stays. A file that was `touched`
    /// is read again whatever its stamp says, since writes through `mmap` need not change that.
    pub(crate) fn observe(&mut self, file: Option<PluginFile>, touched: bool) -> bool {
        let is_missing = file.is_none() && matches!(self.source, Source::File(_));
        self.missing_since = is_missing.then(|| self.missing_since.unwrap_or_else(Instant::now));
        let is_recent = |since: Instant| since.elapsed() < REMOVAL_GRACE;
        if self.missing_since.is_some_and(is_recent) {
            return true;
        }
        let Some(source) = file.map(Source::File).or_else(|| self.fallback.clone()) else {
            return false;
        };
        if source != self.source || touched {
            // Saving or touching a refused file asks for another try: what it lacked may be installed now.
            if source.file().map(|it| it.stamp) != self.source.file().map(|it| it.stamp) {
                self.refused = None;
            }
            self.retries = 0;
            self.source = source.clone();
            self.load(source);
        } else if self.deserves_retry() {
            self.retries += 1;
            self.load(source);
        }
        true
    }

    fn deserves_retry(&self) -> bool {
        let kind = self.error.as_ref().map(|error| error.kind);
        kind == Some(ErrorKind::System) && !self.is_loading() && self.retries < MAX_RETRIES
    }

    /// Dropping a load under way ends its worker.
    fn load(&mut self, source: Source) {
        let load = Load {
            source: source.clone(),
            id: self.id.clone(),
            settings: self.settings.clone(),
            serving: (self.serving.as_ref()).map(|it| it.backend.program.snapshot.clone()),
            refused: self.refused.clone(),
        };
        self.loading = Some((source, load.run().boxed()));
    }

    pub(crate) fn poll_change(&mut self, context: &mut Context<'_>) -> Poll<Change> {
        if let Some((source, loading)) = &mut self.loading
            && let Poll::Ready(outcome) = loading.poll_unpin(context)
        {
            let is_fallback = *source != self.source;
            self.loading = None;
            return Poll::Ready(self.finish_load(outcome, is_fallback));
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
                self.serve(plugin);
                Change::Loaded
            }
            Outcome::Refused(error, snapshot) if !is_fallback => {
                self.refused = snapshot.filter(|_| error.kind != ErrorKind::System);
                self.error = Some(error);
                Change::Refused
            }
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

    fn serve(&mut self, loaded: LoadedPlugin) {
        self.refreshing = Some(loaded.clone().with_next_manifest().boxed());
        self.serving = Some(loaded);
    }

    pub(crate) fn log_error(&self) {
        let source = &self.source;
        match &self.error {
            Some(error) if self.serving.is_some() => {
                tracing::warn!("{source} is not served, so the last good version stays: {error}");
            }
            Some(error) if error.kind != ErrorKind::NotAPlugin => {
                tracing::warn!("{source} is not served: {error}");
            }
            _ => {}
        }
    }

    pub(crate) fn log_unenforced_limits(&self) {
        if let Some(LoadedPlugin { confinement, .. }) = &self.serving
            && confinement.unenforced.any()
        {
            let name = self.source.name();
            tracing::warn!(
                "this kernel's Landlock cannot confine the plugin {name}: {confinement}"
            );
        }
    }
}
