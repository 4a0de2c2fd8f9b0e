//! Brings paths into the states that an undo or a restore wants.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bx_plugin_kit::{Error, Result, RootPath};

use crate::state::Cancellable;
use crate::store::Store;
use crate::{Difference, Recorder, State, failure};

/// The mode bits that the owner needs to change what is in a folder.
pub const OPEN: u32 = 0o700;
const WRITABLE: u32 = 0o200;

/// `differences` has each folder before what is in it. A folder that is to be absent stays if it
/// holds anything else, and those are returned. One that is in the way of a file is deleted whole
/// only with `clear_folders`.
pub fn apply<'r>(
    recorder: &mut Recorder<'r>,
    store: &Store,
    differences: &[Difference],
    clear_folders: bool,
) -> Result<Vec<PathBuf>> {
    let root = recorder.history.root;
    let all = differences.iter().map(|it| Ok((root.exact(&it.path)?, it)));
    let all = all.collect::<Result<Vec<_>>>()?;

    let unlocked = unlock_parents(recorder, differences)?;
    for (place, difference) in &all {
        if let State::Folder { mode } = difference.now
            && mode & OPEN != OPEN
        {
            recorder.set_mode(place, mode | OPEN)?;
        }
    }
    let mut left = Vec::new();
    for (place, Difference { path, now, wanted }) in all.iter().rev() {
        match (now, wanted) {
            (State::Absent, _)
            | (_, State::Opaque)
            | (State::File { .. }, State::File { .. })
            | (State::Folder { .. }, State::Folder { .. }) => {}
            (State::Folder { mode }, State::Absent) => {
                if !recorder.remove_if_empty(place)? {
                    recorder.set_mode(place, *mode)?;
                    left.push(path.clone());
                }
            }
            (State::Folder { .. }, _) if !clear_folders => {
                if !recorder.remove_if_empty(place)? {
                    let problem =
                        "is now a folder with other files in it. Move them, or pass `force`";
                    return Err(failure(problem).at(place));
                }
            }
            _ => recorder.remove(place)?,
        }
    }
    for (place, difference) in &all {
        create(recorder, store, place, difference)?;
    }
    // A folder gets its own mode last, since that may not allow writing in it.
    for (place, difference) in all.iter().rev() {
        if let State::Folder { mode } = difference.wanted {
            recorder.set_mode(place, mode)?;
        }
    }
    for (place, mode) in unlocked {
        recorder.set_mode(&place, mode)?;
    }
    Ok(left)
}

/// Makes the read-only folders writable that hold a difference but are none themselves, and returns
/// them with their modes.
fn unlock_parents<'r>(
    recorder: &mut Recorder<'r>,
    differences: &[Difference],
) -> Result<Vec<(RootPath<'r>, u32)>> {
    let mut parents: BTreeSet<_> = differences
        .iter()
        .filter_map(|it| it.path.parent())
        .collect();
    differences
        .iter()
        .for_each(|it| _ = parents.remove(&*it.path));
    let mut unlocked = Vec::new();
    for parent in parents {
        let place = recorder.history.root.exact(parent)?;
        // A folder that is someone else's stays as it is, and writing in it may work all the same.
        if let Ok(State::Folder { mode }) = recorder.history.state(parent, 0, None)
            && mode & OPEN != OPEN
            && recorder.set_mode(&place, mode | OPEN).is_ok()
        {
            unlocked.push((place, mode));
        }
    }
    Ok(unlocked)
}

fn create<'r>(
    recorder: &mut Recorder<'r>,
    store: &Store,
    place: &RootPath<'r>,
    Difference { now, wanted, .. }: &Difference,
) -> Result<()> {
    match *wanted {
        State::Absent | State::Opaque | State::Ignored => Ok(()),
        State::Link(ref target) => recorder.symlink(place, target),
        State::Folder { .. } if now.is_folder() => Ok(()),
        State::Folder { mode } => {
            recorder.create_dir(place)?;
            // A private folder must not be open to others while it is being filled.
            recorder.set_mode(place, mode | OPEN)
        }
        State::File { mode, .. } if now.content() == wanted.content() => {
            recorder.set_mode(place, mode)
        }
        State::File { digest, mode, .. } => {
            if let State::File { mode, .. } = *now
                && mode & WRITABLE == 0
            {
                recorder.set_mode(place, mode | WRITABLE)?;
            }
            let history = recorder.history.clone();
            let content = store
                .reader(digest)
                .map_err(|it| Error::from(it).at(place))?;
            let content = Cancellable(content, &history);
            (recorder.write_from(place, content, Some(mode), || digest)).map(drop)
        }
    }
}
