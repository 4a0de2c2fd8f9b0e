//! Notices a save by polling. A project is small, and file events are missing on network and
//! container mounts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use bx_os::{FileStamp, LIBRARY_EXTENSION};
use ignore::{DirEntry, WalkBuilder};
use tokio::time::sleep;

use crate::contents::has_extension;

const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// A save, or a checkout, takes several steps. The build waits this long for the rest.
const DEBOUNCE: Duration = Duration::from_millis(30);
const MAX_FILES: usize = 10_000;

#[derive(PartialEq)]
pub struct SourceFiles(BTreeMap<PathBuf, FileStamp>);

impl SourceFiles {
    /// Leaves out hidden files, what the project's own `.gitignore` names, and what builds write.
    pub fn read(folder: &Path) -> Result<Self> {
        let walk = WalkBuilder::new(folder)
            .parents(false)
            .git_global(false)
            .require_git(false)
            .filter_entry(|entry| !is_build_output(entry))
            .build();
        let files = walk.flatten().filter_map(|entry| {
            let metadata = entry.path().metadata().ok().filter(|it| it.is_file())?;
            Some((entry.into_path(), FileStamp::of(&metadata)))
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
    pub async fn wait_for_change(&self, folder: &Path) -> Result<Self> {
        loop {
            sleep(POLL_INTERVAL).await;
            let now = Self::read(folder)?;
            if now != *self {
                sleep(DEBOUNCE).await;
                return Self::read(folder);
            }
        }
    }
}

fn is_build_output(entry: &DirEntry) -> bool {
    let path = entry.path();
    if entry.file_type().is_some_and(|it| it.is_dir()) {
        // Cargo puts this file in its target dir, whatever that is called.
        return path.join("CACHEDIR.TAG").exists();
    }
    entry.file_name() == "Cargo.lock"
        || has_extension(
            path,
            &["a", "d", "o", "pyc", "bxpack", "minisig", LIBRARY_EXTENSION],
        )
}
