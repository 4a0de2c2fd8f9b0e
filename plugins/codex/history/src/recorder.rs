//! Changes files in a transaction, and keeps what it takes to undo that.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use bx_plugin_kit::{MAX_FILE_BYTES, Result, RootPath, Transaction, Written};

use crate::log::{CHANGES, Change, Mark, Operation};
use crate::manifest::Manifest;
use crate::scan::Scan;
use crate::store::{BLOCK, Store};
use crate::{Digest, History, State, failure, size};

/// Below this size, starting a thread costs more than it saves.
const MIN_PARALLEL_BYTES: usize = 64 << 10;

/// A transaction whose changes can be undone. If they cannot be kept they are made all the same,
/// and [`commit`](Self::commit) says so. Dropping it rolls back.
pub struct Recorder<'r> {
    pub(crate) history: History<'r>,
    transaction: Transaction<'r>,
    tool: &'static str,
    store: Option<Arc<Store>>,
    draft: Draft,
}

enum Draft {
    /// Nothing is meant to be kept.
    Off,
    Keeping {
        operations: Vec<Operation>,
        /// The room that is left for old content.
        room: u64,
    },
    /// Why the change cannot be kept.
    Lost(String),
}

impl<'r> History<'r> {
    /// Records what `tool` does in `transaction`, which has changed nothing yet.
    pub fn record(&self, tool: &'static str, transaction: Transaction<'r>) -> Recorder<'r> {
        self.record_in(self.store(), tool, transaction)
    }

    /// A recorder that keeps nothing.
    pub fn without_record(&self, transaction: Transaction<'r>) -> Recorder<'r> {
        Recorder {
            history: self.clone(),
            transaction,
            tool: "",
            store: None,
            draft: Draft::Off,
        }
    }

    pub(crate) fn record_in(
        &self,
        store: Result<Arc<Store>>,
        tool: &'static str,
        transaction: Transaction<'r>,
    ) -> Recorder<'r> {
        // Locking has already made the missing parent folders.
        let folders = transaction.made_folders().map(new_folder).collect();
        let draft = match &store {
            Err(error) => Draft::Lost(error.to_string()),
            Ok(_) => Draft::Keeping {
                operations: folders,
                room: self.limits.change_bytes(),
            },
        };
        Recorder {
            tool,
            store: store.ok(),
            draft,
            ..self.without_record(transaction)
        }
    }
}

impl<'r> Recorder<'r> {
    /// Creates or replaces a file, with `mode` if one is given.
    pub fn write(
        &mut self,
        path: &RootPath<'r>,
        bytes: &[u8],
        mode: Option<u32>,
    ) -> Result<Written> {
        if let (Draft::Keeping { room, .. }, Some(store)) = (&self.draft, self.store.clone())
            && bytes.len() >= MIN_PARALLEL_BYTES
            && let Ok(metadata) = path.metadata()
            && metadata.len() <= *room
            && let Ok(old) = path.read()
        {
            return self.replace_large(path, &store, (&old, metadata.mode()), bytes, mode);
        }
        self.write_from(path, bytes, mode, || Digest::of(bytes))
    }

    /// Hashes and keeps the old content on a second thread, while the write waits for the disk.
    fn replace_large(
        &mut self,
        path: &RootPath<'r>,
        store: &Store,
        (old, old_mode): (&[u8], u32),
        new: &[u8],
        mode: Option<u32>,
    ) -> Result<Written> {
        let keep = || (store.put(old), Digest::of(new));
        let (written, (kept, new_digest)) = thread::scope(|scope| {
            let helper = thread::Builder::new().spawn_scoped(scope, keep);
            let written = self.transaction.write_from(path, new, mode);
            let kept = helper.ok().and_then(|helper| helper.join().ok());
            (written, kept.unwrap_or_else(keep))
        });
        let written = written?;
        let file = |digest, bytes: &[u8], mode: u32| State::File {
            digest,
            size: bytes.len() as u64,
            mode: mode & 0o7777,
        };
        let before = self.keeping(|_, _, room| {
            *room = room.saturating_sub((old.len() as u64).next_multiple_of(BLOCK));
            Ok(file(kept?, old, old_mode))
        })?;
        if let Some(before) = before {
            let after = file(new_digest, new, path.metadata()?.mode());
            self.note_set(path.relative(), before, after);
        }
        Ok(written)
    }

