//! Rules out Go's local variables without parsing.
//!
//! `err = f()` and `var err error` look the same in a function as in a top-level `var ( … )`.
//! Counting brackets tells them apart in a small fraction of the time that a parse takes.

use std::ops::Range;

use memchr::memmem;

use super::Language;
use super::literals::literals;

/// The parameters and bodies of the top-level functions that can hold no definition, in order.
/// There are none if the brackets do not balance, since only a parse can report that.
pub fn local_ranges(text: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let (mut depth, mut opened, mut line_start, mut start) = (0_usize, 0, 0, 0);
    let end = text.len()..text.len();
    for literal in literals(Language::Go, text).chain([end]) {
        for (offset, byte) in (start..).zip(&text[start..literal.start]) {
            match (byte, depth) {
                (b'\n', 0) => line_start = offset + 1,
                (b'(' | b'[' | b'{', 0) => (depth, opened) = (1, offset),
                (b'(' | b'[' | b'{', _) => depth += 1,
                (b')' | b']' | b'}', 0) => return Vec::new(),
                (b')' | b']' | b'}', _) => {
                    depth -= 1;
                    let is_function = || text[line_start..].starts_with(b"func ");
                    if depth == 0 && is_function() && !declares_type(&text[opened..offset]) {
                        ranges.push(opened..offset);
                    }
                }
                // Another declaration may follow on this line.
                (b';', 0) => line_start = offset,
                _ => {}
            }
        }
        start = literal.end;
    }
    if depth == 0 { ranges } else { Vec::new() }
}

/// Types, and the methods of interfaces, count as definitions even inside a function.
fn declares_type(code: &[u8]) -> bool {
    let follows = |word: &'static str| {
        let starts = memmem::find_iter(code, word);
        starts.map(move |start| &code[start + word.len()..])
    };
    follows("type").any(|rest| matches!(rest, [b' ' | b'\t' | b'(', ..]))
        || follows("interface").any(|rest| !rest.starts_with(b"{}"))
}
