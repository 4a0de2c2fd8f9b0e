//! Hides the values that plugins have been given, in text that the host is about to show or keep.
//!
//! The list of values belongs to the process, as the log does, so that no route to the log can lack
//! it. A value stays on it after its secret has changed, since an old worker may still print it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use memchr::memmem;
use parking_lot::RwLock;
use serde_json::Value;

/// A shorter value is not hidden, since it would match other text by chance.
pub const MIN_REDACTED_BYTES: usize = 4;
/// The same holds for one line of a longer value, which may be as plain as `---` or `},`.
const MIN_LINE_BYTES: usize = 8;

/// Each spelling of each value, and the placeholder that is shown instead.
type Spellings = BTreeMap<String, String>;

static SPELLINGS: RwLock<Spellings> = RwLock::new(BTreeMap::new());
/// Spares a process that uses no secret the lock.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Hides `value` from now on: as it is, line by line, and as programs would quote it.
pub fn hide(value: &str, placeholder: &str) {
    let value = value.trim();
    if value.len() < MIN_REDACTED_BYTES {
        return;
    }
    let lines = value.lines().map(str::trim);
    let lines = lines.filter(|line| line.len() >= MIN_LINE_BYTES);
    let spellings = super::spellings::of(value)
        .into_iter()
        .chain(lines.map(String::from));
    (SPELLINGS.write()).extend(spellings.map(|it| (it, placeholder.to_owned())));
    IS_IN_USE.store(true, Ordering::Release);
}

/// Hides `values` in place of those that `placeholder` stood for. This is for tokens that are
/// renewed without end, and of no use afterwards.
pub fn hide_only(values: &[&str], placeholder: &str) {
    let long_enough = values.iter().filter(|it| it.len() >= MIN_REDACTED_BYTES);
    let new = long_enough.flat_map(|it| super::spellings::of(it));
    let mut spellings = SPELLINGS.write();
    spellings.retain(|_, it| it != placeholder);
    spellings.extend(new.map(|it| (it, placeholder.to_owned())));
    IS_IN_USE.store(true, Ordering::Release);
}

/// Where values are in `text`, in order. They may overlap.
fn matches<'a>(spellings: &'a Spellings, text: &[u8]) -> Vec<(Range<usize>, &'a str)> {
    let mut found = Vec::new();
    for (spelling, placeholder) in spellings {
        let starts = memmem::find_iter(text, spelling);
        found.extend(starts.map(|start| (start..start + spelling.len(), placeholder.as_str())));
    }
    found.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    found
}

/// Replaces each value in `text` with its placeholder.
pub fn redact(text: &str) -> Cow<'_, str> {
    match redact_bytes(text.as_bytes()) {
        Cow::Borrowed(_) => text.into(),
        Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
    }
}

pub fn redact_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    if !IS_IN_USE.load(Ordering::Acquire) {
        return text.into();
    }
    let spellings = SPELLINGS.read();
    let (mut redacted, mut done) = (Vec::new(), 0);
    for (range, placeholder) in matches(&spellings, text) {
        if range.start >= done {
            redacted.extend_from_slice(&text[done..range.start]);
            redacted.extend_from_slice(placeholder.as_bytes());
        }
        done = done.max(range.end);
    }
    if done == 0 {
        return text.into();
    }
    redacted.extend_from_slice(&text[done..]);
    redacted.into()
}

/// Takes the text out of `buffer`, redacted. If the text `is_cut` short of its end, a tail that may
/// be the start of a value is left, for the caller to append the rest to.
pub fn take_redacted(buffer: &mut Vec<u8>, is_cut: bool) -> String {
    let mut end = buffer.len();
    if is_cut {
        let spellings = SPELLINGS.read();
        let begins_value = |tail| spellings.keys().any(|it| it.as_bytes().starts_with(tail));
        end = (0..end)
            .find(|at| begins_value(&buffer[*at..]))
            .unwrap_or(end);
        // Cutting there must not split another value.
        let found = matches(&spellings, buffer);
        let split = found.iter().find(|(range, _)| range.contains(&end));
        end = split.map_or(end, |(range, _)| range.start);
    }
    let text = String::from_utf8_lossy(&redact_bytes(&buffer[..end])).into_owned();
    buffer.drain(..end);
    text
}

/// Whether a value is anywhere in `json`, which then must not be written to a cache.
pub fn is_quoted_in(json: &Value) -> bool {
    IS_IN_USE.load(Ordering::Acquire)
        && !matches(&SPELLINGS.read(), json.to_string().as_bytes()).is_empty()
}
