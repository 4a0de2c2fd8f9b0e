//! The steps that write one file.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::SystemTime;

use cap_std::fs::Dir;
use rustix::fs::{Access, AtFlags, OFlags, XattrFlags};
use rustix::io::Errno;

use super::log::UndoLog;
use super::step::{FileFingerprint, Step};
use super::sys;
use crate::open::open_in;
use crate::{ErrorKind, Result, Written};

/// The metadata to give a written file.
pub(super) struct Attributes<'a> {
    pub(super) mode: Option<u32>,
    pub(super) modified: Option<SystemTime>,
    /// A file elsewhere that this one takes the place of, and whose owner and mode it gets.
    pub(super) original: Option<&'a File>,
}

impl UndoLog<'_> {
    pub(super) fn write(
        &mut self,
        path: &Path,
        content: impl Read,
        attributes: &Attributes,
    ) -> Result<Written> {
        let (folder, name) = self.parent(path)?;
        let old = open_writable(&folder, name)?;
        let start = self.len();
        let created = match sys::anonymous(&folder) {
            // This system or file system has no anonymous files.
            Err(error) if is_one_of(&error, &[Errno::OPNOTSUPP, Errno::ISDIR, Errno::NOENT]) => {
                let (step, scratch) = (Step::Staged(path.to_owned()), self.scratch_name(start));
                let created = self.take(step, |_| sys::create(&folder, &scratch, 0o666));
                created.map(|file| (file, false))
            }
            created => created.map(|file| (file, true)),
        };
        let (file, is_anonymous) = match (created, &old) {
            // No file can be created in this folder, but the file itself may be a writable bind mount.
            (Err(error), Some(old)) if is_one_of(&error, &[Errno::ACCESS, Errno::ROFS]) => {
                return Ok(self.overwrite(path, old, content, attributes)?);
            }
            (created, _) => created?,
        };
        let predecessor = old.as_ref().or(attributes.original);
        if let Some(predecessor) = predecessor {
            inherit(predecessor, &file)?;
        }
        if let Some(mode) = attributes.mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        let mut written = Written {
            bytes: sys::copy(content, &file)?,
            created: old.is_none(),
            other_links: 0,
            in_place: false,
        };
        if let Some(time) = attributes.modified {
            file.set_modified(time)?;
        }
        if predecessor.is_some() {
            // Sync before the rename, or a power cut could leave neither the old content nor the
            // new.
            sys::sync(&file)?;
        }
        let fingerprint = FileFingerprint::of_open(&file)?;
        let scratch = self.scratch_name(start);
        let Some(old) = old else {
            self.take(
                Step::Created(path.to_owned(), fingerprint),
                |_| match is_anonymous {
                    true => sys::name(&folder, &file, &folder, name),
                    false => sys::rename(&folder, &scratch, &folder, name),
                },
            )?;
            return Ok(written);
        };
        written.other_links = old.metadata()?.nlink().saturating_sub(1);

        let mut is_private = false;
        if is_anonymous {
            self.record(Step::Staged(path.to_owned()))?;
            let link = |to: &Dir, scratch: &OsStr| sys::name(&folder, &file, to, scratch);
            is_private = !std::ptr::eq(self.make_scratch(&folder, link)?.0, &folder);
        }
        self.stage_old(path, &folder, name, &old)?;
        let replaced = self.take(Step::Replaced(path.to_owned(), fingerprint), |log| {
            let from = log.private_folder().filter(|_| is_private);
            sys::rename(from.unwrap_or(&folder), &scratch, &folder, name)
        });
        match replaced {
            // The file is a mount point, which nothing can be renamed onto.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                self.roll_back_to(start)?;
                (&file).rewind()?;
                Ok(self.overwrite(path, &old, &file, attributes)?)
            }
            replaced => Ok(replaced.map(|()| written)?),
        }
    }

    /// Backs up the old file as a hard link, so that its path exists at every moment.
    fn stage_old(&mut self, path: &Path, folder: &Dir, name: &OsStr, old: &File) -> io::Result<()> {
        self.record(Step::Staged(path.to_owned()))?;
        let link = |to: &Dir, scratch: &OsStr| sys::link(folder, name, to, scratch);
        if self.make_scratch(folder, link).is_err() {
            // Some file systems have no hard links.
            let copy = sys::create(folder, &self.scratch_name(self.len() - 1), 0o600)?;
            inherit(old, &copy)?;
            fill(&copy, old)?;
            copy.set_modified(old.metadata()?.modified()?)?;
        }
        Ok(())
    }

    /// Writes into the file itself. That is not atomic, so both contents are copied aside first.
    fn overwrite(
        &mut self,
        path: &Path,
        old: &File,
        content: impl Read,
        attributes: &Attributes,
    ) -> io::Result<Written> {
        let (folder, name) = self.parent(path)?;
        let file = sys::open(&folder, name, OFlags::empty(), 0)?;
        let mut stage = || {
            self.record(Step::Staged(path.to_owned()))?;
            let made = self.make_scratch(&folder, |to, scratch| sys::create(to, scratch, 0o600));
            made.map(|(_, file)| file)
        };
        let (new_copy, old_copy) = (stage()?, stage()?);
        let bytes = sys::copy(content, &new_copy)?;
        fill(&old_copy, old)?;
        self.record(Step::Overwritten(path.to_owned()))?;
        fill(&file, &new_copy)?;
        if let Some(time) = attributes.modified {
            file.set_modified(time)?;
        }
        if let Some(mode) = attributes.mode {
            self.set_mode(path, mode)?;
        }
        Ok(Written {
            bytes,
            created: false,
            other_links: 0,
            in_place: true,
        })
    }
}

fn is_one_of(error: &io::Error, causes: &[Errno]) -> bool {
    Errno::from_io_error(error).is_some_and(|cause| causes.contains(&cause))
}

/// Replaces the content of the newly opened `file` with that of `source`, and syncs it.
pub(super) fn fill(file: &File, mut source: &File) -> io::Result<()> {
    source.rewind()?;
    sys::truncate(file, sys::copy(source, file)?)?;
    sys::sync(file)
}

/// Opens the file that a write would replace, if there is one.
fn open_writable(folder: &Dir, name: &OsStr) -> Result<Option<File>> {
    let file = match open_in(folder, name) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound) => return Ok(None),
        file => file?,
    };
    // A rename could replace a read-only file, but its owner meant it not to be changed.
    let access = rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty());
    if file.metadata()?.permissions().readonly() || access == Err(Errno::ACCESS) {
        return Err(ErrorKind::ReadOnly.into());
    }
    Ok(Some(file))
}

/// Gives `new` the mode of `old` and, as far as the system allows, its owner and attributes.
fn inherit(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    // Only root may change a file's owner. Any user may set a group that they belong to.
    _ = fchown(new, Some(metadata.uid()), Some(metadata.gid()))
        .or_else(|_| fchown(new, None, Some(metadata.gid())));
    copy_attributes(old, new);
    new.set_permissions(metadata.permissions())
}

/// Carries over ACLs, security labels and the like.
fn copy_attributes(from: &File, to: &File) {
    /// Linux's limit on a value, and on the list of names.
    const MAX_BYTES: usize = 64 << 10;
    if !rustix::fs::flistxattr_query(from).is_ok_and(|length| length > 0) {
        return;
    }
    let (mut names, mut value) = (vec![0u8; MAX_BYTES], vec![0u8; MAX_BYTES]);
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    // File capabilities are not copied. A write in place would clear them too.
    for name in
        (names[..length].split(|&byte| byte == 0)).filter(|name| name != b"security.capability")
    {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}
