//! The undo log: the steps that a transaction has performed so far, and their scratch files.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};

use super::journal::{AbandonedJournal, Journal};
use super::step::Step;
use super::sys;
use crate::error::At;
use crate::{Result, Root};

/// How the name of every scratch file begins.
pub(super) const SCRATCH: &str = ".bx-undo-";

/// Replacing one file takes this many steps.
const STEPS_OF_ONE_FILE: usize = 3;

/// The undo log of one transaction. Dropping it rolls back whatever has not been committed.
#[derive(Debug)]
pub(super) struct UndoLog<'r> {
    pub(super) root: &'r Root,
    pub(super) id: u64,
    pub(super) steps: Vec<Step>,
    journal: Option<Journal>,
    /// Whether the steps were read from another process's journal. Then the last one may not have
    /// been taken, and anyone may have changed the files since.
    pub(super) is_recovered: bool,
    /// Set if a failed step could not be reversed. Further steps are then refused.
    is_broken: bool,
    /// A message for each path that a rollback could not restore.
    pub(super) conflicts: Vec<String>,
}

impl<'r> UndoLog<'r> {
    pub(super) fn begin(root: &'r Root) -> Self {
        let id = RandomState::new().hash_one(());
        Self {
            root,
            id,
            steps: Vec::new(),
            journal: Journal::create(root, id),
            is_recovered: false,
            is_broken: false,
            conflicts: Vec::new(),
        }
    }

    pub(super) fn resume(
        root: &'r Root,
        AbandonedJournal { journal, id, steps }: AbandonedJournal,
    ) -> Self {
        Self {
            root,
            id,
            steps,
            journal: Some(journal),
            is_recovered: true,
            is_broken: false,
            conflicts: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.steps.len()
    }

    /// Records a step that is about to be performed.
    pub(super) fn record(&mut self, step: Step) -> io::Result<()> {
        if self.is_broken {
            return Err(io::Error::other(
                "cannot be changed, because an earlier step of this change failed and could not be undone",
            ));
        }
        if let Some(journal) = &mut self.journal
            && let Err(error) = journal.append(&step)
        {
            self.is_broken = journal.truncate(self.steps.len()).is_err();
            return Err(error);
        }
        self.steps.push(step);
        Ok(())
    }

    /// Records `step` and performs it with `action`, which must change nothing if it fails.
    pub(super) fn take<T>(
        &mut self,
        step: Step,
        action: impl FnOnce(&Self) -> io::Result<T>,
    ) -> io::Result<T> {
        self.record(step)?;
        action(self).inspect_err(|_| self.is_broken = self.pop().is_err())
    }

    /// Removes the last step from the log. Each step is removed as soon as it is reversed, so only
    /// the last one in a journal may or may not have happened.
    fn pop(&mut self) -> io::Result<()> {
        if let Some(journal) = &mut self.journal {
            journal.truncate(self.steps.len().saturating_sub(1))?;
        }
        self.steps.pop();
        Ok(())
    }

    /// Reverses the steps that `work` took, if it fails.
    pub(super) fn all_or_none<T, E>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let start = self.len();
        work(self).inspect_err(|_| self.abort_steps_from(start))
    }

    pub(super) fn abort_steps_from(&mut self, start: usize) {
        self.is_broken |= self.roll_back_to(start).is_err();
    }

    /// Reverses steps, the last first, until `length` are left.
    pub(super) fn roll_back_to(&mut self, length: usize) -> Result<()> {
        while let Some(step) = self.steps.get(length..).and_then(<[_]>::last).cloned() {
            let path = step.path().display();
            let conflict = self.revert(self.len() - 1, &step).at(&path)?;
            self.conflicts.extend(conflict);
            self.pop().at(path)?;
        }
        Ok(())
    }

    /// Reverses every step. If that fails, the journal stays for recovery.
    pub(super) fn roll_back(&mut self) -> Result<()> {
        let outcome = self.roll_back_to(0);
        self.close(outcome.is_ok());
        outcome
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        self.record(Step::Committed)?;
        if let Some(journal) = self.journal.as_ref()
            && self.len() > STEPS_OF_ONE_FILE + 1
            && (self.steps.iter()).any(|step| matches!(step, Step::Staged(_) | Step::Removed(_)))
        {
            // The backups are about to be deleted. Sync first, so that a power cut cannot bring
            // back a journal that needs them.
            _ = journal.sync();
        }
        self.clean_up()
    }

