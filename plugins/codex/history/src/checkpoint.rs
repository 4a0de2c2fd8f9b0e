//! Saves the state of the tree.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use bx_plugin_kit::Result;

use crate::log::CHECKPOINTS;
use crate::manifest::{Item, Manifest};
use crate::scan::Scan;
use crate::store::Store;
use crate::{BEFORE_UNDO, Checkpoint, Digest, History, State, failure, now, size};

pub const MAX_NAME_BYTES: usize = 100;

/// A checkpoint that was just saved.
pub struct Saved {
    pub checkpoint: Checkpoint,
    /// Whether it took the place of one of the same name.
    pub replaced: bool,
    /// What it does not hold, because that is too large, unreadable, a socket or a FIFO, or is in
    /// a `.ignore` file.
    pub left_out: Vec<PathBuf>,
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

    /// Saves what a forced undo is about to overwrite, and returns the names of the checkpoints.
    /// `paths` are on disk. The content of `displaced` is in the store, as a later call replaced it.
    pub(crate) fn save_overwritten(
        &self,
        store: &Store,
        paths: &[PathBuf],
        displaced: Vec<BTreeMap<OsString, State>>,
    ) -> Result<Vec<String>> {
        let earlier = self.checkpoints_in(store)?;
        let numbered = (2..).map(|number| format!("{BEFORE_UNDO}-{number}"));
        let mut free = (std::iter::once(BEFORE_UNDO.to_owned()).chain(numbered))
            .filter(|name| earlier.iter().all(|it| it.name != *name));
        let mut names = Vec::new();
        if !paths.is_empty() {
            let saved = self.save_in(store, free.next().as_deref(), paths, true)?;
            names.push(saved.checkpoint.name);
        }
        for (states, name) in displaced.into_iter().zip(free) {
            let item = |(path, state): (OsString, _)| (path.into(), Item { state, stamp: None });
            let manifest = Manifest(states.into_iter().map(item).collect());
            let paths = manifest.0.iter().map(|(path, _)| path.clone()).collect();
            let digest = manifest.save(store)?;
            names.push(add(store, name, digest, &manifest, paths)?.name);
        }
        Ok(names)
    }

    fn save_in(
        &self,
        store: &Store,
        name: Option<&str>,
        paths: &[PathBuf],
        must_be_whole: bool,
    ) -> Result<Saved> {
        let earlier = self.checkpoints_in(store)?;
        let cache = (earlier.iter().rfind(|it| it.paths == paths))
            .or(earlier.iter().rfind(|it| it.paths.is_empty()))
            .and_then(|checkpoint| Some((checkpoint.manifest, load_cache(store, checkpoint)?)));
        let mut listing = self.list(&Scan {
            starts: paths,
            only: &[],
            except: &[],
            include_ignored: must_be_whole,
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

        let opaque = manifest.0.iter().filter(|it| it.1.state == State::Opaque);
        let left_out: Vec<_> = opaque.map(|(path, _)| path.clone()).chain(hidden).collect();
        if let Some(path) = left_out.first().filter(|_| must_be_whole) {
            let problem = "has changed since, and is too large, unreadable or special, so it cannot \
                be saved before it is overwritten. Move or delete it first. No file was changed.";
            return Err(failure(problem).at(path.display()));
        }

        let numbers = earlier.iter().filter_map(|it| it.name.parse::<u64>().ok());
        let next = numbers.max().unwrap_or(0).saturating_add(1);
        let name = name.map_or(next.to_string(), str::to_owned);
        let digest = match cache {
            Some((digest, cache)) if cache == manifest => digest,
            _ => manifest.save(store)?,
        };
        let checkpoint = add(store, name, digest, &manifest, paths.to_owned())?;
        Ok(Saved {
            replaced: earlier.iter().any(|it| it.name == checkpoint.name),
            left_out,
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

    pub(crate) fn checkpoints_in(&self, store: &Store) -> Result<Vec<Checkpoint>> {
        let mut all = Checkpoint::read_all(&store.read_log(CHECKPOINTS)?);
        let oldest = self.limits.oldest();
        all.retain(|checkpoint| checkpoint.time >= oldest);
        Ok(all)
    }
}

/// Adds a checkpoint to the log. `digest` is that of its saved `manifest`.
fn add(
    store: &Store,
    name: String,
    digest: Digest,
    manifest: &Manifest,
    paths: Vec<PathBuf>,
) -> Result<Checkpoint> {
    let checkpoint = Checkpoint {
        name,
        time: now(),
        manifest: digest,
        files: manifest.objects().count() as u64,
        bytes: manifest.objects().map(|(_, size)| size).sum(),
        paths,
    };
    let mut log = store.open_log(CHECKPOINTS)?;
    log.append(|out| checkpoint.write(out))?;
    Ok(checkpoint)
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
    let read = || std::fs::read_to_string("/proc/uptime").ok();
    let text = bx_plugin_kit::process::platform::has_proc().then(read)??;
    Duration::try_from_secs_f64(text.split(' ').next()?.parse().ok()?).ok()
}
