//! The settings in force: flags, over the environment, over `bx-mcp.toml`.

mod auth;
mod changes;
mod file;
mod flags;
mod http;
mod sharing;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bx_core::{Caller, Dispatcher, Registry, Session, Sets, ToolFilter, parse_log_level};
use bx_supervisor::{Supervisor, discover};
use etcetera::BaseStrategy;
use tokio::sync::watch;
use tracing::Level;

use crate::{bundled, record};
pub use changes::Changes;
use file::File;
pub use flags::{Flags, path_text};
pub use http::{DEFAULT_HOST, DEFAULT_PORTS, HttpConfig, HttpFlags, parse_host};
use sharing::Sharing;
pub use sharing::socket_folder;

const DEFAULT_TYPE: &str = "codex";

#[derive(Clone)]
pub struct Config {
    pub sets: Sets,
    /// Whether the user named the sets.
    pub sets_are_chosen: bool,
    /// Whether a stdio client's first root becomes its work dir.
    pub work_dir_from_roots: bool,
    pub log_level: Option<Level>,
    pub sharing: Sharing,
    pub supervisor: Arc<bx_supervisor::Settings>,
    pub calls: bx_core::Settings,
    pub record: record::Settings,
    pub registry: Arc<Registry>,
    file: Arc<File>,
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self> {
        Self::new(flags, File::chosen_by(flags)?)
    }

    /// On stdio, a setting lets the client name the work dir where no flag or variable does.
    pub fn load_for_stdio(flags: &Flags) -> Result<Self> {
        let mut file = File::chosen_by(flags)?;
        let is_open = file.work_dir_from_client && chosen_work_dir(flags).is_none();
        let project = variable("CLAUDE_PROJECT_DIR").filter(|_| is_open);
        let work_dir_from_roots = is_open && project.is_none();
        file.work_dir = project.map(PathBuf::from).or(file.work_dir);
        Ok(Self {
            work_dir_from_roots,
            ..Self::new(flags, file)?
        })
    }

    /// The settings that a new version of the file gives. The work dir stays, wherever it came from.
    fn with_file(&self, flags: &Flags, file: File) -> Result<Self> {
        Ok(Self {
            work_dir_from_roots: self.work_dir_from_roots,
            ..Self::in_folder(flags, file, self.supervisor.work_dir.clone())?
        })
    }

    fn new(flags: &Flags, file: File) -> Result<Self> {
        let work_dir = usable_work_dir(chosen_work_dir(flags).or(file.work_dir.clone()))?;
        Self::in_folder(flags, file, work_dir)
    }

    fn in_folder(flags: &Flags, file: File, work_dir: PathBuf) -> Result<Self> {
        let whole = Arc::new(file.clone());
        let (data_dir, cache_dir) = (data_dir()?, cache_dir()?);
        let sharing = Sharing::new(&file)?;
        let default_plugin_dirs = vec![
            bx_os::installed_program()?.with_file_name("plugins"),
            data_dir.join("plugins"),
        ];
        let plugin_dirs = Some(flags.plugin_dirs.clone())
            .filter(|dirs| !dirs.is_empty())
            .or_else(|| variable("MCP_PLUGIN_DIR").map(|list| env::split_paths(&list).collect()))
            .or(file.plugin_dirs)
            .unwrap_or_else(|| default_plugin_dirs.clone());
        let plugin_dirs = absolute_folders(plugin_dirs)?;

        let mut protected_paths = [plugin_dirs.clone(), default_plugin_dirs].concat();
        protected_paths.extend([config_dir()?, data_dir.clone(), cache_dir.clone()]);
        protected_paths.extend(flags.config.as_ref().map(path::absolute).transpose()?);
        protected_paths.extend(file.request_state_key_file);
        protected_paths.extend(file.audit_log.clone());
        protected_paths.sort();
        protected_paths.dedup();

        let chosen_sets = flags.sets.clone().or(text_variable("MCP_TYPE"));
        let chosen_sets = chosen_sets.or(file.sets);
        let log_level = text_variable("MCP_LOG_LEVEL").or(file.log_level);
        let log_level = log_level.as_deref().map(parse_log_level).transpose();
        let read_only = flags.read_only || file.read_only;
        let late_tools_only = flags.late_tools_only || file.late_tools_only;
        let disabled = [flags.disabled_tools.clone(), file.disable].concat();
        Ok(Self {
            sets: parse_sets(chosen_sets.as_deref().unwrap_or(DEFAULT_TYPE), &plugin_dirs)?,
            sets_are_chosen: chosen_sets.is_some(),
            work_dir_from_roots: false,
            log_level: log_level.map_err(|cause| anyhow!(cause))?,
            sharing,
            calls: bx_core::Settings {
                call_timeout: timeout("call", flags.call_timeout.or(file.call_timeout), 300.0)?,
                task_timeout: match file.task_timeout {
                    Some(0.0) => Duration::ZERO,
                    seconds => timeout("task", seconds, 3600.0)?,
                },
                late_tools_only,
                late_tools: flags.late_tools || file.late_tools || late_tools_only,
                read_only,
            },
            record: record::Settings {
                audit_log: file.audit_log,
                rate_limit: file.rate_limit,
                otlp_endpoint: (file.otlp_endpoint.as_deref())
                    .map(|url| http::base_url("`otlp_endpoint`", url))
                    .transpose()?,
            },
            registry: record::registry(),
            file: whole,
            supervisor: Arc::new(bx_supervisor::Settings {
                work_dir,
                plugin_dirs,
                data_dir,
                project_data_dir: None,
                cache_dir: Some(cache_dir),
                protected_paths,
                load_timeout: timeout("load", file.load_timeout, 10.0)?,
                idle_timeout: timeout("project idle", file.project_idle_timeout, 600.0)?,
                stops_when_idle: false,
                tool_filter: ToolFilter {
                    read_only,
                    disabled,
                },
                require_confinement: file.require_confinement,
                lazy: file.lazy,
                python: file.python.unwrap_or_else(|| "python3".into()),
                plugin_settings: file.plugins,
                limits: file.limits,
                bundled: bundled::plugins()?,
                check_definition: bx_protocol::check_definition,
            }),
        })
    }

