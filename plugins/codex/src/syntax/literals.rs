//! Finds comments and strings without a parser, in the languages that write them as C does.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem};

use super::Language;

/// The ranges of the comments, strings and character literals in C, C++, C# or Go, in order.
pub fn literals(language: Language, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_go = language == Language::Go;
    let mut start = 0;
    std::iter::from_fn(move || {
        loop {
            let may_open = |byte: &u8| matches!(byte, b'/' | b'"' | b'\'' | b'`');
            start += text[start..].iter().position(may_open)?;
            let rest = &text[start..];
            let length = match rest {
                [b'/', b'/', ..] if is_go => memchr(b'\n', rest),
                [b'/', b'/', ..] => Some(logical_line(rest).len()),
                [b'/', b'*', inner @ ..] => memmem::find(inner, b"*/").map(|end| end + 4),
                [b'`', inner @ ..] if is_go => memchr(b'`', inner).map(|end| end + 2),
                [b'"', ..] => Some(quoted_length(rest)),
                // In `1'000` the quote separates digits.
                [b'\'', ..] if !text[..start].last().is_some_and(u8::is_ascii_digit) => {
                    Some(quoted_length(rest))
                }
                _ => {
                    start += 1;
                    continue;
                }
            };
            let literal = start..start + length.unwrap_or(rest.len());
            start = literal.end;
            return Some(literal);
        }
    })
}

/// The text up to the first line break that no backslash continues.
pub fn logical_line(text: &[u8]) -> &[u8] {
    let is_continued = |line: &[u8]| line.ends_with(b"\\") || line.ends_with(b"\\\r");
    let end = memchr_iter(b'\n', text).find(|&end| !is_continued(&text[..end]));
    &text[..end.unwrap_or(text.len())]
}

/// The length of the literal that `text` starts with. One that is not closed ends with its line.
fn quoted_length(text: &[u8]) -> usize {
    let mut end = 1;
    loop {
        match text.get(end..).unwrap_or_default() {
            [] | [b'\n', ..] => return end.min(text.len()),
            [b'\\', b'\r', b'\n', ..] => end += 3,
            [b'\\', ..] => end += 2,
            [byte, ..] if *byte == text[0] => return end + 1,
            _ => end += 1,
        }
    }
}
