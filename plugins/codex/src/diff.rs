//! Shows a model what an edit changed.

use std::fmt::Write;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::lines::excerpt;

const CONTEXT_LINES: usize = 2;
const MAX_LINE_BYTES: usize = 500;

/// After this long the diff is still right, but no longer the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(1);

/// Diffing takes memory for each line, so a change that spans more is only summed up.
const MAX_LINES: usize = 500_000;

/// The hunks of a unified diff, cut at about `budget` bytes.
pub fn unified(old: &str, new: &str, budget: usize) -> String {
    let (skipped, old, new) = changed_part(old, new);
    if line_count(old).max(line_count(new)) > MAX_LINES {
        return format!("[no diff: the changes span over {MAX_LINES} lines]\n");
    }
    // `similar` would also end a line at a lone CR, and number lines unlike the other tools.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure()
        .timeout(SEARCH_TIME)
        .diff_slices(&old, &new);
    let mut out = String::new();
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else {
            continue;
        };
        let span = |start: usize, end: usize| {
            format!(
                "{},{}",
                skipped + start + usize::from(end > start),
                end - start
            )
        };
        let old_span = span(first.old_range().start, last.old_range().end);
        let new_span = span(first.new_range().start, last.new_range().end);
        _ = writeln!(out, "@@ -{old_span} +{new_span} @@");
        for op in &hunk {
            // In a long line, show the place where it differs.
            let pair = old
                .get(op.old_range().start)
                .zip(new.get(op.new_range().start));
            let focus = pair.map_or(0, |(old, new)| common_prefix(old, new));
            for change in diff.iter_changes(op) {
                if out.len() >= budget {
                    return out + "[diff cut here; read the file for the rest]\n";
                }
                let focus = if change.tag() == ChangeTag::Equal {
                    0
                } else {
                    focus
                };
                let line = change.value().trim_end_matches(['\r', '\n']);
                _ = writeln!(
                    out,
                    "{}{}",
                    change.tag(),
                    excerpt(line, focus, MAX_LINE_BYTES)
                );
                if !change.value().ends_with('\n') && change.tag() != ChangeTag::Equal {
                    out.push_str("\\ No newline at end of file\n");
                }
            }
        }
    }
    out
}

/// Drops the lines that both texts begin and end with, bar the context, so that a small edit of a
/// large file is cheap. Also tells how many lines were dropped from the start.
fn changed_part<'t>(old: &'t str, new: &'t str) -> (usize, &'t str, &'t str) {
    let head = &old.as_bytes()[..common_prefix(old, new)];
    let start = memchr::memrchr_iter(b'\n', head)
        .nth(CONTEXT_LINES)
        .map_or(0, |at| at + 1);
    let backwards = |text: &'t str| text.as_bytes()[head.len()..].iter().rev();
    let same = backwards(old)
        .zip(backwards(new))
        .take_while(|(a, b)| a == b)
        .count();
    let tail = &old.as_bytes()[old.len() - same..];
    let dropped = memchr::memchr_iter(b'\n', tail)
        .nth(CONTEXT_LINES)
        .map_or(0, |at| same - at - 1);
    (
        line_count(&old[..start]),
        &old[start..old.len() - dropped],
        &new[start..new.len() - dropped],
    )
}

fn common_prefix(a: &str, b: &str) -> usize {
    a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()
}

fn line_count(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}
