//! What a call reports about a session.

use std::os::unix::process::ExitStatusExt;

use bx_plugin::Structured;
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Excerpt;
use crate::process::signal;
use crate::session::{Session, State};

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
pub struct Selection {
    /// Pages forward from here. Without it, the head and tail of the unread output.
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

/// An [`Outcome`] in the making.
pub struct Reading {
    id: u64,
    excerpt: Excerpt,
    status: Status,
    notes: Vec<String>,
}

impl Reading {
    /// Takes output from the session and marks it as read.
    pub fn take(session: &Session, selection: Selection) -> Self {
        let limit = selection.limit.unwrap_or(DEFAULT_LIMIT);
        let mut state = session.state();
        let status = Status::of(&state);
        let mut snapshot = state
            .transcript
            .since(selection.offset.unwrap_or(state.unread_from));
        if !status.is_finished {
            snapshot.hold_back_unfinished_escape();
        }
        let excerpt = match selection.offset {
            Some(_) => snapshot.page(limit),
            None => snapshot.head_and_tail(limit),
        };
        if snapshot.from <= state.unread_from {
            state.unread_from = state.unread_from.max(excerpt.end);
        }
        state.exit_was_returned = state.exit.is_some();

        let mut notes = Vec::new();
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
