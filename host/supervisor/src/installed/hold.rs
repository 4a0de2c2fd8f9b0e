//! Keeps a folder's files for as long as any process uses them.
//!
//! Each user has a shared lock on the folder, and only the holder of an exclusive one deletes it.
//! The kernel drops a lock with its process, so a crash leaves nothing locked.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;

use super::{Location, Record, VERSIONS_FOLDER};

/// While it lives, the files of one version stay, whatever is installed or removed.
pub struct VersionHold {
    pub folder: PathBuf,
    location: Location,
    lock: File,
}

impl VersionHold {
    /// Holds the version that `path` lies in, if there is one.
    pub fn of(path: &Path) -> Option<Self> {
        let mut ancestors = path.ancestors();
        let (folder, location) = ancestors.find_map(|it| Some((it, Location::of_version(it)?)))?;
        Some(Self {
            lock: lock_shared(folder)?,
            folder: folder.to_owned(),
            location,
        })
    }
}

impl Drop for VersionHold {
    fn drop(&mut self) {
        // A child that is being started has a copy of the descriptor, so closing it is not enough.
        let _ = self.lock.unlock();
        if is_unlisted(&self.location, &self.folder) {
            let (location, folder) = (self.location.clone(), self.folder.clone());
            // A folder may have thousands of files, and the caller may be serving calls.
            let _ = thread::Builder::new().spawn(move || remove_if_unused(&location, &folder));
        }
    }
}

/// Deletes the versions in a plugin folder that no record lists and no process holds.
pub fn remove_unused_versions(plugin_folder: &Path) {
    let entries = |folder: PathBuf| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
        folders.map(|it| it.path())
    };
    let all = plugin_folder.join(VERSIONS_FOLDER);
    for own in entries(all.clone()) {
        for folder in entries(own.clone()) {
            if let Some(location) = Location::of_version(&folder) {
                remove_if_unused(&location, &folder);
            }
        }
        let _ = fs::remove_dir(own);
    }
    let _ = fs::remove_dir(all);
}

/// A record that cannot be read may list anything.
fn is_unlisted(location: &Location, folder: &Path) -> bool {
    Record::read(location)
        .is_ok_and(|it| it.versions.iter().all(|it| !folder.ends_with(&it.folder)))
}

fn remove_if_unused(location: &Location, folder: &Path) {
    // An install may list the version and let go of it at any time, so this asks under the lock.
    if remove_unless_locked(folder, || is_unlisted(location, folder)) {
        let _ = fs::remove_dir(location.versions());
        let _ = fs::remove_dir(location.folder.join(VERSIONS_FOLDER));
    }
}

/// `None` if the folder is gone. On a file system without locks, the file holds none.
pub fn lock_shared(folder: &Path) -> Option<File> {
    let file = File::open(folder).ok()?;
    let _ = file.lock_shared();
    folder.exists().then_some(file)
}

/// Returns whether it deleted the folder.
pub fn remove_unless_locked(folder: &Path, is_unused: impl FnOnce() -> bool) -> bool {
    File::open(folder).is_ok_and(|file| {
        !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
            && is_unused()
            && fs::remove_dir_all(folder).is_ok()
    })
}
