//! The folders that a worker depends on, which can be removed or replaced while it runs.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, io};

#[derive(Default)]
pub struct WorkerFolders {
    /// The kernel ties a confinement rule or a current folder to an inode and not to a path. The
    /// worker is of no use once one of these has been replaced, as by `rm -r` and `git clone`.
    inodes: Vec<(PathBuf, Option<(u64, u64)>)>,
    /// The temp folder of a worker that may write anywhere. It can simply be made again.
    renewable_temp_dir: Option<PathBuf>,
    was_renewed: AtomicBool,
}

impl WorkerFolders {
    pub fn new(pinned: Vec<PathBuf>, renewable_temp_dir: Option<PathBuf>) -> Self {
        let inodes = pinned.into_iter().map(|path| (path.clone(), inode(&path)));
        Self {
            inodes: inodes.collect(),
            renewable_temp_dir: renewable_temp_dir.filter(|path| path.is_dir()),
            was_renewed: AtomicBool::new(false),
        }
    }

    pub fn are_usable(&self) -> bool {
        let renew = |path: &PathBuf| match path.symlink_metadata() {
            // In a shared folder, another user may have taken the name since it was removed.
            Ok(found) => found.is_dir() && found.uid() == rustix::process::geteuid().as_raw(),
            Err(_) => {
                // All of TMPDIR may have gone. A new worker would lose its state, such as running commands.
                let mut parents = DirBuilder::new();
                let base = path.parent().unwrap_or(path);
                let made = parents.recursive(true).mode(0o700).create(base);
                self.was_renewed.store(true, Relaxed);
                made.and_then(|()| create_private(path)).is_ok()
            }
        };
        self.inodes.iter().all(|(path, was)| inode(path) == *was)
            && self.renewable_temp_dir.as_ref().is_none_or(renew)
    }
}

impl Drop for WorkerFolders {
    /// The folder may have been missing because the worker had just died, and its keeper had cleaned up.
    fn drop(&mut self) {
        if let Some(path) = &self.renewable_temp_dir
            && self.was_renewed.load(Relaxed)
        {
            let _ = fs::remove_dir(path);
        }
    }
}

/// The worker keeps the old folder's inode in use, so a new folder cannot get its number.
fn inode(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|it| (it.dev(), it.ino()))
}

/// Makes a worker's private temp folder, in `/tmp` if `TMPDIR` cannot hold it. Most plugins work
/// without one, so if neither can, this returns the path of a folder that does not exist.
///
/// With a `sheltered_base` the folder is there or nowhere, since some plugin can open the others.
pub fn create_temp_dir(sheltered_base: Option<PathBuf>) -> io::Result<PathBuf> {
    static WARNING: Once = Once::new();
    let name = format!("bx-mcp-{}", bx_core::random::text::<9>()?);
    if let Some(base) = sheltered_base {
        let path = base.join(name);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        if let Err(error) = made {
            let cause = format!("cannot make a folder in {}", base.display());
            WARNING
                .call_once(|| tracing::warn!("{cause}, so plugins have no temp folder: {error}"));
        }
        return Ok(path);
    }
    let (base, fallback) = (env::temp_dir(), Path::new("/tmp").join(&name));
    let chosen = match base.as_os_str().is_empty() {
        true => fallback.clone(),
        false => path::absolute(base.join(name))?,
    };
    let Err(error) = create_private(&chosen) else {
        return Ok(chosen);
    };
    let (path, remedy) = match create_private(&fallback) {
        Ok(()) => (fallback, "use /tmp"),
        Err(_) => (chosen, "have no temp folder"),
    };
    let cause = format!("cannot make a folder in TMPDIR ({})", base.display());
    WARNING.call_once(|| tracing::warn!("{cause}, so plugins {remedy}: {error}"));
    Ok(path)
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temp_folder_that_is_made_again_after_its_worker_died_is_not_left_behind() -> io::Result<()>
    {
        let parent = tempfile::tempdir()?;
        let temp_dir = parent.path().join("worker");
        create_private(&temp_dir)?;
        let folders = WorkerFolders::new(Vec::new(), Some(temp_dir.clone()));
        fs::remove_dir(&temp_dir)?;
        assert!(folders.are_usable() && temp_dir.is_dir());
        drop(folders);
        assert!(!temp_dir.exists());
        Ok(())
    }
}
