//! Changes several files, or none.
//!
//! Every change is a series of small [`Step`](step::Step)s. Each is written to a journal before it is taken,
//! and each can be reversed. One routine, [`UndoLog::roll_back_to`], reverses them after an error, after
//! a cancellation and, in the next process, after a kill. All system calls that change the disk are
//! in [`sys`], where the tests make each one fail in turn.

mod copy;
mod journal;
mod log;
mod recover;
mod revert;
mod step;
pub(crate) mod sys;
mod write;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use self::log::UndoLog;
use self::write::Attributes;
use crate::error::At;
use crate::lock::FolderLocks;
use crate::root::is_git;
use crate::{ErrorKind, Result, Root, RootPath, Written};

/// Changes to several paths that are all undone unless [`commit`](Self::commit) is called.
///
/// Each step takes effect at once, so later steps and reads see it. A step that fails changes
/// nothing. What a step displaces is kept until the end, so undoing needs no disk space.
///
/// With [`Root::journal_in`], a transaction that is killed is undone by [`Root::recover`]. Without
/// it, a kill leaves each file whole, and leaves what was displaced beside it as `.bx-undo-*`.
/// See [`FileLock`](crate::FileLock) for the rule on nesting.
#[derive(Debug)]
pub struct Transaction<'r> {
    // Fields drop in order, so the log rolls back while the locks are still held.
    log: UndoLog<'r>,
    _locks: FolderLocks,
}

impl Root {
    /// Locks `paths`, waiting if necessary, and creates their missing parent folders. Read them
    /// only after this. Other paths, such as those in a new tree, can be changed too, but are not
    /// locked.
    pub fn transaction<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p RootPath<'p>>,
    ) -> Result<Transaction<'_>> {
        let mut folders = BTreeSet::new();
        for path in paths {
            path.check_writable()?;
            folders.insert(path.folder());
        }
        Transaction::begin(self, &folders)
    }

    /// Locks the whole root, waiting if necessary. Use it when the paths are not known in advance.
    pub fn exclusive_transaction(&self) -> Result<Transaction<'_>> {
        Transaction::begin(self, &[Path::new("")].into())
    }
}

impl<'r> Transaction<'r> {
    pub(crate) fn begin(root: &'r Root, folders: &BTreeSet<&Path>) -> Result<Self> {
        let attempt = || -> Result<Self> {
            let mut log = UndoLog::begin(root);
            let _locks = FolderLocks::acquire(root, folders, |folder| log.make_folders(folder))?;
            Ok(Self { log, _locks })
        };
        let transaction = attempt()?;
        // The previous holder of the locks may have been killed, so roll back what it left
        // unfinished.
        if journal::abandoned(root).is_empty() {
            return Ok(transaction);
        }
        drop(transaction);
        root.recover()?;
        attempt()
    }

    /// Whether `name` is one that transactions give to their own short-lived files.
    pub fn is_temporary(name: &OsStr) -> bool {
        name == journal::IN_TREE || name.as_encoded_bytes().starts_with(log::SCRATCH.as_bytes())
    }

