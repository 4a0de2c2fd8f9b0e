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

/// How often a restore looks again because it has changed what is ignored.
const MAX_ROUNDS: usize = 16;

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

    /// Fails if one of `paths` is neither in the checkpoint nor new since.
    fn check_known(&self, saved: &Manifest, paths: &[PathBuf]) -> Result<()> {
        let saved = saved.0.iter().filter(|it| it.1.state != State::Ignored);
        let new = self.differences.iter().map(|it| &it.path).chain(&self.left);
        let known = saved.map(|(path, _)| path).chain(new);
        match (paths.iter()).find(|path| !known.clone().any(|it| it.starts_with(path))) {
            Some(path) => {
                let problem = format!("is not in the checkpoint `{}`", self.checkpoint.name);
                Err(failure(problem).at(path.display()))
            }
            None => Ok(()),
        }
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
        let comparison = self.compare_with(store, checkpoint, &saved, paths)?;
        comparison.check_known(&saved, paths)?;
        Ok(comparison)
    }

    /// Makes the tree, or just `paths`, as it was at a checkpoint. That is recorded as a change.
    pub fn restore(&self, name: Option<&str>, paths: &[PathBuf]) -> Result<Comparison> {
        let transaction = self.root.exclusive_transaction()?;
        let store = self.store()?;
        let (checkpoint, saved) = self.load(&store, name)?;
        let mut recorder = self.record_in(Ok(store.clone()), "checkpoint restore", transaction);
        let restore = || -> Result<Comparison> {
            let mut done = self.reopen_folders(&mut recorder, &saved, paths)?;
            let mut comparison = self.compare_with(store, checkpoint, &saved, paths)?;
            comparison.check_known(&saved, paths)?;
            // What is new depends on the ignore rules, so those come back first. A `.gitignore` that
            // goes may bring another to light.
            for _ in 0..MAX_ROUNDS {
                if !comparison.has_other_ignore_rules() {
                    break;
                }
                let mut first = comparison.differences;
                first.retain(|it| it.wanted != State::Absent || is_ignore_file(&it.path));
                apply(&mut recorder, &comparison.store, &first, true)?;
                done.append(&mut first);
                let (store, checkpoint) = (comparison.store, comparison.checkpoint);
                comparison = self.compare_with(store, checkpoint, &saved, paths)?;
            }
            let mut left = apply(
                &mut recorder,
                &comparison.store,
                &comparison.differences,
                true,
            )?;
            left.sort_unstable();
            done.append(&mut comparison.differences);
            done.retain(|it| left.binary_search(&it.path).is_err());
            done.sort_by(|a, b| a.path.cmp(&b.path));
            done.dedup_by(|a, b| a.path == b.path);
            check_deletions(&recorder, &done)?;
            comparison.differences = done;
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
        let ignored = saved.0.iter().filter(|it| it.1.state == State::Ignored);
        let ignored: Vec<_> = ignored.map(|(path, _)| path.as_os_str()).collect();
        let listing = self.list(&Scan {
            starts: &checkpoint.paths,
            only: paths,
            except: &ignored,
            include_ignored: false,
            max_file_bytes,
            cache: saved,
        })?;
        let mut present = self.read_all(listing, None)?;
        present.0.retain(|(_, item)| item.state != State::Ignored);

        let (mut differences, mut left) = (Vec::new(), Vec::new());
        for (path, item) in saved.0.iter().filter(|(path, _)| is_within(path, paths)) {
            if matches!(item.state, State::Opaque | State::Ignored) {
                continue;
            }
            let now = match present.get(path) {
                Some(item) => item.state.clone(),
                // It may be there still, and ignored by now.
                None => self.state_of_old_path(path, max_file_bytes)?,
            };
            if now != item.state {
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

/// Going back on an edit is what a restore is asked for, but a file that it deletes may be the only
/// copy of something that the caller has not thought of.
fn check_deletions(recorder: &Recorder, done: &[Difference]) -> Result<()> {
    let deletes = |it: &&Difference| match it.now.is_folder() {
        true => it.wanted != State::Absent && !it.wanted.is_folder(),
        false => it.wanted == State::Absent,
    };
    match (recorder.problem(), done.iter().find(deletes)) {
        (Some(problem), Some(deleted)) => Err(failure(format!(
            "this restore would delete new files, such as {}, and could not be undone: {problem}. \
             Move or delete them first, or restore a part at a time with `paths`",
            deleted.path.display()
        ))),
        _ => Ok(()),
    }
}

fn find(all: Vec<Checkpoint>, name: Option<&str>) -> Result<Checkpoint> {
    let is_meant =
        |it: &&Checkpoint| name.map_or(!it.name.starts_with(BEFORE_UNDO), |name| it.name == name);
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
