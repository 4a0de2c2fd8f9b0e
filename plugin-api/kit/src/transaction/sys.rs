//! Every system call by which a transaction changes the disk. Tests inject faults here.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Dir, Permissions, PermissionsExt};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawMode};

/// Describes a system call that is about to be made, so that a test can make it fail.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(test),
    expect(dead_code, reason = "only the tests read the fields")
)]
pub(crate) enum SystemCall<'a> {
    Rename(&'a Dir, &'a Dir, &'a OsStr),
    Link(&'a Dir, &'a Dir),
    Anonymous,
    Other,
}

#[cfg(test)]
use crate::tests::faults::intercept;

#[cfg(not(test))]
#[inline]
fn intercept(_: SystemCall) -> io::Result<()> {
    Ok(())
}

pub(super) fn rename(from: &Dir, name: &OsStr, to: &Dir, new_name: &OsStr) -> io::Result<()> {
    intercept(SystemCall::Rename(from, to, new_name))?;
    Ok(rustix::fs::renameat(from, name, to, new_name)?)
}

pub(super) fn link(from: &Dir, name: &OsStr, to: &Dir, new_name: &OsStr) -> io::Result<()> {
    intercept(SystemCall::Link(from, to))?;
    let flags = AtFlags::empty();
    Ok(rustix::fs::linkat(from, name, to, new_name, flags)?)
}

/// Creates a file that has no name yet, so that a kill leaves nothing of it.
pub(super) fn anonymous(folder: &Dir) -> io::Result<File> {
    intercept(SystemCall::Anonymous)?;
    crate::os::create_anonymous(folder)
}

/// Gives a name to a file that [`anonymous`] made in `from`.
pub(super) fn name(from: &Dir, file: &File, to: &Dir, name: &OsStr) -> io::Result<()> {
    intercept(SystemCall::Link(from, to))?;
    let (path, flags) = (
        format!("/proc/self/fd/{}", file.as_raw_fd()),
        AtFlags::SYMLINK_FOLLOW,
    );
    Ok(rustix::fs::linkat(CWD, path, to, name, flags)?)
}

/// Opens a file for reading and writing. `flags` say whether to create it, with `mode`.
pub(super) fn open(folder: &Dir, name: &OsStr, flags: OFlags, mode: RawMode) -> io::Result<File> {
    intercept(SystemCall::Other)?;
    let flags = flags | OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(mode))?.into())
}

pub(super) fn create(folder: &Dir, name: &OsStr, mode: RawMode) -> io::Result<File> {
    open(folder, name, OFlags::CREATE | OFlags::EXCL, mode)
}

pub(super) fn copy(mut content: impl Read, mut file: &File) -> io::Result<u64> {
    intercept(SystemCall::Other)?;
    io::copy(&mut content, &mut file)
}

pub(super) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    file.write_all_at(bytes, offset)
}

pub(super) fn truncate(file: &File, length: u64) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    file.set_len(length)
}

pub(super) fn sync(file: &File) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    file.sync_data()
}

pub(super) fn symlink(folder: &Dir, name: &OsStr, target: &Path) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    folder.symlink_contents(target, name)
}

pub(super) fn set_mode(folder: &Dir, name: &OsStr, mode: u32) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    folder.set_permissions(name, Permissions::from_mode(mode))
}

pub(super) fn make_folder(folder: &Dir, name: &OsStr) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    folder.create_dir(name)
}

pub(super) fn unlink(folder: &Dir, name: &OsStr) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    folder.remove_file(name)
}

pub(super) fn remove_folder(folder: &Dir, name: &OsStr) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    folder.remove_dir(name)
}

pub(super) fn remove_tree(folder: &Dir, name: &OsStr) -> io::Result<()> {
    intercept(SystemCall::Other)?;
    folder.remove_dir_all(name)
}
