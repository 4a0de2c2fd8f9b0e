//! Finishes the transactions of processes that were killed.

use std::io;
use std::path::{Path, PathBuf};

use super::journal::{self, JournalPath};
use super::log::UndoLog;
use super::step::Step;
use crate::lock::FolderLocks;
use crate::{Result, Root};

const MAX_CONFLICTS_NAMED: usize = 20;

impl Root {
    /// Has writes and transactions keep a journal under `data_dir`, so that
    /// [`recover`](Self::recover) can undo one that is killed. Declare the data dir among the
    /// plugin's needs. If it cannot be written, the journal is `.bx-journal` in the root.
    #[must_use]
    pub fn journal_in(mut self, data_dir: impl Into<PathBuf>) -> Self {
        self.journal = Some(data_dir.into());
        self
    }

    /// Rolls back every transaction in this root that was killed before its commit, and clears up
    /// after those that were killed later. Returns what there is to tell the user.
    ///
    /// A transaction that is still running is left alone, and so is a file that was changed after
    /// the kill. Call this at the start of each call, before taking any lock: it is cheap when
    /// there is nothing to do. A new transaction calls it too.
    pub fn recover(&self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let places = journal::abandoned(self);
        if places.is_empty() {
            return Ok(notes);
        }
        let _locks = FolderLocks::acquire(self, &[Path::new("")].into(), |_| Ok(()))?;
        for place in places {
            let journal = place.path(self);
            finish(self, place, &mut notes).map_err(|error| {
                io::Error::other(format!(
                    "an interrupted change could not be undone ({error}). \
                     Fix that, or delete its journal {} to keep the files as they are",
                    journal.display()
                ))
            })?;
        }
        Ok(notes)
    }
}

fn finish(root: &Root, place: JournalPath, notes: &mut Vec<String>) -> Result<()> {
    let Some(abandoned) = place.claim(root)? else {
        return Ok(());
    };
    let mut log = UndoLog::resume(root, abandoned);
    match log.steps.last() {
        None => {}
        Some(Step::Committed) => notes.extend(log.clean_up().err().map(|it| it.to_string())),
        Some(_) => {
            let first = log.steps[0].path().display().to_string();
            log.roll_back()?;
            notes.push(format!(
                "An earlier call was killed while it changed files, starting with {first}. Its changes have been undone."
            ));
            let more = log.conflicts.len().saturating_sub(MAX_CONFLICTS_NAMED);
            notes.extend(log.conflicts.drain(..).take(MAX_CONFLICTS_NAMED));
            notes.extend((more > 0).then(|| format!("The same goes for {more} more paths.")));
        }
    }
    Ok(())
}
