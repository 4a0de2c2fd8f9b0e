//! Takes a file to a plugin that is ready to serve, and keeps its manifest up to date.

use std::io::{self, BufReader};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, path};

use bx_core::{Manifest, Plugin, PluginId};
use bx_os::{FileStamp, LIBRARY_EXTENSION};
use serde_json::Value;

use crate::backend::{Program, WorkerBackend};
use crate::cache::CacheEntry;
use crate::discover::{self, FileKind, PluginFile};
use crate::error::blocking;
use crate::snapshot::Snapshot;
use crate::{BundledLibrary, Confinement, ErrorKind, PluginError, Settings, library, python};

/// The types of file in a plugin's cache entry. The first holds the size of the code, and the manifest.
const MANIFEST: &str = "json";
const CODE: &str = "code";
/// An empty file, which records that the plugin's file equals the embedded library.
const SAME_AS_EMBEDDED: &str = "same";

/// Where a plugin's code comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Bundled(&'static str),
    File(PluginFile),
}

impl Source {
    pub fn name(&self) -> &str {
        match self {
            Self::Bundled(set) => set,
            Self::File(file) => &file.name,
        }
    }

    pub fn set(&self) -> Option<&str> {
        match self {
            Self::Bundled(set) => Some(set),
            Self::File(file) => file.set.as_deref(),
        }
    }

    pub(crate) fn file(&self) -> Option<&PluginFile> {
        match self {
            Self::Bundled(_) => None,
            Self::File(file) => Some(file),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bundled(set) => write!(formatter, "bundled {}", bx_os::library_file_name(set)),
            Self::File(file) => file.path.display().fmt(formatter),
        }
    }
}

