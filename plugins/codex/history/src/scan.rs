//! Takes stock of a tree: one `fstatat` for each entry, and then a read of each file that changed.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{io, thread};

use bx_plugin_kit::{Entry, Error, Result, Transaction};
use rustix::fs::{AtFlags, FileType, Stat};

use crate::manifest::{Item, Manifest, Stamp};
use crate::store::{BLOCK, Store};
use crate::{History, State, now};

/// Files for each job of a thread.
const BATCH: usize = 32;
const MAX_THREADS: usize = 8;

/// What to take stock of.
pub struct Scan<'a> {
    /// Where to start. None stands for the whole root.
    pub starts: &'a [PathBuf],
    /// If there are any, only what is at, below or on the way to these.
    pub only: &'a [PathBuf],
    /// What to leave out, in the byte order of paths.
    pub except: &'a [&'a OsStr],
    pub include_ignored: bool,
    pub max_file_bytes: u64,
    pub cache: &'a Manifest,
}

/// An entry as the walk sees it.
pub enum Listed {
    Known(Item),
    /// A file that must be read.
    Unread {
        size: u64,
        mode: u32,
        stamp: Option<Stamp>,
    },
}

pub struct Listing {
    pub entries: Vec<(PathBuf, Listed)>,
    /// Why a folder could not be listed, if one could not.
    pub first_error: Option<Error>,
    /// What git lists but a `.ignore` file leaves out.
    pub hidden: Vec<PathBuf>,
}

impl Listing {
    /// The room that all its files would take in the store.
    pub fn bytes(&self) -> u64 {
        let sizes = self.entries.iter().map(|(_, listed)| match listed {
            Listed::Known(item) => item.state.content().map_or(0, |(_, size)| size),
            Listed::Unread { size, .. } => *size,
        });
        sizes.fold(0, |sum, size| {
            sum.saturating_add(size.next_multiple_of(BLOCK))
        })
    }
}

impl History<'_> {
    pub(crate) fn list(&self, scan: &Scan) -> Result<Listing> {
        let protected = self.protected_in_root();
        let skip = |entry: &Entry| {
            let path = entry.path();
            let is_near = |only: &PathBuf| path.starts_with(only) || only.starts_with(path);
            Transaction::is_temporary(entry.name())
                || scan.except.binary_search(&path.as_os_str()).is_ok()
                || protected.iter().any(|protected| protected == path)
                || !(scan.only.is_empty() || scan.only.iter().any(is_near))
        };
        let (mut entries, mut hidden, mut first_error) = (Vec::new(), Vec::new(), None);
        let (whole, began) = ([PathBuf::new()], now());
        for start in if scan.starts.is_empty() {
            &whole
        } else {
            scan.starts
        } {
            match self.state_of_old_path(start, 0)? {
                State::Absent => continue,
                state if state.is_folder() && !scan.starts.is_empty() => {
                    entries.push((start.clone(), Listed::Known(Item { state, stamp: None })));
                }
                _ => {}
            }
            let mut walked = (self.root.exact(start)?.walk())
                .all_kinds(true)
                .include_ignored(scan.include_ignored)
                .name_ignored(true)
                .skip(skip)
                .cancel_when(|| (self.is_cancelled)())
                .run(|| (), |(), entry| describe(entry, scan, began))?;
            entries.append(&mut walked.found);
            let ignored = walked.ignored.into_iter().chain(walked.hidden.clone());
            entries.extend(ignored.map(|path| {
                let state = State::Ignored;
                (path, Listed::Known(Item { state, stamp: None }))
            }));
            hidden.append(&mut walked.hidden);
            first_error = first_error.or(walked.first_error);
        }
        // What one start ignores may be another start, and then it counts.
        let is_ignored =
            |it: &Listed| matches!(it, Listed::Known(item) if item.state == State::Ignored);
        entries.sort_by(|(a, first), (b, second)| {
            let by_path = a.as_os_str().cmp(b.as_os_str());
            by_path.then_with(|| is_ignored(first).cmp(&is_ignored(second)))
        });
        entries.dedup_by(|(a, _), (b, _)| a.as_os_str() == b.as_os_str());
        Ok(Listing {
            entries,
            first_error,
            hidden,
        })
    }

    /// Reads the files that the cache did not know, and keeps them in any `store`. One that cannot
    /// be opened is [`State::Opaque`].
    pub(crate) fn read_all(&self, listing: Listing, store: Option<&Store>) -> Result<Manifest> {
        let mut entries = listing.entries;
        let mut unread: Vec<_> = (entries.iter_mut())
            .filter(|(_, listed)| matches!(listed, Listed::Unread { .. }))
            .collect();
        let batches = unread.len().div_ceil(BATCH);
        let queue = Mutex::new(unread.chunks_mut(BATCH));
        let work = || -> Result<()> {
            let next = || queue.lock().ok()?.next();
            while let Some(batch) = next() {
                for (path, listed) in batch.iter_mut().map(|entry| &mut **entry) {
                    self.read_one(path, listed, store)?;
                }
            }
            Ok(())
        };
        thread::scope(|scope| {
            let threads = match batches {
                0 | 1 => 1,
                _ => thread::available_parallelism().map_or(1, |it| it.get().min(MAX_THREADS)),
            };
            // If no thread can be had, this one does all the work.
            let helpers: Vec<_> = (1..threads)
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
                .collect();
            helpers.into_iter().fold(work(), |outcome, helper| {
                let result = helper.join();
                outcome.and(result.unwrap_or_else(|cause| std::panic::resume_unwind(cause)))
            })
        })?;
        let items = entries
            .into_iter()
            .filter_map(|(path, listed)| match listed {
                Listed::Known(item) => Some((path, item)),
                Listed::Unread { .. } => None,
            });
        Ok(Manifest(items.collect()))
    }

    fn read_one(&self, path: &Path, listed: &mut Listed, store: Option<&Store>) -> Result<()> {
        let Listed::Unread { size, mode, stamp } = *listed else {
            return Ok(());
        };
        let place = self.root.exact(path)?;
        let (state, stamp) = match place.open() {
            Ok(file) => {
                let read = self.read(file, size, store);
                let (digest, size) = read.map_err(|error| Error::from(error).at(&place))?;
                (State::File { digest, size, mode }, stamp)
            }
            Err(_) if place.exists() => (State::Opaque, None),
            // It was deleted after the walk, and stays out of the manifest.
            Err(_) => return Ok(()),
        };
        *listed = Listed::Known(Item { state, stamp });
        Ok(())
    }

    fn protected_in_root(&self) -> Vec<PathBuf> {
        let paths = self.protected.iter().map(PathBuf::as_path);
        (paths.chain([self.data_dir]))
            .filter_map(|path| path.canonicalize().ok())
            .filter_map(|path| Some(path.strip_prefix(self.root.path()).ok()?.to_owned()))
            .collect()
    }
}

