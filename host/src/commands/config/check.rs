//! `config check`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bx_editors::{CheckedFile, Editor, Report};
use bx_process::orphans;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use super::{client_parser, own_entry};

#[derive(clap::Args)]
pub struct Args {
    /// The file to check [default: the client's usual one, or with no --client, every editor's in this folder and the home folder]
    file: Option<PathBuf>,
    /// The editor that reads the file [default: told from the path, else devin]
    #[arg(long, value_parser = client_parser(), ignore_case = true)]
    client: Option<&'static Editor>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Start or connect to each server and list its tools. This runs the file's commands
    #[arg(long)]
    probe: bool,
    /// How long each probed server has to answer
    #[arg(long, value_name = "SECONDS", default_value_t = 30, requires = "probe", value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let is_bare = args.file.is_none() && args.client.is_none();
    let mut files = if is_bare {
        CheckedFile::read_all()?
    } else {
        Vec::new()
    };
    // With no file at all, the report on the default editor's says how to make one.
    if files.is_empty() {
        files.push(CheckedFile::read(args.file, args.client)?);
    }
    if args.probe {
        probe(&mut files, Duration::from_secs(args.timeout))?;
    }
    let reports = Vec::from_iter(files.into_iter().map(report));
    let text = match args.json {
        true => format!("{:#}\n", Report::merged_json(&reports)),
        false => Report::merged_text(&reports),
    };
    std::io::stdout().write_all(text.as_bytes())?;
    let has_errors = reports.iter().any(|it| it.error_count() > 0);
    Ok(ExitCode::from(u8::from(has_errors)))
}

/// Checks every editor's config in this folder and the home folder. It starts and contacts nothing.
pub fn check_all() -> Result<Vec<Report>> {
    Ok(CheckedFile::read_all()?.into_iter().map(report).collect())
}

fn report(mut file: CheckedFile) -> Report {
    file.check_own_entries(own_entry::faults);
    file.into_report()
}

/// Probes until done or interrupted. Either way, no process that a server started is left.
fn probe(files: &mut [CheckedFile], timeout: Duration) -> Result<()> {
    orphans::adopt().context("cannot keep track of the servers' processes")?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let probe_all = async {
            for file in files {
                file.probe(timeout).await;
            }
        };
        tokio::select! {
            () = probe_all => return Ok(()),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        bail!("the probe was interrupted")
    });
    // This waits for servers that are being stopped, but not for a name lookup that is stuck.
    runtime.shutdown_timeout(bx_client::EXIT_GRACE * 2);
    orphans::kill();
    outcome
}
