//! Finds what has changed in the work dir, whoever changed it.
//!
//! It compares file metadata at the start of each session. A watcher would be cheaper, but its
//! events may arrive after the call that follows a change, and it has a limit on folders.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bx_plugin_kit::{Entry, EntryKind, Root};

use crate::{Deadline, Error, Result};

/// A file changed this recently can change again and keep its timestamps, which tick coarsely.
const CLOCK_TICK: Duration = Duration::from_millis(50);

/// The protocol's `FileChangeType`.
#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Created = 1,
    Changed = 2,
    Deleted = 3,
}

/// The inode, size and time of change of each file. `None` means that it cannot be relied on.
pub struct Snapshot(HashMap<PathBuf, Option<(u64, u64, Duration)>>);

impl Snapshot {
    /// Ignored files count too, since generated code and installed packages affect types.
    pub fn take(root: &Root, deadline: Deadline<'_>) -> Result<Self> {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let stamp = |(): &mut (), entry: &Entry<'_>| {
            if entry.kind() == EntryKind::Folder {
                return Ok(Some(Some((0, 0, Duration::ZERO))));
            }
            let metadata = entry.metadata()?;
            let time = Duration::new(
                metadata.ctime().unsigned_abs(),
                metadata.ctime_nsec() as u32,
            );
            let is_settled = time.abs_diff(now) > CLOCK_TICK;
            Ok(Some(is_settled.then_some((
                metadata.ino(),
                metadata.len(),
                time,
            ))))
        };
        let failed = |error| Error::Failed(format!("cannot see the work dir: {error}"));
        let end = deadline.at;
        let walk = root
            .resolve(".")
            .map_err(failed)?
            .walk()
            .include_ignored(true)
            .all_kinds(true);
        let walk = walk
            .skip(|entry| is_skipped(root, entry.path()))
            .cancel_when(move || std::time::Instant::now() > end);
        let walked = walk.run(|| (), stamp);
        deadline.next_wait()?;
        Ok(Self(walked.map_err(failed)?.found.into_iter().collect()))
    }

    /// What happened between `earlier` and this one, in the order of the paths.
    pub fn since(&self, earlier: &Self) -> Vec<(PathBuf, Event)> {
        let changed = self
            .0
            .iter()
            .filter_map(|(path, stamp)| match earlier.0.get(path) {
                None => Some((path.clone(), Event::Created)),
                Some(old) => {
                    (old.is_none() || old != stamp).then(|| (path.clone(), Event::Changed))
                }
            });
        let deleted = earlier.0.keys().filter(|path| !self.0.contains_key(*path));
        let mut events: Vec<_> = changed
            .chain(deleted.map(|path| (path.clone(), Event::Deleted)))
            .collect();
        events.sort_by(|a, b| a.0.cmp(&b.0));
        events
    }
}

/// Whether `path` lies in a folder of installed packages.
pub fn is_dependency(path: &Path) -> bool {
    path.iter()
        .any(|part| part == "node_modules" || part == "site-packages")
}

/// Leaves out caches, and all but the top of each installed package.
fn is_skipped(root: &Root, path: &Path) -> bool {
    let caches = [
        ".cache",
        ".mypy_cache",
        ".pytest_cache",
        ".ruff_cache",
        "__pycache__",
    ];
    let name = path.file_name().unwrap_or_default();
    let is_cargo_output = || {
        root.resolve(path.join("CACHEDIR.TAG"))
            .is_ok_and(|tag| tag.exists())
    };
    caches.iter().any(|cache| name == *cache)
        || (name == "target" && is_cargo_output())
        || path.ancestors().nth(3).is_some_and(is_dependency)
}
