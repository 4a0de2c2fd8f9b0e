//! The ignore rules in force in one folder.

use std::path::Path;
use std::sync::Arc;

use cap_std::fs::Dir;
use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::{Case, Mode};

use super::git::Repository;
use super::patterns::PatternStack;
use crate::open::{open_in, read_whole};
use crate::{Error, RootPath};

/// The names whose presence changes the rules in a folder.
pub(super) const SOURCES: [&str; 3] = [".git", ".gitignore", ".ignore"];

#[derive(Clone, Default)]
pub(super) struct IgnoreRules {
    repository: Option<Arc<Repository>>,
    gitignore: PatternStack,
    /// `.ignore` files, as ripgrep reads them. They override git's rules, and hide tracked files too.
    dot_ignore: PatternStack,
    /// In an ignored folder git lists only what it tracks, whatever a `!` pattern says.
    in_ignored_folder: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum IgnoreStatus {
    Listed,
    /// A pattern ignores it, but git tracks it, or something in it.
    Tracked,
    Ignored,
    /// Git lists it, but a `.ignore` file hides it.
    Hidden,
}

impl IgnoreRules {
    /// Computes the rules for a folder that the user named, starting at the top of its repository,
    /// or at the root if there is none. The user wants to see this folder's contents, so rules that
    /// would hide it are dropped.
    pub(super) fn in_named(named: &RootPath) -> Self {
        let (path, root) = (named.absolute(), named.root().path());
        let repository = Repository::discover(&path);
        let top = repository.as_ref().map_or(root, |it| &it.top).to_owned();
        let mut rules = repository.map(Self::of_repository).unwrap_or_default();
        let below_top = path
            .ancestors()
            .take_while(|folder| folder.starts_with(&top));
        for folder in below_top.collect::<Vec<_>>().into_iter().rev() {
            if folder != top && rules.has_pattern_against(folder) {
                rules.drop_patterns();
            }
            if let Ok(dir) = Dir::open_ambient_dir(folder, cap_std::ambient_authority()) {
                rules.add_files(&dir, folder, folder == root);
            }
        }
        if path != top && path != root && rules.hide_everything_in(&path, &top) {
            rules.drop_patterns();
        }
        rules
    }

    /// Returns the rules for a subfolder with this status, before its own ignore files are read.
    pub(super) fn below(&self, status: IgnoreStatus) -> Self {
        Self {
            in_ignored_folder: status == IgnoreStatus::Tracked,
            ..self.clone()
        }
    }

    /// Adds the rules of the folder `dir`, whose absolute path is `path`. A submodule or any other
    /// repository within a repository has only its own.
    pub(super) fn enter(&mut self, dir: &Dir, path: &Path) {
        if let Some(repository) = Repository::open(path) {
            *self = Self::of_repository(repository);
        }
        self.add_files(dir, path, false);
    }

    pub(super) fn status(&self, absolute: &Path, is_folder: bool) -> IgnoreStatus {
        let of_git = || {
            if !self.in_ignored_folder && self.gitignore.ignores(absolute, is_folder) != Some(true)
            {
                IgnoreStatus::Listed
            } else if self
                .repository
                .as_ref()
                .is_some_and(|it| it.tracks(absolute, is_folder))
            {
                IgnoreStatus::Tracked
            } else {
                IgnoreStatus::Ignored
            }
        };
        match self.dot_ignore.ignores(absolute, is_folder) {
            None => of_git(),
            Some(false) => IgnoreStatus::Listed,
            Some(true) if of_git() == IgnoreStatus::Ignored => IgnoreStatus::Ignored,
            Some(true) => IgnoreStatus::Hidden,
        }
    }

    /// Returns the error from reading git's index, if there was one. Tracked files may then have
    /// been ignored.
    pub(super) fn take_error(&self) -> Option<Error> {
        self.repository.as_ref()?.take_error()
    }

    fn of_repository(repository: Repository) -> Self {
        let repository = Arc::new(repository);
        let mut rules = Self {
            repository: Some(Arc::clone(&repository)),
            ..Self::default()
        };
        let case = rules.case();
        for content in repository.excludes() {
            rules.gitignore.push(parse(&content), &repository.top, case);
        }
        rules
    }

    fn add_files(&mut self, dir: &Dir, path: &Path, is_root: bool) {
        // Source archives, such as Debian's Linux, ship a file that ignores the whole tree.
        let drops_catch_all = is_root && self.repository.is_none();
        let is_catch_all = |it: &Pattern| {
            it.text == "*" && !it.mode.intersects(Mode::NEGATIVE | Mode::MUST_BE_DIR)
        };
        let case = self.case();
        for (name, stack) in [
            (".gitignore", &mut self.gitignore),
            (".ignore", &mut self.dot_ignore),
        ] {
            if let Ok(content) = open_in(dir, name.as_ref()).and_then(read_whole) {
                let patterns = parse(&content).filter(|it| !(drops_catch_all && is_catch_all(it)));
                stack.push(patterns, path, case);
            }
        }
    }

    fn case(&self) -> Case {
        match &self.repository {
            Some(repository) if repository.ignores_case() => Case::Fold,
            _ => Case::Sensitive,
        }
    }

    fn has_pattern_against(&self, folder: &Path) -> bool {
        let said = |stack: &PatternStack| stack.ignores(folder, true);
        said(&self.dot_ignore).or_else(|| said(&self.gitignore)) == Some(true)
    }

    /// Whether a pattern such as `folder/*`, or a `*` in the folder's own ignore file, hides
    /// everything in the folder. A bare `*` in the `top` folder does not count, because it begins
    /// an allow list.
    fn hide_everything_in(&self, folder: &Path, top: &Path) -> bool {
        let any_name = folder.join("\u{1}".repeat(16));
        let mut matches = [&self.dot_ignore, &self.gitignore]
            .into_iter()
            .filter_map(|it| it.find(&any_name, false));
        matches.next().is_some_and(|found| {
            let is_at_top = found.prefix_length == top.join("").as_os_str().len();
            !(found.pattern.is_negative()
                || is_at_top && found.pattern.mode.contains(Mode::NO_SUB_DIR))
        })
    }

    fn drop_patterns(&mut self) {
        self.gitignore = PatternStack::default();
        self.dot_ignore = PatternStack::default();
    }
}

fn parse(content: &[u8]) -> impl Iterator<Item = Pattern> {
    // Git appends a newline to the last line, so a CR at the very end is part of a CRLF too.
    let content = content.strip_suffix(b"\r").unwrap_or(content);
    gix_ignore::parse(content, false).map(|(pattern, ..)| pattern)
}
