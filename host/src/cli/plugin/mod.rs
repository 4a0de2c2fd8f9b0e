mod list;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each plugin's set, version, tools and confinement, or why it is not served
    List(list::Args),
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::List(args) => list::run(args),
    }
}
