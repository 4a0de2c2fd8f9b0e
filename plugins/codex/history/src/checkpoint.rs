//! Saves the state of the tree, compares the tree with a saved state, and goes back to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bx_plugin_kit::{Result, clip};

use crate::apply::apply;
use crate::log::CHECKPOINTS;
use crate::manifest::Manifest;
use crate::scan::Scan;
use crate::store::Store;
use crate::{BEFORE_UNDO, Checkpoint, Difference, Digest, History, Recorder, State};
use crate::{failure, now, size};

const MAX_NAME_BYTES: usize = 100;
const MAX_NAMES_LISTED: usize = 20;

/// The files whose content decides what is ignored.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

/// A checkpoint that was just saved.
pub struct Saved {
    pub checkpoint: Checkpoint,
    /// Whether it took the place of one of the same name.
    pub replaced: bool,
    /// What it does not hold, because that is too large, unreadable, a socket or a FIFO, or is in
    /// a `.ignore` file.
    pub left_out: Vec<PathBuf>,
}

/// How the tree differs from a checkpoint or, after a restore, how it did.
pub struct Comparison {
    pub checkpoint: Checkpoint,
    /// `wanted` is the checkpoint's state.
    pub differences: Vec<Difference>,
    /// What is new but stays, because it could not be kept for an undo.
    pub left: Vec<PathBuf>,
    /// Why a restore cannot be undone, if it cannot.
    pub not_kept: Option<String>,
    store: Arc<Store>,
}

impl Comparison {
    /// The content of one of the checkpoint's files.
    pub fn content(&self, digest: Digest) -> Result<Vec<u8>> {
        Ok(self.store.get(digest)?)
    }

    /// Whether the rules for what is ignored differ. Then a file may seem new that was only ignored.
    pub fn has_other_ignore_rules(&self) -> bool {
        (self.differences.iter()).any(|difference| is_ignore_file(&difference.path))
    }
}

