//! The `config` commands, which work on editors' MCP config files.

mod check;
mod edit;
mod entry;
mod import;
mod own_entry;
mod vault;

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use bx_editors::{EDITORS, Editor};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

pub use self::check::check_all;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check editors' MCP config files; exit 1 if one has errors
    Check(check::Args),
    /// Print an editor's config file with an entry for this bx-mcp
    Print(entry::Args),
    /// Add an entry for this bx-mcp to an editor's own file, or update it
    Add(edit::Args),
    /// Remove the entry from an editor's own file
    Remove(edit::Args),
    /// Turn the servers in an editor's file into plugins; exit 1 if one could not be
    Import(import::Args),
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(args) => return check::run(args),
        Command::Import(args) => return import::run(args),
        Command::Print(args) => entry::print(&args)?,
        Command::Add(args) => edit::add(args)?,
        Command::Remove(args) => edit::remove(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn client_parser() -> impl TypedValueParser<Value = &'static Editor> {
    let value = |client: &'static Editor| {
        PossibleValue::new(client.id).aliases(client.aliases.iter().copied())
    };
    PossibleValuesParser::new(EDITORS.iter().map(value))
        .try_map(|id| Editor::by_id(&id).ok_or("unknown client"))
}

/// Prints a line that may hold text from an editor's file. A closed pipe must not stop an edit halfway.
fn say(line: &str) {
    let _ = writeln!(stdout(), "{}", bx_editors::escape(line));
}
