//! The codex tool set: reads, searches and edits code inside the work dir.

mod delete_file;
mod diff;
mod lines;
mod move_file;
mod settings;
#[cfg(test)]
mod tests;

use bx_plugin::{Context, Needs, Plugin, Result};
use bx_plugin_kit::{Encoding, Root};

use crate::settings::Settings;

bx_plugin::export!(
    move_file::move_file,
    delete_file::delete_file;
    setup
);

fn setup(plugin: &mut Plugin) -> Result<()> {
    let settings: Settings = plugin.settings()?;
    Encoding::from_label(settings.encoding.as_deref())?;
    plugin.instructions(
        "File paths are relative to the work dir, and lines count from 1. \
         Search, then read only the lines that you need.",
    );
    plugin.needs(Needs::nothing().write_work_dir());
    Ok(())
}

/// The work dir, which no path leaves.
fn root(context: &Context) -> Result<Root> {
    Ok(Root::open(context.work_dir())?.protect(context.protected_paths()))
}

/// The encoding of files that have no BOM: the argument's, else the setting's, else UTF-8.
fn encoding(argument: Option<&str>, context: &Context) -> Result<Encoding> {
    let settings: Settings = context.settings()?;
    Ok(Encoding::from_label(
        argument.or(settings.encoding.as_deref()),
    )?)
}