impl History<'_> {
    /// The caller's checkpoints, oldest first.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        self.checkpoints_in(&*self.store()?)
    }

    /// Saves all that is not ignored at and below `paths`, or in the whole root if there are none.
    /// With no `name`, it gets the next number.
    pub fn save(&self, name: Option<&str>, paths: &[PathBuf]) -> Result<Saved> {
        if name.is_some_and(|name| name.len() > MAX_NAME_BYTES || name.contains(char::is_control)) {
            let rule = format!("a checkpoint's name is one line of at most {MAX_NAME_BYTES} bytes");
            return Err(failure(rule));
        }
        for path in paths {
            let place = self.root.exact(path)?;
            place.metadata().and_then(|_| place.check_writable())?;
        }
        // The lock keeps a change of several files from being saved half done.
        let transaction = self.root.exclusive_transaction()?;
        let store = self.store()?;
        let saved = self.save_in(&store, name, paths, false);
        drop(transaction);
        _ = store.tidy();
        saved
    }

    /// Saves what a forced undo is about to overwrite.
    pub(crate) fn save_overwritten(&self, store: &Store, paths: &[PathBuf]) -> Result<()> {
        if !paths.is_empty() {
            self.save_in(store, Some(BEFORE_UNDO), paths, true)?;
        }
        Ok(())
    }

    fn save_in(
        &self,
        store: &Store,
        name: Option<&str>,
        paths: &[PathBuf],
        include_ignored: bool,
    ) -> Result<Saved> {
        let earlier = self.checkpoints_in(store)?;
        let cache = (earlier.iter().rfind(|it| it.paths == paths))
            .or(earlier.iter().rfind(|it| it.paths.is_empty()))
            .and_then(|checkpoint| Some((checkpoint.manifest, load_cache(store, checkpoint)?)));
        let mut listing = self.list(&Scan {
            starts: paths,
            only: &[],
            include_ignored,
            max_file_bytes: self.limits.file_bytes(),
            cache: cache.as_ref().map_or(&Manifest::default(), |(_, it)| it),
        })?;
        if listing.bytes() > self.limits.checkpoint_bytes() {
            return Err(failure(format!(
                "the files take {}, and a checkpoint holds at most {}. \
                 Name fewer in `paths`, or have the user raise the setting undo_max_bytes",
                size(listing.bytes()),
                size(self.limits.checkpoint_bytes()),
            )));
        }
        let has_unreadable = listing.first_error.is_some();
        let hidden = std::mem::take(&mut listing.hidden);
        let mut manifest = self.read_all(listing, Some(store))?;
        if has_unreadable {
            self.mark_unreadable_folders(&mut manifest);
        }

        let numbers = earlier.iter().filter_map(|it| it.name.parse::<u64>().ok());
        let next = numbers.max().unwrap_or(0).saturating_add(1);
        let checkpoint = Checkpoint {
            name: name.map_or(next.to_string(), str::to_owned),
            time: now(),
            manifest: match cache {
                Some((digest, cache)) if cache == manifest => digest,
                _ => manifest.save(store)?,
            },
            files: manifest.objects().count() as u64,
            bytes: manifest.objects().map(|(_, size)| size).sum(),
            paths: paths.to_owned(),
        };
        let mut log = store.open_log(CHECKPOINTS)?;
        log.append(|out| checkpoint.write(out))?;
        let opaque = manifest
            .0
            .into_iter()
            .filter(|it| it.1.state == State::Opaque);
        Ok(Saved {
            replaced: earlier.iter().any(|it| it.name == checkpoint.name),
            left_out: opaque.map(|(path, _)| path).chain(hidden).collect(),
            checkpoint,
        })
    }

    /// A folder that could not be listed must not pass for an empty one, or a restore would empty it.
    fn mark_unreadable_folders(&self, manifest: &mut Manifest) {
        for (path, item) in &mut manifest.0 {
            let listing = || self.root.path().join(&path).join(".").read_dir();
            if item.state.is_folder() && listing().is_err() {
                item.state = State::Opaque;
            }
        }
    }

    /// Compares the tree, or just `paths`, with the checkpoint called `name` or else the newest.
    pub fn compare(&self, name: Option<&str>, paths: &[PathBuf]) -> Result<Comparison> {
        self.compare_in(self.store()?, name, paths)
    }

    /// Makes the tree, or just `paths`, as it was at a checkpoint. That is recorded as a change.
    pub fn restore(&self, name: Option<&str>, paths: &[PathBuf]) -> Result<Comparison> {
        let transaction = self.root.exclusive_transaction()?;
        let mut comparison = self.compare_in(self.store()?, name, paths)?;
        let store = Ok(Arc::clone(&comparison.store));
        let mut recorder = self.record_in(store, "checkpoint restore", transaction);
        match self.go_back(&mut recorder, &mut comparison, paths) {
            Ok(()) => comparison.not_kept = recorder.commit()?,
            Err(error) => return Err(recorder.abort(error)),
        }
        Ok(comparison)
    }

    fn go_back(
        &self,
        recorder: &mut Recorder,
        comparison: &mut Comparison,
        paths: &[PathBuf],
    ) -> Result<()> {
        let has_other_rules = comparison.has_other_ignore_rules();
        let (store, differences) = (&comparison.store, &mut comparison.differences);
        let is_new = |it: &mut Difference| it.wanted == State::Absent && !is_ignore_file(&it.path);
        // If `.gitignore` was deleted, `.env` seems new. So the old rules come back first, and only
        // what they do not ignore either is deleted.
        let mut new: Vec<_> = differences
            .extract_if(.., |it| has_other_rules && is_new(it))
            .collect();
        let mut left = apply(recorder, store, differences, true)?;
        if !new.is_empty() {
            let seen = self.list(&Scan {
                starts: &comparison.checkpoint.paths,
                only: paths,
                include_ignored: false,
                max_file_bytes: 0,
                cache: &Manifest::default(),
            })?;
            new.retain(|Difference { path, .. }| {
                let order = |(it, _): &(PathBuf, _)| it.as_os_str().cmp(path.as_os_str());
                seen.entries.binary_search_by(order).is_ok()
            });
            left.extend(apply(recorder, store, &new, true)?);
        }
        left.sort_unstable();
        differences.append(&mut new);
        differences.retain(|it| left.binary_search(&it.path).is_err());
        differences.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    fn compare_in(
        &self,
        store: Arc<Store>,
        name: Option<&str>,
        paths: &[PathBuf],
    ) -> Result<Comparison> {
        let checkpoint = find(self.checkpoints_in(&store)?, name)?;
        let saved = Manifest::load(&store, checkpoint.manifest)?;
        // The walk starts where the checkpoint's did. One that started at `paths` would take an
        // ignored folder that is named there for a new one.
        let max_file_bytes = self.limits.file_bytes();
        let listing = self.list(&Scan {
            starts: &checkpoint.paths,
            only: paths,
            include_ignored: false,
            max_file_bytes,
            cache: &saved,
        })?;
        let present = self.read_all(listing, None)?;
        if let Some(path) = paths.iter().find(|path| {
            let mut all = saved.0.iter().chain(&present.0);
            !all.any(|(it, _)| it.starts_with(path))
        }) {
            let problem = format!("is not in the checkpoint `{}`", checkpoint.name);
            return Err(failure(problem).at(path.display()));
        }

        let is_asked =
            |path: &Path| paths.is_empty() || paths.iter().any(|it| path.starts_with(it));
        let (mut differences, mut left) = (Vec::new(), Vec::new());
        for (path, item) in saved.0.iter().filter(|(path, _)| is_asked(path)) {
            let now = match present.get(path) {
                Some(item) => item.state.clone(),
                // It may be there still, and ignored by now.
                None => self.state_of_old_path(path, max_file_bytes)?,
            };
            if now != item.state && item.state != State::Opaque {
                let (path, wanted) = (path.clone(), item.state.clone());
                differences.push(Difference { path, now, wanted });
            }
        }
        for (path, item) in present.0.into_iter().filter(|(path, _)| is_asked(path)) {
            // What lies in a folder that was a file goes with that folder. What lies in one that was
            // unreadable is not known to be new.
            let mut folders = path.ancestors().skip(1).filter_map(|it| saved.get(it));
            if saved.get(&path).is_some() || folders.any(|it| !it.state.is_folder()) {
                continue;
            }
            match item.state {
                State::Opaque => left.push(path),
                now => {
                    let wanted = State::Absent;
                    differences.push(Difference { path, now, wanted });
                }
            }
        }
        differences
            .retain(|it| (self.root.exact(&it.path)).is_ok_and(|it| it.check_writable().is_ok()));
        differences.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Comparison {
            checkpoint,
            differences,
            left,
            not_kept: None,
            store,
        })
    }

    fn checkpoints_in(&self, store: &Store) -> Result<Vec<Checkpoint>> {
        let mut all = Checkpoint::read_all(&store.read_log(CHECKPOINTS)?);
        let oldest = self.limits.oldest();
        all.retain(|checkpoint| checkpoint.time >= oldest);
        Ok(all)
    }
}

