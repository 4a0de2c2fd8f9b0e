//! Finds where each hunk belongs.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::collections::HashMap;

use super::{BOM, Hunk, quote};
use crate::lookalike::{self, with_plain_punctuation};

/// Bytes that may be compared for each byte of file and patch, which keeps the search linear.
/// Only misplaced hunks in a file of near-identical lines come close.
const EFFORT_PER_BYTE: usize = 64;
const LEAST_EFFORT: usize = 1 << 24;

/// What counts when lines are compared.
fn key(line: &str) -> &str {
    line.trim_start_matches(BOM).trim_end()
}

/// Each hunk in the form in which it fits, with the index of the line at which it starts.
pub fn locate<'h, 'p>(
    lines: &[&str],
    hunks: &'h [Hunk<'p>],
) -> Result<Vec<(Cow<'h, Hunk<'p>>, usize)>, String> {
    let patch_lines = || hunks.iter().flat_map(Hunk::old_lines);
    let all_lines = lines.iter().copied().chain(patch_lines());
    let bytes: usize = all_lines.map(str::len).sum();
    let effort = Cell::new(LEAST_EFFORT.max(bytes.saturating_mul(EFFORT_PER_BYTE)));
    let file = File {
        lines: lines.iter().map(|line| key(line)).collect(),
        sought: patch_lines().map(key).collect(),
        index: OnceCell::new(),
        effort: &effort,
    };
    // The same file with plain punctuation, made only when a hunk fits nowhere as it is.
    let (plain_lines, plain_file) = (OnceCell::new(), OnceCell::new());
    let plain_file = || {
        plain_file.get_or_init(|| {
            let [lines, sought] =
                plain_lines.get_or_init(|| [&file.lines, &file.sought].map(|lines| plain(lines)));
            File {
                lines: lines.iter().map(AsRef::as_ref).collect(),
                sought: sought.iter().map(AsRef::as_ref).collect(),
                index: OnceCell::new(),
                effort: &effort,
            }
        })
    };
    let find = |hunk: &Hunk<'_>, start: Start| -> Result<Option<Place>, String> {
        let old: Vec<_> = hunk.old_lines().map(key).collect();
        match file.place(hunk, &old, start)? {
            None if hunk.is_lenient => {
                let old = plain(&old);
                let old: Vec<_> = old.iter().map(AsRef::as_ref).collect();
                plain_file().place(hunk, &old, start)
            }
            place => Ok(place),
        }
    };
    let fit = |hunk: &'h Hunk<'p>, mut start: Start| {
        for anchor in &hunk.anchors {
            let from = start.anchor.map_or(start.cursor, |line| line + 1);
            start.anchor = Some(match file.anchor(anchor, from) {
                Err(missing) if hunk.is_lenient => {
                    let anchor = with_plain_punctuation(anchor);
                    plain_file().anchor(&anchor, from).or(Err(missing))?
                }
                line => line?,
            });
        }
        if let Some(place) = find(hunk, start)? {
            return Ok((Cow::Borrowed(hunk), place));
        }
        if let Some(shorter) = hunk.without_final_blank()
            && let Some(place) = find(&shorter, start)?
        {
            return Ok((Cow::Owned(shorter), place));
        }
        Err(file.mismatch(hunk, start.anchor)?)
    };

    let numbered = |index: usize, problem: String| format!("hunk {}: {problem}", index + 1);
    let mut placed: Vec<(Cow<'h, Hunk<'p>>, Place)> = Vec::new();
    let mut drift = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        let previous = placed.last();
        let start = Start {
            expected: hunk.position.map(|p| p.saturating_add_signed(drift)),
            cursor: previous.map_or(0, |(_, place)| place.start + place.length),
            anchor: None,
            follows_locator: previous.is_some_and(|(hunk, _)| is_locator(hunk)),
        };
        let (hunk, place) = fit(hunk, start).map_err(|problem| numbered(index, problem))?;
        if let Some(position) = hunk.position {
            drift = place.start as isize - position as isize;
        }
        placed.push((hunk, place));
    }
    // A second match does no harm if it lies beyond the next hunk, since hunks come in order.
    for (index, (hunk, place)) in placed.iter().enumerate() {
        let next = placed.get(index + 1).map(|(_, next)| next.start);
        if let Some(rival) = place
            .rival
            .filter(|_| !(hunk.is_lenient && hunk.is_context_alone()))
            && next.is_none_or(|next| next < place.start || rival + place.length <= next)
        {
            return Err(numbered(index, ambiguous(place.start, rival)));
        }
    }
    let starts = placed.into_iter().map(|(hunk, place)| (hunk, place.start));
    Ok(starts.collect())
}

