use std::io::{self, Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Builder;
use tracing::Level;

use crate::catalog::{Catalog, Kind, Plugin};
use crate::cli::with_workers;
use crate::config::{Config, Flags, Sets};
use crate::supervisor::discover::{self, Folder};
use crate::supervisor::{Slot, Supervisor};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    with_workers(
        Config::load(&args.flags)?,
        Level::ERROR,
        Builder::new_current_thread(),
        async |config| {
            let sets = if config.sets_are_chosen {
                config.sets.clone()
            } else {
                Sets::Every
            };
            let supervisor = Supervisor::load(config.clone(), [sets.clone()], Duration::MAX).await;
            let catalog = supervisor.catalog(&sets).borrow().clone();
            for slot in supervisor.slots() {
                print_slot(slot, &catalog)?;
                if let Some(plugin) = slot.serving.as_ref().filter(|it| it.runner.is_unstarted())
                    && let Err(fault) = plugin.runner.describe_again().await
                {
                    writeln!(stdout(), "  not served: {}", fault.cause)?;
                }
            }
            let folders = discover::folders(&config.plugin_dirs);
            for file in folders
                .iter()
                .filter(|it| !sets.include(it.set.as_deref()))
                .flat_map(Folder::plugin_files)
            {
                print_heading(
                    &file.name,
                    file.set.as_deref(),
                    None,
                    &file.path.display().to_string(),
                )?;
                writeln!(stdout(), "  not served: its set is not in the type {sets}")?;
            }
            Ok(ExitCode::SUCCESS)
        },
    )
}

fn print_slot(slot: &Slot, catalog: &Catalog) -> io::Result<()> {
    if let Some(fault) = &slot.fault {
        print_heading(
            slot.source.name(),
            slot.source.set(),
            None,
            &slot.source.to_string(),
        )?;
        writeln!(stdout(), "  not served: {}", fault.cause)?;
    }
    slot.serving
        .as_ref()
        .map_or(Ok(()), |plugin| print_plugin(plugin, catalog))
}

fn print_heading(
    name: &str,
    set: Option<&str>,
    version: Option<&str>,
    origin: &str,
) -> io::Result<()> {
    let set = set.map_or("every set".to_owned(), |set| format!("set {set}"));
    writeln!(
        stdout(),
        "{name}{} ({set}): {origin}",
        version.map(|it| format!(" {it}")).unwrap_or_default()
    )
}

fn print_plugin(plugin: &Plugin, catalog: &Catalog) -> io::Result<()> {
    print_heading(
        &plugin.name,
        plugin.set.as_deref(),
        plugin.manifest.version.as_deref(),
        &plugin.origin,
    )?;
    for kind in [
        Kind::Tool,
        Kind::Prompt,
        Kind::Resource,
        Kind::ResourceTemplate,
    ] {
        let own = catalog
            .entries(kind)
            .filter(|entry| entry.plugin.lineage == plugin.lineage);
        let names: Vec<_> = own.map(|entry| entry.item.key.as_str()).collect();
        if !names.is_empty() {
            writeln!(stdout(), "  {kind}s: {}", names.join(", "))?;
        }
    }
    let withheld = plugin
        .manifest
        .items
        .iter()
        .filter(|item| catalog.get(item.kind, &item.key).is_none());
    let withheld: Vec<_> = withheld.map(|item| item.key.as_str()).collect();
    if !withheld.is_empty() {
        writeln!(
            stdout(),
            "  left out by --read-only or --disable: {}",
            withheld.join(", ")
        )?;
    }
    for clash in catalog
        .clashes
        .iter()
        .filter(|clash| clash.origin == plugin.origin)
    {
        writeln!(stdout(), "  {}", clash.cause)?;
    }
    writeln!(stdout(), "  confinement: {}", plugin.confinement)
}
