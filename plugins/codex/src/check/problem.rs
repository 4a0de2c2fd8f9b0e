//! An error in a file, and which errors an edit added.

use std::collections::HashMap;
use std::path::Path;

use crate::syntax::{Lines, SyntaxError};

const MAX_MESSAGE_BYTES: usize = 300;

/// A syntax error or a language server's diagnostic.
pub struct Problem {
    offset: usize,
    line: usize,
    /// The text around it, by which it is known again after lines have moved.
    excerpt: String,
    message: String,
}

impl Problem {
    pub fn new(lines: &Lines<'_>, offset: usize, message: &str) -> Self {
        let message = message.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        // An error between `\r` and `\n` belongs to the end of its line.
        let offset = offset.min(lines.around(offset).end);
        Self {
            offset,
            line: lines.number(offset),
            excerpt: lines.excerpt(offset),
            message: bx_plugin_kit::clip(&message, MAX_MESSAGE_BYTES).into_owned(),
        }
    }

    pub fn all(lines: &Lines<'_>, errors: &[SyntaxError]) -> Vec<Self> {
        let convert = |error: &SyntaxError| Self::new(lines, error.offset, &error.message);
        errors.iter().map(convert).collect()
    }

    /// `path:line:column: message`
    pub fn show(&self, path: &Path, lines: &Lines<'_>) -> String {
        let path = crate::lines::one_line(path);
        format!("{path}:{}: {}", lines.position(self.offset), self.message)
    }
}

/// Those of `new` that are not in `old`. A problem is the same if its message is, and either the
/// text or the number of its line.
pub fn added(old: Vec<Problem>, new: Vec<Problem>) -> Vec<Problem> {
    let (old, new) = unmatched(old, new, |problem| problem.excerpt.clone());
    unmatched(old, new, |problem| problem.line.to_string()).1
}

/// Removes the pairs that have the same message and the same `key`.
fn unmatched(
    old: Vec<Problem>,
    mut new: Vec<Problem>,
    key: fn(&Problem) -> String,
) -> (Vec<Problem>, Vec<Problem>) {
    let key = |problem: &Problem| (problem.message.clone(), key(problem));
    let mut waiting: HashMap<_, Vec<Problem>> = HashMap::new();
    for problem in old.into_iter().rev() {
        waiting.entry(key(&problem)).or_default().push(problem);
    }
    new.retain(|problem| waiting.get_mut(&key(problem)).and_then(Vec::pop).is_none());
    (waiting.into_values().flatten().collect(), new)
}