fn plain<'l>(lines: &[&'l str]) -> Vec<Cow<'l, str>> {
    lines.iter().map(|it| with_plain_punctuation(it)).collect()
}

/// Whether the hunk changes nothing, and is there to say where the next one is, as `@@ text` does.
fn is_locator(hunk: &Hunk<'_>) -> bool {
    let has_text = hunk.old_lines().any(|line| !key(line).is_empty());
    hunk.is_lenient && hunk.is_context_alone() && has_text
}

/// What is known of where a hunk starts.
#[derive(Clone, Copy)]
struct Start {
    /// The line that its numbers give.
    expected: Option<usize>,
    /// The line after the hunk before it.
    cursor: usize,
    /// The line that its last `@@ text` names.
    anchor: Option<usize>,
    follows_locator: bool,
}

fn ambiguous(first: usize, second: usize) -> String {
    format!(
        "it fits at line {} and at line {}. Add context lines that tell them apart",
        first + 1,
        second + 1
    )
}

struct Place {
    start: usize,
    length: usize,
    /// A later match that only the order of the hunks can rule out.
    rival: Option<usize>,
}

struct File<'a> {
    lines: Vec<&'a str>,
    /// The lines that the hunks expect.
    sought: Vec<&'a str>,
    /// Where each of those occurs. A patch whose numbers are right never needs it.
    index: OnceCell<HashMap<&'a str, Vec<usize>>>,
    effort: &'a Cell<usize>,
}

