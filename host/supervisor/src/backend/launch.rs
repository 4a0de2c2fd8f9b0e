//! Takes a snapshot to a worker that is confined and ready for calls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_os::sandbox::{Policy, Unenforced};
use serde_json::{Value, json};

use super::connection::{Answer, Connection};
use super::folders::WorkerFolders;
use super::keeper::Keeper;
use crate::confinement::declared_needs;
use crate::discover::FileKind;
use crate::error::blocking;
use crate::frame::Kind;
use crate::snapshot::Snapshot;
use crate::{Confinement, ErrorKind, Limits, Place, PluginError, Settings};

/// One version of a plugin, from which any number of workers can start.
#[derive(Clone)]
pub struct Program {
    pub name: String,
    pub kind: FileKind,
    pub snapshot: Arc<Snapshot>,
    pub settings: Arc<Settings>,
}

pub struct Launched {
    pub connection: Connection,
    pub manifest: Value,
    pub confinement: Confinement,
}

impl Program {
    pub async fn launch(&self, work_dir: &Path) -> Result<Launched, PluginError> {
        let limit = self.settings.load_timeout;
        let launched = tokio::time::timeout(limit, self.handshake(work_dir)).await;
        launched.map_err(|_| format!("it hung while loading: timed out after {limit:?}"))?
    }

    async fn handshake(&self, work_dir: &Path) -> Result<Launched, PluginError> {
        if !work_dir.is_dir() {
            let cause = format!("the work dir {} is gone", work_dir.display());
            return Err(ErrorKind::System.because(cause));
        }
        let cannot_start =
            |error| ErrorKind::System.because(format!("its worker cannot start: {error}"));
        let file = match self.snapshot.existing_file(&self.name, &self.settings) {
            Some(file) => file,
            None => {
                let this = self.clone();
                let create = move || this.snapshot.create_file(&this.name, &this.settings);
                blocking(move || create().map_err(cannot_start)).await?
            }
        };
        let interpreter = (self.kind == FileKind::Python).then_some(&*self.settings.python);
        let (keeper, requests, replies) =
            Keeper::spawn(&self.name, file, interpreter, work_dir).map_err(cannot_start)?;
        let temp_dir = keeper.temp_dir.clone();
        let context = self.context(work_dir);
        let mut connection = Connection::open(&self.name, context, keeper, requests, replies);

        let mut confinement = Confinement::default();
        let limits = self.settings.limits_of(&self.name);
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
        let mut temp_dir = Some(temp_dir);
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
            "data_dir": settings.data_dir_of(&self.name).to_string_lossy(),
            "protected_paths": Vec::from_iter(protected.map(|path| path.to_string_lossy())),
            "settings": settings.plugin_settings.get(&self.name).cloned().unwrap_or_default(),
        });
        context.to_string()
    }

    fn writable(&self, limits: &Limits, work_dir: &Path) -> Option<Vec<PathBuf>> {
        let folder = |place: &Place| match place {
            Place::WorkDir => work_dir.to_owned(),
            Place::DataDir => self.settings.data_dir_of(&self.name),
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
