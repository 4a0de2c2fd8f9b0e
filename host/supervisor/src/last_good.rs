//! Tells other processes that this one serves the last good version of a file which no longer loads.
//!
//! A server on stdio cannot be asked, so every server leaves a marker in the data dir, and locks it.
//! The system frees the lock however the server ends.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::{LoadedPlugin, Settings, Slot, Supervisor};

const FOLDER: &str = "last-good";
const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 64 << 10;

/// What a marker says.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct LastGood {
    format: u32,
    file: String,
    pub name: String,
    pub version: Option<String>,
    /// The id of the server's process.
    pub process: u32,
}

impl LastGood {
    /// What the running servers with this data dir say. It removes the markers of those that have ended.
    pub fn find(settings: &Settings) -> BTreeSet<Self> {
        let entries = fs::read_dir(settings.data_dir.join(FOLDER));
        let paths = entries.into_iter().flatten().flatten().map(|it| it.path());
        let markers = paths.filter(|path| path.extension().is_some_and(|it| it == "json"));
        markers.filter_map(|path| Self::read(&path)).collect()
    }

    fn read(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(_)) => return None,
            Ok(()) => return fs::remove_file(path).ok().and(None),
        }
        let said: Self = serde_json::from_reader(io::BufReader::new(file.take(MAX_BYTES))).ok()?;
        (said.format == FORMAT).then_some(said)
    }

    /// Whether this is an earlier version of one of `supervisor`'s slots. A `NAME.mcp.json` that
    /// cannot be parsed has one slot there, which stands for all the servers that it used to name.
    pub fn stands_for(&self, slot: &Slot, supervisor: &Supervisor) -> bool {
        let has_file = |it: &Slot| it.source.path().is_some_and(|it| resolved(it) == self.file);
        let is_it = |it: &Slot| it.source.name() == self.name && has_file(it);
        is_it(slot) || has_file(slot) && !supervisor.slots().any(is_it)
    }
}

/// Two processes may reach one plugin dir by different paths.
fn resolved(file: &Path) -> String {
    let path = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    path.to_string_lossy().into_owned()
}

/// Dropping it removes the marker.
pub(crate) struct Marker {
    path: PathBuf,
    _locked: File,
}

impl Marker {
    /// `None` if the data dir cannot be written, which costs only a hint in `plugin list`.
    pub fn new(settings: &Settings, file: &Path, kept: &LoadedPlugin) -> Option<Self> {
        // This clears away what killed servers have left.
        LastGood::find(settings);
        let said = LastGood {
            format: FORMAT,
            file: resolved(file),
            name: kept.plugin.name.clone(),
            version: kept.version(),
            process: std::process::id(),
        };
        Self::write(&settings.data_dir.join(FOLDER), &said).ok()
    }

    fn write(folder: &Path, said: &LastGood) -> io::Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let path = folder.join(format!("{}-{number}.json", said.process));
        // It gets its name once it is locked, or another process would take it for a leftover.
        let partial = path.with_extension("partial");
        fs::create_dir_all(folder)?;
        let mut file = File::create(&partial)?;
        file.try_lock()?;
        file.write_all(&serde_json::to_vec(said)?)?;
        fs::rename(partial, &path)?;
        Ok(Self {
            path,
            _locked: file,
        })
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
