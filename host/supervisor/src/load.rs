//! Takes a file to a plugin that is ready to serve, and keeps its manifest up to date.

use std::borrow::Cow;
use std::io::{self, BufReader};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bx_core::{Backend, Manifest, Plugin, PluginId};
use futures::FutureExt;
use serde_json::Value;

use crate::backend::{Program, WorkerBackend};
use crate::error::blocking;
use crate::installed::VersionHold;
use crate::secrets::Substitutions;
use crate::server::{self, ServerBackend, TypedSecrets, Watched};
use crate::snapshot::Snapshot;
use crate::{Confinement, ErrorKind, PluginError, Settings, Source};

/// The types of file in a plugin's cache entry. The first holds the size of the code, and the manifest.
const MANIFEST: &str = "json";
const CODE: &str = "code";
/// An empty file, which records that the plugin's file equals the embedded library.
const SAME_AS_EMBEDDED: &str = "same";

/// One version of a plugin, with what the supervisor knows of it and the core does not.
#[derive(Clone)]
pub struct LoadedPlugin {
    pub plugin: Arc<Plugin>,
    pub confinement: Confinement,
    pub(crate) runner: Runner,
    pub(crate) inputs: Arc<Inputs>,
}

/// A plugin's backend, by its kind.
#[derive(Clone)]
pub enum Runner {
    Worker(Arc<WorkerBackend>),
    Server(Arc<ServerBackend>),
}

impl Runner {
    fn program(&self) -> Option<&Program> {
        match self {
            Self::Worker(backend) => Some(&backend.program),
            Self::Server(_) => None,
        }
    }

    pub fn server(&self) -> Option<&ServerBackend> {
        match self {
            Self::Server(backend) => Some(backend),
            Self::Worker(_) => None,
        }
    }
}

/// What a load depended on besides the plugin's own file, even if it failed.
pub struct Inputs {
    pub substitutions: Substitutions,
    pub watched: OnceLock<Arc<Watched>>,
    /// Keeps an installed plugin's files, from which a later call may start a process.
    version: OnceLock<VersionHold>,
}

impl Inputs {
    pub fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            substitutions: Substitutions::new(&settings.data_dir),
            watched: OnceLock::new(),
            version: OnceLock::new(),
        })
    }

    pub fn are_outdated(&self) -> bool {
        self.substitutions.are_outdated() || self.watched.get().is_some_and(|it| it.is_outdated())
    }
}

pub enum Outcome {
    Loaded(LoadedPlugin),
    /// The content is that of the version that is serving.
    AlreadyServing,
    /// The content is that of the version that was last refused, or the file is still being written.
    NothingNew,
    Refused(PluginError, Option<Arc<Snapshot>>),
}

impl Outcome {
    /// The outcome of a [first](Load::first) load.
    pub fn into_result(self) -> Result<LoadedPlugin, PluginError> {
        match self {
            Self::Loaded(loaded) => Ok(loaded),
            Self::Refused(error, _) => Err(error),
            Self::AlreadyServing | Self::NothingNew => {
                Err(ErrorKind::System.because("it changed while it was read"))
            }
        }
    }
}

/// One attempt to load a plugin.
pub struct Load {
    pub source: Source,
    pub id: PluginId,
    pub settings: Arc<Settings>,
    pub inputs: Arc<Inputs>,
    /// The version that is serving, and the content that was last refused. Neither is loaded again.
    pub serving: Option<LoadedPlugin>,
    pub refused: Option<Arc<Snapshot>>,
}

impl Load {
    /// A load of a plugin that has no slot.
    pub fn first(source: Source, settings: Arc<Settings>) -> Self {
        Self {
            source,
            id: PluginId::default(),
            inputs: Inputs::new(&settings),
            settings,
            serving: None,
            refused: None,
        }
    }

