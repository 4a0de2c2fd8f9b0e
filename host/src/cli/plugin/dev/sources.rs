//! Notices a save. It polls: a project is small, and file events would need a watch on every
//! folder, and are missing on network and container mounts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use ignore::{DirEntry, WalkBuilder};
use tokio::time::sleep;

use super::project::has_extension;
use crate::supervisor::discover::Stamp;

const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// Bridges the steps of one save, and the files of one checkout.
const QUIET: Duration = Duration::from_millis(30);
const MAX_FILES: usize = 10_000;

#[derive(PartialEq)]
pub struct Sources(BTreeMap<PathBuf, Stamp>);

impl Sources {
    /// Leaves out hidden files, what the project's own `.gitignore` names, and what builds write.
    pub fn read(folder: &Path) -> Result<Self> {
        let walk = WalkBuilder::new(folder)
            .parents(false)
            .git_global(false)
            .require_git(false)
            .filter_entry(|entry| !is_built(entry))
            .build();
        let files = walk.flatten().filter_map(|entry| {
            let metadata = entry.path().metadata().ok().filter(|it| it.is_file())?;
            Some((entry.into_path(), Stamp::of(&metadata)))
        });
        let stamps: BTreeMap<_, _> = files.take(MAX_FILES + 1).collect();
        ensure!(
            stamps.len() <= MAX_FILES,
            "{} has over {MAX_FILES} files to watch; name the plugin's own folder, or add to its .gitignore",
            folder.display()
        );
        Ok(Self(stamps))
    }

    /// Waits until the files differ from these.
    pub async fn changed(&self, folder: &Path) -> Result<Self> {
        loop {
            sleep(POLL_INTERVAL).await;
            let now = Self::read(folder)?;
            if now != *self {
                sleep(QUIET).await;
                return Self::read(folder);
            }
        }
    }
}

fn is_built(entry: &DirEntry) -> bool {
    let path = entry.path();
    if entry.file_type().is_some_and(|it| it.is_dir()) {
        // Cargo marks its target dir so, under any name.
        return path.join("CACHEDIR.TAG").exists();
    }
    entry.file_name() == "Cargo.lock" || has_extension(path, &["a", "d", "o", "pyc", "so"])
}
