//! Changes several files, or none.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use crate::error::At;
use crate::lock::{FolderLocks, create_folders, remove_folder};
use crate::root::is_git;
use crate::write::stage;
use crate::{ErrorKind, Result, Root, RootPath, Written};

/// Changes to several paths that are all undone unless [`commit`](Self::commit) is called.
///
/// Each step takes effect at once, so later steps and reads see it. What it displaces is kept
/// beside it as `.bx-undo-*` until the end, so undoing needs no disk space. A kill leaves each
/// file whole, and leaves those copies. See [`FileLock`](crate::FileLock) for the rule on nesting.
#[derive(Debug)]
pub struct Transaction<'r> {
    done: Vec<Step<'r>>,
    locks: FolderLocks<'r>,
}

#[derive(Debug)]
enum Step<'r> {
    Created(RootPath<'r>),
    /// What was at the path is now in the same folder under this name.
    Displaced(RootPath<'r>, OsString),
    Moved(RootPath<'r>, RootPath<'r>),
    MadeFolder(PathBuf),
}

impl Root {
    /// Waits for the right to change `paths`, creating their missing parent folders. Read them
    /// after this. Other paths, such as those in a new tree, can be changed too, but are not locked.
    pub fn transaction<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p RootPath<'p>>,
    ) -> Result<Transaction<'_>> {
        let mut folders = BTreeSet::new();
        for path in paths {
            path.check_writable()?;
            folders.insert(path.folder());
        }
        Ok(Transaction {
            done: Vec::new(),
            locks: FolderLocks::acquire(self, &folders)?,
        })
    }
}

impl<'r> Transaction<'r> {
    /// Creates or replaces a file, as [`FileLock::write`](crate::FileLock::write) does.
    pub fn write(&mut self, path: &RootPath<'r>, bytes: &[u8]) -> Result<Written> {
        self.write_from(path, bytes, None)
    }

    /// Like [`write`](Self::write), streamed from `content`, and with `mode` if one is given.
    pub fn write_from(
        &mut self,
        path: &RootPath<'r>,
        content: impl Read,
        mode: Option<u32>,
    ) -> Result<Written> {
        let folder = self.prepare(path)?;
        let (staged, written) = stage(&folder, path.name(), content, mode).at(path)?;
        if written.created {
            staged.replace(path.name()).at(path)?;
            self.done.push(Step::Created(path.clone()));
            return Ok(written);
        }
        // A second name, not a move: the file must never be missing.
        let kept = undo_name();
        let replaced = folder
            .hard_link(path.name(), &folder, &kept)
            .or_else(|_| folder.copy(path.name(), &folder, &kept).map(drop))
            .and_then(|()| staged.replace(path.name()));
        if replaced.is_err() {
            _ = folder.remove_file(&kept);
        }
        replaced.at(path)?;
        self.done.push(Step::Displaced(path.clone(), kept));
        Ok(written)
    }

