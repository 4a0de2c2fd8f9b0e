//! Replaces one file atomically.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, fchown};

use cap_std::fs::Dir;
use cap_tempfile::TempFile;
use rustix::fs::{Access, AtFlags, Mode, XattrFlags};
use rustix::io::Errno;

use crate::error::At;
use crate::lock::FolderLocks;
use crate::root::open_in;
use crate::{ErrorKind, Result, RootPath};

/// What a write did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The file's new size.
    pub bytes: u64,
    /// Whether the file is new.
    pub created: bool,
    /// How many other hard links the file had. They keep the old content.
    pub other_links: u64,
}

/// The sole right to change one file, among all threads and processes that use this kit.
///
/// Read the file after taking the lock. A thread that holds a lock or a
/// [`Transaction`](crate::Transaction) must not take another: it may wait for itself.
#[derive(Debug)]
pub struct FileLock<'r> {
    path: RootPath<'r>,
    locks: FolderLocks<'r>,
}

impl<'r> RootPath<'r> {
    /// Waits for the right to change this file. Missing parent folders are created, and removed
    /// again if nothing is written.
    pub fn lock(&self) -> Result<FileLock<'r>> {
        self.check_writable()?;
        Ok(FileLock {
            path: self.clone(),
            locks: FolderLocks::acquire(self.root(), &[self.folder()].into()).at(self)?,
        })
    }
}

impl FileLock<'_> {
    /// Creates or replaces the file in one step, keeping its mode and, as far as allowed, its
    /// owner and extended attributes. After an error or a kill, the old file is whole.
    pub fn write(self, bytes: &[u8]) -> Result<Written> {
        self.write_from(bytes, None)
    }

    /// Like [`write`](Self::write), streamed from `content`, and with `mode` if one is given.
    pub fn write_from(mut self, content: impl Read, mode: Option<u32>) -> Result<Written> {
        let path = &self.path;
        let folder = path.root().open_folder(path.folder()).at(path)?;
        let (staged, written) = stage(&folder, path.name(), content, mode).at(path)?;
        staged.replace(path.name()).at(path)?;
        self.locks.keep_created();
        Ok(written)
    }
}

/// Writes the successor of `name`. Where the file system allows, it has no name of its own yet,
/// so a kill leaves nothing behind.
pub(crate) fn stage<'d>(
    folder: &'d Dir,
    name: &OsStr,
    mut content: impl Read,
    mode: Option<u32>,
) -> Result<(TempFile<'d>, Written)> {
    let old = match open_in(folder, name) {
        Ok(file) => Some(file),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound) => None,
        Err(error) => return Err(error),
    };
    let mut staged = TempFile::new(folder)?;
    let mut other_links = 0;
    if let Some(old) = &old {
        let metadata = old.metadata()?;
        // A rename would succeed regardless, but the mode says what the owner wants.
        let access = rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty());
        if metadata.permissions().readonly() || access == Err(Errno::ACCESS) {
            return Err(ErrorKind::ReadOnly.into());
        }
        other_links = metadata.nlink().saturating_sub(1);
        // Only root may give a file away; anyone may keep a group that they are in.
        _ = fchown(staged.as_file(), Some(metadata.uid()), Some(metadata.gid()))
            .or_else(|_| fchown(staged.as_file(), None, Some(metadata.gid())));
        copy_attributes(old, staged.as_file());
        set_mode(staged.as_file(), metadata.mode())?;
    }
    if let Some(mode) = mode {
        set_mode(staged.as_file(), mode)?;
    }
    let bytes = io::copy(&mut content, &mut staged)?;
    let created = old.is_none();
    if !created {
        // Otherwise a power cut could leave neither the old content nor the new.
        staged.as_file().sync_data()?;
    }
    Ok((
        staged,
        Written {
            bytes,
            created,
            other_links,
        },
    ))
}

fn set_mode(file: impl AsFd, mode: u32) -> io::Result<()> {
    Ok(rustix::fs::fchmod(file, Mode::from_raw_mode(mode))?)
}

/// Carries over ACLs, security labels and the like, as far as the system allows.
fn copy_attributes(from: &File, to: impl AsFd) {
    /// Linux's limit on a value, and on the list of names.
    const MAX_BYTES: usize = 64 << 10;
    if !rustix::fs::flistxattr_query(from).is_ok_and(|length| length > 0) {
        return;
    }
    let (mut names, mut value) = (vec![0u8; MAX_BYTES], vec![0u8; MAX_BYTES]);
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    // As with a write in place, new content does not inherit a program's privileges.
    for name in
        (names[..length].split(|&byte| byte == 0)).filter(|name| name != b"security.capability")
    {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            _ = rustix::fs::fsetxattr(&to, name, &value[..length], XattrFlags::empty());
        }
    }
}
