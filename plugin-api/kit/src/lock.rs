//! Serialises changes across threads and processes with `flock` on folders.
//!
//! The lock cannot be on the file, because each write replaces the file, and lock files would
//! litter the tree. Every change also takes a shared lock on the root. A change that touches too
//! many folders to keep them all open takes an exclusive lock on the root instead. Locks are taken
//! in path order, which prevents deadlock. That order ignores letter case, as a file system may.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::FlockOperation;

use crate::spelling::folded;
use crate::{Root, os};

const MAX_FOLDER_LOCKS: usize = 64;

/// How many times to retry if a folder is moved or removed while we wait for its lock.
const MAX_ATTEMPTS: usize = 100;

#[derive(Debug)]
pub(crate) struct FolderLocks {
    /// Each folder, with its device and inode.
    held: Vec<(Dir, (u64, u64))>,
}

impl FolderLocks {
    /// Locks `folders`. Each is first passed to `create`, which makes it if it is missing.
    pub(crate) fn acquire(
        root: &Root,
        folders: &BTreeSet<&Path>,
        mut create: impl FnMut(&Path) -> io::Result<()>,
    ) -> io::Result<Self> {
        for _ in 0..MAX_ATTEMPTS {
            match Self::attempt(root, folders, &mut create) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                outcome => return outcome,
            }
        }
        Err(io::ErrorKind::NotFound.into())
    }

    fn attempt(
        root: &Root,
        folders: &BTreeSet<&Path>,
        mut create: impl FnMut(&Path) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut locks = Self { held: Vec::new() };
        let top = Path::new("");
        if folders.contains(top) || folders.len() > MAX_FOLDER_LOCKS {
            locks.hold(root, top, FlockOperation::LockExclusive)?;
        } else {
            locks.hold(root, top, FlockOperation::LockShared)?;
        }
        let mut ordered = Vec::from_iter(folders.iter().filter(|folder| **folder != top));
        ordered.sort_by_cached_key(|folder| Vec::from_iter(folder.iter().map(folded)));
        for folder in ordered {
            create(folder)?;
            if folders.len() <= MAX_FOLDER_LOCKS {
                locks.hold(root, folder, FlockOperation::LockExclusive)?;
            }
        }
        Ok(locks)
    }

    fn hold(&mut self, root: &Root, folder: &Path, operation: FlockOperation) -> io::Result<()> {
        let dir = root.open_folder(folder)?;
        let identity = dir.dir_metadata().map(|it| (it.dev(), it.ino()))?;
        // Two spellings may name one folder, and a second lock on it would wait for the first.
        if self.held.iter().any(|(_, held)| *held == identity) {
            return Ok(());
        }
        rustix::io::retry_on_intr(|| rustix::fs::flock(&dir, operation))?;
        let current = os::look_up(root.dir(), folder)?;
        if identity != (current.dev(), current.ino()) {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.held.push((dir, identity));
        Ok(())
    }
}