    pub(crate) fn write_from(
        &mut self,
        path: &RootPath<'r>,
        content: impl Read,
        mode: Option<u32>,
        digest: impl FnOnce() -> Digest,
    ) -> Result<Written> {
        self.note_parents(path);
        let before = self.keep(path)?;
        let written = self.transaction.write_from(path, content, mode)?;
        if let Some(before) = before {
            let after = State::File {
                digest: digest(),
                size: written.bytes,
                mode: path.metadata()?.mode() & 0o7777,
            };
            self.note_set(path.relative(), before, after);
        }
        Ok(written)
    }

    /// Deletes a file, a link or a whole folder.
    pub fn remove(&mut self, path: &RootPath<'r>) -> Result<()> {
        self.keep_tree(path)?;
        self.transaction.remove(path)
    }

    /// Moves `from` to `to`. With `overwrite` it takes the place of what is there.
    pub fn rename(
        &mut self,
        from: &RootPath<'r>,
        to: &RootPath<'r>,
        overwrite: bool,
    ) -> Result<()> {
        self.note_parents(to);
        if overwrite && to.exists() && !from.is_respelled_as(to) {
            self.keep_tree(to)?;
            self.transaction.replace(from, to)?;
        } else {
            self.transaction.rename(from, to)?;
        }
        if let Draft::Keeping { operations, .. } = &mut self.draft {
            // Only the digest is taken, to notice a later edit: a move loses nothing.
            let state = self.history.state(to.relative(), MAX_FILE_BYTES, None);
            operations.push(Operation::Move {
                from: from.relative().to_owned(),
                to: to.relative().to_owned(),
                state: state.unwrap_or(State::Opaque),
            });
        }
        self.history.check_cancelled()
    }

    pub(crate) fn remove_if_empty(&mut self, path: &RootPath<'r>) -> Result<bool> {
        let before = self.keep(path)?;
        let is_removed = self.transaction.remove_if_empty(path)?;
        if let Some(before) = before.filter(|_| is_removed) {
            self.note_set(path.relative(), before, State::Absent);
        }
        Ok(is_removed)
    }

    pub(crate) fn create_dir(&mut self, path: &RootPath<'r>) -> Result<()> {
        self.note_parents(path);
        self.set(path, |transaction| transaction.create_dir(path))
    }

    pub(crate) fn symlink(&mut self, path: &RootPath<'r>, target: &Path) -> Result<()> {
        self.note_parents(path);
        self.set(path, |transaction| transaction.symlink(path, target))
    }

    pub(crate) fn set_mode(&mut self, path: &RootPath<'r>, mode: u32) -> Result<()> {
        self.set(path, |transaction| transaction.set_mode(path, mode))
    }

    /// Why the changes so far cannot be undone, if they cannot.
    pub(crate) fn problem(&self) -> Option<&str> {
        match &self.draft {
            Draft::Lost(problem) => Some(problem),
            _ => None,
        }
    }

    /// Keeps the changes. Returns why they cannot be undone, if they cannot.
    pub fn commit(self) -> Result<Option<String>> {
        let (operations, mut problem) = match self.draft {
            Draft::Keeping { operations, .. } if !operations.is_empty() => (Some(operations), None),
            Draft::Lost(problem) => (None, Some(problem)),
            _ => return self.transaction.commit().map(|()| None),
        };
        let Some(store) = self.store else {
            return self.transaction.commit().map(|()| problem);
        };
        // The record is written under the transaction's locks, so the log has the order of the edits.
        let change = Change::new(self.tool, self.history.process.clone(), operations);
        let log = store.open_log(CHANGES).and_then(|mut log| {
            log.append(|out| change.write(out))?;
            Ok(log)
        });
        self.transaction.commit()?;
        match log {
            // If this fails, `undo` tells from the files that the change stands.
            Ok(mut log) => _ = log.append(|out| Mark::Confirmed.write(change.id, out)),
            Err(error) => problem = Some(format!("its record could not be written: {error}")),
        }
        // A sweep that fails is tried again after the next change.
        _ = store.tidy();
        Ok(problem)
    }

