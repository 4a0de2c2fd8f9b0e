use std::process::ExitCode;

use anyhow::{Result, ensure};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use crate::catalog::Kind;
use crate::config::{Config, Flags};
use crate::dispatch::{Caller, Dispatcher};
use crate::supervisor::{START_PATIENCE, Supervisor, process};
use crate::transport::stdio;

#[derive(clap::Args)]
pub struct Args {
    /// Serve one client on stdin and stdout
    #[arg(long)]
    stdio: bool,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(args.stdio, "pass --stdio");
    let config = Config::load(&args.flags)?;
    process::adopt_orphans()?;
    // One thread serves one client fastest: no call is handed from thread to thread.
    super::with_workers(
        config,
        Level::INFO,
        Builder::new_current_thread(),
        async |config| {
            let supervisor =
                Supervisor::load(config.clone(), [config.sets.clone()], START_PATIENCE).await;
            supervisor.report_start()?;
            let dispatcher = Dispatcher::new(config.clone(), supervisor.catalog(&config.sets));
            tokio::spawn(supervisor.follow());
            let count = dispatcher.list(Kind::Tool, &Caller::LOCAL).len();
            tracing::info!(
                "serving {count} tools ({}) on stdio, in {}",
                config.sets,
                config.work_dir.display()
            );
            stdio::serve(dispatcher, termination()?).await?;
            Ok(ExitCode::SUCCESS)
        },
    )
}

/// Resolves on SIGTERM or SIGINT.
fn termination() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