    pub async fn run(mut self) -> Outcome {
        if let Some(hold) = self.source.path().and_then(VersionHold::of) {
            let _ = self.inputs.version.set(hold);
        }
        if let Some(declaration) = self.source.server() {
            let outcome = Box::pin(server::load(&self, declaration)).await;
            return outcome.unwrap_or_else(|error| Outcome::Refused(error, None));
        }
        match (self.inputs.substitutions).settings_for(self.source.name(), &self.settings) {
            Ok(expanded) => self.settings = expanded,
            Err(error) => return Outcome::Refused(error, None),
        }
        if let Some(loaded) = self.without_worker(matches!(self.source, Source::Bundled(_))) {
            return Outcome::Loaded(loaded);
        }
        let load = Arc::new(self);
        let reader = load.clone();
        let (error, snapshot) = match blocking(move || Ok(reader.new_snapshot())).await {
            Ok(Ok(snapshot)) => match load.start(snapshot.clone()).await {
                Ok(loaded) => return Outcome::Loaded(loaded),
                Err(error) => (error, Some(snapshot)),
            },
            Err(error) | Ok(Err(Outcome::Refused(error, _))) => (error, None),
            Ok(Err(outcome)) => return outcome,
        };
        match load.source.file() {
            Some(file) if !file.is_unchanged() => Outcome::NothingNew,
            _ => Outcome::Refused(error, snapshot),
        }
    }

    /// Serves a plugin whose manifest is known from the build or the cache, and leaves its worker to
    /// the first call. A reload always starts a worker, so that a bad version never replaces a good one.
    fn without_worker(&self, is_bundled: bool) -> Option<LoadedPlugin> {
        if self.serving.is_some() {
            return None;
        }
        let (settings, name) = (&*self.settings, self.source.name());
        let cache = self.source.cache_entry(settings);
        let cached = |extension, size| cache.as_ref()?.open(extension, size);
        let embedded = self.source.embedded(settings);
        let embedded = embedded.filter(|_| is_bundled || cached(SAME_AS_EMBEDDED, None).is_some());
        let (snapshot, json) = match embedded {
            Some((bytes, Some(json))) if !settings.plugin_settings.contains_key(name) => {
                (Snapshot::Embedded(bytes), serde_json::from_str(json).ok()?)
            }
            _ => {
                let stored = BufReader::new(cached(MANIFEST, None)?);
                let (size, json): (u64, Value) = serde_json::from_reader(stored).ok()?;
                match embedded {
                    Some((bytes, _)) => (Snapshot::Embedded(bytes), json),
                    None => (Snapshot::Cached(cached(CODE, Some(size))?), json),
                }
            }
        };
        let confinement = Confinement::predict(settings, name, &json)?;
        let manifest = Arc::new(Manifest::parse(json).ok()?);
        let backend = WorkerBackend::new(self.program(snapshot.into()), manifest.clone(), None);
        Some(self.loaded(Runner::Worker(backend), manifest, confinement))
    }

    /// Takes a snapshot, or gives the outcome if there is nothing new to load.
    fn new_snapshot(&self) -> Result<Arc<Snapshot>, Outcome> {
        let snapshot = self.source.snapshot(&self.settings);
        let snapshot = snapshot.map_err(|error| Outcome::Refused(error, None))?;
        let snapshot = snapshot.ok_or(Outcome::NothingNew)?;
        let equals = |known: &Arc<Snapshot>| known.equals(&snapshot).unwrap_or(false);
        let name = self.source.name();
        let is_serving = |program: &Program| {
            program.settings.plugin_settings.get(name) == self.settings.plugin_settings.get(name)
                && program.source.installed() == self.source.installed()
                && equals(&program.snapshot)
        };
        let serving = self.serving.as_ref().and_then(|it| it.runner.program());
        if serving.is_some_and(is_serving) {
            Err(Outcome::AlreadyServing)
        } else if self.refused.as_ref().is_some_and(equals) {
            Err(Outcome::NothingNew)
        } else {
            Ok(snapshot.shared())
        }
    }

    async fn start(&self, snapshot: Arc<Snapshot>) -> Result<LoadedPlugin, PluginError> {
        let cache = self.source.cache_entry(&self.settings);
        let is_embedded = matches!(*snapshot, Snapshot::Embedded(_));
        if is_embedded && self.source.file().is_some() {
            // The release tarball has such files. The next start need not compare them again.
            (cache.iter()).for_each(|entry| entry.store(SAME_AS_EMBEDDED, io::empty()));
            if let Some(loaded) = self.without_worker(true) {
                return Ok(loaded);
            }
        }
        let program = self.program(snapshot.clone());
        let launched = program.launch(&self.settings.work_dir).await?;
        let manifest = compile(launched.manifest, &self.settings).await?;
        let is_lazy = manifest.lazy || self.settings.lazy && manifest.refresh_interval.is_none();
        let is_cached = is_lazy && !TypedSecrets::NONE.are_quoted_in(&manifest.text);
        if let (Some(entry), true, Ok(size)) = (cache, is_cached, snapshot.size()) {
            let stored = format!("[{size},{}]", manifest.text);
            blocking(move || {
                if !is_embedded && let Ok(code) = snapshot.reader() {
                    entry.store(CODE, code);
                }
                entry.store(MANIFEST, stored.as_bytes());
                Ok(())
            })
            .await?;
        }
        let backend = WorkerBackend::new(program, manifest.clone(), Some(launched.connection));
        Ok(self.loaded(Runner::Worker(backend), manifest, launched.confinement))
    }