    /// Creates a folder and its parents, unless it exists.
    pub fn create_dir(&mut self, path: &RootPath<'r>) -> Result<()> {
        if path.metadata().is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(());
        }
        self.prepare(path)?.create_dir(path.name()).at(path)?;
        self.done.push(Step::MadeFolder(path.relative().to_owned()));
        Ok(())
    }

    /// Creates a link at `path`, where nothing may exist. `target` is stored as it is.
    pub fn symlink(&mut self, path: &RootPath<'r>, target: &Path) -> Result<()> {
        path.check_tree_writable()?;
        self.prepare(path)?
            .symlink_contents(target, path.name())
            .at(path)?;
        self.done.push(Step::Created(path.clone()));
        Ok(())
    }

    /// Moves a file, link or folder to `to`, where nothing may exist.
    pub fn rename(&mut self, from: &RootPath<'r>, to: &RootPath<'r>) -> Result<()> {
        from.check_tree_writable()?;
        to.check_tree_writable()?;
        from.metadata()?;
        self.prepare(to)?;
        if to.exists() {
            return Err(ErrorKind::Exists).at(to);
        }
        rename(from, to).at(from)?;
        self.done.push(Step::Moved(from.clone(), to.clone()));
        Ok(())
    }

    /// Deletes a file, a link or a whole folder. A folder that holds a `.git` is refused.
    pub fn remove(&mut self, path: &RootPath<'r>) -> Result<()> {
        path.check_tree_writable()?;
        if path.metadata()?.is_dir() && holds_git(path).at(path)? {
            return path.refuse(".git, and this folder holds one");
        }
        let (folder, kept) = (folder_of(path).at(path)?, undo_name());
        folder.rename(path.name(), &folder, &kept).at(path)?;
        self.done.push(Step::Displaced(path.clone(), kept));
        Ok(())
    }

    /// Keeps the changes. If something that was deleted cannot be cleared away, what is left of it
    /// is put back and named in the error; the other changes stand.
    pub fn commit(mut self) -> Result<()> {
        self.locks.keep_created();
        let steps = std::mem::take(&mut self.done);
        let mut outcome = Ok(());
        for step in &steps {
            if let Step::Displaced(path, kept) = step {
                let discard_in = |folder: &Path| discard(self.locks.root, folder, kept, path);
                let discarded = match discard_in(path.folder()) {
                    Err(error) if is_gone(&error) => discard_in(&moved_by(&steps, path.folder())),
                    discarded => discarded,
                };
                // If it is still not found, it lay in a folder that a later step deleted.
                if !discarded.as_ref().is_err_and(is_gone) {
                    outcome = outcome.and(discarded.at(path));
                }
            }
        }
        outcome
    }

    /// Deletes `path` and commits. A last step needs no way back, so a file or link goes at once
    /// and a kill leaves no copy of it.
    pub fn commit_removing(mut self, path: &RootPath<'r>) -> Result<()> {
        if path.metadata()?.is_dir() {
            self.remove(path)?;
        } else {
            path.check_tree_writable()?;
            folder_of(path)
                .and_then(|folder| folder.remove_file(path.name()))
                .at(path)?;
        }
        self.commit()
    }

    /// Moves `from` to `to`, in place of what is there, and commits. One file or link replaces
    /// another in a single step, so `to` is never missing.
    pub fn commit_replacing(mut self, from: &RootPath<'r>, to: &RootPath<'r>) -> Result<()> {
        let (new, old) = (from.metadata()?, to.metadata()?);
        // Between two names of one file, the system's rename does nothing.
        if new.is_dir() || old.is_dir() || (new.dev(), new.ino()) == (old.dev(), old.ino()) {
            self.remove(to)?;
            self.rename(from, to)?;
        } else {
            from.check_tree_writable()?;
            to.check_tree_writable()?;
            rename(from, to).at(from)?;
        }
        self.commit()
    }

    fn prepare(&mut self, path: &RootPath<'r>) -> Result<Dir> {
        path.check_writable()?;
        let record = |folder| self.done.push(Step::MadeFolder(folder));
        create_folders(self.locks.root, path.folder(), record).at(path)?;
        folder_of(path).at(path)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // A step that cannot be undone leaves its `.bx-undo-*` copy, so nothing is lost.
        for step in self.done.iter().rev() {
            _ = match step {
                Step::Created(path) => folder_of(path).and_then(|dir| dir.remove_file(path.name())),
                Step::MadeFolder(folder) => remove_folder(self.locks.root, folder),
                Step::Displaced(path, kept) => {
                    folder_of(path).and_then(|dir| dir.rename(kept, &dir, path.name()))
                }
                Step::Moved(from, to) => rename(to, from),
            };
        }
    }
}

fn folder_of(path: &RootPath) -> io::Result<Dir> {
    path.root().open_folder(path.folder())
}

fn rename(from: &RootPath, to: &RootPath) -> io::Result<()> {
    folder_of(from)?.rename(from.name(), &folder_of(to)?, to.name())
}

fn undo_name() -> OsString {
    format!(".bx-undo-{:016x}", RandomState::new().hash_one(())).into()
}

/// Where `folder` is after `steps`.
fn moved_by(steps: &[Step], folder: &Path) -> PathBuf {
    let mut folder = folder.to_owned();
    for step in steps {
        if let Step::Moved(from, to) = step
            && let Ok(rest) = folder.strip_prefix(from.relative())
        {
            folder = to.relative().join(rest);
        }
    }
    folder
}

fn is_gone(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

fn discard(root: &Root, folder: &Path, kept: &OsString, path: &RootPath) -> io::Result<()> {
    let folder = &root.open_folder(folder)?;
    if !folder.symlink_metadata(kept)?.is_dir() {
        return folder.remove_file(kept);
    }
    folder.remove_dir_all(kept).inspect_err(|_| {
        _ = folder.rename(kept, folder, path.name());
    })
}

fn holds_git(path: &RootPath) -> io::Result<bool> {
    let mut pending = vec![path.relative().to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in path.root().dir().read_dir(&folder)? {
            let entry = entry?;
            if is_git(&entry.file_name()) {
                return Ok(true);
            }
            if entry.file_type()?.is_dir() {
                pending.push(folder.join(entry.file_name()));
            }
        }
    }
    Ok(false)
}
