//! Writes the `NAME.mcp.json` of a server, for `plugin add` and `config import`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bx_authoring::dev::Destination;
use bx_os::PrivateFile;
use bx_supervisor::PluginError;
use bx_supervisor::discover::PluginFile;
use bx_supervisor::server::{self, FILE_SUFFIX};
use serde_json::{Map, Value};

use crate::bundled;
use crate::config::{Config, known_sets};

/// Leaves room for a suffix within the limit on a plugin's name.
const MAX_IMPORTED_NAME_CHARS: usize = 57;

pub struct ServerFile {
    pub path: PathBuf,
}

/// The folder that new plugins of `set` go into.
pub fn folder(config: &Config, set: Option<&str>) -> Result<PathBuf> {
    let dirs = &config.supervisor.plugin_dirs;
    Ok(Destination::choose(dirs, set, &known_sets(dirs))?
        .folder()
        .to_owned())
}

/// Turns an editor's name for a server into one that a plugin can have. It is the same each time.
pub fn free_name(typed: &str, config: &Config) -> String {
    let allowed = |it: char| match server::check_name(&format!("a{it}a")) {
        Ok(()) => it,
        Err(_) => '-',
    };
    let name: String = typed
        .chars()
        .take(MAX_IMPORTED_NAME_CHARS)
        .map(allowed)
        .collect();
    let name = name.trim_matches(['.', ' ']);
    let is_code = namesakes(name, config)
        .iter()
        .any(|path| !is_server_file(path));
    match name {
        "" => "server".to_owned(),
        _ if is_code || is_bundled(name) => format!("{name}-server"),
        _ => name.to_owned(),
    }
}

impl ServerFile {
    /// Fails if `name` is invalid, or belongs to a plugin in another file, whose settings it would share.
    pub fn new(folder: &Path, name: &str, config: &Config) -> Result<Self> {
        server::check_name(name).map_err(|cause| anyhow!(cause))?;
        ensure!(
            !is_bundled(name),
            "`{name}` is a bundled plugin; choose another name, such as `{name}-server`"
        );
        let path = folder.join(format!("{name}{FILE_SUFFIX}"));
        if let Some(other) = namesakes(name, config).iter().find(|other| **other != path) {
            bail!(
                "the plugin {} has that name; choose another",
                other.display()
            );
        }
        Ok(Self { path })
    }

    pub fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn exists(&self) -> bool {
        self.path.symlink_metadata().is_ok()
    }

    pub fn holds(&self, entry: &Map<String, Value>) -> bool {
        let bytes = fs::read(&self.path).unwrap_or_default();
        serde_json::from_slice::<Map<_, _>>(&bytes).is_ok_and(|it| it == *entry)
    }

    /// Starts the server as it would be started from this file, and returns its tools' names.
    pub async fn try_entry(
        &self,
        entry: &Map<String, Value>,
        config: &Config,
    ) -> Result<Vec<String>> {
        let tried = server::try_entry(&self.path, &text(entry)?, &config.supervisor).await;
        tried.map_err(without_line)
    }

    /// Only its owner can read the file, since it may hold secrets.
    pub fn write(&self, entry: &Map<String, Value>) -> Result<()> {
        let text = text(entry)?;
        server::check_entry(&self.path, &text).map_err(without_line)?;
        let written = PrivateFile::lock(&self.path).and_then(|file| file.replace(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// The user has not seen the file, so the line of a fault in it would only mislead.
fn without_line(error: PluginError) -> anyhow::Error {
    let parts = error
        .cause
        .strip_prefix("line ")
        .and_then(|it| it.split_once(": "));
    let cause = parts.map_or(&*error.cause, |(_, cause)| cause).to_owned();
    PluginError { cause, ..error }.into()
}

fn text(entry: &Map<String, Value>) -> Result<String> {
    Ok(serde_json::to_string_pretty(entry)? + "\n")
}

/// The files of the plugins called `name`.
fn namesakes(name: &str, config: &Config) -> Vec<PathBuf> {
    let files = bx_authoring::namesakes(name, &config.supervisor.plugin_dirs);
    files.iter().map(PluginFile::entry_path).collect()
}

fn is_server_file(path: &Path) -> bool {
    path.to_string_lossy().to_lowercase().ends_with(FILE_SUFFIX)
}

fn is_bundled(name: &str) -> bool {
    bundled::sets().any(|set| set.eq_ignore_ascii_case(name))
}
