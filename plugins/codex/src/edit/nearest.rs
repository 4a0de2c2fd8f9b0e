//! Says why an `old_string` was not found, and shows the text that was probably meant.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Write;

use bx_plugin_kit::clip;

const MAX_LINES_SHOWN: usize = 20;
const MAX_LINE_BYTES: usize = 300;

/// Bounds on the work that goes into a hint.
const MAX_LINES_SEARCHED: usize = 200_000;
const MAX_REPEATS: usize = 8;

/// Lines less alike than this, from 0 to 1, are no help.
const MIN_LIKENESS: f64 = 0.4;

pub fn explain(text: &str, old: &str, new: &str) -> String {
    let lines: Vec<_> = text.lines().take(MAX_LINES_SEARCHED).collect();
    let wanted: Vec<_> = old.lines().take(MAX_LINES_SEARCHED).collect();
    let mut message = String::from("`old_string` was not found.");
    if wanted.iter().all(|line| is_numbered(line)) {
        message += " Leave out the line numbers and tabs that read_file adds.";
    }
    if new.trim().len() > 10 && text.contains(new) && !old.contains(new) {
        message += " `new_string` is there already, so this edit may have been made.";
    }
    if let Some(lookalikes) = super::lookalikes::explain(text, old) {
        return message + &lookalikes;
    }
    let Some(start) = by_equal_lines(&lines, &wanted).or_else(|| by_similar_line(&lines, &wanted))
    else {
        return message + " Nothing is like it; read the file again.";
    };
    let found = &lines[start..lines.len().min(start + wanted.len())];
    if found
        .iter()
        .flat_map(|line| line.split_whitespace())
        .eq(old.split_whitespace())
    {
        message += " Only whitespace differs.";
    }
    message += " The nearest text:";
    let first_difference = found
        .iter()
        .zip(&wanted)
        .take_while(|(a, b)| a == b)
        .count();
    let skipped = first_difference
        .saturating_sub(2)
        .min(found.len().saturating_sub(MAX_LINES_SHOWN));
    for (number, line) in (start + 1..).zip(found).skip(skipped).take(MAX_LINES_SHOWN) {
        _ = write!(message, "\n{number}\t{}", clip(line, MAX_LINE_BYTES));
    }
    message
}

fn is_numbered(line: &str) -> bool {
    line.split_once('\t')
        .is_some_and(|(number, _)| number.parse::<u64>().is_ok())
}

/// Each line that is wanted, indentation aside, votes with its length for where the text begins.
fn by_equal_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut places = HashMap::<_, Vec<_>>::new();
    for (place, line) in wanted.iter().enumerate() {
        // A brace or a blank line is found everywhere.
        if line.contains(char::is_alphanumeric) {
            places.entry(line.trim()).or_default().push(place);
        }
    }
    let mut votes = HashMap::<_, usize>::new();
    for (index, line) in lines.iter().map(|line| line.trim()).enumerate() {
        for place in places.get(line).into_iter().flatten().take(MAX_REPEATS) {
            *votes.entry(index.saturating_sub(*place)).or_default() += line.len();
        }
    }
    let winner = votes
        .into_iter()
        .max_by_key(|&(start, weight)| (weight, Reverse(start)));
    winner.map(|(start, _)| start)
}

/// Goes by the line that is most like the longest one wanted.
fn by_similar_line(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (place, longest) = wanted
        .iter()
        .enumerate()
        .max_by_key(|(_, line)| line.trim().len())?;
    let comparable = |line: &str| clip(line.trim(), MAX_LINE_BYTES).to_lowercase();
    let longest = comparable(longest);
    let likeness = |line| match comparable(line) {
        line if !longest.is_empty() && line.contains(&longest) => 1.0,
        line => strsim::sorensen_dice(&line, &longest),
    };
    let (index, _) = (lines.iter().copied().map(likeness).enumerate().rev())
        .filter(|&(_, likeness)| likeness >= MIN_LIKENESS)
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(index.saturating_sub(place))
}
