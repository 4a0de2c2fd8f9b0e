//! Serialises changes across threads and processes with `flock` on folders.
//!
//! A file cannot carry the lock, since each write replaces it, and a lock file would litter the
//! tree. Every change also holds the root, shared, so that a change in more folders than there
//! are descriptors can hold the root alone instead. Locks are taken in path order.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::FlockOperation;

use crate::Root;
use crate::root::or_dot;

const MAX_FOLDER_LOCKS: usize = 64;

/// How often to start again because a folder was moved or removed during the wait for it.
const MAX_ATTEMPTS: usize = 100;

#[derive(Debug)]
pub(crate) struct FolderLocks<'r> {
    pub(crate) root: &'r Root,
    held: Vec<Dir>,
    /// Removed again unless the change is kept.
    created: Vec<PathBuf>,
}

impl<'r> FolderLocks<'r> {
    /// Locks `folders`, creating those that are missing.
    pub(crate) fn acquire(root: &'r Root, folders: &BTreeSet<&Path>) -> io::Result<Self> {
        let mut locks = Self {
            root,
            held: Vec::new(),
            created: Vec::new(),
        };
        for _ in 0..MAX_ATTEMPTS {
            match locks.attempt(folders) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => locks.held.clear(),
                outcome => return outcome.map(|()| locks),
            }
        }
        Err(io::ErrorKind::NotFound.into())
    }

    fn attempt(&mut self, folders: &BTreeSet<&Path>) -> io::Result<()> {
        let top = Path::new("");
        let whole_tree = folders.contains(top) || folders.len() > MAX_FOLDER_LOCKS;
        if whole_tree {
            self.hold(top, FlockOperation::LockExclusive)?;
        } else {
            self.hold(top, FlockOperation::LockShared)?;
        }
        for folder in folders {
            create_folders(self.root, folder, |made| self.created.push(made))?;
            if *folder != top && folders.len() <= MAX_FOLDER_LOCKS {
                self.hold(folder, FlockOperation::LockExclusive)?;
            }
        }
        Ok(())
    }

    fn hold(&mut self, folder: &Path, operation: FlockOperation) -> io::Result<()> {
        let dir = self.root.open_folder(folder)?;
        rustix::io::retry_on_intr(|| rustix::fs::flock(&dir, operation))?;
        let locked = dir.dir_metadata()?;
        let current = self.root.dir().metadata(or_dot(folder))?;
        if (locked.dev(), locked.ino()) != (current.dev(), current.ino()) {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.held.push(dir);
        Ok(())
    }

    pub(crate) fn keep_created(&mut self) {
        self.created.clear();
    }
}

impl Drop for FolderLocks<'_> {
    fn drop(&mut self) {
        for folder in self.created.iter().rev() {
            // This fails, as it should, where someone else has put a file there since.
            _ = remove_folder(self.root, folder);
        }
    }
}

/// Creates `folder` and its parents where they are missing, and reports each one made.
pub(crate) fn create_folders(
    root: &Root,
    folder: &Path,
    mut made: impl FnMut(PathBuf),
) -> io::Result<()> {
    let is_missing = |folder: &&Path| !root.dir().is_dir(or_dot(folder));
    let missing: Vec<&Path> = folder.ancestors().take_while(is_missing).collect();
    // Each parent is opened from the one before, not from the root again.
    let mut previous: Option<(Dir, &OsStr)> = None;
    for folder in missing.into_iter().rev() {
        let (parent, name) = match previous.zip(folder.file_name()) {
            Some(((above, parent), name)) => (above.open_dir_nofollow(parent)?, name),
            None => parent_and_name(root, folder)?,
        };
        match parent.create_dir(name) {
            Ok(()) => made(folder.to_owned()),
            // Someone else was quicker, or a file is in the way, which opening it will report.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        previous = Some((parent, name));
    }
    Ok(())
}

pub(crate) fn remove_folder(root: &Root, folder: &Path) -> io::Result<()> {
    let (parent, name) = parent_and_name(root, folder)?;
    parent.remove_dir(name)
}

fn parent_and_name<'p>(root: &Root, path: &'p Path) -> io::Result<(Dir, &'p OsStr)> {
    let (parent, name) = path
        .parent()
        .zip(path.file_name())
        .ok_or(io::ErrorKind::NotFound)?;
    Ok((root.open_folder(parent)?, name))
}
