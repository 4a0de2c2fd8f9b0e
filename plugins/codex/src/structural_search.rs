//! `grep_search` with `structural`: lists the matches of an ast-grep pattern.

use std::ops::Range;
use std::path::Path;

use bx_plugin::Result;
use bx_plugin_kit::{Page, Walk};

use crate::grep::Layout;
use crate::grep_search::Mode;
use crate::lines::{excerpt, one_line, with_notes};
use crate::syntax::Lines;
use crate::syntax::search::Search;
use crate::syntax::structural::chosen_language;

/// Of a longer match, only the first lines are shown.
const MAX_MATCH_LINES: usize = 10;
const MAX_LINE_BYTES: usize = 500;

pub struct Request<'a> {
    pub pattern: &'a str,
    pub language: Option<&'a str>,
    pub mode: Mode,
    pub layout: Layout,
    pub page: Page,
}

pub fn search(search: &Search<'_>, walk: Walk<'_>, request: Request<'_>) -> Result<String> {
    let matches = search.structural(walk, request.pattern, chosen_language(request.language)?)?;
    let (mut page, files) = (request.page, &matches.files);
    let total = files.iter().map(|(_, file)| file.ranges.len()).sum();
    let text = match request.mode {
        Mode::Files if total > 0 => {
            page.fill(files.iter().map(|(path, _)| one_line(path)));
            page.finish(files.len(), "files")
        }
        Mode::Count if total > 0 => {
            let counts = files
                .iter()
                .map(|(path, file)| (one_line(path), file.ranges.len()));
            page.fill(counts.map(|(path, count)| format!("{path}:{count}")));
            page.finish(files.len(), "files")
        }
        _ => {
            let mut to_skip = page.next_offset();
            for (path, file) in files {
                let ranges = file.ranges.get(to_skip..).unwrap_or_default();
                to_skip = to_skip.saturating_sub(file.ranges.len());
                if !ranges.is_empty() && !page.is_full() {
                    let (text, _) = search.read_lossy(path)?;
                    print(path, &text, ranges, &request.layout, &mut page);
                }
            }
            page.finish(total, "matches")
        }
    };
    Ok(with_notes(text, matches.notes.into_iter().map(Some)))
}

/// Adds each match to the page as `path:line:text`, and its context as `path-line-text`.
fn print(path: &Path, text: &str, ranges: &[Range<usize>], layout: &Layout, page: &mut Page) {
    let (lines, all): (_, Vec<_>) = (Lines::new(text), text.lines().collect());
    let name = one_line(path);
    let mut heading = layout.is_grouped.then(|| name.to_string());
    for range in ranges {
        // The file may have changed since it was searched.
        let start = text.floor_char_boundary(range.start);
        let (first, last) = (lines.number(start), lines.number(range.end - 1));
        let is_cut = last - first >= MAX_MATCH_LINES;
        let end = match is_cut {
            true => first + MAX_MATCH_LINES - 1,
            false => last + layout.after,
        };
        let mut shown = Vec::from_iter(heading.take());
        for number in first.saturating_sub(layout.before).max(1)..=end.min(all.len()) {
            let mark = if (first..=last).contains(&number) {
                ':'
            } else {
                '-'
            };
            let focus = if number == first {
                start - lines.around(start).start
            } else {
                0
            };
            let line = excerpt(all[number - 1], focus, MAX_LINE_BYTES);
            shown.push(match layout.is_grouped {
                true => format!("{number}{mark}{line}"),
                false => format!("{name}{mark}{number}{mark}{line}"),
            });
        }
        shown.extend(is_cut.then(|| format!("[the match goes on to line {last}]")));
        if !page.push(&shown.join("\n")) {
            break;
        }
    }
}
