//! Rules out Go's local variables without parsing.
//!
//! `err = f()` and `var err error` look the same in a function as in a top-level `var ( … )`.
//! Counting brackets tells them apart in a small fraction of the time that a parse takes.

use std::ops::Range;

use super::Language;
use super::literals::literals;
use super::mentions::{is_word, may_define};
use super::source::covers;

/// A slower and closer test than [`may_define`], for the `hits` of a file that passed it.
pub fn any_may_define(text: &[u8], hits: &[Range<usize>]) -> bool {
    let local = local_ranges(text);
    hits.iter().any(|hit| {
        // A type counts as a definition even inside a function.
        (!covers(&local, hit.start) || ends_with_word(&text[..hit.start], "type"))
            && may_define(Language::Go, text, hit.start, hit.len())
    })
}

/// The parameters and bodies of the top-level functions, in order, but for those that declare an
/// interface or a group of types. There are none if the brackets do not balance, since only a parse
/// can report that.
fn local_ranges(text: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let (mut depth, mut line_start, mut start) = (0_usize, 0, 0);
    // Where the outermost open bracket is, if what it holds so far is local.
    let mut opened = None;
    let end = text.len()..text.len();
    for literal in literals(Language::Go, text).chain([end]) {
        for (offset, byte) in (start..).zip(&text[start..literal.start]) {
            match (byte, depth) {
                (b'\n' | b';', 0) => line_start = offset + 1,
                (b'(' | b'[' | b'{', _) => {
                    let (before, rest) = (&text[start..offset], &text[offset..]);
                    if ends_with_word(before, "type")
                        || (ends_with_word(before, "interface") && !rest.starts_with(b"{}"))
                    {
                        opened = None;
                    } else if depth == 0 {
                        opened = text[line_start..].starts_with(b"func ").then_some(offset);
                    }
                    depth += 1;
                }
                (b')' | b']' | b'}', 0) => return Vec::new(),
                (b')' | b']' | b'}', 1) => {
                    depth = 0;
                    ranges.extend(opened.map(|opened| opened..offset));
                }
                (b')' | b']' | b'}', _) => depth -= 1,
                _ => {}
            }
        }
        start = literal.end;
    }
    if depth == 0 { ranges } else { Vec::new() }
}

fn ends_with_word(code: &[u8], word: &str) -> bool {
    let before = code.trim_ascii_end().strip_suffix(word.as_bytes());
    before.is_some_and(|before| !before.last().is_some_and(|&byte| is_word(byte)))
}
