//! Undo and checkpoints for the codex tools. This crate knows files, and nothing of MCP.
//!
//! A [`Recorder`] wraps a transaction and keeps what each change displaces. [`History::undo`]
//! reverses recorded changes, and a checkpoint is a snapshot of the tree. Both put files back through
//! one routine, `apply`, inside a transaction of their own.
//!
//! The store is `history/v1` in the data dir:
//!
//! | Path | Holds |
//! | --- | --- |
//! | `objects/DIGEST` | A file's content or a checkpoint's manifest, named by its SHA-256 |
//! | `logs/SCOPE.changes`, `logs/SCOPE.checkpoints` | The records of one caller in one work dir |
//! | `usage` | When the store was last swept, and how large it is. It is also the store's lock |

mod apply;
mod checkpoint;
mod log;
mod manifest;
mod process;
mod recorder;
mod restore;
mod scan;
mod state;
mod store;
mod sweep;
#[cfg(test)]
mod tests;
mod token;
mod undo;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bx_plugin_kit::{Error, ErrorKind, Result, Root};

pub use crate::checkpoint::Saved;
pub use crate::log::Checkpoint;
pub use crate::recorder::Recorder;
pub use crate::restore::Comparison;
pub use crate::state::{Difference, Digest, State};
use crate::store::Store;
use crate::undo::BEFORE_UNDO;
pub use crate::undo::{Effect, Undone};

/// The bounds of the whole store, which all callers and work dirs share.
#[derive(Clone, Copy)]
pub struct Limits {
    pub max_bytes: u64,
    pub max_age: Duration,
}

impl Limits {
    /// The most that one change may displace.
    fn change_bytes(self) -> u64 {
        self.max_bytes / 4
    }

    /// The most that one checkpoint may hold.
    fn checkpoint_bytes(self) -> u64 {
        self.max_bytes / 2
    }

    /// A checkpoint leaves out larger files.
    fn file_bytes(self) -> u64 {
        self.max_bytes / 8
    }

    /// Records from before this time have expired.
    fn oldest(self) -> u64 {
        now().saturating_sub(self.max_age.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

/// The changes and checkpoints of one caller in one work dir.
#[derive(Clone)]
pub struct History<'r> {
    root: &'r Root,
    data_dir: &'r Path,
    protected: &'r [PathBuf],
    scope: String,
    /// Tells apart the callers who have no id. It is empty for one who has.
    process: String,
    limits: Limits,
    is_cancelled: Arc<dyn Fn() -> bool + Send + Sync + 'r>,
}

impl<'r> History<'r> {
    /// Callers with no id share one log, and are told apart by process.
    pub fn new(root: &'r Root, data_dir: &'r Path, caller: Option<&str>, limits: Limits) -> Self {
        Self {
            root,
            data_dir,
            protected: &[],
            scope: scope(root.path(), caller),
            process: caller.map_or_else(process::current, |_| String::new()),
            limits,
            is_cancelled: Arc::new(|| false),
        }
    }

    /// Leaves these paths out of checkpoints. The data dir is always left out.
    #[must_use]
    pub fn without(mut self, protected: &'r [PathBuf]) -> Self {
        self.protected = protected;
        self
    }

    /// Ends long work with [`ErrorKind::Cancelled`] once this is true.
    #[must_use]
    pub fn cancel_when(mut self, is_cancelled: impl Fn() -> bool + Send + Sync + 'r) -> Self {
        self.is_cancelled = Arc::new(is_cancelled);
        self
    }

    fn check_cancelled(&self) -> Result<()> {
        match (self.is_cancelled)() {
            true => Err(ErrorKind::Cancelled.into()),
            false => Ok(()),
        }
    }

    /// Take any transaction first: nothing may wait for one while it holds the store.
    fn store(&self) -> Result<Arc<Store>> {
        let folder = self.data_dir.join("history/v1");
        let store = Store::open(&folder, &self.scope, self.limits).map_err(|error| {
            failure(format!(
                "the history in {} cannot be written: {error}",
                folder.display()
            ))
        })?;
        Ok(Arc::new(store))
    }
}

/// The name under which a caller's records in a work dir are stored.
fn scope(work_dir: &Path, caller: Option<&str>) -> String {
    let work_dir = work_dir.as_os_str().as_encoded_bytes();
    let key = [work_dir, caller.unwrap_or_default().as_bytes()].join(&0);
    Digest::of(&key).to_string()[..32].to_owned()
}

/// Nanoseconds since 1970.
fn now() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn failure(message: impl Into<String>) -> Error {
    io::Error::other(message.into()).into()
}

fn size(bytes: u64) -> String {
    match bytes >> 20 {
        0..10 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        mebibytes => format!("{mebibytes} MiB"),
    }
}
