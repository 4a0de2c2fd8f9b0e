use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bx_plugin::{Context, Result, Structured, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::outcome::{Outcome, Reading, Selection};
use crate::registry::SESSIONS;
use crate::session::{GRACE, Launch, State, TERMINATE_LIMIT};
use crate::shell::Settings;
use crate::wait::Wait;

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    command: String,
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
    /// For REPLs and prompts
    tty: Option<bool>,
    /// Default 30000
    wait_ms: Option<u64>,
    /// Kill it after this long
    timeout_ms: Option<u64>,
    encoding: Option<String>,
}

/// Runs a command in a new shell. If it outlasts wait_ms, it keeps running and you get a session_id. Stdin is an open pipe, so give rg a path.
#[tool(destructive, open_world)]
pub fn run_terminal_command(#[args] args: Args, context: &Context) -> Result<Structured<Outcome>> {
    let settings: Settings = context.settings()?;
    let tty = args.tty.unwrap_or(false);
    let cwd = resolve_cwd(
        context.work_dir(),
        crate::given(args.cwd.as_deref()).unwrap_or(""),
    )?;
    let timeout = args
        .timeout_ms
        .filter(|&ms| ms > 0)
        .map(Duration::from_millis);
    // They are not mended, since quoted text, such as an HTTP request, may need them.
    let has_crlf = args.command.contains("\r\n");
    let launch = Launch {
        command: settings.command(&args.command, &cwd, &args.env.unwrap_or_default(), tty)?,
        encoding: settings.encoding(args.encoding.as_deref())?,
        script: args.command,
        tty,
        timeout,
    };
    context.check_cancelled()?;
    let session = SESSIONS.lock().start(context.caller(), launch)?;

    let mut wait = Wait::new(
        context,
        &session,
        args.wait_ms.map_or(DEFAULT_WAIT, Duration::from_millis),
    );
    if timeout.is_some_and(|timeout| timeout <= wait.deadline - session.started) {
        // The caller is waiting for the end, so see the killing through.
        wait.deadline += TERMINATE_LIMIT;
    }
    wait.until(State::has_ended)
        .inspect_err(|_| session.terminate(GRACE))?;

    let mut reading = Reading::take(&session, Selection::default());
    if reading.is_running_silently() {
        reading.note("Wait for it with read_process_output. If it wants input, use write_stdin.");
    }
    if has_crlf {
        reading.note("`command` has CRLF line ends, and the shell takes the CR as part of a word. Unless that is meant, use LF.");
    }
    if !reading.has_more() {
        SESSIONS.lock().remove(session.id);
    }
    Ok(reading.finish())
}

fn resolve_cwd(work_dir: &Path, cwd: &str) -> Result<PathBuf> {
    let asked = work_dir.join(cwd);
    let Some(real) = asked.canonicalize().ok().filter(|real| real.is_dir()) else {
        bail!(
            "{} is not a folder that can be entered. Pass another `cwd`.",
            asked.display()
        );
    };
    if !real.starts_with(work_dir.canonicalize()?) {
        bail!(
            "`cwd` {cwd:?} is outside the work dir {}. To run elsewhere, begin the command with `cd`.",
            work_dir.display()
        );
    }
    Ok(real)
}
