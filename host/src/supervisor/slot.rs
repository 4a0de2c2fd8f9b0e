//! One plugin's place, and the versions that pass through it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::bundled;
use super::discover::PluginFile;
use super::launch::{Blame, Fault};
use super::load::{self, Known, Outcome, Source};
use super::snapshot::Snapshot;
use crate::catalog::Plugin;
use crate::config::Config;

/// Builds and installers remove a file before they write the new one, and no call may fail between.
const REMOVAL_GRACE: Duration = Duration::from_millis(500);
/// For a load that the system broke off, as by a kill or a lack of descriptors.
const MAX_RETRIES: u32 = 3;

/// Sorts in the order in which plugins claim names at start.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SlotId {
    /// Also holds the file that replaces the bundled copy.
    Bundled(&'static str),
    File {
        plugin_dir: usize,
        path: PathBuf,
    },
}

impl SlotId {
    pub fn of_bundled_replacement(file: &PluginFile) -> Option<Self> {
        let is_replaced = |set: &&str| {
            file.set.as_deref() == Some(set) && file.path.ends_with(bundled::file_name(set))
        };
        bundled::sets().find(is_replaced).map(Self::Bundled)
    }
}

pub struct Slot {
    config: Arc<Config>,
    lineage: u64,
    fallback: Option<Source>,
    /// What should be serving.
    pub source: Source,
    pub serving: Option<Arc<Plugin>>,
    /// Why `source` is not serving.
    pub fault: Option<Fault>,
    refused: Option<Arc<Snapshot>>,
    retries: u32,
    missing_since: Option<Instant>,
    loading: Option<(Source, BoxFuture<'static, Outcome>)>,
    refreshing: Option<BoxFuture<'static, Plugin>>,
}

pub enum Change {
    Loaded,
    Refreshed,
    Refused,
    Nothing,
}

impl Slot {
    pub fn new(id: &SlotId, source: Source, config: Arc<Config>) -> Self {
        static LINEAGE: AtomicU64 = AtomicU64::new(0);
        let mut slot = Self {
            config,
            lineage: LINEAGE.fetch_add(1, Ordering::Relaxed),
            fallback: if let SlotId::Bundled(set) = id {
                Some(Source::Bundled(set))
            } else {
                None
            },
            source: source.clone(),
            serving: None,
            fault: None,
            refused: None,
            retries: 0,
            missing_since: None,
            loading: None,
            refreshing: None,
        };
        slot.load(source);
        slot
    }

    pub fn is_loading(&self) -> bool {
        self.loading.is_some()
    }

    /// Takes in what a scan found, and returns whether the slot stays. A file that was `touched`
    /// is read again whatever its stamp says, since writes through `mmap` need not change that.
    pub fn observe(&mut self, file: Option<PluginFile>, touched: bool) -> bool {
        let is_missing = file.is_none() && matches!(self.source, Source::File(_));
        self.missing_since = is_missing.then(|| self.missing_since.unwrap_or_else(Instant::now));
        if self
            .missing_since
            .is_some_and(|since| since.elapsed() < REMOVAL_GRACE)
        {
            return true;
        }
        let Some(source) = file.map(Source::File).or_else(|| self.fallback.clone()) else {
            return false;
        };
        if source != self.source || touched {
            // Saving or touching a refused file asks for another try: what it lacked may be installed now.
            if source.stamp() != self.source.stamp() {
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
        !self.is_loading()
            && self.retries < MAX_RETRIES
            && self
                .fault
                .as_ref()
                .is_some_and(|it| it.blame == Blame::System)
    }

    /// Dropping a load under way ends its worker.
    fn load(&mut self, source: Source) {
        let serving = self
            .serving
            .as_ref()
            .map(|plugin| plugin.runner.program.snapshot.clone());
        let known = Known {
            serving,
            refused: self.refused.clone(),
        };
        self.loading = Some((
            source.clone(),
            load::load(source, self.lineage, known, self.config.clone()).boxed(),
        ));
    }

    pub fn poll_change(&mut self, context: &mut Context<'_>) -> Poll<Change> {
        if let Some((source, loading)) = &mut self.loading
            && let Poll::Ready(outcome) = loading.poll_unpin(context)
        {
            let is_stand_in = *source != self.source;
            self.loading = None;
            return Poll::Ready(self.finish_load(outcome, is_stand_in));
        }
        let Some(refreshing) = &mut self.refreshing else {
            return Poll::Pending;
        };
        refreshing.poll_unpin(context).map(|plugin| {
            self.serve(plugin);
            Change::Refreshed
        })
    }

    /// A stand-in is the bundled copy, loaded because the file that replaces it is bad.
    fn finish_load(&mut self, outcome: Outcome, is_stand_in: bool) -> Change {
        if !is_stand_in && matches!(outcome, Outcome::Loaded(_) | Outcome::AlreadyServing) {
            (self.fault, self.refused) = (None, None);
        }
        let change = match outcome {
            Outcome::Loaded(plugin) => {
                self.serve(plugin);
                Change::Loaded
            }
            Outcome::Refused(fault, snapshot) if !is_stand_in => {
                self.refused = snapshot.filter(|_| fault.blame != Blame::System);
                self.fault = Some(fault);
                Change::Refused
            }
            _ => Change::Nothing,
        };
        if let Some(fallback) = self.fallback.clone()
            && self.serving.is_none()
            && !is_stand_in
            && fallback != self.source
        {
            self.load(fallback);
        }
        change
    }

    fn serve(&mut self, plugin: Plugin) {
        let plugin = Arc::new(plugin);
        self.refreshing = Some(load::next_description(plugin.clone()).boxed());
        self.serving = Some(plugin);
    }

    pub fn log_fault(&self) {
        let Some(fault) = &self.fault else { return };
        match &self.serving {
            Some(_) => tracing::warn!(
                "{} is not served, so the last good version stays: {}",
                self.source,
                fault.cause
            ),
            None if fault.blame == Blame::Nobody => {}
            None => tracing::warn!("{} is not served: {}", self.source, fault.cause),
        }
    }

    pub fn log_confinement_gaps(&self) {
        if let Some(plugin) = self
            .serving
            .as_ref()
            .filter(|plugin| plugin.confinement.gaps.any())
        {
            tracing::warn!(
                "this kernel's Landlock cannot confine the plugin {}: {}",
                plugin.name,
                plugin.confinement
            );
        }
    }
}
