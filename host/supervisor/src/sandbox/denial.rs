//! Explains what a plugin's limits denied it, and which line of settings would allow that.
//!
//! The kernel tells only root what Landlock refused. So this looks for the system's own messages in
//! what a plugin returns and prints, and checks the paths beside them against the plugin's rules.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::Instant;

use memchr::memmem::Finder;
use rustix::fs::Access;
use serde_json::{Value, json};

use super::paths::{is_within, real};
use super::{Layer, Sandbox, State};
use crate::Place;
use crate::limits::users_home;

/// `strerror(EACCES)` in either case. Node and Go write it in lower case.
const DENIED: &str = "ermission denied";
/// A larger result is data and not an error, and searching it would slow its call.
const MAX_SEARCHED: usize = 64 << 10;
const MAX_LINES: usize = 16;
const MAX_NOTES: usize = 4;
const MAX_LOGGED: usize = 32;
/// A shorter name, such as `TZ` or `PWD`, would be found in other text by chance.
const MIN_VARIABLE_NAME: usize = 5;

static MARKS: LazyLock<[Finder<'static>; 4]> = LazyLock::new(|| {
    [
        DENIED,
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
        let mut notes = self.notes_on_failure(&mut state, &cause, &Value::Null);
        notes.extend(state.proxy.as_ref().and_then(|it| it.refusals_since(start)));
        notes.insert(0, cause);
        notes.join("\n")
    }

    /// Does the same for a result. One that is no error gets the notes as a block of their own.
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
        let mut notes = match has_failed {
            true => {
                let request: Value = serde_json::from_slice(request).unwrap_or_default();
                self.notes_on_failure(&mut state, &text, &request["arguments"])
            }
            false => self.notes_on_paths(&mut state, &self.denied_paths(&text)),
        };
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
            self.notes_on_paths(&mut self.state.lock(), &self.denied_paths(line));
        }
    }

    fn notes_on_failure(&self, state: &mut State, text: &str, arguments: &Value) -> Vec<String> {
        let mut paths = self.denied_paths(text);
        if paths.is_empty() && text.contains(DENIED) {
            let values = arguments.as_object().into_iter().flat_map(|it| it.values());
            let named = values.filter_map(|it| self.as_path(it.as_str()?, false));
            paths.extend(named.take(MAX_LINES));
        }
        let mut notes = self.notes_on_paths(state, &paths);
        if paths.is_empty() && (text.contains(DENIED) || text.contains("peration not permitted")) {
            notes.push(self.general_note(state));
        }
        for layer in &state.layers {
            let is_named = |name: &&String| {
                let mut words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
                name.len() >= MIN_VARIABLE_NAME && words.any(|word| word == *name)
            };
            for name in layer.withheld.iter().filter(is_named).take(MAX_NOTES) {
                let present = layer.limits.env.iter().flatten().map(|it| &*it.0);
                let remedy = self.remedy(layer, "env", present, name);
                notes.push(format!(
                    "The plugin {} is not given the variable {name}. {remedy}",
                    self.plugin
                ));
            }
        }
        notes
    }

    fn notes_on_paths(&self, state: &mut State, paths: &[PathBuf]) -> Vec<String> {
        let mut notes = Vec::new();
        for note in Vec::from_iter(paths.iter().filter_map(|it| self.note_on_path(state, it))) {
            if state.logged_denials.len() < MAX_LOGGED && !state.logged_denials.contains(&note) {
                tracing::warn!("{note}");
                state.logged_denials.push(note.clone());
            }
            if notes.len() < MAX_NOTES && !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes
    }

    /// The last path on each line that tells of a denial. An earlier one may be the program's own.
    fn denied_paths(&self, text: &str) -> Vec<PathBuf> {
        let path_in = |line: &str| {
            // A shell says "cannot create a.txt" of a file that does not exist.
            let may_be_new =
                line.contains("cannot ") || line.contains("[Errno") || line.contains("EACCES");
            let pieces = line
                .split(['\'', '"', '`', '‘', '’'])
                .flat_map(|it| it.split(": "));
            let pieces = Vec::from_iter(pieces.map(str::trim).filter(|it| !it.contains(DENIED)));
            // The first piece of `/bin/sh: connect: Permission denied` is not what was denied.
            let is_program = |it: &&str| it.contains("/bin/") && !it.contains(' ');
            let pieces = &pieces[usize::from(pieces.first().is_some_and(is_program))..];
            let mut parts = pieces.iter().rev().flat_map(|piece| {
                let from_slash = piece.find(" /").map(|at| &piece[at + 1..]);
                [Some(*piece), from_slash, piece.rsplit(' ').next()]
                    .into_iter()
                    .flatten()
            });
            (parts.clone().find_map(|part| self.as_path(part, false)))
                .or_else(|| parts.find_map(|part| self.as_path(part, may_be_new)))
        };
        let lines = text.lines().filter(|line| line.contains(DENIED));
        lines.take(MAX_LINES).filter_map(path_in).collect()
    }

    fn as_path(&self, text: &str, may_be_new: bool) -> Option<PathBuf> {
        let path = self.settings.work_dir.join(text);
        let looks_like_a_file = text.contains(['.', '/']) && !text.contains([' ', ':', '(', ')']);
        let is_path = text.starts_with('/') || may_be_new && looks_like_a_file || path.exists();
        (is_path && !text.is_empty() && !text.contains('\n')).then(|| real(&path))
    }

    /// It is `None` if the rules allow the path, or the user could not use it either.
    fn note_on_path(&self, state: &State, path: &Path) -> Option<String> {
        if path.starts_with(real(&state.temp_dir)) || path.starts_with("/proc") {
            return None;
        }
        let existing = path.ancestors().find(|it| it.exists())?;
        let refusing = |access, rules: fn(&Layer) -> &Option<Vec<PathBuf>>| {
            let refuses = |it: &&Layer| rules(it).as_ref().is_some_and(|it| !is_within(path, it));
            // The manifest's rules come first, since a setting is of no use against them.
            let layer = state.layers.iter().rfind(refuses);
            layer.filter(|_| rustix::fs::access(existing, access).is_ok())
        };
        let unreadable = refusing(Access::READ_OK, |it| &it.readable).filter(|_| existing == path);
        let (layer, verb, key, present) = match unreadable {
            // A device such as /dev/ptmx is opened for both.
            Some(layer) if path.is_file() || path.is_dir() => {
                (layer, "read", "reads", &layer.limits.reads)
            }
            _ => {
                let layer = refusing(Access::WRITE_OK, |it| &it.writable)?;
                (layer, "write", "writes", &layer.limits.writes)
            }
        };
        let closed = self.closed();
        let remedy = if layer.readable.is_some() && closed.is_private(path) {
            "It holds bx-mcp's secrets or keys, and no setting opens it.".to_owned()
        } else if key == "writes" && self.settings.tool_filter.read_only {
            "The server runs with `read_only`.".to_owned()
        } else if let Some(inner) = closed
            .below(existing)
            .filter(|_| layer.readable.is_some() && existing != path)
        {
            let (folder, inner) = (existing.display(), inner.display());
            format!(
                "{folder} holds {inner}, which is closed to it, so give it another folder in `writes`."
            )
        } else {
            let present = present.iter().flatten().map(Place::as_str);
            self.remedy(layer, key, present, &self.entry_for(existing))
        };
        Some(format!(
            "The plugin {} may not {verb} {}. {remedy}",
            self.plugin,
            path.display()
        ))
    }

    /// How the user would write `path` in `reads` or `writes`.
    fn entry_for(&self, path: &Path) -> String {
        let in_home = users_home().and_then(|home| path.strip_prefix(real(&home)).ok());
        match in_home {
            _ if path == real(&self.settings.work_dir) => "work_dir".to_owned(),
            _ if path.starts_with(real(&self.settings.data_dir_of(&self.plugin))) => {
                "data_dir".to_owned()
            }
            Some(rest) => format!("~/{}", rest.display()),
            None => path.display().to_string(),
        }
    }

    fn remedy<'a>(
        &self,
        layer: &Layer,
        key: &str,
        present: impl Iterator<Item = &'a str>,
        entry: &'a str,
    ) -> String {
        if layer.is_declared {
            return format!(
                "That is not among the `{key}` that its manifest declares, and no setting can add to those."
            );
        }
        // A JSON string is also a TOML string.
        let entries = Vec::from_iter(present.chain([entry]).map(|it| json!(it).to_string()));
        format!(
            "To allow it, set {key} = [{}] {}.",
            entries.join(", "),
            self.in_settings()
        )
    }

    fn general_note(&self, state: &State) -> String {
        let given = state.layers.first().map(|it| &it.limits);
        let lines = given.into_iter().flat_map(|limits| {
            let lines = [
                (limits.reads.is_some(), "add a path to `reads`"),
                (limits.writes.is_some(), "add a path to `writes`"),
                (limits.network == Some(false), "set network = true"),
                (limits.hosts.is_some(), "add a host to `hosts`"),
            ];
            lines.into_iter().filter(|it| it.0).map(|it| it.1)
        });
        let remedy = match Vec::from_iter(lines).join(", or ") {
            _ if !self.settings.limits.contains_key(&self.plugin)
                && self.settings.tool_filter.read_only =>
            {
                "The server runs with `read_only`".to_owned()
            }
            lines if lines.is_empty() => "Its manifest declares them in `needs`".to_owned(),
            lines => format!("To lift one, {lines} {}", self.in_settings()),
        };
        let (plugin, limits) = (&self.plugin, self.confinement_of(state));
        format!("The cause may be the limits of the plugin {plugin}: {limits}. {remedy}.")
    }
}
