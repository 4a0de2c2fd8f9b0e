use std::time::Duration;

use bx_plugin::{Context, Result, bail, tool};
use rustix::process::Signal;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::outcome::Status;
use crate::process::signal;
use crate::registry::SESSIONS;
use crate::session::{GRACE, State, TERMINATE_LIMIT};
use crate::wait::Wait;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    session_id: u64,
    /// Send only this, e.g. HUP. Default: TERM, then KILL
    signal: Option<String>,
}

/// Ends a session's command and every process it started.
#[tool(destructive)]
pub fn kill_process(#[args] args: Args, context: &Context) -> Result<String> {
    let session = SESSIONS.lock().get(context.caller(), args.session_id)?;
    let signal = crate::given(args.signal.as_deref())
        .map(signal::parse)
        .transpose()?;
    let id = session.id;
    let summary = || Status::of(&session.state()).summary();
    if session.state().is_finished() {
        return Ok(format!("Session {id} had already ended: {}.", summary()));
    }

    let must_end = matches!(signal, None | Some(Signal::KILL));
    match signal {
        None => session.terminate(GRACE),
        Some(Signal::KILL) => session.terminate(Duration::ZERO),
        Some(signal) => session.processes.signal_all(&[signal]),
    }
    let patience = if must_end { TERMINATE_LIMIT } else { GRACE / 2 };
    Wait::new(context, &session, patience).until(State::is_finished)?;

    if session.state().is_finished() {
        Ok(format!("Session {id}: {}.", summary()))
    } else if must_end {
        bail!(
            "Processes of session {id} outlived SIGKILL. They may belong to another user, as \
             after sudo, or be waiting for a device. Look for them with ps."
        )
    } else {
        Ok(format!(
            "Signal sent. Session {id}: {}. To end it, leave `signal` out.",
            summary()
        ))
    }
}
