//! Takes back a caller's last changes.
//!
//! The whole undo is planned before a file is touched. Each change is checked against the tree as
//! the plan so far would leave it, so a dry run finds just what a real one does.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bx_plugin_kit::Result;

use crate::apply::apply;
use crate::log::{CHANGES, Change, Mark, Operation};
use crate::store::Store;
use crate::{Difference, History, Recorder, State, failure, process};

/// How the names of the checkpoints begin in which a forced undo saves what it overwrites.
pub(crate) const BEFORE_UNDO: &str = "before-undo";

const MAX_CONFLICTS_NAMED: usize = 20;

/// What an undo did or would do.
#[derive(Default)]
pub struct Undone {
    /// The tools whose calls were taken back, the last call first.
    pub tools: Vec<String>,
    pub effects: Vec<Effect>,
    /// Paths that had changed since, and were overwritten by force.
    pub forced: Vec<PathBuf>,
    /// The checkpoints that hold what was overwritten.
    pub saved_in: Vec<String>,
    /// The tools whose calls had not been kept, and were passed over by force.
    pub skipped: Vec<String>,
    /// Folders that stay because they hold other files now.
    pub left: Vec<PathBuf>,
    /// How many more changes can be undone.
    pub remaining: usize,
}

/// One thing that an undo does.
pub enum Effect {
    Set(Difference),
    Move { from: PathBuf, to: PathBuf },
}

/// A part of a plan. Changes of content merge until a move gives paths new meanings.
enum Stage {
    Set(BTreeMap<PathBuf, Difference>),
    Move { from: PathBuf, to: PathBuf },
}

struct Plan<'h> {
    history: &'h History<'h>,
    stages: Vec<Stage>,
    /// Where the things are now that have changed since.
    conflicts: BTreeSet<PathBuf>,
    /// Someone's edits between two of the changes, which the later change has replaced. A path
    /// can have several, and then they are in different maps.
    displaced: Vec<BTreeMap<OsString, State>>,
}

impl History<'_> {
    /// Takes back the last `steps` changes, or as many as there are: all of them or none.
    pub fn undo(&self, steps: usize, force: bool, dry_run: bool) -> Result<Undone> {
        let transaction = (!dry_run).then(|| self.root.exclusive_transaction());
        let transaction = transaction.transpose()?;
        let store = self.store()?;
        let mut changes = Change::read_all(&store.read_log(CHANGES)?);
        let oldest = self.limits.oldest();
        changes.retain(|change| change.time >= oldest);
        let mut changes = self.within_reach(changes, force)?;

        let mut plan = Plan {
            history: self,
            stages: Vec::new(),
            conflicts: BTreeSet::new(),
            displaced: Vec::new(),
        };
        let (mut undone, mut ids) = (Undone::default(), Vec::new());
        while undone.tools.len() + undone.skipped.len() < steps
            && let Some(change) = changes.pop()
        {
            ids.push(change.id);
            match &change.operations {
                None if !change.is_confirmed => {}
                None if force => undone.skipped.push(change.tool),
                None => return Err(not_kept(&change, undone.tools.len())),
                Some(operations) if change.is_confirmed || plan.stands(operations)? => {
                    (operations.iter().rev()).try_for_each(|operation| plan.reverse(operation))?;
                    undone.tools.push(change.tool);
                }
                Some(_) => {}
            }
        }
        if undone.tools.is_empty() && undone.skipped.is_empty() {
            return Err(failure(
                "there is nothing to undo. Only your own changes through the file tools count; \
                 for what a command did, restore a checkpoint",
            ));
        }
        if !force && !plan.conflicts.is_empty() {
            return Err(changed_since(&plan.conflicts));
        }
        undone.remaining = changes.iter().filter(|it| it.is_confirmed).count();
        undone.forced = plan.conflicts.into_iter().collect();

        if let Some(transaction) = transaction {
            undone.saved_in = self.save_overwritten(&store, &undone.forced, plan.displaced)?;
            let mut recorder = self.without_record(transaction);
            let mut log = store.open_log(CHANGES)?;
            let mut mark =
                |mark: Mark| log.append(|out| ids.iter().for_each(|&id| mark.write(id, out)));
            let done = carry_out(&mut recorder, &store, &plan.stages, force);
            match done.and_then(|left| Ok((left, mark(Mark::Undoing)?))) {
                Ok((left, ())) => undone.left = left,
                Err(error) => return Err(recorder.abort(error)),
            }
            recorder.commit()?;
            // If this fails, the next undo tells from the files that these changes are gone.
            _ = mark(Mark::Undone);
            _ = store.tidy();
        }
        for stage in plan.stages {
            match stage {
                Stage::Set(set) => undone.effects.extend(differences(&set).map(Effect::Set)),
                Stage::Move { from, to } => undone.effects.push(Effect::Move { from, to }),
            }
        }
        Ok(undone)
    }

    /// The changes that this process may undo, in the reverse of the order to undo them in.
    ///
    /// Callers with no key look alike, but two editors each run their own server. So a process's own
    /// changes come first. Next come those of processes that have ended, as after a restart, back to
    /// the last change of one that is still running.
    fn within_reach(&self, changes: Vec<Change>, force: bool) -> Result<Vec<Change>> {
        let (own, mut others): (Vec<_>, Vec<_>) =
            (changes.into_iter()).partition(|change| change.process == self.process);
        if own.is_empty() && force {
            return Ok(others);
        }
        let mut running = BTreeMap::new();
        let barrier = others.iter().rposition(|change| {
            let is_running = running.entry(&change.process);
            *is_running.or_insert_with(|| process::is_running(&change.process))
        });
        if let Some(barrier) = barrier {
            if own.is_empty() && barrier + 1 == others.len() {
                return Err(failure(format!(
                    "you have nothing to undo. The last change, by {}, was made through another server \
                     that is still running. Pass `force`: true to undo it regardless",
                    others[barrier].tool
                )));
            }
            others.drain(..=barrier);
        }
        // One that ended after this process began to work was another caller, not its predecessor.
        let began = own.first().map_or(u64::MAX, |change| change.time);
        others.retain(|change| change.time < began);
        others.extend(own);
        Ok(others)
    }
}

