//! The flags of every command that loads plugins.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use super::{Config, variable};

// A doc comment here would replace the description of each command that has these flags.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Flags {
    /// Tool sets, with commas: terminal, codex, git, old, todo, a plugin folder's name, or all (the
    /// first three) [env: MCP_TYPE] [default: codex]
    #[arg(long = "type", value_name = "SETS")]
    pub sets: Option<String>,

    /// The folder that tools work in [env: MCP_WORK_DIR] [default: the current folder]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,

    /// A folder of plugins; may be repeated [env: MCP_PLUGIN_DIR]
    #[arg(long = "plugin-dir", value_name = "DIR")]
    pub plugin_dirs: Vec<PathBuf>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// How long one call may run [default: 300]
    #[arg(long, value_name = "SECONDS")]
    pub call_timeout: Option<f64>,

    /// Serve only read-only tools, and deny plugins all writes
    #[arg(long)]
    pub read_only: bool,

    /// Leave a tool out; may be repeated
    #[arg(long = "disable", value_name = "TOOL", value_delimiter = ',')]
    pub disabled_tools: Vec<String>,

    /// Add two tools that list and call the others, for clients that never refresh their list
    #[arg(long)]
    pub late_tools: bool,

    /// List only those two tools, to save tokens
    #[arg(long)]
    pub late_tools_only: bool,
}

impl Flags {
    /// The keys of `bx-mcp.toml` that these flags take the place of.
    pub(super) fn overridden_keys(&self) -> Vec<&'static str> {
        let given = [
            self.sets.is_some().then_some("type"),
            self.call_timeout.map(|_| "call_timeout"),
            self.read_only.then_some("read_only"),
            self.late_tools.then_some("late_tools"),
            self.late_tools_only.then_some("late_tools_only"),
        ];
        given.into_iter().flatten().collect()
    }

    /// Arguments that give `config` to a server that starts in another folder and environment.
    pub fn into_arguments(self, config: &Config) -> Result<Vec<String>> {
        let Self {
            sets: _,
            work_dir: _,
            plugin_dirs,
            config: file,
            call_timeout,
            read_only,
            disabled_tools,
            late_tools,
            late_tools_only,
        } = self;
        let mut valued = vec![
            ("--type", config.sets.to_string()),
            ("--work-dir", path_text(&config.supervisor.work_dir)?),
        ];
        if !plugin_dirs.is_empty() || variable("MCP_PLUGIN_DIR").is_some() {
            for folder in &config.supervisor.plugin_dirs {
                valued.push(("--plugin-dir", path_text(folder)?));
            }
        }
        if let Some(file) = file {
            valued.push(("--config", path_text(&path::absolute(file)?)?));
        }
        valued.extend(call_timeout.map(|it| ("--call-timeout", it.to_string())));
        valued.extend(disabled_tools.into_iter().map(|it| ("--disable", it)));
        let mut arguments = words(valued);
        arguments.extend(read_only.then(|| "--read-only".into()));
        arguments.extend(late_tools.then(|| "--late-tools".into()));
        arguments.extend(late_tools_only.then(|| "--late-tools-only".into()));
        Ok(arguments)
    }
}

pub(super) fn words(flags: Vec<(&str, String)>) -> Vec<String> {
    let pair = |(flag, value): (&str, _)| [flag.into(), value];
    flags.into_iter().flat_map(pair).collect()
}

/// A path, for an editor's config file or a unit file.
pub fn path_text(path: &Path) -> Result<String> {
    let shown = path.display();
    let text = path.to_str().map(String::from);
    text.with_context(|| format!("{shown} is not UTF-8, so no config file can name it"))
}
