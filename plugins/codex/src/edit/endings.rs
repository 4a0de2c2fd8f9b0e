//! Carries an edit that was matched with LF endings over to a text that has CRLF ones.

use std::time::Duration;

use similar::TextDiff;

/// Finds places in a text, each at or after the one before, so that all of them take one pass.
pub struct Offsets<'t> {
    text: &'t [u8],
    original: usize,
    with_lf: usize,
    next_newline: Option<usize>,
}

impl<'t> Offsets<'t> {
    pub fn new(text: &'t str) -> Self {
        let text = text.as_bytes();
        Self {
            text,
            original: 0,
            with_lf: 0,
            next_newline: memchr::memchr(b'\n', text),
        }
    }

    /// Where an offset into the text's LF form lies in the text itself. It never splits a CRLF.
    pub fn in_original(&mut self, offset: usize) -> usize {
        while self.with_lf < offset {
            self.original += if self.text[self.original..].starts_with(b"\r\n") {
                2
            } else {
                1
            };
            self.with_lf += 1;
        }
        self.original
    }

    /// The ending of the line that holds `offset`, unless it has none.
    pub fn ending_after(&mut self, offset: usize) -> Option<&'static str> {
        if self.next_newline? < offset {
            self.next_newline = memchr::memchr(b'\n', &self.text[offset..]).map(|at| offset + at);
        }
        Some(if self.text[..self.next_newline?].ends_with(b"\r") {
            "\r\n"
        } else {
            "\n"
        })
    }
}

/// The new text, each line paired with the index of the old line whose ending it takes.
pub struct Replacement<'n>(Vec<(&'n str, usize)>);

impl<'n> Replacement<'n> {
    pub fn new(old: &str, new: &'n str) -> Self {
        let old: Vec<_> = old.split_inclusive('\n').collect();
        let new: Vec<_> = new.split_inclusive('\n').collect();
        let diff = TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_slices(&old, &new);
        let mut lines = Vec::new();
        for op in diff.ops() {
            let (_, replaced, added) = op.as_tag_tuple();
            // Lines beyond those that they replace go by the last of them, or the line before.
            let sources = (replaced.start..).map(|index| index.min(replaced.end.saturating_sub(1)));
            lines.extend(new[added].iter().copied().zip(sources));
        }
        Self(lines)
    }

    /// Writes the text that replaces `matched`, whose last line goes on to `last_ending`.
    pub fn write(&self, matched: &str, last_ending: &str, out: &mut String) {
        let endings: Vec<_> = (matched.match_indices('\n'))
            .map(|(at, _)| {
                if matched[..at].ends_with('\r') {
                    "\r\n"
                } else {
                    "\n"
                }
            })
            .collect();
        for &(line, source) in &self.0 {
            match line.strip_suffix('\n').filter(|bare| !bare.ends_with('\r')) {
                Some(bare) => {
                    out.extend([bare, endings.get(source).copied().unwrap_or(last_ending)])
                }
                None => out.push_str(line),
            }
        }
    }
}
