//! The steps of a transaction, and their form in a journal.
//!
//! A record is four fields, each ended by a NUL: a kind, two paths, and numbers in decimal with
//! spaces between them. A record that a kill cut short lacks a NUL, and is not read.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};

/// One reversible step. Paths are relative to the root. A step may own a scratch file, which is
/// named after the step's index.
#[derive(Clone, Debug)]
pub(super) enum Step {
    MadeFolder(PathBuf),
    /// Its scratch file holds the old or the new content of this path.
    Staged(PathBuf),
    Created(PathBuf, FileFingerprint),
    /// A symbolic link, with its target.
    Linked(PathBuf, PathBuf),
    /// The two steps before this one staged the new file and the old one.
    Replaced(PathBuf, FileFingerprint),
    /// Written in place. The two steps before this one staged copies of the new and old content.
    Overwritten(PathBuf),
    /// Its scratch file is what was at this path.
    Removed(PathBuf),
    Moved {
        from: PathBuf,
        to: PathBuf,
        inode: u64,
    },
    ModeSet {
        path: PathBuf,
        old: u32,
        new: u32,
    },
    /// The steps before this one are final. Only their scratch files remain to be deleted.
    Committed,
}

/// A file's inode, size, mode and modification time. They show whether a file that a transaction
/// wrote has been changed or replaced since.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FileFingerprint([u64; 5]);

impl FileFingerprint {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self([
            metadata.ino(),
            metadata.size(),
            metadata.mode().into(),
            metadata.mtime().cast_unsigned(),
            metadata.mtime_nsec().cast_unsigned(),
        ])
    }

    pub(super) fn of_open(file: &std::fs::File) -> io::Result<Self> {
        Ok(Self::of(&Metadata::from_file(file)?))
    }
}

impl Step {
    /// The path that an error about this step names.
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::MadeFolder(path)
            | Self::Staged(path)
            | Self::Created(path, _)
            | Self::Linked(path, _)
            | Self::Replaced(path, _)
            | Self::Overwritten(path)
            | Self::Removed(path)
            | Self::Moved { from: path, .. }
            | Self::ModeSet { path, .. } => path,
            Self::Committed => Path::new(""),
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let none = Path::new("");
        let (kind, other, numbers): (_, &Path, &[u64]) = match self {
            Self::MadeFolder(_) => ("folder", none, &[]),
            Self::Staged(_) => ("staged", none, &[]),
            Self::Created(_, fingerprint) => ("created", none, &fingerprint.0),
            Self::Linked(_, target) => ("linked", target, &[]),
            Self::Replaced(_, fingerprint) => ("replaced", none, &fingerprint.0),
            Self::Overwritten(_) => ("overwritten", none, &[]),
            Self::Removed(_) => ("removed", none, &[]),
            Self::Moved { to, inode, .. } => ("moved", to, &[*inode]),
            Self::ModeSet { old, new, .. } => ("mode", none, &[(*old).into(), (*new).into()]),
            Self::Committed => ("committed", none, &[]),
        };
        encode(kind, self.path(), other, numbers)
    }

    pub(super) fn decode(record: &Record) -> Option<Self> {
        let (path, other) = (record.path.to_owned(), record.other.to_owned());
        let fingerprint = || record.numbers[..].try_into().ok().map(FileFingerprint);
        let step = match (record.kind, &record.numbers[..]) {
            ("committed", []) => return Some(Self::Committed),
            ("folder", []) => Self::MadeFolder(path),
            ("staged", []) => Self::Staged(path),
            ("created", _) => Self::Created(path, fingerprint()?),
            ("linked", []) => Self::Linked(path, other),
            ("replaced", _) => Self::Replaced(path, fingerprint()?),
            ("overwritten", []) => Self::Overwritten(path),
            ("removed", []) => Self::Removed(path),
            ("moved", &[inode]) if only_descends(&other) => Self::Moved {
                from: path,
                to: other,
                inode,
            },
            ("mode", &[old, new]) => Self::ModeSet {
                path,
                old: old.try_into().ok()?,
                new: new.try_into().ok()?,
            },
            _ => return None,
        };
        only_descends(record.path).then_some(step)
    }
}

fn only_descends(path: &Path) -> bool {
    path.file_name().is_some() && (path.components()).all(|it| matches!(it, Component::Normal(_)))
}

pub(super) struct Record<'b> {
    pub(super) kind: &'b str,
    pub(super) path: &'b Path,
    pub(super) other: &'b Path,
    pub(super) numbers: Vec<u64>,
    /// How many bytes it takes up.
    pub(super) length: usize,
}

pub(super) fn encode(kind: &str, path: &Path, other: &Path, numbers: &[u64]) -> Vec<u8> {
    let numbers: Vec<_> = numbers.iter().map(u64::to_string).collect();
    let numbers = numbers.join(" ");
    let [path, other] = [path, other].map(|path| path.as_os_str().as_bytes());
    [kind.as_bytes(), path, other, numbers.as_bytes(), b""].join(&0)
}

/// The whole records at the start of `bytes`.
pub(super) fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let fields: Vec<_> = bytes.splitn(5, |&byte| byte == 0).collect();
        let [kind, path, other, numbers, rest] = fields[..] else {
            return None;
        };
        let numbers = str::from_utf8(numbers).ok()?.split_whitespace();
        let record = Record {
            kind: str::from_utf8(kind).ok()?,
            path: OsStr::from_bytes(path).as_ref(),
            other: OsStr::from_bytes(other).as_ref(),
            numbers: numbers.map(|it| it.parse().ok()).collect::<Option<_>>()?,
            length: bytes.len() - rest.len(),
        };
        bytes = rest;
        Some(record)
    })
}
