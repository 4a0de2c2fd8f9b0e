//! Takes a snapshot to a worker that is confined and ready for calls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_os::sandbox::{Policy, Unenforced};
use serde_json::{Value, json};

use super::connection::{Answer, Connection};
use super::folders::WorkerFolders;
use super::keeper::Keeper;
use crate::confinement::declared_needs;
use crate::error::blocking;
use crate::frame::Kind;
use crate::snapshot::Snapshot;
use crate::{Confinement, ErrorKind, Limits, Place, PluginError, Settings, Source};

/// One version of a plugin, from which any number of workers can start.
pub struct Program {
    pub source: Source,
    pub snapshot: Arc<Snapshot>,
    pub settings: Arc<Settings>,
}

pub struct Launched {
    pub connection: Connection,
    pub manifest: Value,
    pub confinement: Confinement,
}

impl Program {
    pub async fn launch(self: &Arc<Self>, work_dir: &Path) -> Result<Launched, PluginError> {
        let limit = self.settings.load_timeout;
        let launched = tokio::time::timeout(limit, self.handshake(work_dir)).await;
        launched.map_err(|_| format!("it hung while loading: timed out after {limit:?}"))?
    }

    async fn handshake(self: &Arc<Self>, work_dir: &Path) -> Result<Launched, PluginError> {
        if !work_dir.is_dir() {
            let cause = format!("the work dir {} is gone", work_dir.display());
            return Err(ErrorKind::System.because(cause));
        }
        let name = self.source.name();
        let cannot_start =
            |error| ErrorKind::System.because(format!("its worker cannot start: {error}"));
        let file = match self.snapshot.existing_file(name, &self.settings) {
            Some(file) => file,
            None => {
                let (this, name) = (self.clone(), name.to_owned());
                let create = move || this.snapshot.create_file(&name, &this.settings);
                blocking(move || create().map_err(cannot_start)).await?
            }
        };
        let interpreter = self.source.is_python().then_some(&*self.settings.python);
        let worker = Keeper::spawn(name, file, interpreter, work_dir).map_err(cannot_start)?;
        let mut temp_dir = Some(worker.0.temp_dir.clone());
        let mut connection = Connection::open(name, self.context(work_dir), worker);

        let mut confinement = Confinement::default();
        let limits = self.settings.limits_of(name);
        let confined = self.confine(&connection, &limits, work_dir)?;
        let described = connection.describe();
        confinement.add(&limits, self.unenforced(confined.await)?);
        let manifest = read_manifest(described.await)?;
        if let Some(needs) = declared_needs(&manifest)? {
            let confined = self.confine(&connection, &needs, work_dir)?;
            confinement.add(&needs, self.unenforced(confined.await)?);
        }

        // A Python tool may use relative paths, so it depends on its current folder.
        let mut pinned = Vec::from_iter(interpreter.map(|_| work_dir.to_owned()));
        if let Some(writable) = self.writable(&confinement.limits, work_dir) {
            pinned.extend(writable.into_iter().chain(temp_dir.take()));
        }
        connection.begin_serving(WorkerFolders::new(pinned, temp_dir));
        Ok(Launched {
            connection,
            manifest,
            confinement,
        })
    }

    fn context(&self, work_dir: &Path) -> String {
        let settings = &self.settings;
        let protected = settings.protected_paths.iter();
        let context = json!({
            "work_dir": work_dir.to_string_lossy(),
            "data_dir": settings.data_dir_of(self.source.name()).to_string_lossy(),
            "protected_paths": Vec::from_iter(protected.map(|path| path.to_string_lossy())),
            "settings": settings.plugin_settings.get(self.source.name()).cloned().unwrap_or_default(),
        });
        context.to_string()
    }

    fn writable(&self, limits: &Limits, work_dir: &Path) -> Option<Vec<PathBuf>> {
        let folder = |place: &Place| match place {
            Place::WorkDir => work_dir.to_owned(),
            Place::DataDir => self.settings.data_dir_of(self.source.name()),
        };
        Some(limits.writes.as_ref()?.iter().map(folder).collect())
    }

    fn confine(
        &self,
        connection: &Connection,
        limits: &Limits,
        work_dir: &Path,
    ) -> Result<impl Future<Output = Answer> + use<>, PluginError> {
        let policy = serde_json::to_vec(&Policy {
            writable: self.writable(limits, work_dir),
            deny_tcp: limits.network == Some(false),
            required: self.settings.require_confinement,
        });
        let policy = policy.map_err(|error| format!("it cannot be confined: {error}"))?;
        Ok(connection.request(Kind::Confine, &policy, None).1)
    }

    fn unenforced(&self, answer: Answer) -> Result<Unenforced, PluginError> {
        let unenforced: Unenforced = serde_json::from_slice(&answer?)
            .map_err(|error| format!("it was not confined: {error}"))?;
        if unenforced.any() && self.settings.require_confinement {
            return Err(ErrorKind::Config.because(
                "this kernel's Landlock cannot enforce its limits, and `require_confinement` is set",
            ));
        }
        Ok(unenforced)
    }
}

pub fn read_manifest(answer: Answer) -> Result<Value, PluginError> {
    let manifest: Value = serde_json::from_slice(&answer?)
        .map_err(|error| format!("its manifest is not JSON: {error}"))?;
    let error = &manifest["error"];
    match error["message"].as_str() {
        Some(cause) if error["settings"] == true => Err(ErrorKind::Config.because(cause)),
        Some(cause) => Err(ErrorKind::Plugin.because(cause)),
        None => Ok(manifest),
    }
}
