//! Cuts long results so that each cut says how to continue.

use std::fmt::Write;

use bx_plugin::{Result, bail};
use bx_plugin_kit::{DEFAULT_BUDGET, Page};

/// The text of one result, less room for headings and the line that says how to continue.
pub const PAGE_BYTES: usize = DEFAULT_BUDGET - 1024;

/// The characters of `text` from `start`: `length` of them, or else as many as fit a page.
/// `argument` is the tool's name for `start`.
pub fn characters(
    text: &str,
    argument: &str,
    start: usize,
    length: Option<usize>,
) -> Result<String> {
    let total = text.chars().count();
    if start > 0 && start >= total {
        bail!("`{argument}` {start} is past the end: there are {total} characters.");
    }
    let rest = &text[byte_offset(text, start)..];
    let end = match length {
        Some(length) => byte_offset(rest, length),
        None => rest.floor_char_boundary(PAGE_BYTES),
    };
    let mut page = rest[..end].to_owned();
    if end < rest.len() {
        let next = start + page.chars().count();
        write!(
            page,
            "\n[Cut at character {next} of {total}. Continue with {argument}={next}.]"
        )?;
    }
    Ok(page)
}

fn byte_offset(text: &str, characters: usize) -> usize {
    text.char_indices()
        .nth(characters)
        .map_or(text.len(), |(offset, _)| offset)
}

/// The `lines` from `offset` that fit a page. `items` is a plural noun.
pub fn lines(lines: &[String], offset: Option<usize>, items: &str) -> String {
    let mut page = Page::new(offset, None);
    page.fill(lines);
    page.finish(lines.len(), items)
}

/// `text` on one line of at most `limit` characters, with a mark where it was cut.
pub fn excerpt(text: &str, limit: usize) -> String {
    let end = byte_offset(text, limit);
    let mut line = text[..end].split_whitespace().collect::<Vec<_>>().join(" ");
    if end < text.len() {
        line.push('…');
    }
    line
}
