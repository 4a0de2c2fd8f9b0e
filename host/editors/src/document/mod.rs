//! Reads JSON, YAML and TOML into one tree that keeps line numbers and repeated keys.
//!
//! No message from here quotes the file: the line that fails to parse may hold a secret.

mod json;
mod toml;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::editor::Editor;
use crate::report::Report;

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Json,
    JsonWithComments,
    /// Comments and trailing commas are both allowed.
    JsonWithCommentsAndCommas,
    Yaml,
    Toml,
}

pub struct Node {
    /// For a value in an object, the line of its key.
    pub line: usize,
    pub value: Value,
}

pub enum Value {
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl Node {
    pub fn new(line: usize, value: Value) -> Self {
        Self { line, value }
    }

    /// The last value of a repeated key wins, as it does in the editors.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.entries().iter().rfind(|(name, _)| name == key);
        entry.map(|(_, node)| node)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn entries(&self) -> &[(String, Node)] {
        match &self.value {
            Value::Object(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_object(&self) -> bool {
        matches!(self.value, Value::Object(_))
    }

    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::Text(_) => "a string",
            Value::List(_) => "a list",
            Value::Object(_) => "an object",
        }
    }
}

/// Reads `file` as `editor` would. Returns `None`, and reports why, if it cannot be parsed.
pub fn load(file: &Path, editor: &Editor, report: &mut Report) -> Option<Node> {
    let Editor { id, title, .. } = editor;
    let bytes = read_up_to(file, MAX_FILE_BYTES).map_err(|error| {
        let fix =
            format!("name {title}'s config file, or make one with `bx-mcp config print {id}`");
        report.error(None, &format!("cannot read the file: {error}"), &fix);
    });
    let bytes = bytes.ok()?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = LineIndex::new(&bytes).line_of(error.valid_up_to());
        let message = "the file is not UTF-8 (it may be UTF-16 or GBK)";
        report.error(line, message, "save it as UTF-8");
    });
    let text = text.ok()?;
    if text.starts_with('\u{feff}') && editor.rejects_bom {
        let message =
            format!("{title} cannot read a file that starts with a byte order mark (BOM)");
        report.error(1, &message, "save it as UTF-8 without a BOM");
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    match editor.syntax {
        Syntax::Yaml => yaml::parse(text, report),
        Syntax::Toml => toml::parse(text, report),
        _ => json::parse(text, editor, report),
    }
}

pub fn read_up_to(file: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(file)?.take(limit + 1), Vec::new());
    file.read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        let message = format!("it is over the limit of {} MiB", limit >> 20);
        return Err(io::Error::other(message));
    }
    Ok(bytes)
}

/// Turns byte offsets into line numbers. It holds the offset of each line break.
struct LineIndex(Vec<usize>);

impl LineIndex {
    fn new(text: &[u8]) -> Self {
        Self(memchr::memchr_iter(b'\n', text).collect())
    }

    fn line_of(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}
