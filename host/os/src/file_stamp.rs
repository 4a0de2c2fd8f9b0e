//! Tells whether a file has changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The part of a file's metadata that changes whenever the file is replaced or written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileStamp {
    identity: (u64, u64),
    pub size: u64,
    /// The time of the last change, which unlike the modification time cannot be set back.
    changed: (i64, i64),
}

impl FileStamp {
    pub fn of_path(path: &Path) -> Option<Self> {
        Some(Self::of(&path.metadata().ok()?))
    }

    pub fn of(metadata: &Metadata) -> Self {
        Self {
            identity: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}
