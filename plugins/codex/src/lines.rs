//! Lines as they are shown to a model.

use std::borrow::Cow;
use std::path::Path;

use bx_plugin_kit::clip;

/// About `max_bytes` of `line`, chosen so that the byte at `focus` is in view.
pub fn excerpt(line: &str, focus: usize, max_bytes: usize) -> Cow<'_, str> {
    if line.len() <= max_bytes || focus < max_bytes / 2 {
        return clip(line, max_bytes);
    }
    let start = line.floor_char_boundary(focus - max_bytes / 4);
    format!("…{}", clip(&line[start..], max_bytes)).into()
}

/// A path that takes up one line, whatever is in its name.
pub fn one_line(path: &Path) -> Cow<'_, str> {
    let text = path.to_string_lossy();
    if text.contains(char::is_control) {
        format!("{text:?}").into()
    } else {
        text
    }
}

/// `count` and its noun, which takes an `s` unless there is one.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// `text` and then each note on a line of its own.
pub fn with_notes(mut text: String, notes: impl IntoIterator<Item = Option<String>>) -> String {
    for note in notes.into_iter().flatten() {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text.push_str(&note);
    }
    text
}
