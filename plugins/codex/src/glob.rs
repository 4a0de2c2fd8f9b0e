//! Globs as people type them.

use std::path::{Path, PathBuf};

use bx_plugin::{Result, bail};
use bx_plugin_kit::{Entry, EntryKind, Root, RootPath, Walk, clip, given};
use globset::{GlobBuilder, GlobSet};

const MAX_PATTERN_BYTES: usize = 4096;

/// How many of a pattern's first parts can name a folder or a link.
const MAX_NAMED_PARTS: usize = 32;

/// Narrows a walk by a tool's `glob` argument, in which a leading `!` excludes.
pub fn narrow<'a>(
    walk: Walk<'a>,
    argument: Option<&str>,
    root: &Root,
    start: &RootPath,
) -> Result<Walk<'a>> {
    let Some(typed) = given(argument) else {
        return Ok(walk);
    };
    Ok(match typed.strip_prefix('!') {
        Some(excluded) => Glob::new(excluded, root, start)?.exclude(walk),
        None => Glob::new(typed, root, start)?.select(walk),
    })
}

#[derive(Clone)]
pub struct Glob {
    matcher: GlobSet,
    pattern: String,
    /// A pattern with no slash is matched against names, and so at any depth.
    is_for_names: bool,
    /// The pattern was typed with a closing slash, and stands for all in any folder of that name.
    is_for_folders: bool,
    /// Any other is matched from here, and from the work dir.
    start: PathBuf,
}

impl Glob {
    pub fn new(typed: &str, root: &Root, start: &RootPath) -> Result<Self> {
        if typed.len() > MAX_PATTERN_BYTES {
            bail!("a glob may have at most {MAX_PATTERN_BYTES} bytes");
        }
        let path = Path::new(typed);
        let relative = (path.strip_prefix(root.path()))
            .or_else(|_| path.strip_prefix(start.absolute()))
            .or_else(|_| path.strip_prefix("."))
            .unwrap_or(path);
        if relative.is_absolute() || relative.starts_with("..") {
            bail!(
                "the glob {typed} must be relative to `path` or the work dir, such as src/**/*.rs"
            );
        }
        let mut pattern = relative.to_string_lossy().trim_end_matches('/').to_owned();
        let is_for_folders = typed.ends_with('/');
        if is_for_folders {
            pattern = Path::new("**")
                .join(pattern)
                .join("**")
                .to_string_lossy()
                .into();
        }
        // Unlike a lone matcher, a set reports a pattern that is too complex, and does not panic.
        let matcher = build(&pattern)
            .and_then(|glob| GlobSet::new([glob].into_iter().chain(verbatim(&pattern))))
            .map_err(|error| {
                format!(
                    "the glob {} is not valid: {}",
                    clip(typed, 200),
                    clip(&error.kind().to_string(), 200)
                )
            })?;
        Ok(Self {
            matcher,
            pattern,
            is_for_names: !typed.contains('/'),
            is_for_folders,
            start: start.shown().into_owned(),
        })
    }

    /// Narrows a walk to the files that match. It also enters what the pattern spells out: the
    /// ignored folder in `dist/*.js`, and the link in `link/*.txt` or `**/link/*.txt`.
    pub fn select(self, walk: Walk<'_>) -> Walk<'_> {
        let is_literal = |text: &str| !text.contains(['*', '?']);
        let from_start = self
            .pattern
            .strip_prefix("**/")
            .filter(|_| self.is_for_folders);
        let folders = set_of(from_start.unwrap_or(&self.pattern), is_literal);
        let links = set_of(&self.pattern, |prefix| {
            prefix.rsplit('/').next().is_some_and(is_literal)
        });
        let start = self.start.clone();
        let is_named = move |entry: &Entry| match entry.kind() {
            EntryKind::Link => path_matches(&links, entry, &start),
            _ => path_matches(&folders, entry, &start),
        };
        walk.named(is_named)
            .skip(move |entry| self.rules_out(entry))
    }

    /// Leaves the files and folders that match out of a walk.
    pub fn exclude(self, walk: Walk<'_>) -> Walk<'_> {
        walk.skip(move |entry| self.matches(entry))
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        if self.is_for_names {
            self.matcher.is_match(entry.name())
        } else {
            path_matches(&self.matcher, entry, &self.start)
        }
    }

    /// Whether a walk for the files that match can pass over `entry`.
    pub fn rules_out(&self, entry: &Entry) -> bool {
        entry.kind() != EntryKind::Folder && !self.matches(entry)
    }
}

/// In a read-only folder paths are absolute, and the part above `start` must not count.
fn path_matches(globs: &GlobSet, entry: &Entry, start: &Path) -> bool {
    let path = entry.path();
    !globs.is_empty()
        && (path.is_relative() && globs.is_match(path)
            || !start.as_os_str().is_empty()
                && path
                    .strip_prefix(start)
                    .is_ok_and(|path| globs.is_match(path)))
}

/// The `wanted` ones of the starts of `pattern` that end before a slash.
fn set_of(pattern: &str, wanted: impl Fn(&str) -> bool) -> GlobSet {
    let prefixes = pattern.match_indices('/').map(|(at, _)| &pattern[..at]);
    let prefixes = prefixes
        .take(MAX_NAMED_PARTS)
        .filter(|prefix| wanted(prefix));
    // One that ends inside braces is not valid, and names nothing.
    let globs = prefixes.flat_map(|prefix| build(prefix).into_iter().chain(verbatim(prefix)));
    GlobSet::new(globs).unwrap_or_default()
}

fn build(pattern: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(pattern)
        .literal_separator(true)
        .empty_alternates(true)
        .case_insensitive(!pattern.contains(char::is_uppercase))
        .build()
}

/// The pattern with its brackets as plain text, since web frameworks have folders called `[id]`.
fn verbatim(pattern: &str) -> Option<globset::Glob> {
    let escaped = pattern.contains('[').then(|| pattern.replace('[', "\\["))?;
    build(&escaped).ok()
}
