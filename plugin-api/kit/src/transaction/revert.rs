//! Reverses one step.
//!
//! A process can be killed before it performs a recorded step, or after it reverses one but before
//! it removes the record. So each case checks what is on disk first, and is safe to run twice.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use rustix::fs::OFlags;

use super::log::{ExistingEntry, UndoLog, unless_missing};
use super::step::{FileFingerprint, Step};
use super::write::fill;
use super::{journal, sys};

/// What to tell the user about a path that had to be left as it is.
type Conflict = Option<String>;

impl UndoLog<'_> {
    pub(super) fn revert(&self, index: usize, step: &Step) -> io::Result<Conflict> {
        match step {
            Step::Committed => {}
            Step::Staged(path) => self.discard(index, path)?,
            Step::MadeFolder(path) => {
                let remove = |(folder, name)| sys::remove_folder(&folder, name);
                match unless_missing(self.parent(path).and_then(remove)) {
                    // Someone else has put a file there.
                    Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
                    removed => _ = removed?,
                }
            }
            Step::Created(path, fingerprint) => match self.find(path)? {
                Some(file) if self.is_ours(&file, fingerprint) => {
                    sys::unlink(&file.folder, &file.name)?
                }
                Some(_) => return Ok(Some(changed(path))),
                None => {}
            },
            Step::Linked(path, target) => match self.find(path)? {
                Some(link) if leads_to(&link, target) => sys::unlink(&link.folder, &link.name)?,
                Some(_) => return Ok(Some(changed(path))),
                None => {}
            },
            Step::ModeSet { path, old, new } => {
                if let Some(found) = self.find(path)?
                    && !found.metadata.is_symlink()
                    && (found.metadata.mode() & 0o7777 == *new || !self.is_recovered)
                {
                    sys::set_mode(&found.folder, &found.name, *old)?;
                }
            }
            Step::Replaced(path, fingerprint) => {
                return self.revert_replaced(index, path, fingerprint);
            }
            Step::Overwritten(path) => return self.revert_overwritten(index, path),
            Step::Removed(path) => return self.revert_removed(index, path),
            Step::Moved { from, to, inode } => return self.revert_moved(from, to, *inode),
        }
        Ok(None)
    }

    fn is_ours(&self, file: &ExistingEntry, fingerprint: &FileFingerprint) -> bool {
        match self.is_recovered {
            true => FileFingerprint::of(&file.metadata) == *fingerprint,
            false => !file.metadata.is_dir(),
        }
    }

    /// The scratch files of the two steps before `index`: the new content, then the old.
    fn staged(
        &self,
        index: usize,
        path: &Path,
    ) -> io::Result<(Option<ExistingEntry>, Option<ExistingEntry>)> {
        let find = |back| self.find_scratch(index.wrapping_sub(back), path);
        Ok((find(2)?, find(1)?))
    }

    fn revert_replaced(
        &self,
        index: usize,
        path: &Path,
        fingerprint: &FileFingerprint,
    ) -> io::Result<Conflict> {
        // If the new file is still staged, the replacement never happened. If the old one is no
        // longer staged, it has already been restored.
        let (None, Some(old)) = self.staged(index, path)? else {
            return Ok(None);
        };
        match self.find(path)? {
            Some(file) if self.is_ours(&file, fingerprint) => {
                sys::rename(&old.folder, &old.name, &file.folder, &file.name).map(|()| None)
            }
            _ => self.rescue(&old, path),
        }
    }

    fn revert_overwritten(&self, index: usize, path: &Path) -> io::Result<Conflict> {
        let (Some(new), Some(old)) = self.staged(index, path)? else {
            return Ok(None);
        };
        let Some(file) = self.find(path)?.filter(|file| file.metadata.is_file()) else {
            return self.rescue(&old, path);
        };
        if self.is_recovered && !is_mix_of(&file, &old, &new)? {
            return self.rescue(&old, path);
        }
        let file = sys::open(&file.folder, &file.name, OFlags::empty(), 0)?;
        fill(&file, &open(&old)?).map(|()| None)
    }

    fn revert_removed(&self, index: usize, path: &Path) -> io::Result<Conflict> {
        let Some(old) = self.find_scratch(index, path)? else {
            return Ok(None);
        };
        match (self.find(path)?, unless_missing(self.parent(path))?) {
            (None, Some((folder, name))) => sys::rename(&old.folder, &old.name, &folder, name)?,
            // The backup is a hard link to the file, which was never replaced.
            (Some(now), _) if is_same(&now.metadata, &old.metadata) => self.discard(index, path)?,
            _ => return self.rescue(&old, path),
        }
        Ok(None)
    }

    fn revert_moved(&self, from: &Path, to: &Path, inode: u64) -> io::Result<Conflict> {
        let is_it = |found: &ExistingEntry| found.metadata.ino() == inode;
        match (self.find(from)?, self.find(to)?) {
            (Some(found), _) if is_it(&found) => Ok(None),
            (None, Some(found)) if is_it(&found) || !self.is_recovered => {
                let Some((folder, name)) = unless_missing(self.parent(from))? else {
                    return Ok(Some(changed(to)));
                };
                sys::rename(&found.folder, &found.name, &folder, name).map(|()| None)
            }
            (_, Some(_)) => Ok(Some(changed(to))),
            (_, None) => Ok(None),
        }
    }

    /// Keeps old content that cannot go back to its path. It may be the only copy, as when the
    /// change moved it to a new file that the rollback deletes.
    fn rescue(&self, old: &ExistingEntry, path: &Path) -> io::Result<Conflict> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let scratch = old.name.to_string_lossy();
        let tag = scratch.trim_start_matches(super::log::SCRATCH);
        let name = format!("{}.{tag}.old", &name[..name.floor_char_boundary(200)]);
        let into_data_dir = || -> io::Result<PathBuf> {
            let data_dir = (self.root.journal.as_ref()).ok_or(io::ErrorKind::NotFound)?;
            let place = data_dir.join("recovered");
            let folder = journal::open_or_create(&place)?;
            match sys::rename(&old.folder, &old.name, &folder, name.as_ref()) {
                Err(_) if old.metadata.is_file() => {
                    let flags = OFlags::CREATE | OFlags::TRUNC;
                    fill(
                        &sys::open(&folder, name.as_ref(), flags, 0o600)?,
                        &open(old)?,
                    )?;
                    sys::unlink(&old.folder, &old.name)?;
                }
                moved => moved?,
            }
            Ok(place.join(&name))
        };
        let place = into_data_dir().or_else(|_| {
            sys::rename(&old.folder, &old.name, &self.parent(path)?.0, name.as_ref())?;
            io::Result::Ok(path.with_file_name(&name))
        })?;
        let (changed, place) = (changed(path), place.display());
        Ok(Some(format!("{changed} Its old content is in {place}.")))
    }
}

fn changed(path: &Path) -> String {
    let path = path.display();
    format!("{path} has been changed since, and is left as it is.")
}

fn leads_to(link: &ExistingEntry, target: &Path) -> bool {
    (link.folder.read_link_contents(&link.name)).is_ok_and(|now| now == target)
}

fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

fn open(file: &ExistingEntry) -> io::Result<File> {
    Ok(file.folder.open(&file.name)?.into_std())
}

/// Whether each byte of `file` is the byte of `old` or `new` at that offset. That is all that a
/// write in place, or its reversal, can leave when it is cut short.
fn is_mix_of(file: &ExistingEntry, old: &ExistingEntry, new: &ExistingEntry) -> io::Result<bool> {
    if file.metadata.len() < old.metadata.len().min(new.metadata.len()) {
        return Ok(false);
    }
    let bytes = |file| open(file).map(|file| BufReader::new(file).bytes());
    let (mut old, mut new) = (bytes(old)?, bytes(new)?);
    for byte in bytes(file)? {
        if ![old.next().transpose()?, new.next().transpose()?].contains(&Some(byte?)) {
            return Ok(false);
        }
    }
    Ok(true)
}
