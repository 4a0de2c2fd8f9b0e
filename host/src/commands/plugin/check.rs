use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bx_authoring::{LoadedPlugin, PluginLoader};
use bx_supervisor::discover::{self, Folder};
use bx_supervisor::{Settings, load_file};
use tracing::Level;

use crate::commands::with_workers;
use crate::config::{Config, Flags};

#[derive(clap::Args)]
pub struct Args {
    /// A library or a Python tool file
    file: PathBuf,

    /// The folder that the plugin is told it works in [env: MCP_WORK_DIR] [default: the current folder]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load(&Flags {
        work_dir: args.work_dir,
        config: args.config,
        ..any_type()
    })?;
    let loader = Loader(&config.supervisor);
    with_workers(&config, Level::WARN, async || {
        Ok(match bx_authoring::check(&args.file, &loader).await? {
            true => ExitCode::SUCCESS,
            false => ExitCode::FAILURE,
        })
    })
}

/// Flags that override `MCP_TYPE`, which may name a set that has no plugin yet.
pub fn any_type() -> Flags {
    Flags {
        sets: Some("all".into()),
        ..Flags::default()
    }
}

/// Loads plugins through the supervisor, as a server would.
pub struct Loader<'a>(pub &'a Settings);

impl PluginLoader for Loader<'_> {
    async fn load(&self, file: &Path) -> Result<Option<LoadedPlugin>> {
        let not_served = || format!("{} would not be served", file.display());
        let (_, loaded) = load_file(file, self.0).await.with_context(not_served)?;
        Ok(loaded.map(|loaded| LoadedPlugin {
            name: loaded.plugin.name.clone(),
            manifest: loaded.plugin.manifest.clone(),
            confinement: loaded.confinement.to_string(),
        }))
    }

    fn installed_files(&self) -> Vec<PathBuf> {
        let folders = discover::folders(&self.0.plugin_dirs);
        let files = folders.iter().flat_map(Folder::plugin_files);
        files.map(|file| file.path).collect()
    }
}
