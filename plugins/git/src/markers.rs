//! Finds conflict markers among the lines that a change adds.
//!
//! `git diff --check` does this too, but takes every `=======` under a heading for a marker.

use bx_plugin::Result;
use bx_plugin_kit::clip;

use crate::changes::Comparison;

const MARKER_LENGTH: usize = 7;
const FILES_LISTED: usize = 20;
const LINES_LISTED: usize = 6;
/// Files in which a line of `=` underlines a heading.
const MARKUP: [&str; 4] = [".md", ".markdown", ".rst", ".adoc"];

/// Lines such as `  a.txt: lines 3, 5, 7`, each after a newline, or `None` if there is no marker.
///
/// With `is_resolving`, while conflicts are being resolved, doubtful lines count too: a divider
/// whose two neighbours were deleted, and the longer markers of `conflict-marker-size`.
pub fn find(change: &Comparison<'_>, is_resolving: bool) -> Result<Option<String>> {
    // `-G` has git leave out the files in which no changed line starts like a marker.
    let mut patch = change.lines(&["--unified=0", "-G^(<{7}|>{7}|[|]{7}|={7})"])?;
    let mut files: Vec<File> = Vec::new();
    // The number of the next added line, or `None` in a file's header.
    let mut number = None;
    while let Some(line) = patch.next()? {
        let line = line.text();
        if line.starts_with("diff ") {
            files.pop_if(|file| !file.is_marked);
            number = None;
        } else if line.starts_with("@@") {
            let new_range = line.split_once('+').unwrap_or_default().1;
            number = new_range
                .split([',', ' '])
                .next()
                .and_then(|it| it.parse::<u64>().ok());
        } else if let (None, Some(name)) = (number, line.strip_prefix("+++ ")) {
            files.push(File {
                name: name.trim_end_matches('\t').replacen("b/", "", 1),
                ..File::default()
            });
        } else if let (Some(number), Some(added), Some(file)) =
            (&mut number, line.strip_prefix('+'), files.last_mut())
        {
            file.inspect(
                *number,
                added.trim_start_matches('\u{feff}').trim_end(),
                is_resolving,
            );
            *number += 1;
        }
    }
    files.pop_if(|file| !file.is_marked);

    let mut list: String = files
        .iter()
        .take(FILES_LISTED)
        .map(File::describe)
        .collect();
    if files.len() > FILES_LISTED {
        list += &format!("\n  and {} more files", files.len() - FILES_LISTED);
    }
    Ok((!list.is_empty()).then_some(list))
}

#[derive(Default)]
struct File {
    name: String,
    /// The first lines that look like markers, and one more if there are more.
    lines: Vec<u64>,
    is_marked: bool,
}

impl File {
    fn inspect(&mut self, number: u64, line: &str, is_resolving: bool) {
        let (marker, label) = line.split_once(' ').unwrap_or((line, ""));
        let repeats = |sign| marker.len() >= MARKER_LENGTH && marker.bytes().all(|it| it == sign);
        let has_usual_length = marker.len() == MARKER_LENGTH;
        if b"<>|".iter().any(|&sign| repeats(sign))
            && (has_usual_length || is_resolving && !label.is_empty())
        {
            self.is_marked = true;
        } else if repeats(b'=') && has_usual_length && label.is_empty() {
            self.is_marked |= is_resolving && !MARKUP.iter().any(|it| self.name.ends_with(it));
        } else {
            return;
        }
        if self.lines.len() <= LINES_LISTED {
            self.lines.push(number);
        }
    }

    fn describe(&self) -> String {
        let listed = self.lines.iter().take(LINES_LISTED);
        let numbers: Vec<_> = listed.map(u64::to_string).collect();
        format!(
            "\n  {}: line{} {}{}",
            clip(&self.name, 500),
            if numbers.len() == 1 { "" } else { "s" },
            numbers.join(", "),
            if self.lines.len() > LINES_LISTED {
                " and more"
            } else {
                ""
            }
        )
    }
}
