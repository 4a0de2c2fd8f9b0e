//! Replaces one file atomically.

use std::io::Read;

use crate::error::At;
use crate::{Result, RootPath, Transaction};

/// What a write did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The file's new size.
    pub bytes: u64,
    /// Whether the file is new.
    pub created: bool,
    /// How many other hard links the file had. They keep the old content.
    pub other_links: u64,
    /// Whether the file was overwritten because it could not be replaced: it is a bind mount, or
    /// its folder is read-only. Other programs may have seen it half written.
    pub in_place: bool,
}

/// An exclusive lock on one file, honoured by all threads and processes that use this kit.
///
/// Read the file after taking the lock. A thread that holds a lock or a [`Transaction`] must not
/// take another, because it could deadlock with itself.
#[derive(Debug)]
pub struct FileLock<'r> {
    path: RootPath<'r>,
    transaction: Transaction<'r>,
}

impl<'r> RootPath<'r> {
    /// Locks this file, waiting if someone else holds the lock. Missing parent folders are created,
    /// and removed again if nothing is written.
    pub fn lock(&self) -> Result<FileLock<'r>> {
        self.check_writable()?;
        Ok(FileLock {
            path: self.clone(),
            transaction: Transaction::begin(self.root(), &[self.folder()].into()).at(self)?,
        })
    }
}

impl FileLock<'_> {
    /// Creates or replaces the file in one step, keeping its mode and, as far as allowed, its
    /// owner and extended attributes. After an error or a kill, the old file is whole.
    pub fn write(self, bytes: &[u8]) -> Result<Written> {
        self.write_from(bytes, None)
    }

    /// Like [`write`](Self::write), streamed from `content`, and with `mode` if one is given.
    pub fn write_from(mut self, content: impl Read, mode: Option<u32>) -> Result<Written> {
        let written = self.transaction.write_from(&self.path, content, mode)?;
        self.transaction.commit().at(&self.path)?;
        Ok(written)
    }
}
