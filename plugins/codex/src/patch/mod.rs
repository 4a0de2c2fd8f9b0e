//! Reads patches and applies their hunks to text. Nothing here touches a file.

mod apply;
mod envelope;
mod locate;
mod names;
mod reader;
mod unified;

use std::borrow::Cow;

pub use apply::apply;
use reader::Reader;

pub const BOM: char = '\u{feff}';

/// What a patch does to one file.
#[derive(Debug)]
pub struct FilePatch<'a> {
    pub action: Action,
    pub hunks: Vec<Hunk<'a>>,
    /// Whether the file becomes executable, where the patch says.
    pub executable: Option<bool>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Add(String),
    Update(String),
    Delete(String),
    Move { from: String, to: String },
    Copy { from: String, to: String },
}

#[derive(Clone, Debug, Default)]
pub struct Hunk<'a> {
    /// How many lines of the old file the patch claims lie above the hunk.
    pub position: Option<usize>,
    /// Lines to pass, in order, on the way to the hunk.
    pub anchors: Vec<&'a str>,
    pub at_end: bool,
    /// Whether it is in Codex's format, and so may fit in the looser ways that Codex allows.
    pub is_lenient: bool,
    pub lines: Vec<Line<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    pub change: Change,
    /// With its line ending, unless the patch says that it has none.
    pub text: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Keep,
    Remove,
    Add,
}

impl<'a> Line<'a> {
    /// Reads a line of a hunk. An empty one is context whose space an editor trimmed.
    fn parse(raw: &'a str) -> Option<Self> {
        let (change, text) = match raw.split_at_checked(1)? {
            (" ", text) => (Change::Keep, text),
            ("-", text) => (Change::Remove, text),
            ("+", text) => (Change::Add, text),
            ("\n", "") | ("\r", "\n") => (Change::Keep, raw),
            _ => return None,
        };
        Some(Self { change, text })
    }
}

impl<'a> Hunk<'a> {
    /// The lines that the hunk expects to find.
    fn old_lines(&self) -> impl Iterator<Item = &'a str> {
        let old = self.lines.iter().filter(|line| line.change != Change::Add);
        old.map(|line| line.text)
    }

    fn is_context_alone(&self) -> bool {
        self.lines.iter().all(|line| line.change == Change::Keep)
    }

    /// The hunk without its last old line, if that is blank. Models write one for the newline that
    /// ends a file.
    fn without_final_blank(&self) -> Option<Self> {
        let last = (self.lines.iter()).rposition(|line| line.change != Change::Add)?;
        if !self.is_lenient || !self.lines[last].text.trim().is_empty() {
            return None;
        }
        let mut hunk = self.clone();
        if hunk.lines[last].change == Change::Keep && last + 1 < hunk.lines.len() {
            // It is meant to stand before the lines that are added after it.
            hunk.lines[last].change = Change::Add;
        } else {
            hunk.lines.remove(last);
        }
        Some(hunk)
    }

    /// Records a `\ No newline at end of file`, which speaks of the line before it.
    fn drop_last_newline(&mut self) {
        if let Some(line) = self.lines.last_mut() {
            line.text = line.text.strip_suffix('\n').unwrap_or(line.text);
        }
    }
}

/// Undoes what saving or pasting does to a patch, so that every line ends and a CR is content.
pub fn normalize(input: &str) -> Cow<'_, str> {
    let mut input = Cow::from(input.trim_start_matches(BOM));
    let mut lines = input.split_inclusive('\n');
    let marker = lines.find(|line| ["*** ", "diff ", "@@"].iter().any(|m| line.starts_with(m)));
    if marker.is_some_and(|line| line.ends_with("\r\n")) {
        input = input.replace("\r\n", "\n").into();
    }
    if !input.ends_with('\n') {
        input.to_mut().push('\n');
    }
    input
}

/// Reads a normalized patch in either format.
pub fn parse(input: &str) -> Result<Vec<FilePatch<'_>>, String> {
    let first_header = input
        .lines()
        .find(|line| envelope::opens(line) || unified::opens(line));
    let files = match first_header {
        Some(line) if envelope::opens(line) => envelope::parse(Reader::new(input))?,
        _ => unified::parse(Reader::new(input))?,
    };
    if files.is_empty() {
        return Err("the input names no file. Send a unified diff (`--- a/PATH`, `+++ b/PATH`, \
            `@@`, lines) or `*** Begin Patch`, `*** Update File: PATH`, `@@`, lines, `*** End Patch`"
            .into());
    }
    Ok(files)
}

/// A line of someone's text, made fit for an error message.
fn quote(line: &str) -> String {
    let line = line.trim_end_matches(['\r', '\n']);
    match line.char_indices().nth(160) {
        Some((cut, _)) => format!("`{}…`", &line[..cut]),
        None => format!("`{line}`"),
    }
}