fn carry_out(
    recorder: &mut Recorder,
    store: &Store,
    stages: &[Stage],
    force: bool,
) -> Result<Vec<PathBuf>> {
    let (root, mut left) = (recorder.history.root, Vec::new());
    for stage in stages {
        match stage {
            Stage::Set(set) => {
                let differences: Vec<_> = differences(set).collect();
                left.extend(apply(recorder, store, &differences, force)?);
            }
            Stage::Move { from, to } => {
                recorder.rename(&root.exact(from)?, &root.exact(to)?, force)?;
            }
        }
    }
    Ok(left)
}

fn differences(set: &BTreeMap<PathBuf, Difference>) -> impl Iterator<Item = Difference> {
    set.values().filter(|it| it.now != it.wanted).cloned()
}

impl Plan<'_> {
    /// What would be at `path` after the plan so far, and where that is on disk now, if it is.
    fn look(&self, path: &Path, max_bytes: u64) -> Result<(State, Option<PathBuf>)> {
        self.history.check_cancelled()?;
        let mut path = path.to_owned();
        for stage in self.stages.iter().rev() {
            match stage {
                Stage::Set(set) if let Some(planned) = set.get(&path) => {
                    let on_disk = (planned.now == planned.wanted).then_some(path);
                    return Ok((planned.wanted.clone(), on_disk));
                }
                Stage::Move { from, to } if let Ok(rest) = path.strip_prefix(to) => {
                    path = from.iter().chain(rest).collect();
                }
                Stage::Move { from, .. } if path.starts_with(from) => {
                    return Ok((State::Absent, None));
                }
                _ => {}
            }
        }
        Ok((
            self.history.state_of_old_path(&path, max_bytes)?,
            Some(path),
        ))
    }

    /// Whether a change that was never confirmed was made all the same.
    fn stands(&self, operations: &[Operation]) -> Result<bool> {
        for operation in operations.iter().rev() {
            match operation {
                Operation::Set { before, after, .. } if before == after => {}
                Operation::Set { path, after, .. } => {
                    return Ok(is_like(&self.look(path, size_of(after))?.0, after));
                }
                Operation::Move { from, .. } => return Ok(self.look(from, 0)?.0 == State::Absent),
            }
        }
        Ok(false)
    }

    fn reverse(&mut self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::Set {
                path,
                before,
                after,
            } => {
                // A larger file is neither of the two, and need not be read.
                let (now, on_disk) = self.look(path, size_of(before).max(size_of(after)))?;
                if !is_like(&now, after) {
                    // Someone has put it back already.
                    if is_like(&now, before) {
                        return Ok(());
                    }
                    if on_disk.is_none() && matches!(now, State::File { .. } | State::Link(_)) {
                        self.note_displaced(path, now.clone());
                    }
                    self.conflicts.insert(on_disk.unwrap_or(path.clone()));
                }
                self.set(path, now, before.clone());
            }
            Operation::Move { from, to, state } => {
                // A file that was too large or unreadable then is not read now.
                let (moved, on_disk) = self.look(to, size_of(state))?;
                let (mut in_the_way, obstacle) = self.look(from, size_of(state))?;
                // Where letter case is ignored, the old name may still lead to what was moved.
                let root = self.history.root;
                if let Some((moved, obstacle)) = on_disk.as_ref().zip(obstacle.as_ref())
                    && root.exact(moved)?.is_respelled_as(&root.exact(obstacle)?)
                {
                    in_the_way = State::Absent;
                }
                if moved == State::Absent && is_like(&in_the_way, state) {
                    return Ok(());
                }
                if !is_like(&moved, state) {
                    self.conflicts.insert(on_disk.unwrap_or(to.clone()));
                }
                if in_the_way != State::Absent {
                    self.conflicts.insert(obstacle.unwrap_or(from.clone()));
                }
                if moved != State::Absent {
                    let (from, to) = (to.clone(), from.clone());
                    self.stages.push(Stage::Move { from, to });
                }
            }
        }
        Ok(())
    }

    fn note_displaced(&mut self, path: &Path, state: State) {
        let path = path.as_os_str().to_owned();
        match self.displaced.iter_mut().find(|it| !it.contains_key(&path)) {
            Some(states) => _ = states.insert(path, state),
            None => self.displaced.push([(path, state)].into()),
        }
    }

    fn set(&mut self, path: &Path, now: State, wanted: State) {
        // A socket or a FIFO cannot be brought back.
        if wanted == State::Opaque {
            return;
        }
        if !matches!(self.stages.last(), Some(Stage::Set(_))) {
            self.stages.push(Stage::Set(BTreeMap::new()));
        }
        if let Some(Stage::Set(set)) = self.stages.last_mut() {
            let now = set.remove(path).map_or(now, |earlier| earlier.now);
            let path = path.to_owned();
            set.insert(path.clone(), Difference { path, now, wanted });
        }
    }
}

