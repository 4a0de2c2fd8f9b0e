//! Takes a file to a plugin that is ready to serve, and keeps its manifest fresh.

use std::fmt;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::confinement::Confinement;
use super::discover::{PluginFile, Stamp};
use super::launch::{Blame, Fault, Program, blocking};
use super::runner::Runner;
use super::snapshot::Snapshot;
use super::{bundled, python_source};
use crate::catalog::{Manifest, Plugin};
use crate::config::Config;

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

    pub fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::Bundled(_) => None,
            Self::File(file) => Some(file.stamp),
        }
    }

    /// `None` if the file changed meanwhile.
    fn snapshot(&self) -> Result<Option<Snapshot>, Fault> {
        let unreadable = |error| format!("it cannot be read: {error}");
        let snapshot = match self {
            Self::Bundled(set) => bundled::snapshot(set).map(Some),
            Self::File(file) if file.is_python() => {
                let cause = "it has no TOOL_DEFINITION, so it is no tool".into();
                let bundle = python_source::bundle(file)
                    .map_err(unreadable)?
                    .ok_or(Fault {
                        cause,
                        blame: Blame::Nobody,
                    })?;
                Snapshot::of_python(&file.name, &bundle)
                    .map(|snapshot| file.is_unchanged().then_some(snapshot))
            }
            Self::File(file) => {
                Snapshot::of_file(&file.path, file.stamp, bundled::library(&file.name))
            }
        };
        Ok(snapshot.map_err(unreadable)?)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bundled(set) => write!(formatter, "bundled {}", bundled::file_name(set)),
            Self::File(file) => file.path.display().fmt(formatter),
        }
    }
}

pub enum Outcome {
    Loaded(Plugin),
    /// The content is that of the version that is serving.
    AlreadyServing,
    /// The content is that of the version that was last refused, or the file is still being written.
    NothingNew,
    Refused(Fault, Option<Arc<Snapshot>>),
}

/// What a new snapshot is compared with.
#[derive(Default)]
pub struct Known {
    pub serving: Option<Arc<Snapshot>>,
    pub refused: Option<Arc<Snapshot>>,
}

impl Known {
    /// Continues with the snapshot if its content is new.
    fn compare(&self, source: &Source) -> Result<ControlFlow<Outcome, Arc<Snapshot>>, Fault> {
        let Some(snapshot) = source.snapshot()? else {
            return Ok(Break(Outcome::NothingNew));
        };
        let equals = |known: &Option<Arc<Snapshot>>| {
            known
                .as_ref()
                .is_some_and(|it| it.equals(&snapshot).unwrap_or(false))
        };
        Ok(if equals(&self.serving) {
            Break(Outcome::AlreadyServing)
        } else if equals(&self.refused) {
            Break(Outcome::NothingNew)
        } else {
            Continue(Arc::new(snapshot))
        })
    }
}

pub async fn load(source: Source, lineage: u64, known: Known, config: Arc<Config>) -> Outcome {
    let is_first = known.serving.is_none();
    let ready_made = || is_first.then(|| ready_made(&source, lineage, &config))?;
    if let Source::Bundled(_) = source
        && let Some(plugin) = ready_made()
    {
        return Outcome::Loaded(plugin);
    }
    let compared = source.clone();
    let (fault, snapshot) = match blocking(move || known.compare(&compared)).await {
        Ok(Break(outcome)) => return outcome,
        Ok(Continue(snapshot))
            if snapshot.is_embedded()
                && let Some(plugin) = ready_made() =>
        {
            return Outcome::Loaded(plugin);
        }
        Ok(Continue(snapshot)) => match start(&source, lineage, snapshot.clone(), config).await {
            Ok(plugin) => return Outcome::Loaded(plugin),
            Err(fault) => (fault, Some(snapshot)),
        },
        Err(fault) => (fault, None),
    };
    match source {
        Source::File(file) if !file.is_unchanged() => Outcome::NothingNew,
        _ => Outcome::Refused(fault, snapshot),
    }
}

/// A bundled plugin whose manifest is known from the build needs no worker until it is called, nor
/// does its copy in the release tarball. Anything that could make it describe itself otherwise, or
/// be refused, rules that out.
fn ready_made(source: &Source, lineage: u64, config: &Arc<Config>) -> Option<Plugin> {
    let set = source.name();
    let manifest = bundled::known_manifest(set).filter(|_| !config.settings.contains_key(set))?;
    let manifest = Manifest::parse(serde_json::from_str(manifest).ok()?).ok()?;
    let program = Program::new(
        set.into(),
        bundled::snapshot(set).ok()?.into(),
        config.clone(),
    );
    Some(Plugin {
        name: set.into(),
        set: source.set().map(String::from),
        origin: source.to_string(),
        confinement: Confinement::foreseen(config, set, &manifest.json)?,
        manifest: manifest.into(),
        lineage,
        runner: Arc::new(Runner::new(program, None)),
    })
}

async fn start(
    source: &Source,
    lineage: u64,
    snapshot: Arc<Snapshot>,
    config: Arc<Config>,
) -> Result<Plugin, Fault> {
    let program = Program::new(source.name().to_owned(), snapshot, config);
    let launched = program.launch().await?;
    Ok(Plugin {
        name: program.name.clone(),
        set: source.set().map(String::from),
        origin: source.to_string(),
        manifest: compile(launched.manifest).await?,
        confinement: launched.confinement,
        lineage,
        runner: Arc::new(Runner::new(program, Some(launched.link))),
    })
}

/// Returns once the plugin describes itself differently.
pub async fn next_description(plugin: Arc<Plugin>) -> Plugin {
    let interval = plugin.manifest.refresh_interval.unwrap_or(Duration::MAX);
    let mut last_cause = None;
    loop {
        let _ = tokio::time::timeout(interval, plugin.runner.refresh_wanted.notified()).await;
        let manifest = match plugin.runner.describe_again().await {
            Ok(json) if json == plugin.manifest.json => continue,
            Ok(json) => compile(json).await,
            Err(fault) => Err(fault),
        };
        match manifest {
            Ok(manifest) => {
                return Plugin {
                    manifest,
                    ..Plugin::clone(&plugin)
                };
            }
            Err(fault) if last_cause.as_ref() == Some(&fault.cause) => {}
            Err(fault) => tracing::warn!(
                "{} keeps its last manifest: {}",
                plugin.origin,
                last_cause.insert(fault.cause)
            ),
        }
    }
}

async fn compile(manifest: Value) -> Result<Arc<Manifest>, Fault> {
    blocking(move || Ok(Arc::new(Manifest::compile(manifest)?))).await
}
