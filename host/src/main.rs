//! bx-mcp: an MCP server whose tools are plugins.
//!
//! This crate holds the command line, the settings and the log, and wires the other crates under
//! `host/` together. `docs/architecture.md` is the map.

mod bundled;
mod commands;
mod config;
mod logging;
mod record;

use std::io::{self, Write};
use std::process::ExitCode;

use bx_supervisor::worker;

fn main() -> ExitCode {
    // A worker forks, so it must branch off before any thread starts.
    let outcome = match std::env::args_os().nth(1) {
        Some(first) if first == worker::COMMAND => worker::main().map_err(Into::into),
        _ => commands::run(),
    };
    outcome.unwrap_or_else(|error| {
        let cause = error.downcast_ref().map(io::Error::kind);
        // A reader such as `head` that has seen enough needs no message.
        if cause != Some(io::ErrorKind::BrokenPipe) {
            let _ = writeln!(io::stderr(), "bx-mcp: {error:#}");
        }
        ExitCode::FAILURE
    })
}
