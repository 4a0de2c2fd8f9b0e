//! Compares the tree with a checkpoint, and goes back to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_plugin_kit::{Result, clip};

use crate::apply::{OPEN, apply};
use crate::checkpoint::MAX_NAME_BYTES;
use crate::manifest::Manifest;
use crate::scan::Scan;
use crate::store::Store;
use crate::{BEFORE_UNDO, Checkpoint, Difference, Digest, History, Recorder, State, failure};

const MAX_NAMES_LISTED: usize = 20;

/// The files whose content decides what is ignored.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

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

impl<'r> History<'r> {
    /// Compares the tree, or just `paths`, with the checkpoint called `name` or else the newest.
    pub fn compare(&self, name: Option<&str>, paths: &[PathBuf]) -> Result<Comparison> {
        let store = self.store()?;
        let (checkpoint, saved) = self.load(&store, name)?;
        self.compare_with(store, checkpoint, &saved, paths)
    }

    /// Makes the tree, or just `paths`, as it was at a checkpoint. That is recorded as a change.
    pub fn restore(&self, name: Option<&str>, paths: &[PathBuf]) -> Result<Comparison> {
        let transaction = self.root.exclusive_transaction()?;
        let store = self.store()?;
        let (checkpoint, saved) = self.load(&store, name)?;
        let mut recorder = self.record_in(Ok(store.clone()), "checkpoint restore", transaction);
        let restore = || -> Result<Comparison> {
            let mut reopened = self.reopen_folders(&mut recorder, &saved, paths)?;
            let mut comparison = self.compare_with(store, checkpoint, &saved, paths)?;
            self.go_back(&mut recorder, &mut comparison, paths)?;
            reopened.append(&mut comparison.differences);
            reopened.sort_by(|a, b| a.path.cmp(&b.path));
            reopened.dedup_by(|a, b| a.path == b.path);
            comparison.differences = reopened;
            Ok(comparison)
        };
        match restore() {
            Ok(comparison) => Ok(Comparison {
                not_kept: recorder.commit()?,
                ..comparison
            }),
            Err(error) => Err(recorder.abort(error)),
        }
    }

    fn load(&self, store: &Store, name: Option<&str>) -> Result<(Checkpoint, Manifest)> {
        let checkpoint = find(self.checkpoints_in(store)?, name)?;
        let saved = Manifest::load(store, checkpoint.manifest)?;
        Ok((checkpoint, saved))
    }

    /// Opens the folders that a command such as `chmod -R 644` has closed, since nothing in them
    /// could be compared.
    fn reopen_folders(
        &self,
        recorder: &mut Recorder<'r>,
        saved: &Manifest,
        paths: &[PathBuf],
    ) -> Result<Vec<Difference>> {
        const LISTABLE: u32 = 0o500;
        let mut reopened = Vec::new();
        for (path, item) in &saved.0 {
            if item.state.is_folder()
                && is_within(path, paths)
                && let now @ State::Folder { mode } = self.state_of_old_path(path, 0)?
                && mode & LISTABLE != LISTABLE
                && now != item.state
            {
                recorder.set_mode(&self.root.exact(path)?, mode | OPEN)?;
                let (path, wanted) = (path.clone(), item.state.clone());
                reopened.push(Difference { path, now, wanted });
            }
        }
        Ok(reopened)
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
        Ok(())
    }

    fn compare_with(
        &self,
        store: Arc<Store>,
        checkpoint: Checkpoint,
        saved: &Manifest,
        paths: &[PathBuf],
    ) -> Result<Comparison> {
        // The walk starts where the checkpoint's did. One that started at `paths` would take an
        // ignored folder that is named there for a new one.
        let max_file_bytes = self.limits.file_bytes();
        let listing = self.list(&Scan {
            starts: &checkpoint.paths,
            only: paths,
            include_ignored: false,
            max_file_bytes,
            cache: saved,
        })?;
        let present = self.read_all(listing, None)?;
        if let Some(path) = paths.iter().find(|path| {
            let mut all = saved.0.iter().chain(&present.0);
            !all.any(|(it, _)| it.starts_with(path))
        }) {
            let problem = format!("is not in the checkpoint `{}`", checkpoint.name);
            return Err(failure(problem).at(path.display()));
        }

        let (mut differences, mut left) = (Vec::new(), Vec::new());
        for (path, item) in saved.0.iter().filter(|(path, _)| is_within(path, paths)) {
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
        for (path, item) in present
            .0
            .into_iter()
            .filter(|(path, _)| is_within(path, paths))
        {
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

/// No `paths` stand for everything.
fn is_within(path: &Path, paths: &[PathBuf]) -> bool {
    paths.is_empty() || paths.iter().any(|it| path.starts_with(it))
}

fn is_ignore_file(path: &Path) -> bool {
    (path.file_name()).is_some_and(|name| IGNORE_FILES.iter().any(|it| name == *it))
}
