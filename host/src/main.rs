//! bx-mcp: an MCP server whose tools are plugins. `docs/architecture.md` is the map of this crate.

mod auth;
mod catalog;
mod cli;
mod client_config;
mod config;
mod dispatch;
mod http_client;
mod json;
mod linux;
mod logging;
mod mcp;
mod metrics;
mod random;
mod supervisor;
mod transport;
mod worker;

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    // A worker forks, so it must branch off before any thread starts.
    let outcome = match std::env::args_os().nth(1) {
        Some(first) if first == worker::COMMAND => worker::main(),
        _ => cli::run(),
    };
    outcome.unwrap_or_else(|error| {
        let reader_left = error
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind)
            == Some(std::io::ErrorKind::BrokenPipe);
        if !reader_left {
            let _ = writeln!(std::io::stderr(), "bx-mcp: {error:#}");
        }
        ExitCode::FAILURE
    })
}

/// Makes a property test try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