    /// Deletes the scratch files of a committed transaction.
    pub(super) fn clean_up(&mut self) -> Result<()> {
        let (mut outcome, mut is_clean) = (Ok(()), true);
        let moves: Vec<_> = (self.steps.iter().enumerate())
            .filter(|(_, step)| matches!(step, Step::Moved { .. }))
            .collect();
        for (index, step) in self.steps.iter().enumerate() {
            let is_in_use = matches!(self.steps.get(index + 2), Some(Step::Replaced(..)));
            let path = match step {
                Step::Staged(path) if !is_in_use => path,
                Step::Removed(path) => path,
                _ => continue,
            };
            // If a later step moved the folder, a scratch file in it has moved too.
            let later = &moves[moves.partition_point(|&(at, _)| at < index)..];
            let folder = path.parent().unwrap_or(path);
            let folder = later.iter().fold(folder.to_owned(), moved_by);
            let path = folder.join(path.file_name().unwrap_or_default());
            if let Err(error) = self.discard(index, &path) {
                match self.put_back_folder(index, &path) {
                    Ok(true) => outcome = outcome.and(Err(error).at(path.display())),
                    _ => is_clean = false,
                }
            }
        }
        self.close(is_clean);
        outcome
    }

    fn close(&mut self, is_finished: bool) {
        self.steps.clear();
        if let Some(journal) = self.journal.take()
            && is_finished
        {
            // A failure is harmless: recovery will find nothing to undo, and delete the journal.
            _ = journal.remove();
        }
    }

