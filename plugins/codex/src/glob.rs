//! Globs as people type them.

use std::path::{Path, PathBuf};

use bx_plugin::{Result, bail};
use bx_plugin_kit::{Entry, EntryKind, Root, RootPath, Walk, clip, given};
use globset::{GlobBuilder, GlobSet};

const MAX_PATTERN_BYTES: usize = 4096;

/// How many of a pattern's first parts can name a folder or a link.
const MAX_NAMED_PARTS: usize = 32;

/// How many globs one argument can hold.
const MAX_GLOBS: usize = 100;

/// The globs in one argument. A file is chosen if any of them matches it, and none that begins
/// with `!` does.
pub struct Globs {
    wanted: Vec<Glob>,
    excluded: Vec<Glob>,
}

impl Globs {
    pub fn new(argument: &str, root: &Root, start: &RootPath) -> Result<Self> {
        let (mut wanted, mut excluded) = (Vec::new(), Vec::new());
        for (count, typed) in (1..).zip(split(argument)) {
            if count > MAX_GLOBS {
                bail!("one argument may hold at most {MAX_GLOBS} globs");
            }
            match typed.strip_prefix('!') {
                Some(typed) => excluded.push(Glob::new(typed, root, start)?),
                None => wanted.push(Glob::new(typed, root, start)?),
            }
        }
        Ok(Self { wanted, excluded })
    }

    /// Narrows a walk to the files that are chosen.
    pub fn narrow<'a>(&self, walk: Walk<'a>) -> Walk<'a> {
        let walk = (self.excluded.iter().cloned()).fold(walk, |walk, glob| glob.exclude(walk));
        if self.wanted.is_empty() {
            return walk;
        }
        let wanted = self.wanted.clone();
        let named: Vec<_> = wanted.iter().map(Glob::names).collect();
        walk.named(move |entry| named.iter().any(|names| names(entry)))
            .skip(move |entry| {
                entry.kind() != EntryKind::Folder && !wanted.iter().any(|glob| glob.matches(entry))
            })
    }

    pub fn choose(&self, entry: &Entry) -> bool {
        let any_matches = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(entry));
        (self.wanted.is_empty() || any_matches(&self.wanted)) && !any_matches(&self.excluded)
    }
}

/// Narrows a walk by a tool's `glob` argument.
pub fn narrow<'a>(
    walk: Walk<'a>,
    argument: Option<&str>,
    root: &Root,
    start: &RootPath,
) -> Result<Walk<'a>> {
    Ok(match given(argument) {
        Some(argument) => Globs::new(argument, root, start)?.narrow(walk),
        None => walk,
    })
}

/// Leaves out of a walk the files and folders that a tool's `exclude` argument matches.
pub fn exclude<'a>(
    mut walk: Walk<'a>,
    argument: Option<&[String]>,
    root: &Root,
    start: &RootPath,
) -> Result<Walk<'a>> {
    let globs = argument.unwrap_or_default().iter().flat_map(|it| split(it));
    for (count, typed) in (1..).zip(globs) {
        if count > MAX_GLOBS {
            bail!("`exclude` may hold at most {MAX_GLOBS} globs");
        }
        walk = Glob::new(typed, root, start)?.exclude(walk);
    }
    Ok(walk)
}

/// Where a search begins. That is at `path`, unless `path` is the work dir and the only glob leads
/// into a read-only folder.
pub fn start<'r>(path: Option<&str>, globs: Option<&str>, root: &'r Root) -> Result<RootPath<'r>> {
    let start = crate::start(path, root)?;
    let mut wanted = split(globs.unwrap_or_default()).filter(|it| !it.starts_with('!'));
    if let (Some(only), None) = (wanted.next(), wanted.next())
        && start.absolute() == root.path()
        && let Some((folder, _)) = leading_folder(only, root)
        && folder.shown().is_absolute()
    {
        return Ok(folder);
    }
    Ok(start)
}

/// The globs in an argument, which line breaks or commas separate. A comma can also be part of a
/// name, as in `*,v`, so it separates only if each part has a `.`, a `/` or a `*`.
fn split(argument: &str) -> impl Iterator<Item = &str> {
    let lines = argument.lines().filter(|line| !line.is_empty());
    lines.flat_map(|line| {
        let (mut depth, mut is_escaped) = (0_usize, false);
        let is_separator = |character| {
            match character {
                _ if std::mem::take(&mut is_escaped) => {}
                '\\' => is_escaped = true,
                '{' | '[' => depth += 1,
                '}' | ']' => depth = depth.saturating_sub(1),
                _ => return character == ',' && depth == 0,
            }
            false
        };
        let parts: Vec<_> = line
            .split(is_separator)
            .map(str::trim)
            .take(MAX_GLOBS + 1)
            .collect();
        if parts.len() > 1 && parts.iter().all(|part| part.contains(['.', '/', '*'])) {
            parts
        } else {
            vec![line]
        }
    })
}

/// For a glob that begins with `/`, `../` or `~/`, the folder that it names before its first
/// wildcard, and the rest of it.
fn leading_folder<'r, 't>(typed: &'t str, root: &'r Root) -> Option<(RootPath<'r>, &'t str)> {
    if !["/", "../", "~/"]
        .iter()
        .any(|start| typed.starts_with(start))
    {
        return None;
    }
    let literal = typed.split(['*', '?', '[', '{']).next()?;
    let (folder, rest) = typed.split_at(literal.rfind('/')? + 1);
    Some((root.resolve(folder).ok()?, rest))
}

#[derive(Clone)]
struct Glob {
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
    fn new(typed: &str, root: &Root, start: &RootPath) -> Result<Self> {
        if typed.len() > MAX_PATTERN_BYTES {
            bail!("a glob may have at most {MAX_PATTERN_BYTES} bytes");
        }
        let resolved =
            leading_folder(typed, root).map(|(folder, rest)| folder.absolute().join(rest));
        // A glob in the work dir keeps its spelling, so that results show the links that it names.
        let path = match &resolved {
            Some(resolved) if !Path::new(typed).starts_with(root.path()) => resolved.as_path(),
            _ => Path::new(typed),
        };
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

    /// Returns a test for what the pattern spells out, and a walk must therefore enter: the ignored
    /// folder in `dist/*.js`, and the link in `link/*.txt` or `**/link/*.txt`.
    fn names(&self) -> impl Fn(&Entry) -> bool + use<> {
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
        move |entry: &Entry| match entry.kind() {
            EntryKind::Link => path_matches(&links, entry, &start),
            _ => path_matches(&folders, entry, &start),
        }
    }

    /// Leaves the files and folders that match out of a walk.
    fn exclude(self, walk: Walk<'_>) -> Walk<'_> {
        walk.skip(move |entry| self.matches(entry))
    }

    fn matches(&self, entry: &Entry) -> bool {
        if self.is_for_names {
            self.matcher.is_match(entry.name())
        } else {
            path_matches(&self.matcher, entry, &self.start)
        }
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
