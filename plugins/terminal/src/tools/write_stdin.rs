use std::borrow::Cow;
use std::time::{Duration, Instant};

use bx_plugin::{Context, Result, Structured, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::outcome::{Outcome, Reading, Selection};
use crate::output::Echo;
use crate::process::{Activity, Input};
use crate::registry::SESSIONS;
use crate::session::Session;
use crate::wait::{CANCEL_POLL, DEFAULT_WAIT, Goal, Stop, Wait, pattern};

/// Without `wait_ms` or `wait_for`, a write returns after this long if it has any answer to show.
const SHORT_WAIT: Duration = Duration::from_secs(5);
/// Past its deadline, a write gives up once the command has taken nothing for this long.
const STALLED: Duration = Duration::from_millis(200);
const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;
const CTRL_U: u8 = 21;
/// Linux drops the rest of a longer line, unless the program reads key by key.
const MAX_TERMINAL_LINE: usize = 4095;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    session_id: u64,
    /// End lines with \n. \u0003 is Ctrl-C
    #[serde(default)]
    chars: String,
    /// Then send end of input
    close: Option<bool>,
    wait_ms: Option<u64>,
    wait_for: Option<String>,
}

/// Types into a session and waits for the answer.
#[tool(destructive, open_world)]
pub fn write_stdin(#[args] args: Args, context: &Context) -> Result<Structured<Outcome>> {
    let session = SESSIONS.lock().get(context.caller(), args.session_id)?;
    let wait_for = pattern("wait_for", args.wait_for.as_deref())?;
    // To a terminal, CR and LF are each a press of Enter, and the second would answer the next prompt.
    let chars = if session.tty {
        args.chars.replace("\r\n", "\n")
    } else {
        args.chars
    };
    let (keys, _, unmappable) = session.encoding.encode(&chars);
    if unmappable {
        bail!(
            "`chars` cannot be written in {}, the session's encoding. Nothing was sent.",
            session.encoding.name()
        );
    }
    let close = args.close.unwrap_or(false);
    let default_wait = wait_for.as_ref().map_or(SHORT_WAIT, |_| DEFAULT_WAIT);
    let patience = args.wait_ms.map_or(default_wait, Duration::from_millis);
    let mut wait = Wait::new(context, &session, patience);
    let goal = {
        let state = session.state();
        let echoes = state.input.as_ref().is_some_and(|input| input.may_echo());
        Goal {
            // With nothing to type, the call is a read, for which all unread output counts.
            from: if chars.is_empty() {
                state.unread_from
            } else {
                state.transcript.len()
            },
            pattern: wait_for.as_ref(),
            echo: Some(Echo::of(if echoes { &chars } else { "" })),
        }
    };

    let typist = Typist {
        session: &session,
        context,
        wait: &wait,
    };
    let problem = if session.tty {
        typist.on_terminal(keys, close)?
    } else {
        typist.on_pipe(&keys, close)?
    };
    let mut stop = wait.reach(&goal)?;
    let is_unanswered = |stop| stop == Stop::Deadline && !goal.has_answer(&session);
    let was_read = || {
        session
            .state()
            .input
            .as_ref()
            .is_none_or(|it| !it.has_unread())
    };
    let is_slow_statement = (close || !chars.is_empty())
        && is_unanswered(stop)
        && was_read()
        && session.activity() == Activity::Busy;
    if is_slow_statement && args.wait_ms.is_none() && wait_for.is_none() {
        wait.deadline += DEFAULT_WAIT - SHORT_WAIT;
        stop = wait.reach(&goal)?;
    }

    let is_unanswered = is_unanswered(stop);
    let mut reading = Reading::take(&session, Selection::default());
    reading.note_stop(&goal, stop);
    if is_unanswered && wait_for.is_none() {
        reading.note("No answer yet. Wait for it with read_process_output and wait_ms.");
    }
    if let Some(problem) = problem {
        reading.note(problem);
    }
    Ok(reading.finish())
}

/// Sends input. Its methods return a note if only part of the input was taken, and fail if none could be.
struct Typist<'a> {
    session: &'a Session,
    context: &'a Context<'a>,
    wait: &'a Wait<'a>,
}