/// Whether nothing would be lost by taking one for the other. What a folder holds is checked apart.
fn is_like(one: &State, other: &State) -> bool {
    one == other || (one.is_folder() && other.is_folder())
}

fn size_of(state: &State) -> u64 {
    state.content().map_or(0, |(_, size)| size)
}

fn not_kept(change: &Change, later: usize) -> bx_plugin_kit::Error {
    let fewer = match later {
        0 => String::new(),
        steps => format!("Pass `steps`: {steps} to stop before it. "),
    };
    failure(format!(
        "a call of {} cannot be undone, because it was too large to keep or could not be read. \
         {fewer}Pass `force`: true to leave it as it is and reach earlier changes. No file was changed.",
        change.tool
    ))
}

fn changed_since(conflicts: &BTreeSet<PathBuf>) -> bx_plugin_kit::Error {
    let mut message = String::from("these have changed since, and undoing would overwrite that:");
    for path in conflicts.iter().take(MAX_CONFLICTS_NAMED) {
        message += &format!("\n{}", path.display());
    }
    if let more @ 1.. = conflicts.len().saturating_sub(MAX_CONFLICTS_NAMED) {
        message += &format!("\n[and {more} more]");
    }
    failure(message + "\nNo file was changed. Pass `force`: true to undo regardless.")
}
