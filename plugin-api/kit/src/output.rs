//! Pagination: keeps a tool's output within a size budget, and tells the caller how to get the
//! rest.

use std::borrow::Cow;
use std::fmt::Write;

/// The bytes of text that a tool returns when the caller sets no limit.
pub const DEFAULT_BUDGET: usize = 32 << 10;

/// The most bytes of text that a tool returns. This fits in one result even if JSON escapes every
/// byte.
pub const MAX_BUDGET: usize = 1 << 20;

/// The part of the budget that is reserved for the notes after a page.
const NOTE_BYTES: usize = 512;

/// Cuts `text` to at most `max_bytes`, between characters, and marks a cut with `…`.
pub fn clip(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)]).into()
}

/// One page of a list, chosen by a tool's `offset` and `limit` arguments.
///
/// ```
/// let mut page = bx_plugin_kit::Page::new(Some(1), Some(2));
/// let names = ["a", "b", "c", "d"];
/// page.fill(names);
/// assert_eq!(page.finish(names.len(), "names"), "b\nc\n[names 2-3 of 4; continue with offset=3]");
/// ```
#[derive(Debug)]
pub struct Page {
    text: String,
    offset: usize,
    shown: usize,
    limit: usize,
    budget: usize,
}

impl Page {
    /// A page that begins after `offset` items. It holds [`DEFAULT_BUDGET`] bytes or, with a
    /// `limit`, that many items within [`MAX_BUDGET`]. It always has room for one item.
    pub fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        Self {
            text: String::new(),
            offset: offset.unwrap_or(0),
            shown: 0,
            limit: limit.unwrap_or(usize::MAX).max(1),
            budget: limit.map_or(DEFAULT_BUDGET, |_| MAX_BUDGET) - NOTE_BYTES,
        }
    }

    /// Adds the next item as a line, or returns false if the page is full. The caller has already
    /// skipped the items before the page.
    pub fn push(&mut self, item: &str) -> bool {
        if self.shown > 0 && self.text.len() + item.len() >= self.budget {
            self.limit = self.shown;
        }
        if self.is_full() {
            return false;
        }
        self.text.push_str(&clip(item, self.budget));
        self.text.push('\n');
        self.shown += 1;
        true
    }

    /// Takes this page's items from the whole list.
    pub fn fill(&mut self, all: impl IntoIterator<Item = impl AsRef<str>>) {
        for item in all.into_iter().skip(self.next_offset()) {
            if !self.push(item.as_ref()) {
                break;
            }
        }
    }

    /// Whether the page takes no more items.
    pub fn is_full(&self) -> bool {
        self.shown == self.limit
    }

    /// The offset of the first item after this page.
    pub fn next_offset(&self) -> usize {
        self.offset.saturating_add(self.shown)
    }

    /// Returns the page's lines. If the list of `total` items goes on, a last line says how to
    /// continue. `items` is a plural noun, such as `files`.
    pub fn finish(mut self, total: usize, items: &str) -> String {
        let (offset, next) = (self.offset, self.next_offset());
        if total == 0 {
            return format!("No {items}.");
        }
        if offset >= total {
            return format!("[offset={offset} is past the end; {items} in all: {total}]");
        }
        if next < total {
            let first = offset + 1;
            _ = write!(
                self.text,
                "[{items} {first}-{next} of {total}; continue with offset={next}]"
            );
        } else {
            self.text.pop();
        }
        self.text
    }
}
