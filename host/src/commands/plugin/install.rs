//! `plugin install`, `rollback` and `remove`.

use std::path::PathBuf;

use anyhow::Result;
use bx_authoring::dev::Destination;
use bx_authoring::install::{self, Request};
use bx_core::Sets;
use tracing::Level;

use super::check;
use crate::commands::{load_plugins, with_workers};
use crate::config::{Config, Flags, known_sets};

#[derive(clap::Args)]
pub struct Args {
    /// A pack, a library, a Python file or an .mcpb bundle
    #[arg(value_name = "FILE|URL")]
    source: String,

    /// The one tool set to put it in; it need not exist yet [default: where it is, or none, so that every type serves it]
    #[arg(long = "type", value_name = "SET")]
    set: Option<String>,

    /// Refuse it unless this is its SHA-256
    #[arg(long, value_name = "HASH")]
    sha256: Option<String>,

    /// Refuse it, and its upgrades, unless signed with this minisign public key, given as text or a file
    #[arg(long, value_name = "PUBLIC")]
    key: Option<String>,

    /// A value for an .mcpb bundle's option; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    values: Vec<String>,

    /// Agree to its needs without being asked
    #[arg(long, short)]
    yes: bool,

    #[command(flatten)]
    plugin_dir: PluginDirFlags,
}

#[derive(clap::Args)]
pub struct NameArgs {
    /// The plugin's name, as `plugin list` shows it
    name: String,

    #[command(flatten)]
    plugin_dir: PluginDirFlags,
}

#[derive(clap::Args)]
struct PluginDirFlags {
    /// The plugin dir [env: MCP_PLUGIN_DIR] [default: $XDG_DATA_HOME/bx-mcp/plugins]
    #[arg(long, value_name = "DIR")]
    plugin_dir: Option<PathBuf>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl PluginDirFlags {
    fn load_config(self) -> Result<Config> {
        Config::load(&Flags {
            plugin_dirs: Vec::from_iter(self.plugin_dir),
            config: self.config,
            ..check::any_type()
        })
    }
}

pub fn run(args: Args) -> Result<()> {
    let config = args.plugin_dir.load_config()?;
    let (settings, dirs) = (&config.supervisor, &config.supervisor.plugin_dirs);
    let request = Request {
        source: args.source,
        destination: Destination::choose(dirs, args.set.as_deref(), &known_sets(dirs))?,
        sha256: args.sha256,
        key: args.key,
        values: args.values,
        has_agreed: args.yes,
    };
    with_workers(&config, Level::WARN, async || {
        install::install(&request, settings).await?;
        // Loading it beside all other plugins warns of each name that two of them offer.
        load_plugins(&config, &[Sets::Every], settings.load_timeout)
            .await
            .map(drop)
    })
}

pub fn rollback(args: NameArgs) -> Result<()> {
    let config = args.plugin_dir.load_config()?;
    with_workers(&config, Level::WARN, async || {
        install::rollback(&args.name, &config.supervisor).await
    })
}

pub fn remove(args: NameArgs) -> Result<()> {
    install::remove(&args.name, &args.plugin_dir.load_config()?.supervisor)
}
