use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tracing::Level;

use crate::commands::with_workers;
use crate::config::{Config, Flags};

#[derive(clap::Args)]
pub struct Args {
    /// A library, a Python tool file or a NAME.mcp.json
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
    with_workers(&config, Level::WARN, async || {
        let is_accepted = bx_authoring::check(&args.file, &config.supervisor).await?;
        Ok(ExitCode::from(u8::from(!is_accepted)))
    })
}

/// Flags that override `MCP_TYPE`, which may name a set that has no plugin yet.
pub fn any_type() -> Flags {
    Flags {
        sets: Some("all".into()),
        ..Flags::default()
    }
}
