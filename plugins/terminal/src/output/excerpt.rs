//! Fits output into a byte budget, and says where the rest is.

use super::plain::{render, without_unfinished_escape};
use super::transcript::{Snapshot, Span};

/// Output as a caller gets it.
pub struct Excerpt {
    pub text: String,
    /// The offset after the last byte that this accounts for.
    pub end: usize,
    /// Whether a line of `text` stands for output that was left out.
    pub is_cut: bool,
}

impl Snapshot {
    /// Leaves a half-written escape sequence for the next read.
    pub fn hold_back_unfinished_escape(&mut self) {
        let finished = without_unfinished_escape(&self.tail.text).len();
        self.tail.text.truncate(finished);
    }

    /// Everything if it fits in `limit` bytes, else the start and the end.
    pub fn head_and_tail(&self, limit: usize) -> Excerpt {
        let (first, last) = (self.first(), &self.tail);
        let mut text = self.dropped_before();
        let (end, has_lost_start) = (last.end(), !text.is_empty());
        if self.head.is_none() {
            let whole = render(&last.text);
            if whole.len() <= limit {
                text += &whole;
                return Excerpt {
                    text,
                    end,
                    is_cut: has_lost_start,
                };
            }
        }
        let (head, tail) = (
            prefix(&first.text, limit / 2),
            suffix(&last.text, limit / 2),
        );
        let resume = first.start + head.len();
        let omitted = (end - tail.len()).saturating_sub(resume);
        let kept = match self.head {
            Some(_) => format!(", of which those from {} on are kept", last.start),
            None => String::new(),
        };
        text += &render(head);
        push_line(
            &mut text,
            &format!("[{omitted} bytes omitted{kept}: read_process_output with offset={resume}]\n"),
        );
        text += &render(tail);
        Excerpt {
            text,
            end,
            is_cut: true,
        }
    }

    /// The first `limit` bytes.
    pub fn page(&self, limit: usize) -> Excerpt {
        let first = self.first();
        let page = prefix(&first.text, limit);
        let end = first.start + page.len();
        let mut text = self.dropped_before() + &render(page);
        let remaining = self.tail.end() - end;
        if remaining > 0 {
            push_line(
                &mut text,
                &format!("[{remaining} more bytes: continue with offset={end}]"),
            );
        }
        Excerpt {
            text,
            end,
            is_cut: remaining > 0,
        }
    }

    /// A head of no whole character is passed over, so that paging always moves on.
    fn first(&self) -> &Span {
        let head = self.head.as_ref().filter(|head| !head.text.is_empty());
        head.unwrap_or(&self.tail)
    }

    fn dropped_before(&self) -> String {
        match self.first().start - self.from {
            // An offset inside a character.
            0..char::MAX_LEN_UTF8 => String::new(),
            dropped => format!("[{dropped} earlier bytes are no longer kept]\n"),
        }
    }
}

/// The start of `text` on one short line, for a listing or a progress report.
pub fn one_line(text: &str) -> String {
    const MAX_CHARACTERS: usize = 200;
    let mut characters = text
        .trim()
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(MAX_CHARACTERS).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}

fn push_line(text: &mut String, line: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(line);
}

/// Up to `limit` bytes and at least one character, ending with a line if that costs under half.
pub(super) fn prefix(raw: &str, limit: usize) -> &str {
    if raw.len() <= limit {
        return raw;
    }
    let most = &raw[..raw
        .floor_char_boundary(limit)
        .max(raw.ceil_char_boundary(1))];
    let end = match most.rfind('\n') {
        Some(newline) if newline >= most.len() / 2 => newline + 1,
        _ => without_unfinished_escape(most).len(),
    };
    if end == 0 { most } else { &most[..end] }
}

/// Up to `limit` bytes, starting with a line or an escape sequence if that costs under half.
fn suffix(raw: &str, limit: usize) -> &str {
    if raw.len() <= limit {
        return raw;
    }
    let most = &raw[raw.ceil_char_boundary(raw.len() - limit)..];
    let starts = [
        most.find('\n').map(|newline| newline + 1),
        most.find('\x1b'),
    ];
    let start = starts
        .into_iter()
        .flatten()
        .find(|&start| start <= most.len() / 2);
    &most[start.unwrap_or(0)..]
}
