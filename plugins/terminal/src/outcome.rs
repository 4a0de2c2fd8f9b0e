//! What a call reports about a session.

use std::os::unix::process::ExitStatusExt;

use bx_plugin::Structured;
use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Excerpt;
use crate::process::signal;
use crate::session::{Session, State};
use crate::wait::{Goal, Stop};

/// Leaves room within 32 KiB for the status and notes.
const DEFAULT_LIMIT: usize = 31 << 10;

// No doc comments here: they would be sent in three tools' output schemas.
#[derive(Serialize, JsonSchema)]
pub struct Outcome {
    output: String,
    exit_code: Option<i32>,
    signal: Option<String>,
    session_id: Option<u64>,
    note: Option<String>,
}

/// Which output to return.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    /// Pages forward from here. Without it, the head and tail of the unread output.
    pub offset: Option<usize>,
    pub limit: Option<usize>,
    /// Returns only the lines that match, from all kept output unless there is an `offset`.
    pub filter: Option<&'a Regex>,
    /// Whether to return the screen. By default, it is returned while a full-screen program runs.
    pub screen: Option<bool>,
}

/// The parts of an [`Outcome`], to which a tool can still add notes.
pub struct Reading {
    id: u64,
    excerpt: Excerpt,
    status: Status,
    notes: Vec<String>,
}

impl Reading {
    /// Takes output from the session and, unless it is filtered, marks it as read.
    pub fn take(session: &Session, selection: Selection) -> Self {
        let limit = selection.limit.unwrap_or(DEFAULT_LIMIT);
        let mut state = session.state();
        let status = Status::of(&state);
        state.exit_was_returned = state.exit.is_some();
        state.is_unannounced = false;
        let default_offset = selection.filter.map_or(state.unread_from, |_| 0);
        let mut snapshot = state
            .transcript
            .since(selection.offset.unwrap_or(default_offset));
        if !status.is_finished {
            snapshot.hold_back_unfinished_escape();
        }
        let screen = match selection.screen {
            Some(true) => state.screen.as_ref(),
            None if selection.offset.is_none() && selection.filter.is_none() => state.full_screen(),
            _ => None,
        };

        let mut notes = Vec::new();
        let excerpt = if let Some(screen) = screen {
            let (row, column) = screen.cursor();
            notes.push(format!(
                "This is the screen, with the cursor at row {row}, column {column}. \
                 For the output as a stream, read with offset={}.",
                snapshot.from
            ));
            Excerpt {
                text: screen.text(),
                end: snapshot.tail.end(),
                is_cut: false,
            }
        } else if let Some(filter) = selection.filter {
            let (excerpt, first_match) = snapshot.filter(filter, limit);
            notes.push(match first_match {
                Some(offset) => format!("The first of these lines is at offset={offset}."),
                None => "No line matches `filter`.".to_owned(),
            });
            excerpt
        } else if selection.offset.is_some() {
            snapshot.page(limit)
        } else {
            snapshot.head_and_tail(limit)
        };
        if selection.filter.is_none() && snapshot.from <= state.unread_from {
            state.unread_from = state.unread_from.max(excerpt.end);
        }
        if state.undecodable_until > snapshot.from {
            notes.push(format!(
                "Some bytes are not {} and show as \u{FFFD}. \
                 If they are text, run the command again with `encoding`, such as gbk.",
                session.encoding.name()
            ));
        }
        Self {
            id: session.id,
            excerpt,
            status,
            notes,
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Says why the wait for `goal` ended, where the status does not.
    pub fn note_stop(&mut self, goal: &Goal, stop: Stop) {
        if goal.pattern.is_some() && stop != Stop::Matched {
            self.note(match goal.from {
                0 => "wait_for did not match.",
                _ => "wait_for did not match new output. A read with offset=0 searches all of it.",
            });
        }
        if stop == Stop::Prompt && !self.status.is_finished {
            self.note("It is waiting for input.");
        }
    }

    pub fn is_running_silently(&self) -> bool {
        !self.status.is_finished && !self.status.has_exited() && self.excerpt.text.is_empty()
    }

    /// Whether there is reason to come back to the session.
    pub fn has_more(&self) -> bool {
        !self.status.is_finished || self.excerpt.is_cut
    }

    pub fn finish(self) -> Structured<Outcome> {
        let session_id = self.has_more().then_some(self.id);
        let Self {
            excerpt,
            status,
            notes,
            ..
        } = self;

        let mut text = excerpt.text.clone();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let id = session_id
            .map(|id| format!("; session_id {id}"))
            .unwrap_or_default();
        text += &format!("[{}{id}]", status.summary());
        for note in &notes {
            text += &format!("\n{note}");
        }

        let remarks = status.remarks().map(|remark| format!("Status: {remark}."));
        let note = remarks.chain(notes).collect::<Vec<_>>().join(" ");
        let outcome = Outcome {
            output: excerpt.text,
            exit_code: status.exit_code,
            signal: status.signal,
            session_id,
            note: (!note.is_empty()).then_some(note),
        };
        Structured::new(outcome, text)
    }
}

/// Where a session stands.
pub struct Status {
    exit_code: Option<i32>,
    signal: Option<String>,
    is_finished: bool,
    timed_out: bool,
}

impl Status {
    pub fn of(state: &State) -> Self {
        Self {
            exit_code: state.exit.and_then(|exit| exit.code()),
            signal: state.exit.and_then(|exit| exit.signal()).map(signal::name),
            is_finished: state.is_finished(),
            timed_out: state.timed_out,
        }
    }

    /// Such as `exit code 0, background jobs still running`.
    pub fn summary(&self) -> String {
        let code = self.exit_code.map(|code| format!("exit code {code}"));
        let signal = self.signal.as_ref().map(|name| format!("ended by {name}"));
        let remarks = self.remarks().map(str::to_owned);
        code.into_iter()
            .chain(signal)
            .chain(remarks)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn has_exited(&self) -> bool {
        self.exit_code.is_some() || self.signal.is_some()
    }

    /// What neither an exit code nor a signal tells.
    fn remarks(&self) -> impl Iterator<Item = &'static str> + use<> {
        let stage = match (self.has_exited(), self.is_finished) {
            (false, false) => Some("still running"),
            (true, false) => Some("background jobs still running"),
            (false, true) => Some("its bx-reaper parent was killed, so it is no longer tracked"),
            (true, true) => None,
        };
        self.timed_out
            .then_some("timed out")
            .into_iter()
            .chain(stage)
    }
}
