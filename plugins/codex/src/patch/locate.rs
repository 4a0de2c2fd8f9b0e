//! Finds where each hunk belongs.

use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::collections::HashMap;

use super::{BOM, Hunk, quote};

/// Bytes that may be compared for each byte of file and patch, which keeps the search linear.
/// Only misplaced hunks in a file of near-identical lines come close.
const EFFORT_PER_BYTE: usize = 64;
const LEAST_EFFORT: usize = 1 << 24;

/// What counts when lines are compared.
fn key(line: &str) -> &str {
    line.trim_start_matches(BOM).trim_end()
}

/// The index of the line at which each hunk starts.
pub fn locate(lines: &[&str], hunks: &[Hunk<'_>]) -> Result<Vec<usize>, String> {
    let patch_lines = || hunks.iter().flat_map(Hunk::old_lines);
    let bytes: usize = lines
        .iter()
        .copied()
        .chain(patch_lines())
        .map(str::len)
        .sum();
    let file = File {
        lines: lines.iter().map(|line| key(line)).collect(),
        sought: patch_lines().map(key).collect(),
        index: OnceCell::new(),
        effort: Cell::new(LEAST_EFFORT.max(bytes.saturating_mul(EFFORT_PER_BYTE))),
    };
    let numbered = |index: usize, problem| format!("hunk {}: {problem}", index + 1);
    let mut places: Vec<Place> = Vec::new();
    let (mut cursor, mut drift) = (0, 0);
    for (index, hunk) in hunks.iter().enumerate() {
        let expected = hunk.position.map(|p| p.saturating_add_signed(drift));
        let place = file
            .place(hunk, expected, cursor)
            .map_err(|e| numbered(index, e))?;
        if let Some(position) = hunk.position {
            drift = place.start as isize - position as isize;
        }
        cursor = place.start + place.length;
        places.push(place);
    }
    // A second match does no harm if it lies beyond the next hunk, since hunks come in order.
    for (index, place) in places.iter().enumerate() {
        let next = places.get(index + 1).map(|next| next.start);
        if let Some(rival) = place.rival
            && next.is_none_or(|next| next < place.start || rival + place.length <= next)
        {
            return Err(numbered(index, ambiguous(place.start, rival)));
        }
    }
    Ok(places.iter().map(|place| place.start).collect())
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
    effort: Cell<usize>,
}

impl File<'_> {
    fn place(
        &self,
        hunk: &Hunk<'_>,
        expected: Option<usize>,
        cursor: usize,
    ) -> Result<Place, String> {
        let old: Vec<&str> = hunk.old_lines().map(key).collect();
        let at = |start| Place {
            start,
            length: old.len(),
            rival: None,
        };
        let mut anchored = None;
        for anchor in &hunk.anchors {
            anchored = Some(self.anchor(anchor, anchored.map_or(cursor, |line| line + 1))?);
        }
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
            if self.fits(&old, start)? {
                return Ok(at(start));
            }
        }

        let mut starts = Vec::new();
        for start in self.candidates(&old) {
            if self.fits(&old, start)? && start >= anchored.unwrap_or(0) {
                starts.push(start);
            }
        }
        // Hunks should come in order, but one that fits only further up is still clear.
        let onward = &starts[starts.partition_point(|&start| start < cursor)..];
        let mut starts = if onward.is_empty() { &starts } else { onward }.to_vec();
        if let Some(expected) = expected {
            starts.sort_by_key(|start| start.abs_diff(expected));
        }
        match (&starts[..], expected) {
            ([], _) => Err(self.mismatch(hunk, &old, anchored)?),
            (&[first, second, ..], Some(line)) if first.abs_diff(line) == second.abs_diff(line) => {
                Err(ambiguous(first, second))
            }
            (&[first, second, ..], None) if anchored.is_none() => Ok(Place {
                rival: Some(second),
                ..at(first)
            }),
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

    /// The start at which most lines agree but for indentation, by preference one from `from` on.
    fn closest(&self, old: &[&str], from: usize) -> Result<Option<usize>, String> {
        let old: Vec<_> = old.iter().map(|line| line.trim_start()).collect();
        let loose = File {
            lines: self.lines.iter().map(|line| line.trim_start()).collect(),
            sought: old.clone(),
            index: OnceCell::new(),
            effort: self.effort.clone(),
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
    fn mismatch(
        &self,
        hunk: &Hunk<'_>,
        old: &[&str],
        anchored: Option<usize>,
    ) -> Result<String, String> {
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
                        "it expects {} but line {} is {}",
                        quote(wanted),
                        start + agreeing + 1,
                        quote(found)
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
