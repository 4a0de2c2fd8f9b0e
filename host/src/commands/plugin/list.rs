//! `plugin list`: shows each plugin, or why it is not served.

use std::io::{self, Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bx_core::{Catalog, Kind, Sets};
use bx_supervisor::discover::{self, Folder};
use bx_supervisor::{LoadedPlugin, Slot};
use tracing::Level;

use crate::commands::{load_plugins, with_workers};
use crate::config::{Config, Flags};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load(&args.flags)?;
    let sets = if config.sets_are_chosen {
        config.sets.clone()
    } else {
        Sets::Every
    };
    with_workers(&config, Level::ERROR, async || {
        let supervisor = load_plugins(&config, std::slice::from_ref(&sets), Duration::MAX).await?;
        let catalog = supervisor.catalog(&sets).borrow().clone();
        for slot in supervisor.slots() {
            print_slot(slot, &catalog)?;
            if let Some(plugin) = &slot.serving
                && let Err(error) = plugin.ensure_started().await
            {
                writeln!(stdout(), "  not served: {}", error.cause)?;
            }
        }
        Ok(())
    })?;
    let folders = discover::folders(&config.supervisor.plugin_dirs);
    let other_sets = folders.iter().filter(|it| !sets.include(it.set.as_deref()));
    for file in other_sets.flat_map(Folder::plugin_files) {
        print_heading(
            &file.name,
            file.set.as_deref(),
            None,
            &file.path.display().to_string(),
        )?;
        writeln!(stdout(), "  not served: its set is not in the type {sets}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_slot(slot: &Slot, catalog: &Catalog) -> io::Result<()> {
    if let Some(error) = &slot.error {
        print_heading(
            slot.source.name(),
            slot.source.set(),
            None,
            &slot.source.to_string(),
        )?;
        writeln!(stdout(), "  not served: {}", error.cause)?;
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

fn print_plugin(loaded: &LoadedPlugin, catalog: &Catalog) -> io::Result<()> {
    let plugin = &loaded.plugin;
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
            .filter(|entry| entry.plugin.id == plugin.id);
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
    writeln!(stdout(), "  confinement: {}", loaded.confinement)
}
