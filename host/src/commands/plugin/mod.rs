//! The `plugin` commands.

mod add;
mod check;
mod dev;
mod list;
mod new;
pub mod server_file;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each plugin's set, version, tools and confinement, or why it is not served
    List(list::Args),
    /// Make a plugin of another MCP server, after trying it
    Add(Box<add::Args>),
    /// Start a plugin in a new folder
    New(new::Args),
    /// Build a plugin on each save, and put it where a running server swaps it in
    Dev(dev::Args),
    /// Load a plugin file, and report its faults and what clients would reject
    Check(check::Args),
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::List(args) => list::run(args).map(|()| ExitCode::SUCCESS),
        Command::Add(args) => add::run(*args).map(|()| ExitCode::SUCCESS),
        Command::New(args) => new::run(args),
        Command::Dev(args) => dev::run(args),
        Command::Check(args) => check::run(args),
    }
}
