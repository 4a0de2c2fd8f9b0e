//! Keeps the store within its bounds: drops the oldest records, then the content that none needs.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};

use crate::log::{CHANGES, CHECKPOINTS, Change, Checkpoint};
use crate::manifest::Manifest;
use crate::store::{BLOCK, Store, private};
use crate::token::Writer;
use crate::{Digest, now};

/// How many of each a sweep leaves to one caller in one work dir.
const MAX_CHANGES: usize = 1000;
const MAX_CHECKPOINTS: usize = 100;

const SWEEP_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
const LONG_LOG_INTERVAL: Duration = Duration::from_secs(60);

/// The start of `usage`, which holds the time of the last sweep.
const HEADER_BYTES: u64 = 8;

enum Record {
    Change(Change),
    Checkpoint(Checkpoint),
}

struct Log {
    path: PathBuf,
    old: Vec<u8>,
    /// Oldest first, with `None` for each that is dropped.
    records: Vec<Option<Record>>,
}

impl Record {
    fn time(&self) -> u64 {
        match self {
            Self::Change(change) => change.time,
            Self::Checkpoint(checkpoint) => checkpoint.time,
        }
    }

    fn write(&self, out: &mut Writer) {
        match self {
            Self::Change(change) => change.write(out),
            Self::Checkpoint(checkpoint) => checkpoint.write(out),
        }
    }
}

impl Store {
    /// Sweeps if that is due. Call it last, with no transaction open: it may wait for other users.
    pub fn tidy(&self) -> io::Result<()> {
        self.count()?;
        let operation = match (self.is_full()?, self.is_stale()) {
            (true, _) => FlockOperation::LockExclusive,
            (false, true) => FlockOperation::NonBlockingLockExclusive,
            (false, false) => return Ok(()),
        };
        rustix::io::retry_on_intr(|| flock(&self.usage, operation))?;
        // Someone else may have swept during the wait.
        let swept = match self.is_full()? || self.is_stale() {
            true => self.sweep(),
            false => Ok(()),
        };
        flock(&self.usage, FlockOperation::Unlock)?;
        swept
    }

    fn is_full(&self) -> io::Result<bool> {
        let blocks = self.usage.metadata()?.len().saturating_sub(HEADER_BYTES);
        Ok(blocks > self.limits.max_bytes / BLOCK)
    }

    fn is_stale(&self) -> bool {
        let mut header = [0; HEADER_BYTES as usize];
        // A new store has no header, and counts as never swept.
        _ = self.usage.read_exact_at(&mut header, 0);
        let interval = match self.has_long_log.load(Ordering::Relaxed) {
            true => LONG_LOG_INTERVAL,
            false => SWEEP_INTERVAL,
        };
        let elapsed = Duration::from_nanos(now().abs_diff(u64::from_le_bytes(header)));
        elapsed > interval.min(self.limits.max_age)
    }

    fn sweep(&self) -> io::Result<()> {
        let mut logs = self.read_logs()?;
        let (needed, bytes) = self.choose(&mut logs)?;
        // Logs go first, so that a kill leaves no record without its content.
        for log in &logs {
            let mut out = Writer::default();
            (log.records.iter().flatten()).for_each(|record| record.write(&mut out));
            if out.0.is_empty() {
                fs::remove_file(&log.path)?;
            } else if out.0 != log.old {
                let path = self.folder.join("new-log");
                let mut file = (private().write(true).create(true).truncate(true)).open(&path)?;
                file.write_all(&out.0)?;
                file.sync_data()?;
                fs::rename(path, &log.path)?;
            }
        }
        for path in self.list("objects")? {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            if !Digest::parse(name).is_some_and(|digest| needed.contains(&digest)) {
                fs::remove_file(path)?;
            }
        }
        self.usage.set_len(0)?;
        (&self.usage).write_all(&now().to_le_bytes())?;
        self.usage.set_len(HEADER_BYTES + bytes.div_ceil(BLOCK))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<PathBuf>> {
        match self.folder.join(folder).read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.path())).collect(),
        }
    }

    /// Every log, without the records that are too old or too many.
    fn read_logs(&self) -> io::Result<Vec<Log>> {
        let (mut logs, oldest) = (Vec::new(), self.limits.oldest());
        for path in self.list("logs")? {
            let old = fs::read(&path)?;
            let (mut records, most): (Vec<_>, _) = match path.extension() {
                Some(kind) if kind == CHANGES => {
                    let changes = Change::read_all(&old).into_iter();
                    (changes.map(Record::Change).collect(), MAX_CHANGES)
                }
                Some(kind) if kind == CHECKPOINTS => {
                    let checkpoints = Checkpoint::read_all(&old).into_iter();
                    let checkpoints = checkpoints.map(Record::Checkpoint);
                    (checkpoints.collect(), MAX_CHECKPOINTS)
                }
                _ => continue,
            };
            records.retain(|record| record.time() >= oldest);
            records.drain(..records.len().saturating_sub(most));
            let records = records.into_iter().map(Some).collect();
            logs.push(Log { path, old, records });
        }
        Ok(logs)
    }

    /// Drops the records that do not fit, and returns the content and the size of the rest.
    fn choose(&self, logs: &mut [Log]) -> io::Result<(HashSet<Digest>, u64)> {
        // The newest go first, but before them this caller's last change and last checkpoint. So a
        // flood of changes never pushes out the checkpoint that was saved to guard against it.
        let mut order = Vec::new();
        for (number, log) in logs.iter().enumerate() {
            let is_ours = log.path.file_stem().is_some_and(|it| *it == *self.scope);
            let mut time = u64::MAX;
            for (index, record) in log.records.iter().enumerate().rev() {
                // A log is in order, even if the clock was set back.
                time = time.min(record.as_ref().map_or(0, Record::time));
                let is_first = is_ours && index + 1 == log.records.len();
                order.push((is_first, time, index, number));
            }
        }
        order.sort_unstable_by_key(|&key| Reverse(key));

        // A quarter is left free, so that the next sweep is a while off.
        let budget = self.limits.max_bytes - self.limits.max_bytes / 4;
        let (mut needed, mut total) = (HashSet::new(), 0);
        for (is_first, _, index, number) in order {
            let records = &mut logs[number].records;
            let Some(record) = &records[index] else {
                continue;
            };
            let mut objects = match self.objects_of(record, &needed) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    records[index] = None;
                    continue;
                }
                objects => objects?,
            };
            objects.retain(|digest, _| !needed.contains(digest));
            let mut line = Writer::default();
            record.write(&mut line);
            let sizes = objects.values().map(|size| size.next_multiple_of(BLOCK));
            let cost = line.0.len() as u64 + sizes.sum::<u64>();
            match record {
                _ if is_first || total + cost <= budget => {
                    total += cost;
                    needed.extend(objects.into_keys());
                }
                // Changes are undone in order, so those before it are of no use either.
                Record::Change(_) => records[..=index].fill_with(|| None),
                Record::Checkpoint(_) => records[index] = None,
            }
        }
        Ok((needed, total))
    }

    fn objects_of(
        &self,
        record: &Record,
        needed: &HashSet<Digest>,
    ) -> io::Result<HashMap<Digest, u64>> {
        Ok(match record {
            Record::Change(change) => change.objects().collect(),
            Record::Checkpoint(it) if needed.contains(&it.manifest) => HashMap::new(),
            Record::Checkpoint(it) => {
                let size = self.get(it.manifest)?.len() as u64;
                let manifest = Manifest::load(self, it.manifest)?;
                manifest.objects().chain([(it.manifest, size)]).collect()
            }
        })
    }
}