impl Typist<'_> {
    fn on_terminal(&self, mut keys: Cow<[u8]>, close: bool) -> Result<Option<String>> {
        let Some(input) = self.session.state().input.clone() else {
            return if keys.is_empty() {
                Ok(None)
            } else {
                Err(self.closed())
            };
        };
        let is_line_buffered = input.is_line_buffered();
        let held = if is_line_buffered {
            self.session.state().unfinished_line
        } else {
            0
        };
        let (longest, unfinished) = line_lengths(held, &keys);
        if is_line_buffered && longest > MAX_TERMINAL_LINE {
            bail!(
                "A terminal takes at most {MAX_TERMINAL_LINE} bytes a line, so nothing was sent. \
                 Send shorter lines, or run the command without `tty`."
            );
        }
        self.session.state().unfinished_line = if is_line_buffered && !close {
            unfinished
        } else {
            0
        };
        if keys.first() == Some(&CTRL_C) {
            input.clear_way_for_interrupt();
        }
        if close {
            // In the middle of a line, the first Ctrl-D only hands that line over.
            keys.to_mut()
                .extend(std::iter::repeat_n(CTRL_D, 1 + usize::from(unfinished > 0)));
        }
        self.send(&input, &keys)
    }

    /// A pipe gives no key a meaning, so Ctrl-C and a final Ctrl-D are acted out.
    fn on_pipe(&self, keys: &[u8], close: bool) -> Result<Option<String>> {
        let before_end = keys.strip_suffix(&[CTRL_D]);
        let keys = before_end.unwrap_or(keys);
        // As on a terminal, Ctrl-C discards what was typed before it.
        let text = keys.rsplit(|&key| key == CTRL_C).next().unwrap_or(keys);
        if text.len() < keys.len() {
            self.session.processes.interrupt();
        }
        let mut problem = None;
        if !text.is_empty() {
            let input = self.session.state().input.clone();
            problem = self.send(&*input.ok_or_else(|| self.closed())?, text)?;
        }
        if (close || before_end.is_some()) && problem.is_none() {
            self.session.state().input = None;
        }
        Ok(problem)
    }

    fn send(&self, input: &Input, bytes: &[u8]) -> Result<Option<String>> {
        let short = |sent, cause| {
            Ok(Some(format!(
                "Only {sent} of {} bytes were sent: {cause}.",
                bytes.len()
            )))
        };
        let _turn = loop {
            if let Some(turn) = self.session.typing.try_lock_for(CANCEL_POLL) {
                break turn;
            }
            self.context.check_cancelled()?;
            if self.wait.is_over() {
                return short(0, "another write is under way");
            }
        };
        let mut sent = 0;
        let mut last_accepted = Instant::now();
        while sent < bytes.len() {
            self.context.check_cancelled()?;
            match input.write(&bytes[sent..], CANCEL_POLL) {
                Ok(0) if self.session.state().is_finished() => {
                    return short(sent, "the command ended");
                }
                Ok(0) if self.wait.is_over() && last_accepted.elapsed() >= STALLED => {
                    return short(sent, "the command is not reading, and its input stays open");
                }
                Ok(0) => {}
                Ok(count) => (sent, last_accepted) = (sent + count, Instant::now()),
                Err(_) => return short(sent, "the command closed its input"),
            }
        }
        Ok(None)
    }

    fn closed(&self) -> bx_plugin::Error {
        let has_ended = self.session.state().is_finished();
        let cause = if has_ended {
            "has ended"
        } else {
            "has had its input closed"
        };
        format!(
            "Session {} {cause}, so nothing was sent. See read_process_output.",
            self.session.id
        )
        .into()
    }
}

/// The lengths of the longest line and of the last, once `keys` follow `held` bytes of a line.
fn line_lengths(held: usize, keys: &[u8]) -> (usize, usize) {
    keys.iter()
        .fold((held, held), |(longest, line), &key| match key {
            b'\n' | b'\r' | CTRL_C | CTRL_D | CTRL_U => (longest, 0),
            _ => (longest.max(line + 1), line + 1),
        })
}
