//! Walks a directory tree on several threads, without leaving the root.
//!
//! The `ignore` crate's walker would not do: it opens folders and ignore files by path, so a
//! swapped link could lead it outside and a FIFO could stall it, and it leaves out files that git
//! tracks.

mod entry;
mod folder;
mod git;
mod patterns;
mod queue;
mod rules;
mod worker;

use std::path::PathBuf;

pub use entry::{Entry, EntryKind};

use crate::private::HardLinks;
use crate::{Result, RootPath};

/// A walk of a tree on several threads, made by [`RootPath::walk`].
///
/// It visits the regular files that git lists: those that are tracked, and those that no
/// `.gitignore` or exclude file ignores. It honours `.ignore` files too, follows no link, and never
/// enters `.git`. The starting folder is walked even if the rules ignore it or all of its contents.
/// The visitor must skip binary files itself, as [`Entry::read_text`] does.
#[must_use]
pub struct Walk<'a> {
    start: RootPath<'a>,
    max_depth: usize,
    all_kinds: bool,
    include_ignored: bool,
    name_ignored: bool,
    skips: Vec<Box<EntryPredicate<'a>>>,
    is_named: Box<EntryPredicate<'a>>,
    is_cancelled: Box<dyn Fn() -> bool + Sync + 'a>,
    private_links: HardLinks,
}

type EntryPredicate<'a> = dyn Fn(&Entry) -> bool + Sync + 'a;

/// What a walk found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Walked<T> {
    /// Each value that the visitor gave, with its [path](Entry::path), in the byte order of paths.
    pub found: Vec<(PathBuf, T)>,
    /// How many folders could not be listed, and how many visits failed.
    pub unreadable: usize,
    /// The first of those errors, in the order of paths.
    pub first_error: Option<crate::Error>,
    /// How many files git's rules left out, not counting those in the folders that they left out.
    pub ignored_files: usize,
    /// How many folders git's rules left out.
    pub ignored_folders: usize,
    /// The files and folders that git lists but a `.ignore` file left out, in the same order.
    pub hidden: Vec<PathBuf>,
    /// With [`Walk::name_ignored`], the files and folders that git's rules left out, in no set order.
    pub ignored: Vec<PathBuf>,
}

impl<T> Walked<T> {
    /// Lines for the end of a tool's output, if the walk left out anything that git lists.
    pub fn note(&self) -> Option<String> {
        let hidden = self.hidden.first().map(|first| {
            let (count, first) = (self.hidden.len(), first.display());
            format!("[{count} left out by a .ignore file; the first is {first}]")
        });
        let notes = self.unreadable_note().into_iter().chain(hidden);
        notes.reduce(|first, second| format!("{first}\n{second}"))
    }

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
            name_ignored: false,
            skips: Vec::new(),
            is_named: Box::new(|_| false),
            is_cancelled: Box::new(|| false),
            private_links: HardLinks::default(),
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

    /// Whether to visit ignored files too. `.git` is always skipped.
    pub fn include_ignored(mut self, yes: bool) -> Self {
        self.include_ignored = yes;
        self
    }

    /// Whether to fill in [`Walked::ignored`].
    pub fn name_ignored(mut self, yes: bool) -> Self {
        self.name_ignored = yes;
        self
    }

    /// Adds a rule that leaves out an entry below the start, with all that is in it.
    pub fn skip(mut self, rule: impl Fn(&Entry) -> bool + Sync + 'a) -> Self {
        self.skips.push(Box::new(rule));
        self
    }

    /// Sets a test for the folders and links that the user named explicitly, for example in a glob.
    /// A named folder is walked even if it is ignored. A named link is followed if it leads to a
    /// folder in the root, and then counts as that folder.
    pub fn named(mut self, rule: impl Fn(&Entry) -> bool + Sync + 'a) -> Self {
        self.is_named = Box::new(rule);
        self
    }

    /// Ends the walk with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled) once this is true.
    pub fn cancel_when(mut self, is_cancelled: impl Fn() -> bool + Sync + 'a) -> Self {
        self.is_cancelled = Box::new(is_cancelled);
        self
    }

    /// Calls `visit` for each entry, in no fixed order, with a state that `init` makes once per
    /// thread. An error from `visit` is counted and the walk goes on. If the walk is of a single
    /// file, the error is returned.
    pub fn run<S, T: Send>(
        self,
        init: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &Entry) -> Result<Option<T>> + Sync,
    ) -> Result<Walked<T>> {
        worker::run(&self, init, visit)
    }
}
