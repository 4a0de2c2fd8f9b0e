//! The parallel, confined walk.
//!
//! The `ignore` crate supplies the rules but not the traversal: its walker opens folders and
//! ignore files by path, so a swapped link could lead it outside, and a FIFO could stall it.

mod entry;
mod queue;
mod rules;
mod worker;

use std::path::PathBuf;

pub use entry::{Entry, EntryKind};

use crate::{Result, RootPath};

/// A walk of a tree on several threads, made by [`RootPath::walk`].
///
/// It visits regular files, hidden ones included. It follows no link, never enters `.git`, and
/// honours `.gitignore`, `.ignore` and git's exclude files. A start that those rules ignore is
/// walked all the same. Binary files are for the visitor to pass over, as [`Entry::read_text`] does.
#[must_use]
pub struct Walk<'a> {
    start: RootPath<'a>,
    max_depth: usize,
    all_kinds: bool,
    include_ignored: bool,
    skips: Vec<Box<Skip<'a>>>,
    is_cancelled: Box<dyn Fn() -> bool + Sync + 'a>,
}

type Skip<'a> = dyn Fn(&Entry) -> bool + Sync + 'a;

/// What a walk found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Walked<T> {
    /// Each value that the visitor gave, with its path from the root, in the byte order of paths.
    pub found: Vec<(PathBuf, T)>,
    /// How many folders could not be listed, and how many visits failed.
    pub unreadable: usize,
    /// The error of the first of those, in the same order.
    pub first_error: Option<crate::Error>,
}

impl<T> Walked<T> {
    /// A line for the end of a tool's output, if anything could not be read.
    pub fn unreadable_note(&self) -> Option<String> {
        let error = self.first_error.as_ref()?;
        Some(format!(
            "[{} not read; the first is {error}]",
            self.unreadable
        ))
    }
}

impl<'a> Walk<'a> {
    pub(crate) fn new(start: RootPath<'a>) -> Self {
        Self {
            start,
            max_depth: usize::MAX,
            all_kinds: false,
            include_ignored: false,
            skips: Vec::new(),
            is_cancelled: Box::new(|| false),
        }
    }

    /// Goes no deeper than this. The start's own entries are at depth 1.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.max_depth = depth;
        self
    }

    /// Whether to visit folders, links and special files too. A start folder is never visited.
    pub fn all_kinds(mut self, yes: bool) -> Self {
        self.all_kinds = yes;
        self
    }

    /// Whether to pay no heed to ignore files. `.git` is skipped even so.
    pub fn include_ignored(mut self, yes: bool) -> Self {
        self.include_ignored = yes;
        self
    }

    /// Adds a rule that leaves out an entry below the start, with all that is in it.
    pub fn skip(mut self, rule: impl Fn(&Entry) -> bool + Sync + 'a) -> Self {
        self.skips.push(Box::new(rule));
        self
    }

    /// Ends the walk with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled) once this is true.
    pub fn cancel_when(mut self, is_cancelled: impl Fn() -> bool + Sync + 'a) -> Self {
        self.is_cancelled = Box::new(is_cancelled);
        self
    }

    /// Calls `visit` for each entry, in no set order, with a state that `init` makes once per
    /// thread. An error from `visit` is counted and the walk goes on, unless the start is that file.
    pub fn run<S, T: Send>(
        self,
        init: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &Entry) -> Result<Option<T>> + Sync,
    ) -> Result<Walked<T>> {
        worker::run(&self, init, visit)
    }
}
