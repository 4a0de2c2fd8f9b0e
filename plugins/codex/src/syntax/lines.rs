//! From offsets to lines.

use std::ops::Range;
use std::path::Path;

const EXCERPT_BYTES: usize = 200;

pub struct Lines<'a> {
    text: &'a str,
    newlines: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let newlines = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self { text, newlines }
    }

    /// The number, from 1, of the line that holds `offset`.
    pub fn number(&self, offset: usize) -> usize {
        self.newlines.partition_point(|&newline| newline < offset) + 1
    }

    /// The line that holds `offset`, less its ending.
    pub fn around(&self, offset: usize) -> Range<usize> {
        let index = self.number(offset) - 1;
        let start = index
            .checked_sub(1)
            .map_or(0, |above| self.newlines[above] + 1);
        let end = self.newlines.get(index).copied().unwrap_or(self.text.len());
        start..end - usize::from(self.text[start..end].ends_with('\r'))
    }

    /// `12`, or `12-40`.
    pub fn span(&self, range: Range<usize>) -> String {
        match (self.number(range.start), self.number(range.end)) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        }
    }

    /// `line:column`, with the column in characters.
    pub fn position(&self, offset: usize) -> String {
        let before = self
            .text
            .get(self.around(offset).start..offset)
            .unwrap_or_default();
        format!("{}:{}", self.number(offset), before.chars().count() + 1)
    }

    /// The text from the start of the range's first line to its end, as one clipped line.
    pub fn joined(&self, range: Range<usize>) -> String {
        let start = self.around(range.start).start;
        // Enough to fill the excerpt, however deeply the lines are indented.
        let end = self
            .text
            .floor_char_boundary(range.end.min(range.start + 10 * EXCERPT_BYTES));
        if range.start - start > EXCERPT_BYTES / 2 || end < range.start {
            return self.excerpt(range.start);
        }
        let words: Vec<_> = self.text[start..end].split_whitespace().collect();
        let line = words.join(" ").replace("( ", "(").replace(", )", ")");
        bx_plugin_kit::clip(&line, EXCERPT_BYTES).into_owned()
    }

    /// `path:line:text`, as `grep_search` shows a match.
    pub fn quote(&self, path: &Path, offset: usize) -> String {
        let (number, text) = (self.number(offset), self.excerpt(offset));
        format!("{}:{number}:{text}", path.display())
    }

    /// The line that holds `offset`, trimmed, and clipped around that offset if it is long.
    pub fn excerpt(&self, offset: usize) -> String {
        let line = self.around(offset);
        let focus = offset - line.start;
        crate::lines::excerpt(&self.text[line], focus, EXCERPT_BYTES)
            .trim()
            .to_owned()
    }
}
