//! Chooses the interpreter for a Python file: its own, one with its dependencies, or the user's.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::ScriptMetadata;
use super::environment::Request;
use crate::discover::PluginFile;
use crate::error::blocking;
use crate::limits::users_home;
use crate::sandbox::OwnProgram;
use crate::snapshot::Snapshot;
use crate::{Limits, PluginError, Settings};

/// The value of the setting `python` when the user has not set it.
const DEFAULT_PYTHON: &str = "python3";
/// What `worker.py` needs.
const OLDEST_PYTHON: &str = ">=3.10";

pub struct Interpreter {
    pub command: PathBuf,
    /// The needs that the file declares.
    pub needs: Limits,
    /// Keeps its virtual environment from being deleted.
    pub lock: Option<Arc<File>>,
    /// Whether it has dependencies, and runs without them since uv is missing.
    pub lacks_uv: bool,
}

impl Interpreter {
    /// Installs the file's dependencies if that has not been done.
    pub async fn prepare(
        file: &PluginFile,
        snapshot: &Snapshot,
        settings: &Arc<Settings>,
    ) -> Result<Self, PluginError> {
        let script = metadata_in(snapshot)?;
        let mut interpreter = Self {
            command: settings.python.clone(),
            needs: Limits::from_needs(&script.own().needs)?,
            lock: None,
            lacks_uv: false,
        };
        file.check_needs(&interpreter.needs)?;
        if let Some(own) = &script.own().python {
            interpreter.command = own_interpreter(own, file)?;
        } else if let Some(dependencies) = script.dependencies.filter(|it| !it.is_empty()) {
            let range = script.requires_python;
            let range = range.filter(|_| settings.python == Path::new(DEFAULT_PYTHON));
            let request = Request {
                dependencies,
                python: range.map_or(settings.python.clone(), |range| {
                    format!("{},{OLDEST_PYTHON}", range.trim()).into()
                }),
                wheels_only: interpreter.needs != Limits::default()
                    || settings.limits.contains_key(&file.name),
            };
            let (name, settings) = (file.name.clone(), settings.clone());
            let build = move || {
                let uv = OwnProgram::default().find("uv".as_ref(), "/".as_ref()).ok();
                request.environment(&name, &settings, uv.as_deref())
            };
            match blocking(build).await? {
                Some(it) => {
                    (interpreter.command, interpreter.lock) =
                        (it.interpreter, Some(it.lock.into()));
                }
                // The user's own Python may have the packages.
                None => {
                    let name = &file.name;
                    tracing::warn!(
                        "the plugin {name} runs without its dependencies, since `uv` is not in PATH"
                    );
                    interpreter.lacks_uv = true;
                }
            }
        }
        Ok(interpreter)
    }
}

/// The block was read with the code, and is in the snapshot's first line.
fn metadata_in(snapshot: &Snapshot) -> Result<ScriptMetadata, PluginError> {
    #[derive(Deserialize)]
    struct Index {
        script: ScriptMetadata,
    }
    let read = || {
        let mut line = String::new();
        BufReader::new(snapshot.reader()?).read_line(&mut line)?;
        Ok(serde_json::from_str::<Index>(&line)?.script)
    };
    read().map_err(PluginError::unreadable)
}

fn own_interpreter(typed: &str, file: &PluginFile) -> Result<PathBuf, String> {
    if !typed.contains('/') {
        return Ok(typed.into());
    }
    let folder = match file
        .installed
        .as_ref()
        .and_then(|it| it.version.as_ref().ok())
    {
        // A virtual environment is not copied, so it is used where the author has it.
        Some(version) if version.dev => Path::new(&version.origin),
        // A plugin may read all of its interpreter's installation, which the user was not asked about.
        Some(version) if !version.needs.is_empty() => {
            return Err(format!(
                "an installed plugin with needs may name its `python` only as a program in PATH, and not as {typed:?}"
            ));
        }
        _ => file.path.parent().unwrap_or(&file.path),
    };
    let in_home = typed.strip_prefix("~/").zip(users_home());
    Ok(in_home.map_or_else(|| folder.join(typed), |(rest, home)| home.join(rest)))
}
