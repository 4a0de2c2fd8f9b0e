//! The `plugin` commands.

mod add;
mod check;
mod dev;
mod install;
mod list;
mod login;
mod new;
mod pack;
pub mod server_file;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each plugin's set, version, tools and confinement, or why it is not served
    List(list::Args),
    /// Make a plugin of another MCP server, after trying it
    Add(Box<add::Args>),
    /// Sign in to a remote server with OAuth
    Login(login::Args),
    /// Forget a remote server's sign-in
    Logout(login::LogoutArgs),
    /// Start a plugin in a new folder
    New(new::Args),
    /// Build a plugin on each save, and put it where a running server swaps it in
    Dev(dev::Args),
    /// Load a plugin file, and report its faults and what clients would reject
    Check(check::Args),
    /// Make one file of a plugin, to hand over
    Pack(pack::Args),
    /// Install or upgrade a pack, a library, a Python file or an .mcpb bundle, from a file or a URL
    Install(install::Args),
    /// Go back to the version of a plugin that was installed before
    Rollback(install::NameArgs),
    /// Uninstall a plugin
    Remove(install::NameArgs),
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::List(args) => list::run(args).map(|()| ExitCode::SUCCESS),
        Command::Add(args) => add::run(*args).map(|()| ExitCode::SUCCESS),
        Command::Login(args) => login::run(args).map(|()| ExitCode::SUCCESS),
        Command::Logout(args) => login::logout(args).map(|()| ExitCode::SUCCESS),
        Command::New(args) => new::run(args),
        Command::Dev(args) => dev::run(args),
        Command::Check(args) => check::run(args),
        Command::Pack(args) => pack::run(args).map(|()| ExitCode::SUCCESS),
        Command::Install(args) => install::run(args).map(|()| ExitCode::SUCCESS),
        Command::Rollback(args) => install::rollback(args).map(|()| ExitCode::SUCCESS),
        Command::Remove(args) => install::remove(args).map(|()| ExitCode::SUCCESS),
    }
}
