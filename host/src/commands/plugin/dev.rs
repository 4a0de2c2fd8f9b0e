use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bx_authoring::dev::{self, Destination, Project};
use tracing::Level;

use super::check;
use crate::commands::with_workers;
use crate::config::{Config, Flags, known_sets};

#[derive(clap::Args)]
pub struct Args {
    /// The plugin's source: a folder with a Cargo.toml, a Makefile or Python files
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// The one tool set to put it in; it need not exist yet [default: none, so that every type serves it]
    #[arg(long = "type", value_name = "SET")]
    set: Option<String>,

    /// The plugin dir to put it in [env: MCP_PLUGIN_DIR] [default: $XDG_DATA_HOME/bx-mcp/plugins]
    #[arg(long, value_name = "DIR")]
    plugin_dir: Option<PathBuf>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Build a Rust plugin with optimisations
    #[arg(long)]
    release: bool,

    /// Build and place it once, and exit
    #[arg(long)]
    once: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let flags = Flags {
        plugin_dirs: Vec::from_iter(args.plugin_dir),
        config: args.config,
        ..check::any_type()
    };
    let config = Config::load(&flags)?;
    let project = Project::open(&args.dir, args.release)?;
    let settings = &config.supervisor;
    let known_sets = known_sets(&settings.plugin_dirs);
    let set = args.set.as_deref();
    let mut destination = Destination::choose(&settings.plugin_dirs, set, &known_sets)?;
    with_workers(&config, Level::WARN, async || {
        if args.once {
            dev::build_and_place(&project, &mut destination, settings).await?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut changes = config.changes(&flags)?;
        let next_settings = async || changes.next().await.supervisor;
        dev::watch(&project, &mut destination, settings.clone(), next_settings).await
    })
}