/// One version of a plugin, with what the supervisor knows of it and the core does not.
#[derive(Clone)]
pub struct LoadedPlugin {
    pub plugin: Arc<Plugin>,
    pub confinement: Confinement,
    pub(crate) backend: Arc<WorkerBackend>,
    cache: Option<CacheEntry>,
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
        let (cache, load) = (self.cache_entry(), Arc::new(self));
        if let Some(loaded) = load.without_worker(None, cache.as_ref()) {
            return Outcome::Loaded(loaded);
        }
        let reader = load.clone();
        let snapshot = blocking(move || reader.new_snapshot()).await;
        let (error, snapshot) = match snapshot {
            Ok(Ok(snapshot)) => match load.start(snapshot.clone(), cache).await {
                Ok(loaded) => return Outcome::Loaded(loaded),
                Err(error) => (error, Some(snapshot)),
            },
            Ok(Err(outcome)) => return outcome,
            Err(error) => (error, None),
        };
        match load.source.file() {
            Some(file) if !file.is_unchanged() => Outcome::NothingNew,
            _ => Outcome::Refused(error, snapshot),
        }
    }

    fn kind(&self) -> FileKind {
        self.source.file().map_or(FileKind::Library, |it| it.kind)
    }

    /// The embedded library of this plugin's name, and its manifest from the build.
    fn embedded(&self) -> Option<(&'static [u8], Option<&'static str>)> {
        match self.settings.bundled_library(self.source.name())? {
            &BundledLibrary::Embedded { bytes, manifest } => Some((bytes, manifest)),
            BundledLibrary::Built(_) => None,
        }
    }

    /// The library that a debug build made, if that is what is being loaded.
    fn built(&self) -> Option<&Path> {
        match (
            &self.source,
            self.settings.bundled_library(self.source.name())?,
        ) {
            (Source::Bundled(_), BundledLibrary::Built(path)) => Some(path),
            _ => None,
        }
    }

    /// The key covers all that the manifest of a lazy plugin may depend on.
    fn cache_entry(&self) -> Option<CacheEntry> {
        let (settings, name) = (&*self.settings, self.source.name());
        let file = self.source.file().map(|file| {
            let siblings = Vec::from_iter(file.siblings.iter().map(|it| it.stamp));
            (&file.path, file.stamp, siblings)
        });
        let code = (file, self.built().map(FileStamp::of_path), &settings.python);
        let config = (settings.plugin_settings.get(name), settings.limits_of(name));
        CacheEntry::new(settings, name, (code, config, settings.lazy))
    }

    /// Serves a plugin whose manifest is known from the build or the cache, and leaves its worker to
    /// the first call. A reload always starts a worker, so that a bad version never replaces a good one.
    fn without_worker(
        &self,
        snapshot: Option<&Snapshot>,
        cache: Option<&CacheEntry>,
    ) -> Option<LoadedPlugin> {
        let name = self.source.name();
        if self.serving.is_some() {
            return None;
        }
        let embedded = self.embedded().filter(|_| {
            matches!(self.source, Source::Bundled(_))
                || matches!(snapshot, Some(Snapshot::Embedded(_)))
                || cache.is_some_and(|it| it.open(SAME_AS_EMBEDDED, None).is_some())
        });
        let (snapshot, json) = match embedded {
            Some((bytes, Some(json))) if !self.settings.plugin_settings.contains_key(name) => {
                (Snapshot::Embedded(bytes), serde_json::from_str(json).ok()?)
            }
            _ => {
                let stored = BufReader::new(cache?.open(MANIFEST, None)?);
                let (size, json): (u64, Value) = serde_json::from_reader(stored).ok()?;
                match embedded {
                    Some((bytes, _)) => (Snapshot::Embedded(bytes), json),
                    None => (Snapshot::Cached(cache?.open(CODE, Some(size))?), json),
                }
            }
        };
        let confinement = Confinement::predict(&self.settings, name, &json)?;
        let manifest = Arc::new(Manifest::parse(json).ok()?);
        let backend = WorkerBackend::new(self.program(snapshot.into()), manifest, None);
        Some(self.loaded(backend, confinement, cache.cloned()))
    }

    /// Takes a snapshot, or gives the outcome if there is nothing new to load.
    fn new_snapshot(&self) -> Result<Result<Arc<Snapshot>, Outcome>, PluginError> {
        let Some(snapshot) = self.snapshot()? else {
            return Ok(Err(Outcome::NothingNew));
        };
        let equals = |known: &Option<Arc<Snapshot>>| {
            (known.as_ref()).is_some_and(|it| it.equals(&snapshot).unwrap_or(false))
        };
        Ok(if equals(&self.serving) {
            Err(Outcome::AlreadyServing)
        } else if equals(&self.refused) {
            Err(Outcome::NothingNew)
        } else {
            Ok(Arc::new(snapshot))
        })
    }

    /// Returns `None` if the file changed meanwhile.
    fn snapshot(&self) -> Result<Option<Snapshot>, PluginError> {
        let embedded = self.embedded().map(|(bytes, _)| bytes);
        let snapshot = match (self.source.file(), self.built()) {
            (Some(file), _) if file.kind == FileKind::Python => return python::snapshot(file),
            (Some(file), _) => library::snapshot(&file.path, file.stamp, embedded),
            (None, Some(path)) => {
                let stamp = FileStamp::of_path(path).ok_or_else(|| {
                    let path = path.display();
                    format!(
                        "a debug build loads it from {path}, which is not built; run `cargo build`"
                    )
                })?;
                library::snapshot(path, stamp, None)
            }
            (None, None) => Ok(embedded.map(Snapshot::Embedded)),
        };
        Ok(snapshot.map_err(|error| format!("it cannot be read: {error}"))?)
    }

    async fn start(
        &self,
        snapshot: Arc<Snapshot>,
        cache: Option<CacheEntry>,
    ) -> Result<LoadedPlugin, PluginError> {
        let is_embedded = matches!(*snapshot, Snapshot::Embedded(_));
        if is_embedded && self.source.file().is_some() {
            // The release tarball has such files. The next start need not compare them again.
            (cache.iter()).for_each(|entry| entry.store(SAME_AS_EMBEDDED, io::empty()));
            if let Some(loaded) = self.without_worker(Some(&snapshot), cache.as_ref()) {
                return Ok(loaded);
            }
        }
        let program = self.program(snapshot.clone());
        let launched = program.launch(&self.settings.work_dir).await?;
        let manifest = compile(launched.manifest, &self.settings).await?;
        let is_lazy = manifest.lazy || self.settings.lazy && manifest.refresh_interval.is_none();
        if let Some(entry) = cache.clone()
            && is_lazy
            && let Ok(stored) = snapshot
                .size()
                .map(|size| serde_json::json!([size, manifest.json]))
        {
            blocking(move || {
                if !is_embedded && let Ok(code) = snapshot.reader() {
                    entry.store(CODE, code);
                }
                entry.store(MANIFEST, stored.to_string().as_bytes());
                Ok(())
            })
            .await?;
        }
        let backend = WorkerBackend::new(program, manifest, Some(launched.connection));
        Ok(self.loaded(backend, launched.confinement, cache))
    }

    fn program(&self, snapshot: Arc<Snapshot>) -> Program {
        Program {
            name: self.source.name().to_owned(),
            kind: self.kind(),
            snapshot,
            settings: self.settings.clone(),
        }
    }

    fn loaded(
        &self,
        backend: WorkerBackend,
        confinement: Confinement,
        cache: Option<CacheEntry>,
    ) -> LoadedPlugin {
        let backend = Arc::new(backend);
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
            cache,
        }
    }
}

impl LoadedPlugin {
    /// Starts the plugin if it has been listed without a worker, to learn whether it can start.
    pub async fn ensure_started(&self) -> Result<(), PluginError> {
        self.backend.ensure_started().await
    }

    /// Returns once the plugin describes itself differently.
    pub(crate) async fn with_next_manifest(mut self) -> Self {
        let current = self.plugin.manifest.clone();
        let interval = current.refresh_interval.unwrap_or(Duration::MAX);
        let mut last_cause = None;
        let manifest = loop {
            let _ = tokio::time::timeout(interval, self.backend.listed.outdated.notified()).await;
            let manifest = match self.backend.describe().await {
                Ok(json) if json == current.json => continue,
                Ok(json) => compile(json, &self.backend.program.settings).await,
                Err(error) => Err(error),
            };
            match manifest {
                Ok(manifest) => break manifest,
                Err(error) if last_cause.as_ref() == Some(&error.cause) => {}
                Err(error) => {
                    let (origin, cause) = (&self.plugin.origin, last_cause.insert(error.cause));
                    tracing::warn!("{origin} keeps its last manifest: {cause}");
                }
            }
        };
        // The next start must not list the old one.
        self.cache.iter().for_each(|entry| entry.remove(MANIFEST));
        *self.backend.listed.manifest.lock() = manifest.clone();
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
    let unreadable = |error| format!("it cannot be read: {error}");
    let path = path::absolute(path).map_err(unreadable)?;
    if path.metadata().map_err(unreadable)?.is_dir() {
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
