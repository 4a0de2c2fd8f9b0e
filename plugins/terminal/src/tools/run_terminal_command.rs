use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bx_plugin::{Context, Result, Structured, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::outcome::{Outcome, Reading, Selection};
use crate::registry::SESSIONS;
use crate::session::{GRACE, Launch, TERMINATE_LIMIT};
use crate::shell::Settings;
use crate::wait::{DEFAULT_WAIT, Goal, Stop, Wait, pattern};

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    command: String,
    cwd: Option<String>,
    shell: Option<String>,
    env: Option<BTreeMap<String, String>>,
    /// For REPLs, prompts
    tty: Option<bool>,
    /// Default 30000
    wait_ms: Option<u64>,
    /// Regex
    wait_for: Option<String>,
    /// Kill it after this long
    timeout_ms: Option<u64>,
    encoding: Option<String>,
}

/// Runs a command in a new shell. Past wait_ms or wait_for, it runs on as a session. Stdin stays open, so give rg a path.
#[tool(destructive, open_world)]
pub fn run_terminal_command(#[args] args: Args, context: &Context) -> Result<Structured<Outcome>> {
    let mut settings: Settings = context.settings()?;
    if let Some(shell) = crate::given(args.shell.as_deref()) {
        settings.choose_shell(shell.as_ref())?;
    }
    let tty = args.tty.unwrap_or(false);
    let wait_for = pattern("wait_for", args.wait_for.as_deref())?;
    let cwd = resolve_cwd(
        context.work_dir(),
        crate::given(args.cwd.as_deref()).unwrap_or(""),
    )?;
    let timeout = args
        .timeout_ms
        .filter(|&ms| ms > 0)
        .map(Duration::from_millis);
    if let Some(caller) = context.caller_name() {
        settings.set_author(caller);
    }
    // CRLF is left as it is, since quoted text, such as an HTTP request, may need it.
    let has_crlf = args.command.contains("\r\n");
    let launch = Launch {
        command: settings.command(&args.command, &cwd, &args.env.unwrap_or_default(), tty)?,
        encoding: settings.encoding(args.encoding.as_deref())?,
        script: args.command,
        tty,
        timeout,
    };
    recover_files(context);
    context.check_cancelled()?;
    let session = SESSIONS.lock().start(context.caller(), launch)?;

    let mut wait = Wait::new(
        context,
        &session,
        args.wait_ms.map_or(DEFAULT_WAIT, Duration::from_millis),
    );
    if timeout.is_some_and(|timeout| timeout <= wait.deadline - session.started) {
        // The timeout falls within the wait, so also wait for the processes to be killed.
        wait.deadline += TERMINATE_LIMIT;
    }
    let goal = Goal {
        from: 0,
        pattern: wait_for.as_ref(),
        echo: None,
    };
    let stop = wait.reach(&goal).inspect_err(|_| {
        // An early cancellation is a person's wish to stop. A late one is a client's own timeout.
        if session.started.elapsed() < settings.kill_on_cancel() {
            session.terminate(GRACE);
        } else {
            session.state().is_unannounced = true;
        }
    })?;

    let mut reading = Reading::take(&session, Selection::default());
    reading.note_stop(&goal, stop);
    if stop == Stop::Deadline && reading.is_running_silently() {
        reading.note("Wait for it with read_process_output. If it wants input, use write_stdin.");
    }
    if has_crlf {
        reading.note("`command` has CRLF line ends, and the shell takes the CR as part of a word. Unless that is meant, use LF.");
    }
    // Otherwise the caller, who never got the id, might start a second copy unawares.
    let others = SESSIONS.lock().list(context.caller());
    for other in others {
        if std::mem::take(&mut other.state().is_unannounced) {
            reading.note(format!(
                "A command outlived its cancelled call, as session {}: {}",
                other.id, other.label
            ));
        }
    }
    if !reading.has_more() {
        SESSIONS.lock().remove(session.id);
    }
    Ok(reading.finish())
}

fn resolve_cwd(work_dir: &Path, cwd: &str) -> Result<PathBuf> {
    // glibc would check a trailing slash with `faccessat2`, which some containers forbid.
    let asked = PathBuf::from_iter(work_dir.join(cwd).components());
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

/// A command must not see a change that a kill left half done. The sets that change files keep their
/// journals in data dirs beside this one, and report a failure to recover in their own calls.
fn recover_files(context: &Context) {
    let Ok(mut root) = bx_plugin_kit::Root::open(context.work_dir()) else {
        return;
    };
    for set in ["codex", "old"] {
        root = root.journal_in(context.data_dir().with_file_name(set));
        for note in root.recover().unwrap_or_default() {
            context.note(note);
        }
    }
}
