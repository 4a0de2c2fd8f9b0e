//! The codex tool set: reads, searches and edits code inside the work dir.
//!
//! It uses only what an outside author can, and must not know the host or another plugin's code.

mod aliases;
mod apply_patch;
mod cancellable;
mod change;
mod check;
mod checkpoint;
mod delete_file;
mod diff;
mod edit;
mod edit_cell;
mod edit_file;
mod file_glob_search;
mod find_symbol;
mod glob;
mod grep;
mod grep_search;
mod hash;
mod hints;
mod lines;
mod lint_code;
mod list_directory;
mod lookalike;
mod move_file;
mod patch;
mod read;
mod read_file;
mod read_multiple_files;
mod refactor_code;
mod report;
mod semantic;
mod settings;
mod structural_search;
mod syntax;
#[cfg(test)]
mod tests;
mod undo;
mod write_file;

use bx_history::History;
use bx_plugin::{Context, Needs, Plugin, Result};
use bx_plugin_kit::{Encoding, Root, RootPath, given};

use crate::settings::Settings;

bx_plugin::export!(
    read_file::read_file,
    read_multiple_files::read_multiple_files,
    write_file::write_file,
    edit_file::edit_file,
    grep_search::grep_search,
    file_glob_search::file_glob_search,
    list_directory::list_directory,
    move_file::move_file,
    delete_file::delete_file,
    apply_patch::apply_patch,
    find_symbol::find_symbol,
    refactor_code::refactor_code,
    undo::undo,
    checkpoint::checkpoint;
    setup
);

fn setup(plugin: &mut Plugin) -> Result<()> {
    aliases::declare(plugin);
    let settings: Settings = plugin.settings()?;
    Encoding::from_label(settings.encoding.as_deref())?;
    plugin.instructions(format!(
        "File paths are relative to the work dir, and lines count from 1. \
         Search, then read only the lines that you need.{}",
        read::instructions(&settings)
    ));
    plugin.add_tool(lint_code::tool(&settings.linters));
    // A linter or a language server keeps caches in the home folder and may fetch dependencies.
    if settings.linters.is_empty() && settings.language_servers.is_off() {
        plugin.needs(Needs::nothing().write_work_dir().write_data_dir());
    }
    Ok(())
}

/// The work dir, which no path leaves, with no change in it that a kill left half done.
fn root(context: &Context) -> Result<Root> {
    let root = Root::open(context.work_dir())?
        .protect(context.protected_paths())
        .journal_in(context.data_dir());
    // If recovery fails, reading can go on. A change tries again, and fails with the same message.
    for note in root
        .recover()
        .unwrap_or_else(|error| vec![error.to_string()])
    {
        context.note(note);
    }
    Ok(root)
}

/// The caller's changes and checkpoints in the work dir.
fn history<'r>(context: &'r Context<'r>, root: &'r Root, settings: &Settings) -> History<'r> {
    History::new(
        root,
        context.data_dir(),
        context.caller(),
        settings.undo_limits(),
    )
    .without(context.protected_paths())
    .cancel_when(|| context.is_cancelled())
}

/// Where an optional `path` leads: to the work dir if it stands for none. A folder may really be
/// called `null`.
fn start<'r>(argument: Option<&str>, root: &'r Root) -> Result<RootPath<'r>> {
    let exists = |path: &&str| !path.is_empty() && root.resolve(path).is_ok_and(|it| it.exists());
    let path = given(argument).or_else(|| argument.filter(exists));
    Ok(root.resolve(path.unwrap_or("."))?)
}

/// The encoding of files that have no BOM: the argument's, else the setting's, else UTF-8.
fn encoding(argument: Option<&str>, context: &Context) -> Result<Encoding> {
    let settings: Settings = context.settings()?;
    Ok(Encoding::from_label(
        given(argument).or(settings.encoding.as_deref()),
    )?)
}
