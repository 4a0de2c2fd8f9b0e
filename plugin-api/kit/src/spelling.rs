//! Tells whether two spellings of a path name one thing.
//!
//! The usual file systems of macOS ignore letter case and Unicode normalisation, as do some that Linux
//! mounts. Whether one does is found out only for names that are alike, so other paths cost no system call.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::RootPath;

/// The form that all spellings of `name` share. Outside ASCII, `ſ` counts as `s`, for example, and
/// HFS+ passes over some invisible characters.
pub(crate) fn folded(name: &OsStr) -> String {
    let is_invisible = |it: &char| matches!(it, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let name = name.to_string_lossy();
    let lower = name
        .nfd()
        .filter(|it| !is_invisible(it))
        .flat_map(char::to_lowercase);
    let upper = lower.flat_map(char::to_uppercase);
    upper.flat_map(char::to_lowercase).nfd().collect()
}

/// Whether some file system takes the two names for one.
pub(crate) fn are_alike(first: &OsStr, second: &OsStr) -> bool {
    match first.is_ascii() && second.is_ascii() {
        true => first.eq_ignore_ascii_case(second),
        false => folded(first) == folded(second),
    }
}

/// Whether two names that are alike lead to one entry of `folder`. It is `None` if neither exists.
fn are_one_entry(folder: &Path, names: [&OsStr; 2]) -> Option<bool> {
    let identity = |name| {
        folder
            .join(name)
            .symlink_metadata()
            .map(|it| (it.dev(), it.ino()))
    };
    match names.map(|name| identity(name).ok()) {
        [None, None] => None,
        [first, second] if first == second => {
            // Two hard links are one file, and yet two entries.
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            Some(
                entries
                    .filter(|it| names.contains(&&*it.file_name()))
                    .count()
                    < 2,
            )
        }
        _ => Some(false),
    }
}

/// Like [`Path::strip_prefix`] for absolute paths, as their file system sees them. Names that are
/// alike and do not exist yet count as `if_missing` says.
pub(crate) fn strip_prefix<'p>(
    path: &'p Path,
    prefix: &Path,
    if_missing: bool,
) -> Option<&'p Path> {
    let mut rest = path.iter();
    for (depth, wanted) in prefix.iter().enumerate() {
        let name = rest.next()?;
        let is_same = || {
            let folder = PathBuf::from_iter(prefix.iter().take(depth));
            are_one_entry(&folder, [name, wanted]).unwrap_or(if_missing)
        };
        if name != wanted && !(are_alike(name, wanted) && is_same()) {
            return None;
        }
    }
    Some(rest.as_path())
}

/// Whether `path` is, or may turn out to be, at or below `folder`.
pub(crate) fn may_be_within(path: &Path, folder: &Path) -> bool {
    strip_prefix(path, folder, true).is_some()
}

impl RootPath<'_> {
    /// Whether `other` is spelled differently and yet names this very file or folder, as `README`
    /// names `readme` where letter case is ignored. To rename one to the other replaces nothing.
    pub fn is_respelled_as(&self, other: &RootPath) -> bool {
        self.relative() != other.relative()
            && strip_prefix(&self.absolute(), &other.absolute(), false) == Some(Path::new(""))
    }
}
