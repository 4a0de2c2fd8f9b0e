//! `plugin list`: shows each plugin, or why it is not served.

use std::fmt::Display;
use std::io::{self, Write, stdout};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bx_core::{Catalog, Item, Kind, Sets};
use bx_supervisor::LoadedPlugin;
use bx_supervisor::discover::{self, Folder};
use tracing::Level;

use crate::commands::{load_plugins, with_workers};
use crate::config::{Config, Flags};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<()> {
    let config = Config::load(&args.flags)?;
    let chosen = config.sets_are_chosen.then(|| config.sets.clone());
    let sets = chosen.unwrap_or(Sets::Every);
    with_workers(&config, Level::ERROR, async || {
        let supervisor = load_plugins(&config, std::slice::from_ref(&sets), Duration::MAX).await?;
        let catalog = supervisor.catalog(&sets).borrow().clone();
        for slot in supervisor.slots() {
            if let Some(error) = &slot.error {
                print_heading(slot.source.name(), slot.source.set(), &slot.source)?;
                writeln!(stdout(), "  not served: {}", error.cause)?;
            }
            let Some(plugin) = &slot.serving else {
                continue;
            };
            print_plugin(plugin, &catalog)?;
            if let Err(error) = plugin.ensure_started().await {
                writeln!(stdout(), "  not served: {}", error.cause)?;
            }
        }
        Ok(())
    })?;
    let folders = discover::folders(&config.supervisor.plugin_dirs);
    let other_sets = folders.iter().filter(|it| !sets.include(it.set.as_deref()));
    for file in other_sets.flat_map(Folder::plugin_files) {
        print_heading(&file.name, file.set.as_deref(), file.path.display())?;
        writeln!(stdout(), "  not served: its set is not in the type {sets}")?;
    }
    Ok(())
}

fn print_heading(title: &str, set: Option<&str>, origin: impl Display) -> io::Result<()> {
    let set = set.map_or("every set".to_owned(), |set| format!("set {set}"));
    writeln!(stdout(), "{title} ({set}): {origin}")
}

fn print_names<'a>(label: &str, items: impl Iterator<Item = &'a Arc<Item>>) -> io::Result<()> {
    match Vec::from_iter(items.map(|item| item.key.as_str())).join(", ") {
        names if names.is_empty() => Ok(()),
        names => writeln!(stdout(), "  {label}: {names}"),
    }
}

fn print_plugin(loaded: &LoadedPlugin, catalog: &Catalog) -> io::Result<()> {
    use Kind::{Prompt, Resource, ResourceTemplate, Tool};
    let plugin = &loaded.plugin;
    let mut title = plugin.name.clone();
    title.extend(plugin.manifest.version.iter().map(|it| format!(" {it}")));
    print_heading(&title, plugin.set.as_deref(), &plugin.origin)?;
    for kind in [Tool, Prompt, Resource, ResourceTemplate] {
        let own = catalog.entries(kind).filter(|it| it.plugin.id == plugin.id);
        print_names(&format!("{kind}s"), own.map(|entry| &entry.item))?;
    }
    let items = plugin.manifest.items.iter();
    let withheld = items.filter(|item| catalog.get(item.kind, &item.key).is_none());
    print_names("left out by --read-only or --disable", withheld)?;
    let clashes = catalog.clashes.iter();
    for clash in clashes.filter(|clash| clash.origin == plugin.origin) {
        writeln!(stdout(), "  {}", clash.cause)?;
    }
    writeln!(stdout(), "  confinement: {}", loaded.confinement)
}
