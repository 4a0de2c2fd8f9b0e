//! `completions`: prints a shell's completion script.

use std::io::{Write, stdout};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    // `generate` panics on a write that fails, as one to a closed pipe does.
    let (mut command, mut script) = (super::Cli::command(), Vec::new());
    clap_complete::generate(args.shell, &mut command, "bx-mcp", &mut script);
    // For bash, clap_complete 4.6 spells the name's hyphen in two ways, and no command completes.
    let script = String::from_utf8(script)?.replace("bx__subcmd__mcp", "bx__mcp");
    Ok(stdout().write_all(script.as_bytes())?)
}
