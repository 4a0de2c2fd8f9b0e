use std::time::Duration;

use bx_plugin::{Context, Result, Structured, bail, tool};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::outcome::{Outcome, Reading, Selection};
use crate::output::render;
use crate::registry::SESSIONS;
use crate::session::{Session, State};
use crate::wait::Wait;

/// Escaped as JSON, and sent as both text and structure, this still fits the host's limit on a result.
const MAX_LIMIT: usize = 512 << 10;
const DEFAULT_WAIT_FOR_MATCH: Duration = Duration::from_secs(30);
/// How much searched output is searched again, for a match that arrives in pieces.
const OVERLAP: usize = 8 << 10;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    session_id: u64,
    /// Reread from this byte
    offset: Option<usize>,
    /// Bytes
    limit: Option<usize>,
    wait_ms: Option<u64>,
    /// Regex
    wait_for: Option<String>,
}

/// Returns a session's new output, after waiting up to wait_ms for it to exit or print wait_for.
#[tool(read_only)]
pub fn read_process_output(#[args] args: Args, context: &Context) -> Result<Structured<Outcome>> {
    let session = SESSIONS.lock().get(context.caller(), args.session_id)?;
    let pattern = crate::given(args.wait_for.as_deref())
        .map(compile)
        .transpose()?;
    let (written, unread_from) = {
        let state = session.state();
        (state.transcript.len(), state.unread_from)
    };
    if let Some(offset) = args.offset.filter(|&offset| offset > written) {
        bail!(
            "`offset` {offset} is past the {written} bytes of output. Leave it out for new output."
        );
    }

    let default_wait = if pattern.is_some() {
        DEFAULT_WAIT_FOR_MATCH
    } else {
        Duration::ZERO
    };
    let mut wait = Wait::new(
        context,
        &session,
        args.wait_ms.map_or(default_wait, Duration::from_millis),
    );
    let mut missed = false;
    match &pattern {
        Some(pattern) => {
            missed = !await_match(
                &session,
                &mut wait,
                pattern,
                args.offset.unwrap_or(unread_from),
            )?;
        }
        None => wait.until(State::has_ended)?,
    }

    let limit = args
        .limit
        .filter(|&limit| limit > 0)
        .map(|limit| limit.min(MAX_LIMIT));
    let mut reading = Reading::take(
        &session,
        Selection {
            offset: args.offset,
            limit,
        },
    );
    if missed {
        reading.note(match args.offset {
            None if unread_from > 0 => {
                "wait_for did not match new output. offset=0 searches all of it."
            }
            _ => "wait_for did not match.",
        });
    }
    Ok(reading.finish())
}

fn compile(pattern: &str) -> Result<Regex, String> {
    let regex = RegexBuilder::new(pattern).multi_line(true).build();
    regex.map_err(|error| {
        format!("`wait_for` is not a valid regex. Escape literal text with \\.\n{error}")
    })
}

/// Returns whether the output from `from` on came to match.
fn await_match(
    session: &Session,
    wait: &mut Wait,
    pattern: &Regex,
    mut from: usize,
) -> Result<bool> {
    loop {
        let (snapshot, is_finished) = {
            let state = session.state();
            (state.transcript.since(from), state.is_finished())
        };
        let tail = &snapshot.tail;
        if snapshot
            .head
            .iter()
            .chain([tail])
            .any(|span| pattern.is_match(&render(&span.text)))
        {
            return Ok(true);
        }
        if is_finished || wait.is_over() {
            return Ok(false);
        }
        // From a line's start where there is one, so that `^` keeps its meaning.
        let old = &tail.text[..tail
            .text
            .floor_char_boundary(tail.text.len().saturating_sub(OVERLAP))];
        let line_start = old.rfind('\n').map_or(0, |newline| newline + 1);
        from = tail.start + line_start.max(old.len().saturating_sub(OVERLAP));
        wait.until(|state| state.is_finished() || state.transcript.len() > tail.end())?;
    }
}
