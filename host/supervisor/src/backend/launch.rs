//! Takes a snapshot to a worker that is confined and ready for calls.

use std::path::Path;
use std::sync::Arc;

use bx_proxy::HostPattern;
use serde_json::{Value, json};

use super::channel::{Replies, Requests};
use super::connection::{Answer, Connection};
use super::folders::WorkerFolders;
use super::keeper::Keeper;
use crate::confinement::declared_needs;
use crate::error::blocking;
use crate::frame::Kind;
use crate::sandbox::{OwnProgram, Sandbox};
use crate::snapshot::Snapshot;
use crate::{Confinement, ErrorKind, PluginError, Settings, Source};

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
        let launched = tokio::time::timeout(limit, self.handshake(work_dir, None)).await;
        launched.map_err(|_| format!("it hung while loading: timed out after {limit:?}"))?
    }

    /// `known_hosts` are those that the manifest declared at an earlier try.
    async fn handshake(
        self: &Arc<Self>,
        work_dir: &Path,
        known_hosts: Option<Vec<HostPattern>>,
    ) -> Result<Launched, PluginError> {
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
        let own_program = OwnProgram {
            command: interpreter.map(Path::to_owned),
            files: Vec::from_iter(
                interpreter
                    .and(self.source.file())
                    .map(|it| it.path.clone()),
            ),
            ..OwnProgram::default()
        };
        let sandbox = Sandbox::new(&self.settings, name, own_program);
        let worker = Keeper::spawn(&sandbox, file, interpreter.map(Path::as_os_str), work_dir)
            .and_then(|(keeper, socket, pipe)| {
                Ok((keeper, Requests::new(socket)?, Replies::new(pipe)?))
            })
            .map_err(cannot_start)?;
        let mut connection = Connection::open(sandbox.clone(), self.context(work_dir), worker);
        let confine = |policy: Vec<u8>| connection.request(Kind::Confine, &policy, None).1;

        let confined = confine(sandbox.policy_of_settings(known_hosts)?);
        let described = connection.describe();
        sandbox.accept_report(&confined.await?)?;
        let manifest = read_manifest(described.await)?;
        if let Some(needs) = declared_needs(&manifest)? {
            if sandbox.must_restart_for(&needs) {
                return Box::pin(self.handshake(work_dir, needs.hosts)).await;
            }
            sandbox.accept_report(&confine(sandbox.policy_of_needs(needs)?).await?)?;
        }

        let (mut pinned, renewable_temp_dir) = sandbox.folders();
        // A Python tool may use relative paths, so it depends on its current folder.
        if interpreter.is_some() && !pinned.iter().any(|it| it == work_dir) {
            pinned.push(work_dir.to_owned());
        }
        connection.begin_serving(WorkerFolders::new(pinned, renewable_temp_dir));
        Ok(Launched {
            connection,
            manifest,
            confinement: sandbox.confinement(),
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
