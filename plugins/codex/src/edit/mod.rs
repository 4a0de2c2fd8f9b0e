//! Replaces text in a string. Nothing here touches a file.
//!
//! A model does not see line endings, so LF and CRLF match each other and each line keeps its own.
//! An `old_string` that spells out a CR and occurs as it is spelt is replaced to the byte instead.

mod endings;
mod lookalikes;
mod nearest;

use std::borrow::Cow;

use bx_plugin_kit::MAX_FILE_BYTES;
use schemars::JsonSchema;
use serde::Deserialize;

use self::endings::{Offsets, Replacement};

const MAX_LINES_NAMED: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    pub old_string: String,
    pub new_string: String,
    pub replace_all: Option<bool>,
}

impl Edit {
    /// The changed text and the number of replacements, or what to tell the caller.
    pub fn apply(&self, text: &str, usual_ending: &str) -> Result<(String, usize), String> {
        let (old, new) = (self.old_string.as_str(), self.new_string.as_str());
        if old.is_empty() {
            return Err(
                "`old_string` is empty. Give the text to replace, or use write_file".into(),
            );
        }
        let is_exact = old.contains('\r') && text.contains(old);
        let new = if old.contains("\r\n") && !is_exact {
            with_lf(new)
        } else {
            new.into()
        };
        let [haystack, old] =
            [text, old].map(|text| if is_exact { text.into() } else { with_lf(text) });
        self.check_matches(&haystack, &old)?;

        let is_plain = is_exact || (haystack.len() == text.len() && usual_ending == "\n");
        let replacement = (!is_plain).then(|| Replacement::new(&old, &new));
        let mut offsets = Offsets::new(text);
        let mut changed = String::with_capacity(text.len() + new.len());
        let (mut copied, mut count) = (0, 0);
        for (start, _) in haystack.match_indices(&*old) {
            let mut range = start..start + old.len();
            if !is_plain {
                range = offsets.in_original(range.start)..offsets.in_original(range.end);
            }
            changed.push_str(&text[copied..range.start]);
            copied = range.end;
            match &replacement {
                Some(replacement) => {
                    let ending = offsets.ending_after(range.end).unwrap_or(usual_ending);
                    replacement.write(&text[range], ending, &mut changed);
                }
                None => changed.push_str(&new),
            }
            count += 1;
            if (changed.len() + text.len() - copied) as u64 > MAX_FILE_BYTES.max(text.len() as u64)
            {
                return Err(too_large());
            }
        }
        changed.push_str(&text[copied..]);
        Ok((changed, count))
    }

    fn check_matches(&self, text: &str, old: &str) -> Result<(), String> {
        let Some(first) = text.find(old) else {
            return Err(nearest::explain(text, old, &self.new_string));
        };
        // Matches that overlap are just as ambiguous.
        let next_after = |&start: &usize| {
            let from = text.ceil_char_boundary(start + 1);
            Some(from + text[from..].find(old)?)
        };
        if self.replace_all == Some(true) || next_after(&first).is_none() {
            return Ok(());
        }
        let (mut line, mut counted_to) = (1, 0);
        let mut lines = Vec::new();
        for start in std::iter::successors(Some(first), next_after).take(MAX_LINES_NAMED + 1) {
            line += text[counted_to..start].matches('\n').count();
            counted_to = start;
            lines.push(if lines.len() < MAX_LINES_NAMED {
                line.to_string()
            } else {
                "…".into()
            });
        }
        Err(format!(
            "`old_string` occurs {} times, at lines {}. Add surrounding text to pick one, or pass `replace_all`: true",
            text.matches(old).count().max(lines.len()),
            lines.join(", "),
        ))
    }
}

/// Refuses the new bytes of a file if no tool could load them again.
pub fn check_size(bytes: &[u8]) -> Result<(), String> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(too_large());
    }
    Ok(())
}

fn too_large() -> String {
    format!(
        "the result would be over the limit of {} MiB",
        MAX_FILE_BYTES >> 20
    )
}

fn with_lf(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").into()
    } else {
        text.into()
    }
}
