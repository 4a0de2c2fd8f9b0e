//! Takes a snapshot to a worker that is confined and ready for calls.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use bx_core::SettingsSchema;
use bx_proxy::HostPattern;
use serde_json::{Map, Value, json};

use super::channel::{Replies, Requests};
use super::connection::{Answer, Connection};
use super::folders::WorkerFolders;
use super::keeper::Keeper;
use crate::confinement::declared_needs;
use crate::error::blocking;
use crate::frame::Kind;
use crate::python::Interpreter;
use crate::sandbox::{OwnProgram, Sandbox};
use crate::snapshot::Snapshot;
use crate::{Confinement, ErrorKind, Limits, PluginError, Settings, Source, table_header};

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
        let python = match self.source.file().filter(|it| it.is_python()) {
            Some(file) => Some(Interpreter::prepare(file, &self.snapshot, &self.settings).await?),
            None => None,
        };
        let limit = self.settings.load_timeout;
        let handshake = self.handshake(work_dir, python.as_ref(), None);
        let launched = tokio::time::timeout(limit, handshake).await;
        let launched =
            launched.map_err(|_| format!("it hung while loading: timed out after {limit:?}"))?;
        launched.map_err(|error| match python.is_some_and(|it| it.lacks_uv) {
            true => (error.kind).because(format!(
                "{error}; its dependencies were not installed, since `uv` is not in PATH"
            )),
            false => error,
        })
    }

    /// The needs that are known without running the plugin.
    fn known_needs(&self, python: Option<&Interpreter>) -> Result<Limits, String> {
        match (python, self.source.installed()) {
            (Some(python), _) => Ok(python.needs.clone()),
            (None, Some(installed)) => installed.needs(),
            (None, None) => Ok(Limits::default()),
        }
    }

    fn own_program(&self, python: Option<&Interpreter>) -> OwnProgram {
        let mut program = OwnProgram::default();
        if let Some((python, file)) = python.zip(self.source.file()) {
            program.command = Some(python.command.clone());
            program.environment = python.lock.clone();
            program.files.push(file.path.clone());
            program.include_version_at(&file.path);
        }
        program
    }

    /// `known_hosts` are those that the manifest declared at an earlier try.
    async fn handshake(
        self: &Arc<Self>,
        work_dir: &Path,
        python: Option<&Interpreter>,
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
        let interpreter = python.map(|it| &*it.command);
        let sandbox = Sandbox::new(&self.settings, name, self.own_program(python));
        let worker = Keeper::spawn(&sandbox, file, interpreter.map(Path::as_os_str), work_dir)
            .and_then(|(keeper, socket, pipe)| {
                Ok((keeper, Requests::new(socket)?, Replies::new(pipe)?))
            })
            .map_err(cannot_start)?;
        let mut connection = Connection::open(sandbox.clone(), self.context(work_dir), worker);
        let confine = |kind, policy: Vec<u8>| connection.request(kind, &policy, None).1;
        let restart = |needs: Limits| Box::pin(self.handshake(work_dir, python, needs.hosts));

        let known = self.known_needs(python)?;
        let mut policy = sandbox.policy_of_settings(known_hosts)?;
        if known != Limits::default() {
            if sandbox.must_restart_for(&known) {
                return restart(known).await;
            }
            sandbox.accept_report(&confine(Kind::Preconfine, policy).await?)?;
            policy = sandbox.policy_of_needs(known.clone(), false)?;
        }
        let confined = confine(Kind::Confine, policy);
        let described = connection.describe();
        sandbox.accept_report(&confined.await?)?;
        let manifest = self.accept_settings(parse(described.await)?)?;
        let needs = declared_needs(&manifest)?.unwrap_or_default();
        if let Some(file) = self.source.file() {
            file.check_needs(&needs)?;
        }
        // A Python file's needs are those of its `script` block, whatever its code answers.
        if python.is_none() && needs != known {
            if sandbox.must_restart_for(&needs) {
                return restart(needs).await;
            }
            let policy = sandbox.policy_of_needs(needs, true)?;
            sandbox.accept_report(&confine(Kind::Confine, policy).await?)?;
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

    /// Checks the user's settings by the schema in the plugin's `reply`, which names more faults
    /// than an error of the plugin's own would. Returns the manifest.
    fn accept_settings(&self, reply: Value) -> Result<Value, PluginError> {
        let name = self.source.name();
        let table = self.settings.plugin_settings.get(name);
        let missing = |cause: &dyn Display| {
            let header = table_header("plugins", name);
            ErrorKind::MissingSettings.because(format!("under {header} in bx-mcp.toml, {cause}"))
        };
        if let Some(schema) = SettingsSchema::of(&reply)?
            && let Err(faults) = schema.check(table.unwrap_or(&Map::new()))
        {
            return Err(match faults.are_all_absent || table.is_none() {
                true => missing(&faults),
                false => ErrorKind::Config.because(faults.to_string()),
            });
        }
        manifest_in(reply).map_err(|error| match (error.kind, table) {
            (ErrorKind::Config, None) => missing(&error),
            _ => error,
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
    manifest_in(parse(answer)?)
}

fn parse(answer: Answer) -> Result<Value, PluginError> {
    serde_json::from_slice(&answer?)
        .map_err(|error| format!("its manifest is not JSON: {error}").into())
}

/// A plugin may answer with an error in place of its manifest.
fn manifest_in(manifest: Value) -> Result<Value, PluginError> {
    let error = &manifest["error"];
    match error["message"].as_str() {
        Some(cause) if error["settings"] == true => Err(ErrorKind::Config.because(cause)),
        Some(cause) => Err(ErrorKind::Plugin.because(cause)),
        None => Ok(manifest),
    }
}