    /// A session of the user at this machine, on one of the supervisor's views.
    pub fn local_session(&self, supervisor: &Supervisor, view: &Sets) -> Session {
        let dispatcher = Dispatcher {
            settings: watch::channel(self.calls).1,
            catalog: supervisor.catalog(view),
            registry: self.registry.clone(),
        };
        let work_dir = self.supervisor.work_dir.as_path().into();
        Session::new(dispatcher.into(), Caller::LOCAL.into(), work_dir)
    }

    /// Has questions sealed with the key that all replicas share, if the settings name one.
    pub fn set_request_state_key(&self) -> Result<()> {
        let Some(path) = &self.file.request_state_key_file else {
            return Ok(());
        };
        let unusable = || format!("cannot use the `request_state_key_file` {}", path.display());
        let key = fs::read(path).with_context(unusable)?;
        let outcome = bx_protocol::set_request_state_key(key.trim_ascii());
        outcome
            .map_err(|cause| anyhow!(cause))
            .with_context(unusable)
    }

    /// The same settings, for another work dir.
    fn in_work_dir(&self, work_dir: &Path) -> Self {
        let mut config = self.clone();
        Arc::make_mut(&mut config.supervisor).work_dir = work_dir.to_owned();
        config
    }
}

/// The path of `bx-mcp.toml`, which need not exist.
pub fn settings_file(flags: &Flags) -> Result<PathBuf> {
    match &flags.config {
        Some(path) => Ok(path::absolute(path)?),
        None => Ok(config_dir()?.join("bx-mcp.toml")),
    }
}

/// The sets that exist: the bundled ones, and the sub-folders of `plugin_dirs`.
pub fn known_sets(plugin_dirs: &[PathBuf]) -> BTreeSet<String> {
    let folders = discover::folders(plugin_dirs).into_iter();
    (folders.filter_map(|folder| folder.set))
        .chain(bundled::sets().map(String::from))
        .collect()
}

fn parse_sets(list: &str, plugin_dirs: &[PathBuf]) -> Result<Sets> {
    Sets::parse(list, &known_sets(plugin_dirs)).map_err(|cause| anyhow!(cause))
}

fn chosen_work_dir(flags: &Flags) -> Option<PathBuf> {
    (flags.work_dir.clone()).or_else(|| variable("MCP_WORK_DIR").map(PathBuf::from))
}

fn home() -> Result<impl BaseStrategy> {
    etcetera::choose_base_strategy().context("cannot find the home folder; set HOME")
}

fn config_dir() -> Result<PathBuf> {
    Ok(home()?.config_dir().join("bx-mcp"))
}

fn cache_dir() -> Result<PathBuf> {
    Ok(home()?.cache_dir().join("bx-mcp"))
}

/// Where bx-mcp keeps keys, plugins' data and the user's plugins.
pub fn data_dir() -> Result<PathBuf> {
    Ok(home()?.data_dir().join("bx-mcp"))
}

/// Editors pass an unset variable on as an empty one.
fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub fn text_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}

/// An editor starts this program with no shell, so nothing else expands a `~`.
fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), etcetera::home_dir()) {
        (Ok(rest), Ok(home)) => home.join(rest),
        _ => path,
    }
}

fn absolute_folders(folders: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut absolute = Vec::new();
    // An empty entry of a path list must not come to mean the current folder.
    for folder in folders.into_iter().filter(|it| it != Path::new("")) {
        let folder = path::absolute(expand_home(folder))?;
        if folder.is_file() {
            let shown = folder.display();
            bail!("the plugin dir {shown} is a file; name its folder");
        }
        if !absolute.contains(&folder) {
            absolute.push(folder);
        }
    }
    Ok(absolute)
}

pub fn usable_work_dir(chosen: Option<PathBuf>) -> Result<PathBuf> {
    let folder = path::absolute(expand_home(chosen.unwrap_or_else(|| ".".into())))
        .context("cannot find the work dir")?;
    let shown = folder.display();
    let unusable = || format!("cannot use the work dir {shown}");
    let is_dir = folder.metadata().with_context(unusable)?.is_dir();
    ensure!(is_dir, "the work dir {shown} is not a folder");
    let is_utf8 = folder.to_str().is_some();
    ensure!(is_utf8, "the work dir {shown} has a name that is not UTF-8");
    Ok(folder)
}

fn timeout(name: &str, seconds: Option<f64>, default_seconds: f64) -> Result<Duration> {
    let seconds = seconds.unwrap_or(default_seconds);
    match Duration::try_from_secs_f64(seconds) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => bail!("the {name} timeout must be a positive number of seconds, not {seconds}"),
    }
}
