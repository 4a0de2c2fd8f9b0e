//! Takes a file to a plugin that is ready to serve, and keeps its manifest up to date.

use std::io::{self, BufReader};
use std::path::{self, Path};
use std::sync::Arc;
use std::time::Duration;

use bx_core::{Manifest, Plugin, PluginId};
use bx_os::LIBRARY_EXTENSION;
use futures::FutureExt;
use serde_json::{Value, json};

use crate::backend::{Program, WorkerBackend};
use crate::discover::{self, PluginFile};
use crate::error::blocking;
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
    pub(crate) backend: Arc<WorkerBackend>,
}

pub enum Outcome {
    Loaded(LoadedPlugin),
    /// The content is that of the version that is serving.
    AlreadyServing,
    /// The content is that of the version that was last refused, or the file is still being written.
    NothingNew,
    Refused(PluginError, Option<Arc<Snapshot>>),
}

/// One attempt to load a plugin.
pub struct Load {
    pub source: Source,
    pub id: PluginId,
    pub settings: Arc<Settings>,
    /// The content that is serving, and the content that was last refused. Neither is loaded again.
    pub serving: Option<Arc<Snapshot>>,
    pub refused: Option<Arc<Snapshot>>,
}

impl Load {
    pub async fn run(self) -> Outcome {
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
        let backend = WorkerBackend::new(self.program(snapshot.into()), manifest, None);
        Some(self.loaded(backend, confinement))
    }

    /// Takes a snapshot, or gives the outcome if there is nothing new to load.
    fn new_snapshot(&self) -> Result<Arc<Snapshot>, Outcome> {
        let snapshot = self.source.snapshot(&self.settings);
        let snapshot = snapshot.map_err(|error| Outcome::Refused(error, None))?;
        let snapshot = snapshot.ok_or(Outcome::NothingNew)?;
        let equals = |known: &Option<Arc<Snapshot>>| {
            (known.as_ref()).is_some_and(|it| it.equals(&snapshot).unwrap_or(false))
        };
        if equals(&self.serving) {
            Err(Outcome::AlreadyServing)
        } else if equals(&self.refused) {
            Err(Outcome::NothingNew)
        } else {
            Ok(Arc::new(snapshot))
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
        if let (Some(entry), true, Ok(size)) = (cache, is_lazy, snapshot.size()) {
            let stored = json!([size, manifest.json]).to_string();
            blocking(move || {
                if !is_embedded && let Ok(code) = snapshot.reader() {
                    entry.store(CODE, code);
                }
                entry.store(MANIFEST, stored.as_bytes());
                Ok(())
            })
            .await?;
        }
        let backend = WorkerBackend::new(program, manifest, Some(launched.connection));
        Ok(self.loaded(backend, launched.confinement))
    }

    fn program(&self, snapshot: Arc<Snapshot>) -> Arc<Program> {
        Arc::new(Program {
            source: self.source.clone(),
            snapshot,
            settings: self.settings.clone(),
        })
    }

    fn loaded(&self, backend: Arc<WorkerBackend>, confinement: Confinement) -> LoadedPlugin {
        let plugin = Arc::new(Plugin {
            id: self.id.clone(),
            name: self.source.name().to_owned(),
            set: self.source.set().map(String::from),
            origin: self.source.to_string(),
            manifest: backend.listed.manifest.lock().clone(),
            backend: backend.clone(),
        });
        LoadedPlugin {
            plugin,
            confinement,
            backend,
        }
    }
}

impl LoadedPlugin {
    /// Starts the plugin if it has been listed without a worker, to learn whether it can start.
    pub async fn ensure_started(&self) -> Result<(), PluginError> {
        self.backend.main.connection().await.map(drop)
    }

    /// Returns once the plugin describes itself differently.
    pub(crate) async fn with_next_manifest(mut self) -> Self {
        let (program, listed) = (&self.backend.program, &self.backend.listed);
        let current = self.plugin.manifest.clone();
        let interval = current.refresh_interval.unwrap_or(Duration::MAX);
        let mut last_cause = None;
        let manifest = loop {
            let _ = tokio::time::timeout(interval, listed.outdated.notified()).await;
            let manifest = match self.backend.main.describe().await {
                Ok(json) if json == current.json => continue,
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
        Arc::make_mut(&mut self.plugin).manifest = manifest;
        self
    }
}

async fn compile(json: Value, settings: &Settings) -> Result<Arc<Manifest>, PluginError> {
    let check = settings.check_definition;
    blocking(move || Ok(Arc::new(Manifest::compile(json, check)?))).await
}

/// Loads one file as a server would, with no cache. A Python helper module gives no plugin.
pub async fn load_file(
    path: &Path,
    settings: &Settings,
) -> Result<(PluginFile, Option<LoadedPlugin>), PluginError> {
    let path = path::absolute(path).map_err(PluginError::unreadable)?;
    if path.metadata().map_err(PluginError::unreadable)?.is_dir() {
        let example = bx_os::library_file_name("NAME");
        let cause = format!("it is a folder; name the built file, such as target/debug/{example}");
        return Err(cause.into());
    }
    // This goes through discovery, so that a file which a server would pass over is reported too.
    let files = discover::plugin_files(path.parent().unwrap_or(&path), None);
    let file = files.into_iter().find(|file| file.path == path);
    let file = file.ok_or_else(|| {
        format!("a plugin is a regular file whose name ends in .{LIBRARY_EXTENSION} or .py, and does not begin with a dot")
    })?;
    let load = Load {
        source: Source::File(file.clone()),
        id: PluginId::default(),
        settings: Arc::new(Settings {
            cache_dir: None,
            ..settings.clone()
        }),
        serving: None,
        refused: None,
    };
    match load.run().await {
        Outcome::Loaded(loaded) => Ok((file, Some(loaded))),
        Outcome::Refused(error, _) if error.kind == ErrorKind::NotAPlugin => Ok((file, None)),
        Outcome::Refused(error, _) => Err(error),
        Outcome::AlreadyServing | Outcome::NothingNew => {
            Err(ErrorKind::System.because("it changed while it was read"))
        }
    }
}
