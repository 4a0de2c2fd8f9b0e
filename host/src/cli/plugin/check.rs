mod clients;

use std::io::{Write, stdout};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::runtime::Builder;
use tracing::Level;

use crate::catalog::Plugin;
use crate::cli::with_workers;
use crate::config::{Config, Flags};
use crate::supervisor::Blame;
use crate::supervisor::discover::{Folder, PluginFile, Stamp};
use crate::supervisor::load::{self, Known, Outcome, Source};
pub use clients::findings;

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
    with_workers(
        config,
        Level::WARN,
        Builder::new_current_thread(),
        async |config| {
            let shown = args.file.display();
            let (_, plugin) = load_alone(&args.file, config).await?;
            let plugin =
                plugin.with_context(|| format!("{shown} is no tool: it has no TOOL_DEFINITION"))?;
            let version = plugin.manifest.version.as_deref().unwrap_or("(no version)");
            writeln!(stdout(), "{} {version} loads from {shown}", plugin.name)?;
            for item in &plugin.manifest.items {
                writeln!(stdout(), "  {} {}", item.kind, item.key)?;
            }
            writeln!(stdout(), "  confinement: {}", plugin.confinement)?;
            let findings = findings(&plugin.manifest);
            for finding in &findings {
                writeln!(stdout(), "{finding}")?;
            }
            Ok(if findings.iter().any(|it| it.is_fault) {
                ExitCode::FAILURE
            } else {
                ExitCode::SUCCESS
            })
        },
    )
}

/// Flags under which `MCP_TYPE` has no say: it may name a set whose first plugin is still to come.
pub fn any_type() -> Flags {
    Flags {
        sets: Some("all".into()),
        ..Flags::default()
    }
}

/// Loads a file as a server would. A Python module that is no tool gives no plugin.
pub async fn load_alone(path: &Path, config: Arc<Config>) -> Result<(PluginFile, Option<Plugin>)> {
    let refusal = || format!("{} would not be served", path.display());
    let file = discover_file(path).with_context(refusal)?;
    match load::load(Source::File(file.clone()), 0, Known::default(), config).await {
        Outcome::Loaded(plugin) => Ok((file, Some(plugin))),
        Outcome::Refused(fault, _) if fault.blame == Blame::Nobody => Ok((file, None)),
        Outcome::Refused(fault, _) => Err(anyhow!(fault.cause).context(refusal())),
        Outcome::AlreadyServing | Outcome::NothingNew => {
            bail!("{} changed while it was read", path.display())
        }
    }
}

/// Goes through discovery, so that a file which a server would pass over is reported too.
fn discover_file(path: &Path) -> Result<PluginFile> {
    let path = path::absolute(path)?;
    let metadata = path.metadata().context("it cannot be read")?;
    ensure!(
        !metadata.is_dir(),
        "it is a folder; name the built file, such as target/debug/libNAME.so"
    );
    let folder = Folder {
        path: path.parent().unwrap_or(&path).to_owned(),
        plugin_dir: 0,
        set: None,
        stamp: Stamp::of(&metadata),
    };
    let found = folder
        .plugin_files()
        .into_iter()
        .find(|file| file.path == path);
    found.context(
        "a plugin is a regular file whose name ends in .so or .py, and does not begin with a dot",
    )
}
