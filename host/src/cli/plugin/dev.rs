mod destination;
mod project;
mod sources;

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::runtime::Builder;
use tracing::Level;

use super::check;
use crate::cli::with_workers;
use crate::config::{Config, Flags};
use destination::Destination;
use project::Project;
use sources::Sources;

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
    let config = Config::load(&Flags {
        plugin_dirs: Vec::from_iter(args.plugin_dir),
        config: args.config,
        ..check::any_type()
    })?;
    let project = Project::open(&args.dir, args.release)?;
    let mut destination = Destination::choose(&config, args.set.as_deref())?;
    with_workers(
        config,
        Level::WARN,
        Builder::new_current_thread(),
        async |config| {
            if args.once {
                deliver(&project, &mut destination, &config).await?;
                return Ok(ExitCode::SUCCESS);
            }
            // Always read before the build, so that a save during one starts the next.
            let mut sources = Sources::read(&project.folder)?;
            loop {
                if let Err(error) = deliver(&project, &mut destination, &config).await {
                    writeln!(
                        stderr(),
                        "{error:#}\nThe last good version, if any, stays in place."
                    )?;
                }
                writeln!(
                    stdout(),
                    "Watching {} for changes; Ctrl-C stops.",
                    project.folder.display()
                )?;
                sources = sources.changed(&project.folder).await?;
            }
        },
    )
}

/// Places nothing unless all of it loads, so that a server that starts later has a good version too.
async fn deliver(
    project: &Project,
    destination: &mut Destination,
    config: &Arc<Config>,
) -> Result<()> {
    let mut files = Vec::new();
    for path in project.build().await? {
        let (file, plugin) = check::load_alone(&path, config.clone()).await?;
        files.push((file, plugin.map(|it| it.manifest)));
    }
    ensure!(
        files.iter().any(|(_, manifest)| manifest.is_some()),
        "no Python file in {} has a TOOL_DEFINITION",
        project.folder.display()
    );
    // Helper modules go first, so that a tool finds them when it loads.
    files.sort_by_key(|(_, manifest)| manifest.is_some());
    let mut current = Vec::new();
    for (file, manifest) in &files {
        let placed = destination.place(file)?;
        current.push(placed.clone());
        let Some(manifest) = manifest else { continue };
        let offers: Vec<_> = manifest.items.iter().map(|it| it.key.as_str()).collect();
        writeln!(
            stdout(),
            "Placed {}: {}",
            placed.display(),
            offers.join(", ")
        )?;
        for finding in check::findings(manifest) {
            writeln!(stderr(), "{finding}")?;
        }
        for twin in destination::twins(&placed, config) {
            writeln!(
                stderr(),
                "warning: {} has the same name, and may be served instead; remove one",
                twin.display()
            )?;
        }
    }
    for gone in destination.remove_all_but(&current)? {
        writeln!(stdout(), "Removed {}", gone.display())?;
    }
    Ok(())
}
