//! The folders that a worker is tied to, by its confinement or as its current folder.
//!
//! The kernel ties it to a folder and not to a path, so a worker is of no use once one of them has
//! been replaced, as by `rm -r` and `git clone`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Anchors(Vec<(PathBuf, Option<(u64, u64)>)>);

impl Anchors {
    pub fn of(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let anchor = |folder: PathBuf| {
            let identity = identity(&folder);
            (folder, identity)
        };
        Self(folders.into_iter().map(anchor).collect())
    }

    pub fn hold(&self) -> bool {
        self.0.iter().all(|(folder, was)| identity(folder) == *was)
    }
}

/// The worker keeps the old folder's inode in use, so a new folder cannot get its number.
fn identity(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|it| (it.dev(), it.ino()))
}