impl File<'_> {
    /// Where `old`, the lines that `hunk` expects, are in the file.
    fn place(&self, hunk: &Hunk<'_>, old: &[&str], start: Start) -> Result<Option<Place>, String> {
        let Start {
            expected,
            cursor,
            anchor: anchored,
            follows_locator,
        } = start;
        let at = |start| {
            Some(Place {
                start,
                length: old.len(),
                rival: None,
            })
        };
        let last_start = self.lines.len().saturating_sub(old.len());
        if old.is_empty() {
            let start = expected
                .or(anchored.map(|line| line + 1))
                .filter(|_| !hunk.at_end);
            return Ok(at(start.map_or(last_start, |start| start.min(last_start))));
        }
        for start in hunk
            .at_end
            .then_some(last_start)
            .into_iter()
            .chain(expected)
        {
            if self.fits(old, start)? {
                return Ok(at(start));
            }
        }

        let mut starts = Vec::new();
        for start in self.candidates(old) {
            if self.fits(old, start)? && start >= anchored.unwrap_or(0) {
                starts.push(start);
            }
        }
        // Hunks should come in order, but one that fits only further up is still clear.
        let onward = &starts[starts.partition_point(|&start| start < cursor)..];
        let is_located = follows_locator && !onward.is_empty();
        let mut starts = if onward.is_empty() { &starts } else { onward }.to_vec();
        if let Some(expected) = expected {
            starts.sort_by_key(|start| start.abs_diff(expected));
        }
        match (&starts[..], expected) {
            ([], _) => Ok(None),
            (&[first, second, ..], Some(line)) if first.abs_diff(line) == second.abs_diff(line) => {
                Err(ambiguous(first, second))
            }
            (&[first, second, ..], None) if anchored.is_none() && !is_located => Ok(Some(Place {
                start: first,
                length: old.len(),
                rival: Some(second),
            })),
            (&[first, ..], _) => Ok(at(first)),
        }
    }

    /// The line that `@@ text` names: the next one that is the text, else that holds it.
    /// Failing that, the last one above, since two hunks may name the same function.
    fn anchor(&self, anchor: &str, from: usize) -> Result<usize, String> {
        let from = from.min(self.lines.len());
        for whole in [true, false] {
            for number in (from..self.lines.len()).chain((0..from).rev()) {
                let line = self.lines[number];
                self.spend(line)?;
                if line.trim_start() == anchor || (!whole && line.contains(anchor)) {
                    return Ok(number);
                }
            }
        }
        Err(format!(
            "no line holds {}. Put a line of the file after `@@`, or nothing",
            quote(anchor)
        ))
    }

    fn occurrences(&self, line: &str) -> &[usize] {
        let index = self.index.get_or_init(|| {
            let mut index: HashMap<_, _> =
                self.sought.iter().map(|line| (*line, Vec::new())).collect();
            for (number, line) in self.lines.iter().enumerate() {
                if let Some(numbers) = index.get_mut(line) {
                    numbers.push(number);
                }
            }
            index
        });
        index.get(line).map_or(&[], Vec::as_slice)
    }

    /// The starts that line the hunk up on the rarest of its lines that the file has.
    fn candidates(&self, old: &[&str]) -> impl Iterator<Item = usize> {
        let found = old.iter().map(|line| self.occurrences(line)).enumerate();
        let rarest = found
            .filter(|(_, at)| !at.is_empty())
            .min_by_key(|(_, at)| at.len());
        let (offset, numbers) = rarest.unwrap_or_default();
        numbers
            .iter()
            .filter_map(move |number| number.checked_sub(offset))
    }

    fn fits(&self, old: &[&str], start: usize) -> Result<bool, String> {
        Ok(self.agreeing(old, start)? == old.len())
    }

    /// How many of the hunk's first lines are found at `start`.
    fn agreeing(&self, old: &[&str], start: usize) -> Result<usize, String> {
        for (offset, line) in old.iter().enumerate() {
            self.spend(line)?;
            if self.lines.get(start + offset) != Some(line) {
                return Ok(offset);
            }
        }
        Ok(old.len())
    }

    fn spend(&self, line: &str) -> Result<(), String> {
        let left = self.effort.get().checked_sub(line.len() + 1).ok_or(
            "the file repeats itself too much to search for so many lines. \
             Give exact line numbers, or send fewer hunks at a time",
        )?;
        self.effort.set(left);
        Ok(())
    }

    /// The start at which most lines look the same but for indentation, by preference one from
    /// `from` on.
    fn closest(&self, old: &[&str], from: usize) -> Result<Option<usize>, String> {
        let skeletons =
            |lines: &[&str]| -> Vec<_> { lines.iter().map(|it| lookalike::skeleton(it)).collect() };
        let (old, lines) = (skeletons(old), skeletons(&self.lines));
        let old: Vec<_> = old.iter().map(|line| line.trim_start()).collect();
        let loose = File {
            lines: lines.iter().map(|line| line.trim_start()).collect(),
            sought: old.clone(),
            index: OnceCell::new(),
            effort: self.effort,
        };
        let mut best = None;
        for start in loose.candidates(&old) {
            let mut alike = 0;
            for (wanted, found) in old.iter().zip(&loose.lines[start..]) {
                loose.spend(wanted)?;
                alike += usize::from(wanted == found);
            }
            best = best.max(Some((alike, start >= from, Reverse(start))));
        }
        Ok(best.map(|(_, _, Reverse(start))| start))
    }

    /// Says where the file comes closest to a hunk that fits nowhere, and how it differs there.
    fn mismatch(&self, hunk: &Hunk<'_>, anchored: Option<usize>) -> Result<String, String> {
        let old: &[&str] = &hunk.old_lines().map(key).collect::<Vec<_>>();
        let first = old.iter().position(|line| !line.is_empty()).unwrap_or(0);
        let closest = match self.closest(old, anchored.unwrap_or(0))?.or(hunk.position) {
            Some(start) => Some((self.agreeing(old, start)?, start)),
            None => None,
        };
        let problem = match closest {
            None => format!("the file has no line {}", quote(old[first])),
            Some((agreeing, start)) => {
                match (old.get(agreeing), self.lines.get(start + agreeing)) {
                    (Some(wanted), Some(found)) => format!(
                        "it expects {} but line {} is {}{}",
                        quote(wanted),
                        start + agreeing + 1,
                        quote(found),
                        unseen_difference(wanted, found).unwrap_or_default()
                    ),
                    (Some(wanted), None) => {
                        format!("it expects {} after the file's end", quote(wanted))
                    }
                    (None, _) => format!(
                        "it fits at line {}, but its `@@` names line {}, further down",
                        start + 1,
                        anchored.unwrap_or(0) + 1
                    ),
                }
            }
        };
        Ok(format!(
            "{problem}. Read the file again and copy its lines exactly"
        ))
    }
}

/// Names the first character that differs between two lines that look the same.
fn unseen_difference(wanted: &str, found: &str) -> Option<String> {
    let (_, character) = wanted.chars().zip(found.chars()).find(|(a, b)| a != b)?;
    (lookalike::skeleton(wanted) == lookalike::skeleton(found))
        .then(|| format!(", which has {} there", lookalike::name(character)))
}
