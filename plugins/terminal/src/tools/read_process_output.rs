use std::time::Duration;

use bx_plugin::{Context, Result, Structured, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::outcome::{Outcome, Reading, Selection};
use crate::registry::SESSIONS;
use crate::wait::{DEFAULT_WAIT, Goal, Wait, pattern};

/// Escaped as JSON, and sent as both text and structure, this still fits the host's limit on a result.
const MAX_LIMIT: usize = 512 << 10;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    session_id: u64,
    /// Reread from this byte
    offset: Option<usize>,
    /// Bytes
    limit: Option<usize>,
    wait_ms: Option<u64>,
    wait_for: Option<String>,
    /// Regex: matching lines of all output
    filter: Option<String>,
    screen: Option<bool>,
}

/// Returns a session's new output or tty screen, waiting up to wait_ms for exit, a prompt or wait_for.
#[tool(read_only)]
pub fn read_process_output(#[args] args: Args, context: &Context) -> Result<Structured<Outcome>> {
    let session = SESSIONS.lock().get(context.caller(), args.session_id)?;
    let wait_for = pattern("wait_for", args.wait_for.as_deref())?;
    let filter = pattern("filter", args.filter.as_deref())?;
    if args.screen == Some(true) && !session.tty {
        bail!(
            "Session {} has no screen. Run the command with `tty`, or leave `screen` out.",
            session.id
        );
    }
    if args.screen == Some(true) && filter.is_some() {
        bail!(
            "`filter` searches the output as a stream, so it cannot go with `screen`. Leave one out."
        );
    }
    let (written, unread_from) = {
        let state = session.state();
        (state.transcript.len(), state.unread_from)
    };
    if let Some(offset) = args.offset.filter(|&offset| offset > written) {
        bail!(
            "`offset` {offset} is past the {written} bytes of output. Leave it out for new output."
        );
    }

    let default_wait = wait_for.as_ref().map_or(Duration::ZERO, |_| DEFAULT_WAIT);
    let patience = args.wait_ms.map_or(default_wait, Duration::from_millis);
    let goal = Goal {
        from: args.offset.unwrap_or(unread_from),
        pattern: wait_for.as_ref(),
        echo: None,
    };
    let stop = Wait::new(context, &session, patience).reach(&goal)?;

    let limit = args.limit.filter(|&limit| limit > 0);
    let selection = Selection {
        offset: args.offset,
        limit: limit.map(|limit| limit.min(MAX_LIMIT)),
        filter: filter.as_ref(),
        screen: args.screen,
    };
    let mut reading = Reading::take(&session, selection);
    reading.note_stop(&goal, stop);
    Ok(reading.finish())
}
