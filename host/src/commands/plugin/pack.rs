//! `plugin pack`.

use std::path::PathBuf;

use anyhow::Result;
use bx_authoring::pack::{Request, pack};
use tracing::Level;

use super::check;
use crate::commands::with_workers;
use crate::config::{Config, Flags};

#[derive(clap::Args)]
pub struct Args {
    /// The plugin's folder, which is built with optimisations; or a built library, or one Python tool file
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// The file to write [default: NAME-VERSION.bxpack]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The file of a minisign secret key; the signature is written to FILE.minisig
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,

    /// Add the library as built for another platform, such as linux-aarch64; may be repeated
    #[arg(long, value_name = "PLATFORM=FILE")]
    platform: Vec<String>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let config = Config::load(&Flags {
        config: args.config,
        ..check::any_type()
    })?;
    let request = Request {
        source: args.dir,
        output: args.output,
        secret_key: args.sign,
        other_builds: args.platform,
    };
    with_workers(&config, Level::WARN, async || {
        pack(&request, &config.supervisor).await
    })
}
