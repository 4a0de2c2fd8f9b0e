//! Globs as people type them.

use std::path::{Path, PathBuf};

use bx_plugin::{Result, bail};
use bx_plugin_kit::{Entry, EntryKind, Root, RootPath, clip};
use globset::{GlobBuilder, GlobSet};

const MAX_PATTERN_BYTES: usize = 4096;

pub struct Glob {
    matcher: GlobSet,
    /// A pattern with no slash is matched against names, and so at any depth.
    is_for_names: bool,
    /// Any other is matched from here, and from the work dir.
    start: PathBuf,
}

impl Glob {
    pub fn new(typed: &str, root: &Root, start: &RootPath) -> Result<Self> {
        if typed.len() > MAX_PATTERN_BYTES {
            bail!("a glob may have at most {MAX_PATTERN_BYTES} bytes");
        }
        let path = Path::new(typed);
        let relative = path
            .strip_prefix(root.path())
            .or(path.strip_prefix("."))
            .unwrap_or(path);
        if relative.is_absolute() || relative.starts_with("..") {
            bail!(
                "the glob {typed} must be relative to `path` or the work dir, such as src/**/*.rs"
            );
        }
        let mut pattern = relative.to_string_lossy().trim_end_matches('/').to_owned();
        let is_for_names = !typed.contains('/');
        if typed.ends_with('/') {
            pattern = Path::new("**")
                .join(pattern)
                .join("**")
                .to_string_lossy()
                .into();
        }
        let build = |pattern: &str| {
            GlobBuilder::new(pattern)
                .literal_separator(true)
                .empty_alternates(true)
                .case_insensitive(!pattern.contains(char::is_uppercase))
                .build()
        };
        // Web frameworks have folders called `[id]`.
        let verbatim = pattern
            .contains('[')
            .then(|| build(&pattern.replace('[', "\\[")).ok())
            .flatten();
        // Unlike a lone matcher, a set reports a pattern that is too complex, and does not panic.
        let matcher = build(&pattern)
            .and_then(|glob| GlobSet::new([glob].into_iter().chain(verbatim)))
            .map_err(|error| {
                format!(
                    "the glob {} is not valid: {}",
                    clip(typed, 200),
                    clip(&error.kind().to_string(), 200)
                )
            })?;
        Ok(Self {
            matcher,
            is_for_names,
            start: start.relative().to_owned(),
        })
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        if self.is_for_names {
            return self.matcher.is_match(entry.name());
        }
        let from_start = entry.path().strip_prefix(&self.start).ok();
        self.matcher.is_match(entry.path())
            || from_start.is_some_and(|path| {
                !self.start.as_os_str().is_empty() && self.matcher.is_match(path)
            })
    }

    /// Whether a walk for the files that match can pass over `entry`.
    pub fn rules_out(&self, entry: &Entry) -> bool {
        entry.kind() != EntryKind::Folder && !self.matches(entry)
    }
}
