//! Writes JSON in the layout that a notebook already has.

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

/// Jupyter indents by one space, and Colab by two. Other programs write all on one line.
pub(super) struct Style<'t> {
    /// One level of indentation, unless the file is one line.
    indent: Option<&'t str>,
    line_ending: &'static str,
}

impl<'t> Style<'t> {
    /// Judges by the space before the file's first key.
    pub(super) fn of(text: &'t str) -> Self {
        let inside = text.trim_start().trim_start_matches('{');
        let space = &inside[..inside.len() - inside.trim_start().len()];
        Self {
            indent: space.rsplit_once('\n').map(|(_, indent)| indent),
            line_ending: if space.contains("\r\n") { "\r\n" } else { "\n" },
        }
    }

    /// What starts a new line that is `depth` levels deep.
    pub(super) fn line_break(&self, depth: usize) -> String {
        (self.indent).map_or_else(String::new, |indent| {
            self.line_ending.to_owned() + &indent.repeat(depth)
        })
    }

    /// `value`, for a place that is `depth` levels deep.
    pub(super) fn write(&self, value: &Value, depth: usize) -> String {
        let Some(indent) = self.indent else {
            return value.to_string();
        };
        let mut json = Vec::new();
        let formatter = PrettyFormatter::with_indent(indent.as_bytes());
        // Writing a `Value` to memory cannot fail.
        _ = value.serialize(&mut Serializer::with_formatter(&mut json, formatter));
        String::from_utf8_lossy(&json).replace('\n', &self.line_break(depth))
    }
}
