//! `call --break`: runs one call with gdb attached to its worker.

use std::io::Write;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bx_core::Notice;
use bx_supervisor::worker::debugging::{RESUMED, WAITING};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::timeout;

/// How long a notice that the worker has already sent may take to arrive.
const NOTICE_DELAY: Duration = Duration::from_millis(500);

/// Runs `call`, whose worker waits for a debugger, and stops it at each of `locations`.
pub async fn run<T>(
    gdb: &Path,
    locations: &[String],
    call: impl AsyncFnOnce(mpsc::Sender<Notice>) -> T,
) -> Result<T> {
    let script = write_script(locations)?;
    let (sender, mut notices) = mpsc::channel(16);
    let mut call = pin!(call(sender));
    let worker = tokio::select! {
        Some(worker) = next_log(&mut notices, WAITING) => worker,
        outcome = &mut call => {
            writeln!(std::io::stderr(), "gdb was not started: the call reached no library")?;
            return Ok(outcome);
        }
    };

    // Ctrl-C is meant for gdb, and must not end this process.
    let _interrupts = signal(SignalKind::interrupt())?;
    let mut command = Command::new(gdb);
    command.args(["--quiet", "-iex", "set print symbol-loading off"]);
    command.args(["--pid", &worker, "--command"]);
    let debugger = command.arg(script.path()).kill_on_drop(true).spawn();
    let mut debugger = debugger.with_context(|| format!("cannot run {}", gdb.display()))?;
    tokio::select! {
        outcome = &mut call => {
            // On this signal gdb detaches and restores the terminal.
            if let Some(id) = debugger.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                kill_process(id, Signal::TERM)?;
            }
            debugger.wait().await?;
            return Ok(outcome);
        }
        status = debugger.wait() => status?,
    };
    // A tool that gdb has left runs to its end. One that never began would wait for ever.
    match timeout(NOTICE_DELAY, next_log(&mut notices, RESUMED)).await {
        Ok(Some(_)) => Ok(call.await),
        _ => bail!("gdb ended before the tool began"),
    }
}

/// A script stops at its first error, so the tool does not run past a breakpoint that was misspelt.
fn write_script(locations: &[String]) -> Result<tempfile::NamedTempFile> {
    let mut script = tempfile::NamedTempFile::new()?;
    writeln!(
        script,
        "set breakpoint pending off\nset print thread-events off"
    )?;
    for location in locations {
        ensure!(
            !location.contains('\n'),
            "a breakpoint's location is one line, such as src/lib.rs:12"
        );
        writeln!(script, "break {location}")?;
    }
    writeln!(script, "continue")?;
    Ok(script)
}

/// Waits for a log message that begins with `start`, and returns the rest of it.
async fn next_log(notices: &mut mpsc::Receiver<Notice>, start: &str) -> Option<String> {
    loop {
        if let Notice::Log(log) = notices.recv().await?
            && let Some(rest) = log.message.strip_prefix(start)
        {
            return Some(rest.to_owned());
        }
    }
}