fn find(all: Vec<Checkpoint>, name: Option<&str>) -> Result<Checkpoint> {
    let is_meant = |it: &&Checkpoint| name.map_or(it.name != BEFORE_UNDO, |name| it.name == name);
    if let Some(checkpoint) = all.iter().rfind(is_meant) {
        return Ok(checkpoint.clone());
    }
    let names = all.iter().rev().take(MAX_NAMES_LISTED);
    let names: Vec<_> = names.map(|it| it.name.as_str()).collect();
    Err(failure(match name {
        Some(name) if !names.is_empty() => format!(
            "there is no checkpoint `{}`. The newest are: {}",
            clip(name, MAX_NAME_BYTES),
            names.join(", ")
        ),
        _ => "there is no checkpoint. Save one before the work that it should guard".into(),
    }))
}

/// The manifest of an earlier checkpoint, if the store can be trusted to hold its content.
fn load_cache(store: &Store, checkpoint: &Checkpoint) -> Option<Manifest> {
    let manifest = Manifest::load(store, checkpoint.manifest).ok()?;
    // Content is not synced, so a power cut since then may have lost some.
    let is_from_this_boot = uptime().is_some_and(|uptime| checkpoint.age() < uptime);
    (is_from_this_boot
        || manifest
            .objects()
            .all(|(digest, size)| store.has(digest, size)))
    .then_some(manifest)
}

fn uptime() -> Option<Duration> {
    let text = std::fs::read_to_string("/proc/uptime").ok()?;
    Duration::try_from_secs_f64(text.split(' ').next()?.parse().ok()?).ok()
}

fn is_ignore_file(path: &Path) -> bool {
    (path.file_name()).is_some_and(|name| IGNORE_FILES.iter().any(|it| name == *it))
}
