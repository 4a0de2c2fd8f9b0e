//! `plugin list`: shows each plugin, or why it is not served.

use std::fmt::Display;
use std::io::{self, Write, stdout};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bx_core::{Catalog, Item, Kind, Sets};
use bx_supervisor::discover::{self, Folder};
use bx_supervisor::{LastGood, LoadedPlugin, Slot, Source};
use futures::future::join_all;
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
        let views = [config.sets.clone(), sets.clone()];
        let mut supervisor = load_plugins(&config, &views, Duration::MAX).await?;
        let start = async |slot: &Slot| slot.serving.as_ref()?.ensure_started().await.err();
        let start_errors = join_all(supervisor.slots().map(start)).await;
        // A server that was listed from the cache has now said what it offers today.
        supervisor.catch_up();
        let [of_type, of_all] = views.map(|view| supervisor.catalog(&view).borrow().clone());
        let last_good = LastGood::find(&config.supervisor);
        for (slot, start_error) in supervisor.slots().zip(start_errors) {
            let kept = Vec::from_iter(
                last_good
                    .iter()
                    .filter(|it| it.stands_for(slot, &supervisor)),
            );
            if let Some(error) = &slot.error {
                print_heading(slot.source.name(), slot.source.set(), &slot.source)?;
                print_error(&error.cause, &kept)?;
            }
            if let Some(plugin) = &slot.serving {
                // A clash with a set that the type leaves out renames nothing.
                let is_of_type = config.sets.include(slot.source.set());
                print_plugin(plugin, if is_of_type { &of_type } else { &of_all })?;
            }
            if let Some(error) = start_error {
                print_error(&error.cause, &kept)?;
            }
            for warning in slot.warnings() {
                writeln!(stdout(), "  warning: {warning}")?;
            }
        }
        Ok(())
    })?;
    let folders = discover::folders(&config.supervisor.plugin_dirs);
    let other_sets = folders.iter().filter(|it| !sets.include(it.set.as_deref()));
    for source in other_sets
        .flat_map(Folder::plugin_files)
        .flat_map(Source::all_in)
    {
        print_heading(source.name(), source.set(), &source)?;
        writeln!(stdout(), "  not served: its set is not in the type {sets}")?;
    }
    for (path, cause) in folders.iter().flat_map(Folder::passed_over) {
        let path = path.to_string_lossy().replace(char::is_control, "?");
        writeln!(stdout(), "{path}\n  passed over: {cause}")?;
    }
    Ok(())
}

fn print_heading(title: &str, set: Option<&str>, origin: impl Display) -> io::Result<()> {
    let set = set.map_or("every set".to_owned(), |set| format!("set {set}"));
    writeln!(stdout(), "{title} ({set}): {origin}")
}

/// A cause may end in several lines of a server's output.
fn print_error(cause: &str, kept: &[&LastGood]) -> io::Result<()> {
    let label = if kept.is_empty() {
        "not served"
    } else {
        "does not load"
    };
    writeln!(stdout(), "  {label}: {}", cause.replace('\n', "\n    "))?;
    for LastGood {
        name,
        version,
        process,
        ..
    } in kept
    {
        let version = version
            .as_ref()
            .map_or(String::new(), |it| format!(" {it}"));
        writeln!(
            stdout(),
            "  a running server (process {process}) still serves the last good version, {name}{version}"
        )?;
    }
    Ok(())
}

fn print_names<'a>(
    loaded: &LoadedPlugin,
    label: &str,
    items: impl Iterator<Item = &'a Arc<Item>>,
) -> io::Result<()> {
    match Vec::from_iter(items.map(|item| item.key.as_str())).join(", ") {
        names if names.is_empty() => Ok(()),
        names => writeln!(stdout(), "  {label}: {}", loaded.redact(&names)),
    }
}

fn print_plugin(loaded: &LoadedPlugin, catalog: &Catalog) -> io::Result<()> {
    use Kind::{Prompt, Resource, ResourceTemplate, Tool};
    let plugin = &loaded.plugin;
    let mut title = plugin.name.clone();
    title.extend(plugin.manifest.version.iter().map(|it| format!(" {it}")));
    print_heading(
        &loaded.redact(&title),
        plugin.set.as_deref(),
        &plugin.origin,
    )?;
    for kind in [Tool, Prompt, Resource, ResourceTemplate] {
        let own = catalog.entries(kind).filter(|it| it.plugin.id == plugin.id);
        print_names(loaded, &format!("{kind}s"), own.map(|entry| &entry.item))?;
    }
    let items = plugin.manifest.items.iter();
    let withheld = items.filter(|item| {
        catalog.get(item.kind, &item.key).is_none() && catalog.served_as(plugin, item).is_none()
    });
    print_names(loaded, "left out by --read-only or --disable", withheld)?;
    let clashes = catalog.clashes.iter();
    for clash in clashes.filter(|clash| clash.origin == plugin.origin) {
        writeln!(stdout(), "  {}", clash.cause)?;
    }
    writeln!(stdout(), "  confinement: {}", loaded.confinement)
}