fn describe(entry: &Entry, scan: &Scan, began: u64) -> Result<Option<Listed>> {
    let stat = match rustix::fs::statat(entry.folder(), entry.name(), AtFlags::SYMLINK_NOFOLLOW) {
        Err(rustix::io::Errno::NOENT) => return Ok(None),
        stat => stat.map_err(io::Error::from)?,
    };
    #[allow(clippy::useless_conversion, reason = "a mode has 16 bits on macOS")]
    let (size, mode) = (
        stat.st_size.cast_unsigned(),
        u32::from(stat.st_mode & 0o7777),
    );
    let (state, stamp) = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => (State::Folder { mode }, None),
        FileType::Symlink => {
            let target = rustix::fs::readlinkat(entry.folder(), entry.name(), Vec::new());
            let target = OsString::from_vec(target.map_err(io::Error::from)?.into_bytes());
            (State::Link(target.into()), None)
        }
        FileType::RegularFile if size <= scan.max_file_bytes => {
            let stamp = stamp(&stat, began);
            let cached = (scan.cache.get(entry.path()))
                .filter(|item| stamp.is_some() && item.stamp == stamp)
                .and_then(|item| item.state.content());
            match cached {
                Some((digest, old_size)) if old_size == size => {
                    (State::File { digest, size, mode }, stamp)
                }
                _ => return Ok(Some(Listed::Unread { size, mode, stamp })),
            }
        }
        _ => (State::Opaque, None),
    };
    Ok(Some(Listed::Known(Item { state, stamp })))
}

/// A file's stamp, unless it is what git calls racily clean: changed so shortly before the scan
/// `began` that a second change could get the same timestamps.
#[allow(clippy::unnecessary_cast, reason = "nanoseconds are signed on macOS")]
pub fn stamp(stat: &Stat, began: u64) -> Option<Stamp> {
    const SECOND: u64 = 1_000_000_000;
    let nanos = |seconds: i64, nanos| {
        seconds
            .cast_unsigned()
            .wrapping_mul(SECOND)
            .wrapping_add(nanos)
    };
    let modified = nanos(stat.st_mtime, stat.st_mtime_nsec as u64);
    let changed = nanos(stat.st_ctime, stat.st_ctime_nsec as u64);
    // The kernel's clock for files ticks every 10 ms at worst, and FAT's every 2 s.
    let margin = match stat.st_ctime_nsec {
        0 => 3 * SECOND,
        _ => SECOND / 20,
    };
    (changed.saturating_add(margin) < began).then_some([stat.st_ino, modified, changed])
}
