//! One page of output whose length is not known, since git is stopped once the page is full.

use bx_plugin::{Result, bail};
use bx_plugin_kit::{DEFAULT_BUDGET, Encoding, MAX_BUDGET};

use crate::records::Record;

/// Left free for the notes around a page.
const NOTE_BYTES: usize = 512;

pub struct Page {
    text: String,
    offset: usize,
    /// What the caller's offsets count from.
    origin: usize,
    seen: usize,
    limit: usize,
    budget: usize,
    is_full: bool,
    /// An encoding in which some line on the page was not valid.
    misread_as: Option<Encoding>,
}

impl Page {
    /// Skips `offset` lines. A `limit` lifts the budget, as in every bundled tool.
    pub fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        // Some clients fill every optional number with 0.
        let limit = limit.filter(|&limit| limit > 0);
        Self {
            text: String::new(),
            offset: offset.unwrap_or(0),
            origin: 0,
            seen: 0,
            limit: limit.unwrap_or(usize::MAX),
            budget: limit.map_or(DEFAULT_BUDGET, |_| MAX_BUDGET) - NOTE_BYTES,
            is_full: false,
            misread_as: None,
        }
    }

    /// Starts at a line's number, as `read_file` does.
    pub fn from_line(line: Option<usize>, limit: Option<usize>) -> Self {
        Self {
            origin: 1,
            ..Self::new(line.map(|line| line.saturating_sub(1)), limit)
        }
    }

    /// For a source that has left out the lines before the page by itself.
    pub fn already_skipped(self) -> Self {
        Self {
            seen: self.offset,
            ..self
        }
    }

    /// Caps the lines without lifting the budget.
    pub fn at_most(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    pub fn leaving_room(self, bytes: usize) -> Self {
        Self {
            budget: self.budget - bytes,
            ..self
        }
    }

    /// Offers the next line, and returns whether to go on.
    pub fn push(&mut self, line: &str) -> bool {
        if self.seen >= self.offset {
            let shown = self.seen - self.offset;
            self.is_full |=
                shown == self.limit || shown > 0 && self.text.len() + line.len() >= self.budget;
            if self.is_full {
                return false;
            }
            self.text.push_str(line);
            self.text.push('\n');
        }
        self.seen += 1;
        true
    }

    /// Offers a line of a file's content, after `label`.
    pub fn push_content(&mut self, label: &str, line: &Record, encoding: Encoding) -> bool {
        let (text, is_malformed) = encoding.decode_lossy(&line.bytes);
        let goes_on = self.push(&line.marked(format!("{label}{text}")));
        // Clipping may have split a character.
        if is_malformed && !line.is_clipped && goes_on && self.seen > self.offset {
            self.misread_as = Some(encoding);
        }
        goes_on
    }

    /// Whether no line was offered at all.
    pub fn is_empty(&self) -> bool {
        self.seen == 0
    }

    pub fn is_first_of_several(&self) -> bool {
        self.is_full && self.offset == 0
    }

    /// The lines, and how to get the rest.
    pub fn finish(self) -> Result<String> {
        let Self {
            mut text,
            offset,
            seen,
            ..
        } = self;
        if text.is_empty() && offset > 0 {
            bail!(
                "offset={} is past the end. Pass a smaller one.",
                offset + self.origin
            );
        }
        if let Some(encoding) = self.misread_as {
            text += &format!(
                "[Some bytes are not valid {}; pass `encoding`, such as gbk or windows-1252]\n",
                encoding.name()
            );
        }
        if self.is_full {
            text += &format!(
                "[More follows; continue with offset={}]\n",
                seen + self.origin
            );
        }
        text.pop();
        Ok(text)
    }
}