    /// The folders that it has created so far, each before those inside it.
    pub fn made_folders(&self) -> impl Iterator<Item = &Path> {
        self.log.steps.iter().filter_map(|step| match step {
            step::Step::MadeFolder(folder) => Some(folder.as_path()),
            _ => None,
        })
    }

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
        self.write_dated(path, content, mode, None)
    }

    /// Like [`write_from`](Self::write_from), with a modification time if one is given. A time
    /// that is set afterwards would look to recovery like someone else's edit.
    pub fn write_dated(
        &mut self,
        path: &RootPath<'r>,
        content: impl Read,
        mode: Option<u32>,
        modified: Option<SystemTime>,
    ) -> Result<Written> {
        let attributes = Attributes {
            mode,
            modified,
            original: None,
        };
        self.create(path, |log| log.write(path.relative(), content, &attributes))
    }

    /// Creates a folder and its parents, unless it exists.
    pub fn create_dir(&mut self, path: &RootPath<'r>) -> Result<()> {
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => Ok(()),
            Ok(_) => Err(ErrorKind::Exists).at(path),
            Err(_) => self.create(path, |log| Ok(log.make_folders(path.relative())?)),
        }
    }

    /// Creates a link at `path`, where nothing may exist. `target` is stored as it is.
    pub fn symlink(&mut self, path: &RootPath<'r>, target: &Path) -> Result<()> {
        path.check_tree_writable()?;
        if path.exists() {
            return Err(ErrorKind::Exists).at(path);
        }
        self.create(path, |log| Ok(log.symlink(path.relative(), target)?))
    }

    /// Sets the permission bits of a file or folder.
    pub fn set_mode(&mut self, path: &RootPath<'r>, mode: u32) -> Result<()> {
        path.check_writable()?;
        if path.metadata()?.is_symlink() {
            return Err(ErrorKind::NotRegular).at(path);
        }
        self.log.set_mode(path.relative(), mode).at(path)
    }

    /// Moves a file, link or folder to `to`, where nothing may exist. Where the system cannot
    /// rename it, as between file systems, it is copied and then deleted. `to` may be
    /// [another spelling](RootPath::is_respelled_as) of `from`.
    pub fn rename(&mut self, from: &RootPath<'r>, to: &RootPath<'r>) -> Result<()> {
        from.check_tree_writable()?;
        to.check_tree_writable()?;
        from.metadata()?;
        if from.is_respelled_as(to) {
            return self.create(to, |log| {
                log.respell(from.relative(), to.relative()).at(from)
            });
        }
        if to.exists() {
            return Err(ErrorKind::Exists).at(to);
        }
        self.create(to, |log| match log.rename(from.relative(), to.relative()) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                log.move_by_copy(from, to.relative())
            }
            renamed => renamed.at(from),
        })
    }

    /// Moves `from` to `to`, in place of what is there. One file or link replaces another in a
    /// single step where the system allows, so that `to` is never missing.
    pub fn replace(&mut self, from: &RootPath<'r>, to: &RootPath<'r>) -> Result<()> {
        if from.is_respelled_as(to) {
            return self.rename(from, to);
        }
        from.check_tree_writable()?;
        check_removable(to)?;
        if can_rename_over(from, to)? {
            let renamed = self.log.all_or_none(|log| {
                log.keep_link(to.relative())?;
                log.rename(from.relative(), to.relative())
            });
            if renamed.is_ok() {
                return Ok(());
            }
        }
        let start = self.log.len();
        self.log.remove(to.relative()).at(to)?;
        self.rename(from, to)
            .inspect_err(|_| self.log.abort_steps_from(start))
    }

    /// Deletes a file, a link or a whole folder. A folder that holds a `.git` is refused.
    pub fn remove(&mut self, path: &RootPath<'r>) -> Result<()> {
        check_removable(path)?;
        self.log.remove(path.relative()).at(path)
    }

    /// Deletes a folder if nothing is in it, and tells whether it did.
    pub fn remove_if_empty(&mut self, path: &RootPath<'r>) -> Result<bool> {
        path.check_tree_writable()?;
        let is_empty = self.log.names_in(path.relative()).at(path)?.is_empty();
        if is_empty {
            self.log.remove(path.relative()).at(path)?;
        }
        Ok(is_empty)
    }

    /// Keeps the changes. If something that was deleted cannot be cleared away, what is left of it
    /// is put back and named in the error; the other changes stand.
    pub fn commit(mut self) -> Result<()> {
        self.log.commit()
    }

    /// Undoes the changes, as dropping does, and tells whether that worked. If it did not,
    /// [`Root::recover`] tries again.
    pub fn roll_back(mut self) -> Result<()> {
        self.log.roll_back()
    }

    /// Deletes `path` and commits. If that is the only step, a file or link goes at once, and a
    /// kill leaves no copy of it.
    pub fn commit_removing(mut self, path: &RootPath<'r>) -> Result<()> {
        if self.log.len() > 0 || path.metadata()?.is_dir() {
            self.remove(path)?;
        } else {
            path.check_tree_writable()?;
            let (folder, name) = self.log.parent(path.relative()).at(path)?;
            sys::unlink(&folder, name).at(path)?;
        }
        self.commit()
    }

    /// [`replace`](Self::replace) and commit. If that is the only step, no copy is kept meanwhile.
    pub fn commit_replacing(mut self, from: &RootPath<'r>, to: &RootPath<'r>) -> Result<()> {
        from.check_tree_writable()?;
        to.check_tree_writable()?;
        let rename = |log: &UndoLog| {
            let (source, target) = (log.parent(from.relative())?, log.parent(to.relative())?);
            sys::rename(&source.0, source.1, &target.0, target.1)
        };
        if !(self.log.len() == 0 && can_rename_over(from, to)? && rename(&self.log).is_ok()) {
            self.replace(from, to)?;
        }
        self.commit()
    }

    /// Makes the parents of `path`, and then `path` itself with `make`.
    fn create<T>(
        &mut self,
        path: &RootPath<'r>,
        make: impl FnOnce(&mut UndoLog<'r>) -> Result<T>,
    ) -> Result<T> {
        path.check_writable()?;
        let made = self.log.all_or_none(|log| {
            log.make_folders(path.folder())?;
            make(log)
        });
        made.at(path)
    }
}

/// Whether one rename can do the replacement. A rename cannot replace a file with a folder, and
/// does nothing if both names are hard links to one file.
fn can_rename_over(from: &RootPath, to: &RootPath) -> Result<bool> {
    let (new, old) = (from.metadata()?, to.metadata()?);
    Ok(!new.is_dir() && !old.is_dir() && (new.dev(), new.ino()) != (old.dev(), old.ino()))
}

fn check_removable(path: &RootPath) -> Result<()> {
    path.check_tree_writable()?;
    if path.metadata()?.is_dir() && holds_git(path).at(path)? {
        return path.refuse(".git, and this folder holds one");
    }
    Ok(())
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
