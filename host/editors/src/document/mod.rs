//! Reads JSON, YAML and TOML into one tree that keeps line numbers and repeated keys.
//!
//! No message from here quotes the file: the line that fails to parse may hold a secret.

mod json;
mod toml;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use crate::editor::Editor;
use crate::report::Report;

pub const BOM: &str = "\u{feff}";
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

#[derive(Clone)]
pub struct Node {
    /// For a value in an object, the line of its key.
    pub line: usize,
    /// The offset of its key, or else of the value. YAML is edited by lines, and has no offsets.
    pub start: usize,
    /// The bytes of the value. For a TOML table, those of its header.
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Clone)]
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
        Self {
            line,
            start: 0,
            span: 0..0,
            value,
        }
    }

    /// Follows `keys` down from here. In a list, a key is an item's `name`.
    pub fn at(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| {
            let is_named = |item: &&Node| item.get("name").and_then(Node::text) == Some(key);
            node.get(key)
                .or_else(|| node.items().iter().rfind(is_named))
        })
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Number(text) => text.parse().unwrap_or_else(|_| text.as_str().into()),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Object(entries) => (entries.iter())
                .map(|(key, node)| (key.clone(), node.to_json()))
                .collect(),
        }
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

/// Returns `None`, and reports why, if `file` cannot be read as text.
pub fn read(file: &Path, editor: &Editor, report: &mut Report) -> Option<String> {
    let Editor { id, title, .. } = editor;
    let bytes = read_up_to(file, MAX_FILE_BYTES).map_err(|error| {
        let fix = format!("name {title}'s config file, or make one with `bx-mcp config add {id}`");
        report.error(None, &format!("cannot read the file: {error}"), &fix);
    });
    let bytes = bytes.ok()?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = LineIndex::new(&bytes).line_of(error.valid_up_to());
        let message = "the file is not UTF-8 (it may be UTF-16 or GBK)";
        report.error(line, message, "save it as UTF-8");
    });
    text.ok().map(str::to_owned)
}

/// Parses `text` as `editor` would, with offsets that start after any byte order mark.
/// Returns `None`, and reports why, if that fails.
pub fn parse(text: &str, editor: &Editor, report: &mut Report) -> Option<Node> {
    let title = editor.title;
    if text.starts_with(BOM) && editor.rejects_bom {
        let message =
            format!("{title} cannot read a file that starts with a byte order mark (BOM)");
        report.error(1, &message, "save it as UTF-8 without a BOM");
    }
    let text = text.strip_prefix(BOM).unwrap_or(text);
    match editor.syntax {
        Syntax::Yaml => yaml::parse(text, report),
        Syntax::Toml => toml::parse(text, report),
        _ => json::parse(text, editor, report),
    }
}

/// Whether `text` holds nothing but white space and such JSON comments as `editor` allows.
pub fn is_blank(text: &str, editor: &Editor) -> bool {
    let text = text.trim_start_matches(BOM).trim();
    match editor.syntax {
        Syntax::JsonWithComments | Syntax::JsonWithCommentsAndCommas => {
            json::is_only_comments(text)
        }
        _ => text.is_empty(),
    }
}

/// Returns `None` if `text` is not valid YAML.
pub fn yaml_value(text: &str) -> Option<serde_json::Value> {
    yaml::parse(text, &mut Report::default()).map(|root| root.to_json())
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
