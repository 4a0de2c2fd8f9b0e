//! JSON, YAML and TOML read into one tree that keeps line numbers and repeated keys.
//!
//! No message from here quotes the file: the line that fails to parse may hold a secret.

mod json;
mod toml;
mod yaml;

use std::io::{self, Read};
use std::path::Path;

use super::clients::Client;
use super::report::Findings;

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Json {
        comments: bool,
        trailing_commas: bool,
    },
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
    /// The last of a repeated key wins, as it does in the editors.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()
            .iter()
            .rfind(|(name, _)| name == key)
            .map(|(_, node)| node)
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

/// Reads `file` as `client` would. `None` comes with an error that says why.
pub fn load(file: &Path, client: &Client, findings: &mut Findings) -> Option<Node> {
    let bytes = read_up_to(file, MAX_FILE_BYTES)
        .inspect_err(|error| {
            let fix = format!(
                "name {}'s config file, or make one with `bx-mcp config print {}`",
                client.title, client.id
            );
            findings.error(None, format!("cannot read the file: {error}"), fix);
        })
        .ok()?;
    let text = str::from_utf8(&bytes)
        .inspect_err(|error| {
            let line = Lines::of(&bytes).at(error.valid_up_to());
            findings.error(
                line,
                "the file is not UTF-8 (it may be UTF-16 or GBK)",
                "save it as UTF-8",
            );
        })
        .ok()?;
    let without_bom = text.strip_prefix('\u{feff}');
    if without_bom.is_some() && client.rejects_bom {
        let message = format!(
            "{} cannot read a file that starts with a byte order mark (BOM)",
            client.title
        );
        findings.error(1, message, "save it as UTF-8 without a BOM");
    }
    let text = without_bom.unwrap_or(text);
    match client.syntax {
        Syntax::Json {
            comments,
            trailing_commas,
        } => json::parse(text, comments, trailing_commas, client.title, findings),
        Syntax::Yaml => yaml::parse(text, findings),
        Syntax::Toml => toml::parse(text, findings),
    }
}

pub fn read_up_to(file: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)?
        .take(limit + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB",
            limit >> 20
        )));
    }
    Ok(bytes)
}

/// The offset of each line break.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &[u8]) -> Self {
        Self(memchr::memchr_iter(b'\n', text).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}
