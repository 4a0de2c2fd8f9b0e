//! What a call waits for, and the rules that say when a command is waiting for input.

use std::time::Duration;

use regex::Regex;

use crate::output::{Echo, Screen, render};
use crate::process::Activity;
use crate::session::Session;

/// How long a full-screen program must be quiet for its screen to count as drawn.
const DRAWN: Duration = Duration::from_millis(50);
/// How long output must be quiet to count as complete, where the kernel cannot confirm it.
const QUIET: Duration = Duration::from_millis(200);
/// The same, where the screen gives no sign either.
const LONG_QUIET: Duration = Duration::from_secs(1);

pub struct Goal<'a> {
    /// Output before this offset does not count.
    pub from: usize,
    /// The call's `wait_for`.
    pub pattern: Option<&'a Regex>,
    /// Present if the call has typed something, and so waits for an answer.
    pub echo: Option<Echo<'a>>,
}

/// Why a wait ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Ended,
    Matched,
    /// The command waits for input.
    Prompt,
    /// The command has answered what was typed or has drawn its screen, and has gone quiet.
    Answered,
    Deadline,
}

impl Goal<'_> {
    /// Whether the wait ends once the command waits for input. A pipe has no prompts, so there
    /// that only tells that an answer is complete.
    pub fn ends_at_prompt(&self, session: &Session) -> bool {
        session.tty || (self.echo.is_some() && self.pattern.is_none())
    }

    /// Judges a command that has had no input or output for the time `quiet`.
    pub fn judge(&self, session: &Session, quiet: Duration) -> Option<Stop> {
        let activity = session.activity();
        match activity {
            Activity::Blocked => return Some(Stop::Prompt),
            // The rest is a guess, and a caller who gave a pattern has said what to wait for.
            _ if self.pattern.is_some() => return None,
            Activity::Busy => return self.is_drawn(session, quiet).then_some(Stop::Answered),
            Activity::Listening | Activity::Unknown => {}
        }
        let state = session.state();
        let has_output = state.transcript.len() > self.from;
        let reads_lines = state.input.as_ref().is_some_and(|it| it.is_line_buffered());
        let quiet_needed = if !has_output && self.echo.is_none() {
            None
        } else if state.screen.as_ref().is_some_and(Screen::looks_like_prompt) {
            Some(match (has_output, state.full_screen()) {
                (true, Some(_)) => DRAWN,
                (true, None) => QUIET,
                // The prompt is the old one, and the echo may still be crossing a network.
                (false, _) => LONG_QUIET,
            })
        } else {
            // A question may end in a newline. A relay such as `ssh` listens too, but key by key.
            (activity == Activity::Listening && reads_lines && self.echo.is_none())
                .then_some(LONG_QUIET)
        };
        drop(state);
        if quiet_needed.is_some_and(|needed| quiet >= needed) {
            return Some(Stop::Prompt);
        }
        (self.echo.is_some() && quiet >= QUIET && self.has_answer(session))
            .then_some(Stop::Answered)
    }

    /// Whether a full-screen program that reads no keys, such as `watch`, has a new screen to show.
    fn is_drawn(&self, session: &Session, quiet: Duration) -> bool {
        let state = session.state();
        self.echo.is_none()
            && quiet >= QUIET
            && state.transcript.len() > self.from
            && state.full_screen().is_some_and(|it| !it.text().is_empty())
    }

    /// Whether there is output besides the echo.
    pub fn has_answer(&self, session: &Session) -> bool {
        let snapshot = session.state().transcript.since(self.from);
        let output = render(&snapshot.tail.text);
        let answer = self.echo.unwrap_or_default().remove_from(&output);
        !answer.trim().is_empty()
    }
}