    fn program(&self, snapshot: Arc<Snapshot>) -> Arc<Program> {
        Arc::new(Program {
            source: self.source.clone(),
            snapshot,
            settings: self.settings.clone(),
        })
    }

    pub fn loaded(
        &self,
        runner: Runner,
        manifest: Arc<Manifest>,
        confinement: Confinement,
    ) -> LoadedPlugin {
        let backend: Arc<dyn Backend> = match &runner {
            Runner::Worker(backend) => backend.clone(),
            Runner::Server(backend) => backend.clone(),
        };
        let plugin = Arc::new(Plugin {
            id: self.id.clone(),
            name: self.source.name().to_owned(),
            set: self.source.set().map(String::from),
            origin: self.source.to_string(),
            manifest,
            backend,
        });
        LoadedPlugin {
            plugin,
            confinement,
            runner,
            inputs: self.inputs.clone(),
        }
    }
}

impl LoadedPlugin {
    /// Starts the plugin if it has been listed without a worker, to learn whether it can start.
    pub async fn ensure_started(&self) -> Result<(), PluginError> {
        match &self.runner {
            Runner::Worker(backend) => backend.main.connection().await.map(drop),
            Runner::Server(backend) => backend.start().await.map(drop),
        }
    }

    /// Hides the secrets in a name that this plugin lists. What is typed into another server's entry
    /// is left alone, since it can be in this name only by chance.
    pub fn redact<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let none = TypedSecrets::NONE;
        let own = self
            .runner
            .server()
            .map_or(&none, ServerBackend::typed_secrets);
        match own.are_quoted_in(name) {
            true => crate::secrets::redact(name),
            false => name.into(),
        }
    }

    /// A server that has been started may have listed something other than its cache did.
    pub(crate) fn latest_manifest(&self) -> Arc<Manifest> {
        let listed = self.runner.server().and_then(ServerBackend::manifest);
        listed.unwrap_or_else(|| self.plugin.manifest.clone())
    }

    /// Returns once the plugin describes itself differently.
    pub(crate) async fn with_next_manifest(mut self) -> Self {
        let current = self.plugin.manifest.clone();
        Arc::make_mut(&mut self.plugin).manifest = match &self.runner {
            Runner::Worker(backend) => next_manifest(backend, &current).await,
            Runner::Server(backend) => backend.next_manifest(&current).await,
        };
        self
    }
}

async fn next_manifest(backend: &WorkerBackend, current: &Manifest) -> Arc<Manifest> {
    let (program, listed) = (&backend.program, &backend.listed);
    let interval = current.refresh_interval.unwrap_or(Duration::MAX);
    let mut last_cause = None;
    let manifest = loop {
        let _ = tokio::time::timeout(interval, listed.outdated.notified()).await;
        let manifest = match backend.main.describe().await {
            Ok(json) if current.is_same_as(&json) => continue,
            Ok(json) => compile(json, &program.settings).await,
            Err(error) => Err(error),
        };
        let error = match manifest {
            Ok(manifest) => break manifest,
            Err(error) => error,
        };
        // Describing may have started a worker, which signals again. If the plugin then crashed,
        // acting on that signal would restart it without end.
        listed.outdated.notified().now_or_never();
        if last_cause.as_ref() != Some(&error.cause) {
            tracing::warn!("{} keeps its last manifest: {error}", program.source);
            last_cause = Some(error.cause);
        }
    };
    // The next start must not list the old one.
    if let Some(entry) = program.source.cache_entry(&program.settings) {
        entry.remove(MANIFEST);
    }
    *listed.manifest.lock() = manifest.clone();
    manifest
}

async fn compile(json: Value, settings: &Settings) -> Result<Arc<Manifest>, PluginError> {
    let check = settings.check_definition;
    blocking(move || Ok(Arc::new(Manifest::compile(json, check)?))).await
}
