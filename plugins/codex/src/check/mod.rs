//! The check after every write: which errors it added.

pub mod data;
pub mod problem;
mod syntax;

use std::path::Path;

use bx_plugin::Context;
use bx_plugin_kit::{Encoding, Root};

use self::data::Format;
use crate::report::list;
use crate::semantic::Servers;
use crate::syntax::Language;

const ERRORS_BUDGET: usize = 2 << 10;
const NOTES_BUDGET: usize = 1 << 10;
const MAX_ERRORS_PER_FILE: usize = 10;

/// A file that a call wrote.
pub struct Change<'a> {
    /// Relative to the work dir.
    pub path: &'a Path,
    /// Absent if the file was created.
    pub old: Option<&'a [u8]>,
    pub new: &'a [u8],
}

/// What a check found. Each string is a line of the result.
#[derive(Default)]
pub struct Findings {
    pub errors: Vec<String>,
    /// Why something was not checked.
    pub notes: Vec<String>,
}

impl Findings {
    /// Adds the first few of the errors in one file.
    pub fn add(&mut self, path: &Path, errors: impl ExactSizeIterator<Item = String>) {
        let more = errors.len().saturating_sub(MAX_ERRORS_PER_FILE);
        self.errors.extend(errors.take(MAX_ERRORS_PER_FILE));
        self.errors
            .extend((more > 0).then(|| format!("[and {more} more in {}]", path.display())));
    }

    fn show(self, heading: &str) -> String {
        let heading = if self.errors.is_empty() {
            String::new()
        } else {
            format!("\n{heading}")
        };
        heading
            + &list(self.errors, ERRORS_BUDGET, "errors")
            + &list(self.notes, NOTES_BUDGET, "notes")
    }
}

/// Whether [`added_errors`] may have anything to say about this file. One with no extension can
/// be a script.
pub fn is_checked(path: &Path) -> bool {
    path.extension().is_none() || Language::of(path).is_some() || Format::of(path).is_some()
}

/// The text to append to the result of a call that made `changes`, if they broke something. Call
/// it when they are on disk and no lock is held.
pub fn added_errors(
    context: &Context,
    root: &Root,
    encoding: Encoding,
    changes: &[Change<'_>],
) -> Option<String> {
    let (findings, intact) = syntax::check(context, encoding, changes);
    let mut text = findings.show("New syntax errors:");
    // After a syntax error, a server would report that again, and much that follows from it.
    if let Ok(Some(servers)) = Servers::new(context, root, encoding) {
        text += &servers
            .after_edit()
            .added_errors(&intact)
            .show("New type errors:");
    }
    text.strip_prefix('\n').map(str::to_owned)
}

/// The text to append to the result of a call that deleted `paths` or moved them away.
pub fn after_removal(
    context: &Context,
    root: &Root,
    encoding: Encoding,
    paths: &[&Path],
) -> Option<String> {
    (!paths.is_empty()).then_some(())?;
    Servers::new(context, root, encoding)
        .ok()??
        .removal_note(paths)
}
