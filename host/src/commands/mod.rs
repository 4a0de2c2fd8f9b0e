//! The command line, with one file for each command.

mod call;
mod completions;
mod config;
mod doctor;
mod key;
mod plugin;
mod secret;
mod service;
mod start;
mod status;
mod tools;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bx_core::Sets;
use bx_supervisor::Supervisor;
use clap::{Parser, Subcommand};
use tokio::runtime::Builder;
use tracing::Level;

use crate::config::Config;
use crate::{bundled, logging};

/// An MCP server whose tools are plugins
#[derive(Parser)]
#[command(name = "bx-mcp", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Deferred, so that a start does not build the arguments of every other command.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Serve in the foreground
    Start(start::Args),
    /// Tell which ports are being served
    Status(status::Args),
    /// Manage the API keys of HTTP callers
    #[command(subcommand)]
    Key(key::Command),
    /// Manage the secrets that plugins' settings refer to
    #[command(subcommand)]
    Secret(secret::Command),
    /// Check this machine, the settings, the plugins and editors' entries; exit 1 on an error
    Doctor(doctor::Args),
    /// Run under systemd or launchd
    #[command(subcommand)]
    Service(service::Command),
    /// List the tools
    Tools(tools::Args),
    /// Run one tool from any set, with no server
    Call(call::Args),
    /// Inspect and write plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Check editors' MCP configs, add bx-mcp to one, or import its servers
    #[command(subcommand)]
    Config(config::Command),
}

pub fn run() -> Result<ExitCode> {
    match Cli::parse().command {
        Command::Start(args) => start::run(args)?,
        Command::Status(args) => status::run(args)?,
        Command::Key(command) => key::run(command)?,
        Command::Secret(command) => secret::run(command)?,
        Command::Service(command) => service::run(command)?,
        Command::Tools(args) => tools::run(args)?,
        Command::Completions(args) => completions::run(args)?,
        Command::Doctor(args) => return doctor::run(args),
        Command::Call(args) => return call::run(args),
        Command::Plugin(command) => return plugin::run(command),
        Command::Config(command) => return config::run(command),
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs a command that starts workers, on one thread.
fn with_workers<T>(
    config: &Config,
    default_level: Level,
    command: impl AsyncFnOnce() -> Result<T>,
) -> Result<T> {
    let runtime = Builder::new_current_thread();
    with_workers_on(runtime, config, default_level, command)
}

/// Runs a command that starts workers, and waits for them to end before it returns.
fn with_workers_on<T>(
    mut runtime: Builder,
    config: &Config,
    default_level: Level,
    command: impl AsyncFnOnce() -> Result<T>,
) -> Result<T> {
    let _log = logging::start(config.log_level.unwrap_or(default_level))?;
    let _record = crate::record::Flush;
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(command());
    // A thread that is reading from a terminal would never end by itself.
    runtime.shutdown_timeout(Duration::from_millis(100));
    bx_supervisor::wait_for_keepers();
    outcome
}

/// Loads the plugins that `views` serve, waiting up to `limit` for them.
async fn load_plugins(config: &Config, views: &[Sets], limit: Duration) -> Result<Supervisor> {
    bundled::build_under_cargo_run(views)?;
    Ok(Supervisor::load(config.supervisor.clone(), views.iter().cloned(), limit).await)
}

/// Fails on a fault in the user's settings, and logs every other fault.
fn report_start(supervisor: &Supervisor) -> Result<()> {
    supervisor.report_start().map_err(|cause| anyhow!(cause))
}
