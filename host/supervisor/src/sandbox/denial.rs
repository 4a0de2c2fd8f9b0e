//! Explains what a plugin's limits denied it, and which line of settings would allow that.
//!
//! The kernel tells only root what Landlock refused. So this looks for the system's own messages in
//! what a plugin returns and prints, and checks the paths beside them against the plugin's rules.

use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::Instant;

use memchr::memmem::Finder;
use serde_json::{Value, json};

use super::clues::{self, DENIED, Denial, MISSING_MODULE, NO_GIT_IDENTITY, NOT_PERMITTED};
use super::{Sandbox, State};

/// A larger result is data and not an error, and searching it would slow its call.
const MAX_SEARCHED: usize = 64 << 10;
const MAX_NOTES: usize = 4;
const MAX_LOGGED: usize = 32;
/// A shorter name, such as `TZ` or `PWD`, would be found in other text by chance.
const MIN_VARIABLE_NAME: usize = 5;

static MARKS: LazyLock<[Finder<'static>; 6]> = LazyLock::new(|| {
    [
        DENIED,
        NOT_PERMITTED,
        NO_GIT_IDENTITY[0],
        "\"isError\":true",
        "\"isError\": true",
        "\"error\":",
    ]
    .map(Finder::new)
});

impl Sandbox {
    pub fn explains_denials(&self) -> bool {
        self.explains_denials.load(Ordering::Relaxed)
    }

    /// Adds to the text of an error what was denied during a call that began at `start`.
    pub fn explain(&self, cause: String, start: Instant) -> String {
        if !self.explains_denials() {
            return cause;
        }
        let mut state = self.state.lock();
        let mut notes = self.notes_on_failure(&state, &cause, &Value::Null);
        state.log(&notes);
        notes.extend(state.proxy.as_ref().and_then(|it| it.refusals_since(start)));
        with_notes(cause, notes)
    }

    /// Does the same for the end of a server. With no other clue, it may have needed the work dir.
    pub fn explain_exit(&self, cause: String, start: Instant) -> String {
        let explained = self.explain(cause.clone(), start);
        let note = self.note_on_current_dir(&self.state.lock());
        match note.filter(|_| explained == cause) {
            Some(note) => with_notes(cause, vec![note]),
            None => explained,
        }
    }

    /// Does the same for a result. One that is not an error gets the notes as a block of their own.
    /// `request` is that of the call, or empty.
    pub fn explain_result(&self, json: Vec<u8>, request: &[u8], start: Instant) -> Vec<u8> {
        if !self.explains_denials() || json.len() > MAX_SEARCHED {
            return json;
        }
        let mut state = self.state.lock();
        let refusals = state.proxy.as_ref().and_then(|it| it.refusals_since(start));
        if refusals.is_none() && !MARKS.iter().any(|mark| mark.find(&json).is_some()) {
            return json;
        }
        let Ok(mut result @ Value::Object(_)) = serde_json::from_slice(&json) else {
            return json;
        };
        let blocks = result["content"].as_array().into_iter().flatten();
        let texts = blocks
            .map(|block| &block["text"])
            .chain([&result["error"]["message"]]);
        let text = Vec::from_iter(texts.filter_map(Value::as_str)).join("\n");
        let has_failed = result["isError"] == true || result["error"]["message"].is_string();
        // To the terminal set, a command that fails is a result and not an error.
        let exit_code = result["structuredContent"]["exit_code"].as_i64();
        let request: Value = serde_json::from_slice(request).unwrap_or_default();
        let mut notes = match has_failed || exit_code.is_some_and(|it| it != 0) {
            true => self.notes_on_failure(&state, &text, &request["arguments"]),
            false => self.notes_on_output(&state, &text, &request["arguments"]),
        };
        state.log(&notes);
        notes.extend(refusals.filter(|refusals| !text.contains(refusals)));
        if notes.is_empty() {
            return json;
        }
        let notes = notes.join("\n");
        let mut places = ["/error/message", "/content/0/text"].into_iter();
        let place =
            places.find(|it| has_failed && result.pointer(it).is_some_and(Value::is_string));
        if let Some(Value::String(text)) = place.and_then(|it| result.pointer_mut(it)) {
            *text = format!("{}\n{notes}", text.trim_end());
        } else if let Some(Value::Array(blocks)) = result.get_mut("content")
            && !blocks.is_empty()
        {
            blocks.push(json!({"type": "text", "text": notes}));
        }
        result.to_string().into_bytes()
    }

    /// Logs what explains a line that the plugin printed.
    pub fn log_denials_in(&self, line: &str) {
        if self.explains_denials() && line.contains(DENIED) {
            let mut state = self.state.lock();
            let notes = self.notes_on_output(&state, line, &Value::Null);
            state.log(&notes);
        }
    }

    fn notes_on_failure(&self, state: &State, text: &str, arguments: &Value) -> Vec<String> {
        let work_dir = &self.settings.work_dir;
        let mut denials = clues::denials_in(text, arguments, work_dir);
        if denials.is_empty() && text.contains(DENIED) {
            denials = clues::paths_in_arguments(arguments, work_dir);
        }
        let mut notes = self.notes_on_paths(state, &denials);
        if denials.is_empty() && text.contains(DENIED) {
            notes.push(self.general_note(state));
        } else if denials.is_empty() && text.contains(NOT_PERMITTED) {
            notes.push(self.note_on_operation(state));
        } else if notes.is_empty() && MISSING_MODULE.iter().any(|it| text.contains(it)) {
            notes.extend(self.note_on_module(state));
        }
        for layer in &state.layers {
            let is_named = |name: &&String| {
                let mut words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
                name.len() >= MIN_VARIABLE_NAME && words.any(|word| word == *name)
            };
            let named = layer.withheld.iter().filter(is_named).take(MAX_NOTES);
            notes.extend(named.map(|name| self.note_on_variable(layer, name)));
        }
        notes
    }

    fn notes_on_output(&self, state: &State, text: &str, arguments: &Value) -> Vec<String> {
        let denials = clues::denials_in(text, arguments, &self.settings.work_dir);
        self.notes_on_paths(state, &denials)
    }

    fn notes_on_paths(&self, state: &State, denials: &[Denial]) -> Vec<String> {
        let mut notes = Vec::new();
        for note in denials.iter().filter_map(|it| self.note_on_path(state, it)) {
            if notes.len() < MAX_NOTES && !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes
    }
}

impl State {
    /// Logs each note once. A client may show only `structuredContent`, which has no place for them.
    fn log(&mut self, notes: &[String]) {
        for note in notes {
            if self.logged_denials.len() < MAX_LOGGED && !self.logged_denials.contains(note) {
                tracing::warn!("{note}");
                self.logged_denials.push(note.clone());
            }
        }
    }
}

/// Like any cause, the result has no full stop, since it becomes the end of a longer sentence.
fn with_notes(cause: String, mut notes: Vec<String>) -> String {
    notes.retain(|note| !cause.contains(note.trim_end_matches('.')));
    match notes.is_empty() {
        true => cause,
        false => format!("{cause}\n{}", notes.join("\n").trim_end_matches('.')),
    }
}
