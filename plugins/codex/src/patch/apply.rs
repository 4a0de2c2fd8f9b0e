//! Builds a file's new text from its old text and its hunks.

use super::locate::locate;
use super::{BOM, Change, Hunk, Line};

pub struct Patched {
    pub text: String,
    /// The number and the actual line of each hunk that was not where it claimed to be.
    pub displaced: Vec<(usize, usize)>,
}

/// Applies hunks to `text`, which begins with a BOM if the file does.
pub fn apply(text: &str, hunks: &[Hunk<'_>]) -> Result<Patched, String> {
    // Git shows a BOM as part of the first line. A patch that does not show it leaves it be.
    let shows_bom = |hunk: &Hunk<'_>| hunk.old_lines().next().is_some_and(|l| l.starts_with(BOM));
    let hidden_bom = text
        .strip_prefix(BOM)
        .filter(|_| !hunks.iter().any(shows_bom));
    let lines: Vec<&str> = hidden_bom.unwrap_or(text).split_inclusive('\n').collect();
    let (hunks, starts): (Vec<_>, Vec<_>) = locate(&lines, hunks)?.into_iter().unzip();

    let mut edits: Vec<Edit<'_>> = (hunks.iter().zip(&starts).zip(1..))
        .filter_map(|((hunk, &start), number)| Edit::new(hunk, number, start, &lines))
        .collect();
    edits.sort_by_key(|edit| edit.start);
    let mut output = Output {
        text: String::with_capacity(text.len()),
        old: &lines,
        next: 0,
    };
    let mut previous: Option<&Edit<'_>> = None;
    for edit in &edits {
        if let Some(other) = previous.filter(|p| edit.start < output.next || edit.start == p.start)
        {
            let (first, second, line) = (other.number, edit.number, edit.start + 1);
            return Err(format!(
                "hunks {first} and {second} both change line {line}. Merge them"
            ));
        }
        output.keep_until(edit.start);
        output.apply(edit);
        previous = Some(edit);
    }
    output.keep_until(lines.len());

    let mut patched = output.text;
    let mut patch_lines = hunks.iter().flat_map(|hunk| &hunk.lines);
    let unterminated = lines.last().is_some_and(|line| !line.ends_with('\n'));
    if unterminated && patch_lines.all(|line| line.text.ends_with('\n')) {
        patched.truncate(patched.len() - ending(&patched).len());
    }
    if hidden_bom.is_some() && !patched.starts_with(BOM) {
        patched.insert(0, BOM);
    }
    let displaced = (hunks.iter().zip(starts).zip(1..))
        .filter(|((hunk, start), _)| hunk.position.is_some_and(|position| position != *start))
        .map(|((_, start), number)| (number, start + 1))
        .collect();
    Ok(Patched {
        text: patched,
        displaced,
    })
}

fn ending(line: &str) -> &'static str {
    let mut endings = ["\r\n", "\n"].into_iter();
    endings.find(|ending| line.ends_with(ending)).unwrap_or("")
}

/// A hunk less its outer context, which neighbouring hunks may share.
struct Edit<'a> {
    number: usize,
    start: usize,
    lines: &'a [Line<'a>],
    /// Whether the hunk has shown that it knows the file's line endings, so its own are meant.
    states_endings: bool,
}

impl<'a> Edit<'a> {
    fn new(hunk: &'a Hunk<'a>, number: usize, start: usize, file: &[&str]) -> Option<Self> {
        let changes = |line: &Line<'_>| line.change != Change::Keep;
        let first = hunk.lines.iter().position(changes)?;
        let last = hunk.lines.iter().rposition(changes)?;
        let mut endings = (hunk.old_lines().zip(&file[start..]))
            .map(|(stated, actual)| (ending(stated), ending(actual)))
            .filter(|(stated, actual)| !stated.is_empty() && !actual.is_empty())
            .peekable();
        let states_endings = match endings.peek() {
            Some(_) => endings.all(|(stated, actual)| stated == actual),
            None => hunk.lines.iter().any(|line| ending(line.text) == "\r\n"),
        };
        let lines = &hunk.lines[first..=last];
        Some(Self {
            number,
            start: start + first,
            lines,
            states_endings,
        })
    }
}

struct Output<'a> {
    text: String,
    old: &'a [&'a str],
    /// The first old line that is neither copied nor removed yet.
    next: usize,
}

impl Output<'_> {
    fn apply(&mut self, edit: &Edit<'_>) {
        for line in edit.lines {
            match line.change {
                Change::Keep => self.keep_until(self.next + 1),
                Change::Remove => self.next += 1,
                Change::Add if edit.states_endings || !line.text.ends_with('\n') => {
                    self.push(line.text)
                }
                Change::Add => {
                    self.push(&line.text[..line.text.len() - ending(line.text).len()]);
                    self.text.push_str(self.local_ending());
                }
            }
        }
    }

    fn keep_until(&mut self, end: usize) {
        for line in &self.old[self.next..end] {
            self.push(line);
        }
        self.next = end;
    }

    /// Starts a new line, ending the previous one if it used to be the last.
    fn push(&mut self, line: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push_str(self.local_ending());
        }
        self.text.push_str(line);
    }

    /// The ending of the old line just passed, or of its neighbour where it has none.
    fn local_ending(&self) -> &'static str {
        let nearby = self.old[..self.next.max(1).min(self.old.len())]
            .iter()
            .rev();
        nearby
            .map(|line| ending(line))
            .find(|e| !e.is_empty())
            .unwrap_or("\n")
    }
}