    /// Rolls back because of `error`, and words it with what became of the files.
    pub fn abort(self, error: impl std::fmt::Display) -> bx_plugin_kit::Error {
        failure(match self.transaction.roll_back() {
            Ok(()) => format!("{error}\nNo file was changed."),
            Err(second) => format!(
                "{error}\nPutting the files back failed too ({second}). The next call tries again."
            ),
        })
    }

    fn set(
        &mut self,
        path: &RootPath<'r>,
        change: impl FnOnce(&mut Transaction<'r>) -> Result<()>,
    ) -> Result<()> {
        let before = self.keep(path)?;
        change(&mut self.transaction)?;
        if let Some(before) = before {
            let after = self.history.state(path.relative(), u64::MAX, None)?;
            self.note_set(path.relative(), before, after);
        }
        Ok(())
    }

    fn note_set(&mut self, path: &Path, before: State, after: State) {
        if let Draft::Keeping { operations, .. } = &mut self.draft {
            operations.push(Operation::Set {
                path: path.to_owned(),
                before,
                after,
            });
        }
    }

    /// Notes the folders that creating `path` will make.
    fn note_parents(&mut self, path: &RootPath<'r>) {
        if let Draft::Keeping { operations, .. } = &mut self.draft {
            let root = self.history.root;
            let is_missing = |folder: &&Path| root.exact(folder).is_ok_and(|it| !it.exists());
            let folders = path.relative().ancestors().skip(1);
            let missing: Vec<_> = folders.take_while(is_missing).collect();
            operations.extend(missing.into_iter().rev().map(new_folder));
        }
    }

    /// Runs `work` with the store and the room that is left, unless nothing is being kept. If it
    /// fails, nothing more is.
    fn keeping<T>(
        &mut self,
        work: impl FnOnce(&History, &Store, &mut u64) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut kept = None;
        if let (Draft::Keeping { room, .. }, Some(store)) = (&mut self.draft, &self.store) {
            match work(&self.history, store, room) {
                Ok(value) => kept = Some(value),
                Err(error) => self.draft = Draft::Lost(error.to_string()),
            }
        }
        self.history.check_cancelled().map(|()| kept)
    }

    /// Keeps what is at `path`, but not what is below it.
    fn keep(&mut self, path: &RootPath<'r>) -> Result<Option<State>> {
        self.keeping(|history, store, room| {
            let state = history.state(path.relative(), *room, Some(store))?;
            if state == State::Opaque && path.metadata()?.is_file() {
                return Err(too_large(history));
            }
            let bytes = state.content().map_or(0, |(_, size)| size);
            *room = room.saturating_sub(bytes.next_multiple_of(BLOCK));
            Ok(state)
        })
    }

    /// Keeps all that is at and below `path`, and notes that it is about to be deleted.
    fn keep_tree(&mut self, path: &RootPath<'r>) -> Result<()> {
        if !path.metadata()?.is_dir() {
            if let Some(before) = self.keep(path)? {
                self.note_set(path.relative(), before, State::Absent);
            }
            return Ok(());
        }
        let manifest = self.keeping(|history, store, room| {
            let mut listing = history.list(&Scan {
                starts: &[path.relative().to_owned()],
                only: &[],
                except: &[],
                include_ignored: true,
                max_file_bytes: u64::MAX,
                cache: &Manifest::default(),
            })?;
            listing.first_error.take().map_or(Ok(()), Err)?;
            *room = (room.checked_sub(listing.bytes())).ok_or_else(|| too_large(history))?;
            let manifest = history.read_all(listing, Some(store))?;
            for (path, _) in manifest.0.iter().filter(|it| it.1.state == State::Opaque) {
                // A socket or a FIFO holds nothing, but a file that cannot be read is lost.
                history.state(path, u64::MAX, None)?;
            }
            Ok(manifest)
        })?;
        for (path, item) in manifest.unwrap_or_default().0.into_iter().rev() {
            self.note_set(&path, item.state, State::Absent);
        }
        Ok(())
    }
}

/// Undo never asks what mode a folder has that it is to delete.
fn new_folder(path: &Path) -> Operation {
    Operation::Set {
        path: path.to_owned(),
        before: State::Absent,
        after: State::Folder { mode: 0o755 },
    }
}

fn too_large(history: &History) -> bx_plugin_kit::Error {
    let limit = size(history.limits.change_bytes());
    failure(format!(
        "it is too large to keep (over {limit}, a quarter of the setting undo_max_bytes)"
    ))
}
