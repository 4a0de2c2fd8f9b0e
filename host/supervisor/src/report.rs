//! Keeps each plugin's activity, and describes its slot to the core.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use bx_core::report::{Activity, Load, Report};
use bx_core::{Event, LOG_LEVELS, Log, Registry};
use parking_lot::Mutex;

use crate::last_good::Marker;
use crate::sandbox::Sandbox;
use crate::slot::Change;
use crate::{ErrorKind, LoadedPlugin, Settings, Slot, Source};

/// By work dir and plugin name. All that a slot starts has those two, whichever version it runs.
static ACTIVITIES: Mutex<BTreeMap<(PathBuf, String), Weak<Activity>>> = Mutex::new(BTreeMap::new());

impl Settings {
    /// The activity of a plugin in this work dir. It lasts as long as someone holds it.
    pub(crate) fn activity_of(&self, plugin: &str) -> Arc<Activity> {
        let key = (self.work_dir.clone(), plugin.to_owned());
        let mut activities = ACTIVITIES.lock();
        activities
            .get(&key)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                activities.retain(|_, it| it.strong_count() > 0);
                let activity = Arc::default();
                activities.insert(key, Arc::downgrade(&activity));
                activity
            })
    }

    /// Counts and logs the end of a process that should have gone on serving.
    pub(crate) fn report_crash(&self, plugin: &str, cause: &str) {
        bx_core::metrics::count_crash(plugin);
        tracing::error!("the plugin {plugin} crashed: {cause}");
        Registry::global().emit(Event::Plugin {
            name: plugin,
            work_dir: &self.work_dir,
            change: "crashed",
            cause: Some(cause),
        });
        (self.activity_of(plugin)).log_crash(&format!("Crashed: {cause}"));
    }
}

impl Sandbox {
    /// Writes a plugin's log message to the host's log and to its own.
    pub(crate) fn record(&self, log: &Log) {
        log.record();
        let level = LOG_LEVELS
            .into_iter()
            .find(|it| it.eq_ignore_ascii_case(&log.level));
        (self.settings.activity_of(&self.plugin)).log(level.unwrap_or("info"), &log.message);
    }
}

/// What a slot holds so that others can learn how it is doing.
pub(crate) struct Reporter {
    activity: Arc<Activity>,
    last_good: Option<Marker>,
}

impl Reporter {
    pub fn new(settings: &Settings, source: &Source) -> Self {
        Self {
            activity: settings.activity_of(source.name()),
            last_good: None,
        }
    }
}

impl LoadedPlugin {
    pub fn version(&self) -> Option<String> {
        let version = self.plugin.manifest.version.as_deref()?;
        Some(self.redact(version).into_owned())
    }
}

impl Slot {
    /// A server that several work dirs share has one activity for all of them.
    fn activity(&self) -> &Arc<Activity> {
        let server = self.serving.as_ref().and_then(|it| it.runner.server());
        server.map_or(&self.reporter.activity, |it| it.activity())
    }

    /// Call this when a load has ended.
    pub(crate) fn report_load(&mut self, change: &Change) {
        match (change, &self.serving, &self.error) {
            (Change::Loaded, Some(loaded), _) => {
                let line = loaded.version().map(|it| format!("Loaded version {it}"));
                self.activity()
                    .log_load(line.as_deref().unwrap_or("Loaded"));
            }
            (Change::Refused | Change::Withdrawn, _, Some(error))
                if error.kind != ErrorKind::Disabled =>
            {
                self.activity().log_refusal(&format!("Not loaded: {error}"));
            }
            _ => {}
        }
        let kept = self.error.as_ref().and(self.serving.as_ref());
        // A bundled plugin that stands in for a bad file is not a version of that file.
        let bundled = self.settings.bundled_sets().map(Source::Bundled);
        let mut bundled = bundled.map(|source| source.to_string());
        let kept = kept.filter(|it| !bundled.any(|origin| origin == it.plugin.origin));
        let marker = (self.reporter.last_good.take()).filter(|_| matches!(change, Change::Nothing));
        self.reporter.last_good = (kept.zip(self.source.path()))
            .and_then(|(kept, file)| marker.or_else(|| Marker::new(&self.settings, file, kept)));
    }

    /// `None` for a helper module, which is not a plugin.
    pub(crate) fn report(&self) -> Option<Report> {
        let load = match (&self.serving, self.error.as_ref().map(|it| it.kind)) {
            (Some(loaded), _) => Load::Serving(loaded.plugin.clone()),
            (None, None) => Load::Pending,
            (None, Some(ErrorKind::NotAPlugin)) => return None,
            (None, Some(ErrorKind::Disabled)) => Load::Disabled,
            (None, Some(_)) => Load::Failed,
        };
        let serving = self.serving.as_ref();
        Some(Report {
            name: self.source.name().to_owned(),
            set: self.source.set().map(String::from),
            origin: serving.map_or_else(|| self.source.to_string(), |it| it.plugin.origin.clone()),
            load,
            version: serving.and_then(LoadedPlugin::version),
            limits: serving.map(|it| it.confinement.to_string()),
            refusal: self.error.as_ref().map(|it| it.cause.clone()),
            warnings: self.warnings().to_vec(),
            activity: self.activity().clone(),
        })
    }
}