    /// Opens the folder that holds `path`.
    pub(super) fn parent<'p>(&self, path: &'p Path) -> io::Result<(Dir, &'p OsStr)> {
        let (parent, name) =
            (path.parent().zip(path.file_name())).ok_or(io::ErrorKind::NotFound)?;
        Ok((self.root.open_folder(parent)?, name))
    }

    /// What is in a folder, apart from this transaction's scratch files.
    pub(super) fn names_in(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let own = format!("{SCRATCH}{:016x}", self.id);
        let entries = self.root.open_folder(folder)?.entries()?;
        let mut names = (entries.map(|it| Ok(it?.file_name()))).collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| !name.as_encoded_bytes().starts_with(own.as_bytes()));
        Ok(names)
    }

    pub(super) fn scratch_name(&self, index: usize) -> OsString {
        format!("{SCRATCH}{:016x}-{index}", self.id).into()
    }

    pub(super) fn private_folder(&self) -> Option<&Dir> {
        self.journal.as_ref()?.private_folder()
    }

    /// Creates the scratch file of the last step with `make`, and returns its folder. It goes
    /// beside the journal if that is on the same file system, and otherwise in `folder`.
    pub(super) fn make_scratch<'a, T>(
        &'a self,
        folder: &'a Dir,
        make: impl Fn(&Dir, &OsStr) -> io::Result<T>,
    ) -> io::Result<(&'a Dir, T)> {
        let name = self.scratch_name(self.len().saturating_sub(1));
        (self.private_folder())
            .and_then(|private| Some((private, make(private, &name).ok()?)))
            .map_or_else(|| Ok((folder, make(folder, &name)?)), Ok)
    }

    /// Finds the scratch file of the step at `index`, which is about `path`.
    pub(super) fn find_scratch(
        &self,
        index: usize,
        path: &Path,
    ) -> io::Result<Option<ExistingEntry>> {
        let name = self.scratch_name(index);
        if let Some(folder) = self.private_folder()
            && let Some(metadata) = unless_missing(folder.symlink_metadata(&name))?
        {
            return Ok(Some(ExistingEntry {
                folder: folder.try_clone()?,
                name,
                metadata,
            }));
        }
        self.find(&path.with_file_name(name))
    }

    pub(super) fn find(&self, path: &Path) -> io::Result<Option<ExistingEntry>> {
        unless_missing(self.parent(path).and_then(|(folder, name)| {
            Ok(ExistingEntry {
                metadata: folder.symlink_metadata(name)?,
                name: name.to_owned(),
                folder,
            })
        }))
    }

    pub(super) fn discard(&self, index: usize, path: &Path) -> io::Result<()> {
        match self.find_scratch(index, path)? {
            Some(found) if found.metadata.is_dir() => sys::remove_tree(&found.folder, &found.name),
            Some(found) => sys::unlink(&found.folder, &found.name),
            None => Ok(()),
        }
    }

    /// Moves a folder that cannot be deleted back to its original name, so that it is not left
    /// hidden.
    fn put_back_folder(&self, index: usize, path: &Path) -> io::Result<bool> {
        match self.find_scratch(index, path)? {
            Some(found) if found.metadata.is_dir() && self.discard(index, path).is_err() => {
                let (folder, name) = self.parent(path)?;
                sys::rename(&found.folder, &found.name, &folder, name).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Creates `folder` and its parents where they are missing.
    pub(super) fn make_folders(&mut self, folder: &Path) -> io::Result<()> {
        let is_missing =
            |folder: &&Path| !folder.as_os_str().is_empty() && !self.root.dir().is_dir(folder);
        let missing: Vec<&Path> = folder.ancestors().take_while(is_missing).collect();
        // Each parent is opened from the one before, not from the root again.
        let mut previous: Option<(Dir, &OsStr)> = None;
        for folder in missing.into_iter().rev() {
            let (parent, name) = match previous.zip(folder.file_name()) {
                Some(((above, parent), name)) => (above.open_dir_nofollow(parent)?, name),
                None => self.parent(folder)?,
            };
            let step = Step::MadeFolder(folder.to_owned());
            match self.take(step, |_| sys::make_folder(&parent, name)) {
                // Another process created the folder first, or a file has this name. Opening it
                // reports the latter.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => made?,
            }
            previous = Some((parent, name));
        }
        Ok(())
    }

    pub(super) fn symlink(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        let (folder, name) = self.parent(path)?;
        let step = Step::Linked(path.to_owned(), target.to_owned());
        self.take(step, |_| sys::symlink(&folder, name, target))
    }

    pub(super) fn set_mode(&mut self, path: &Path, new: u32) -> io::Result<()> {
        let (folder, name) = self.parent(path)?;
        let (old, new) = (folder.symlink_metadata(name)?.mode() & 0o7777, new & 0o7777);
        if old == new {
            return Ok(());
        }
        let path = path.to_owned();
        let step = Step::ModeSet { path, old, new };
        self.take(step, |_| sys::set_mode(&folder, name, new))
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let ((source, name), (target, new_name)) = (self.parent(from)?, self.parent(to)?);
        let step = Step::Moved {
            from: from.to_owned(),
            to: to.to_owned(),
            inode: source.symlink_metadata(name)?.ino(),
        };
        self.take(step, |_| sys::rename(&source, name, &target, new_name))
    }

    /// Gives an entry another spelling of its name. It goes by way of a third name, since a direct
    /// rename does nothing on some file systems, and would look undone to a rollback on all.
    pub(super) fn respell(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let between = to.with_file_name(self.scratch_name(self.len()));
        self.rename(from, &between)?;
        self.rename(&between, to)
    }

    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.set_aside(path, sys::rename)
    }

    /// Backs up `path` as a hard link, so that a rename can then replace it.
    pub(super) fn keep_link(&mut self, path: &Path) -> io::Result<()> {
        self.set_aside(path, sys::link)
    }

    fn set_aside(
        &mut self,
        path: &Path,
        call: fn(&Dir, &OsStr, &Dir, &OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        let (folder, name) = self.parent(path)?;
        self.take(Step::Removed(path.to_owned()), |log| {
            let made = log.make_scratch(&folder, |to, scratch| call(&folder, name, to, scratch));
            made.map(drop)
        })
    }
}

impl Drop for UndoLog<'_> {
    fn drop(&mut self) {
        _ = self.roll_back();
    }
}

/// A directory entry that exists, with its open parent folder and its metadata.
pub(super) struct ExistingEntry {
    pub(super) folder: Dir,
    pub(super) name: OsString,
    pub(super) metadata: Metadata,
}

pub(super) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use rustix::io::Errno;
    match result {
        // The last two mean that a folder on the way has become a file or a link.
        Err(error)
            if error.kind() == io::ErrorKind::NotFound
                || matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::NOTDIR | Errno::LOOP)
                ) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn moved_by(folder: PathBuf, &(_, step): &(usize, &Step)) -> PathBuf {
    match step {
        Step::Moved { from, to, .. } => match folder.strip_prefix(from) {
            Ok(rest) => to.join(rest),
            Err(_) => folder,
        },
        _ => folder,
    }
}
