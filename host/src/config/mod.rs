//! The settings in force: flags, over the environment, over `bx-mcp.toml`.

mod auth;
mod file;
mod flags;
mod http;
mod sets;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use etcetera::BaseStrategy;
use serde::Deserialize;
use serde_json::{Map, Value};
use tracing::Level;

pub use auth::{Allowed, AuthConfig, ForgejoConfig, KeyRule};
use file::File;
pub use flags::{Flags, path_text};
pub use http::{DEFAULT_HOST, DEFAULT_PORTS, HttpConfig, HttpFlags, parse_host};
pub use sets::Sets;

const DEFAULT_TYPE: &str = "codex";
const DEFAULT_CALL_TIMEOUT: f64 = 300.0;
const DEFAULT_LOAD_TIMEOUT: f64 = 10.0;

pub struct Config {
    pub sets: Sets,
    /// Whether the user named the sets.
    pub sets_are_chosen: bool,
    /// Absolute, and spelt as the user spelt it.
    pub work_dir: PathBuf,
    pub plugin_dirs: Vec<PathBuf>,
    pub data_dir: PathBuf,
    /// Where a write could change what bx-mcp runs, or whom it lets in.
    pub protected_paths: Vec<PathBuf>,
    pub call_timeout: Duration,
    pub load_timeout: Duration,
    pub read_only: bool,
    pub disabled_tools: Vec<String>,
    pub late_tools: bool,
    pub require_confinement: bool,
    pub log_level: Option<Level>,
    /// The interpreter for Python tool files.
    pub python: PathBuf,
    /// By plugin name, as are `limits`.
    pub settings: BTreeMap<String, Map<String, Value>>,
    pub limits: BTreeMap<String, Limits>,
}

/// What a plugin may do, by the user's word or by its own. An absent key sets no limit.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Limits {
    pub writes: Option<Vec<Place>>,
    pub network: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    WorkDir,
    DataDir,
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self> {
        let config_dir = config_dir()?;
        let data_dir = data_dir()?;
        let file_path = flags.config.as_ref().map(path::absolute).transpose()?;
        let file = File::chosen_by(flags)?;

        let default_plugin_dirs = default_plugin_dirs()?;
        let plugin_dirs = Some(flags.plugin_dirs.clone())
            .filter(|dirs| !dirs.is_empty())
            .or_else(|| variable("MCP_PLUGIN_DIR").map(|list| env::split_paths(&list).collect()))
            .or(file.plugin_dirs)
            .unwrap_or_else(|| default_plugin_dirs.clone());
        let plugin_dirs = absolute_folders(plugin_dirs)?;

        let work_dir = flags
            .work_dir
            .clone()
            .or_else(|| variable("MCP_WORK_DIR").map(PathBuf::from));
        let work_dir = usable_work_dir(work_dir.or(file.work_dir))?;

        let chosen_sets = flags
            .sets
            .clone()
            .or_else(|| text_variable("MCP_TYPE"))
            .or(file.sets);
        let log_level = text_variable("MCP_LOG_LEVEL").or(file.log_level);
        let mut protected_paths = [plugin_dirs.clone(), default_plugin_dirs].concat();
        protected_paths.extend([config_dir, data_dir.clone()].into_iter().chain(file_path));
        protected_paths.sort();
        protected_paths.dedup();
        Ok(Self {
            sets: Sets::parse(chosen_sets.as_deref().unwrap_or(DEFAULT_TYPE), &plugin_dirs)?,
            sets_are_chosen: chosen_sets.is_some(),
            work_dir,
            plugin_dirs,
            data_dir,
            protected_paths,
            call_timeout: timeout(
                "call",
                flags
                    .call_timeout
                    .or(file.call_timeout)
                    .unwrap_or(DEFAULT_CALL_TIMEOUT),
            )?,
            load_timeout: timeout("load", file.load_timeout.unwrap_or(DEFAULT_LOAD_TIMEOUT))?,
            read_only: flags.read_only || file.read_only,
            disabled_tools: [flags.disabled_tools.clone(), file.disable].concat(),
            late_tools: flags.late_tools || file.late_tools,
            require_confinement: file.require_confinement,
            log_level: log_level
                .map(|name| crate::logging::parse_level(&name))
                .transpose()
                .map_err(|error| anyhow!(error))?,
            python: file.python.unwrap_or_else(|| "python3".into()),
            settings: file.plugins,
            limits: file.limits,
        })
    }

    pub fn data_dir_of(&self, plugin: &str) -> PathBuf {
        self.data_dir.join("data").join(plugin)
    }
}

fn home() -> Result<impl BaseStrategy> {
    etcetera::choose_base_strategy().context("cannot find the home folder; set HOME")
}

fn config_dir() -> Result<PathBuf> {
    Ok(home()?.config_dir().join("bx-mcp"))
}

/// Where bx-mcp keeps keys, plugins' data and the user's plugins.
pub fn data_dir() -> Result<PathBuf> {
    Ok(home()?.data_dir().join("bx-mcp"))
}

fn default_plugin_dirs() -> Result<Vec<PathBuf>> {
    Ok(vec![
        env::current_exe()?.with_file_name("plugins"),
        data_dir()?.join("plugins"),
    ])
}

/// Editors pass an unset variable on as an empty one.
fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub fn text_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}

/// No shell stands between an editor and this program to expand a `~`.
fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), etcetera::home_dir()) {
        (Ok(rest), Ok(home)) => home.join(rest),
        _ => path,
    }
}

fn absolute_folders(folders: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut absolute = Vec::new();
    // An empty entry of a path list must not come to mean the current folder.
    for folder in folders
        .into_iter()
        .filter(|folder| !folder.as_os_str().is_empty())
    {
        let folder = path::absolute(expand_home(folder))?;
        ensure!(
            !folder.is_file(),
            "the plugin dir {} is a file; name its folder",
            folder.display()
        );
        if !absolute.contains(&folder) {
            absolute.push(folder);
        }
    }
    Ok(absolute)
}

fn usable_work_dir(chosen: Option<PathBuf>) -> Result<PathBuf> {
    let folder = path::absolute(expand_home(chosen.unwrap_or_else(|| ".".into())))
        .context("cannot find the work dir")?;
    let shown = folder.display();
    let metadata = folder
        .metadata()
        .with_context(|| format!("cannot use the work dir {shown}"))?;
    ensure!(metadata.is_dir(), "the work dir {shown} is not a folder");
    ensure!(
        folder.to_str().is_some(),
        "the work dir {shown} has a name that is not UTF-8"
    );
    Ok(folder)
}

fn timeout(name: &str, seconds: f64) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|it| !it.is_zero());
    duration.with_context(|| {
        format!("the {name} timeout must be a positive number of seconds, not {seconds}")
    })
}
