//! Picks the lines of kept output that match a regex.

use regex::Regex;

use super::excerpt::{Excerpt, prefix};
use super::plain::render;
use super::transcript::Snapshot;

impl Snapshot {
    /// The matching lines that fit in `limit` bytes, and the offset of the first.
    pub fn filter(&self, pattern: &Regex, limit: usize) -> (Excerpt, Option<usize>) {
        let mut text = String::new();
        let mut first_match = None;
        let mut offset = self.from;
        for span in self.head.iter().chain([&self.tail]) {
            // A smaller gap is only an offset inside a character.
            if let dropped @ char::MAX_LEN_UTF8.. = span.start - offset {
                text += &format!("[{dropped} bytes are no longer kept, and were not searched]\n");
            }
            offset = span.start;
            for raw in span.text.split_inclusive('\n') {
                let plain = render(raw);
                let line = plain.trim_end_matches('\n');
                if let Some(found) = pattern.find(line) {
                    if first_match.is_some() && text.len() + line.len() >= limit {
                        text += &format!("[More lines match: continue with offset={offset}]");
                        let (end, is_cut) = (offset, true);
                        return (Excerpt { text, end, is_cut }, first_match);
                    }
                    first_match.get_or_insert(offset);
                    text.extend([&clip_around(line, found.start(), limit), "\n"]);
                }
                offset += raw.len();
            }
        }
        let (end, is_cut) = (offset, false);
        (Excerpt { text, end, is_cut }, first_match)
    }
}

/// `line`, or if it passes `limit` bytes, the part around the match that starts at `position`.
fn clip_around(line: &str, position: usize, limit: usize) -> String {
    if line.len() <= limit {
        return line.to_owned();
    }
    let start = line.ceil_char_boundary(position.saturating_sub(limit / 2));
    let part = prefix(&line[start..], limit);
    format!("{part} [part of a line of {} bytes]", line.len())
}
