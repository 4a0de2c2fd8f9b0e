//! The file calls that Linux does better, each with its portable form.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
use bx_process::platform;
use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use crate::root::or_dot;

/// The flags that open anything, a link included, without the right to read it.
pub(crate) fn handle_flags() -> Option<OFlags> {
    #[cfg(target_os = "linux")]
    if !platform::is_portable() {
        return Some(OFlags::PATH | OFlags::NOFOLLOW);
    }
    None
}

/// The metadata of `path` in `folder`, without following a link. An empty path is the folder itself.
///
/// cap-std would check a `.` with `faccessat2`, which the containers that forbid `openat2` forbid too.
pub(crate) fn look_up(folder: &Dir, path: &Path) -> io::Result<cap_std::fs::Metadata> {
    match path.as_os_str().is_empty() {
        true => folder.dir_metadata(),
        false => folder.symlink_metadata(path),
    }
}

/// Opens `path` in `folder` for reading, with further `flags`. An empty path is the folder itself.
pub(crate) fn open(folder: &Dir, path: &Path, flags: OFlags) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(flags.bits().cast_signed());
    // Without `openat2`, cap-std follows links by itself, and does not look at the flags for that.
    if flags.contains(OFlags::NOFOLLOW) {
        options.follow(FollowSymlinks::No);
    }
    Ok(folder.open_with(or_dot(path), &options)?.into_std())
}

/// The metadata of `name` in `folder`, where there are no [`handle_flags`].
///
/// Only a lookup by `absolute` path yields the standard library's type. That lookup is not confined,
/// so it counts only if it found the same file as one that is.
pub(crate) fn metadata_by_path(folder: &Dir, name: &Path, absolute: &Path) -> io::Result<Metadata> {
    /// The file may be replaced between the two lookups.
    const ATTEMPTS: usize = 8;
    for _ in 0..ATTEMPTS {
        let (unconfined, confined) = (absolute.symlink_metadata(), look_up(folder, name)?);
        let identity = (
            cap_std::fs::MetadataExt::dev(&confined),
            cap_std::fs::MetadataExt::ino(&confined),
        );
        match unconfined {
            Ok(found) if (found.dev(), found.ino()) == identity => return Ok(found),
            Err(error) if error.kind() == io::ErrorKind::InvalidFilename => return Err(error),
            _ => {}
        }
    }
    Err(io::ErrorKind::NotFound.into())
}

/// Opens `folder`, and returns its path without links.
pub(crate) fn open_canonical(folder: &Path) -> io::Result<(Dir, PathBuf)> {
    // This takes one system call, whereas `canonicalize` makes one for each component.
    #[cfg(target_os = "linux")]
    if !platform::is_portable() && folder.is_absolute() && !folder.iter().any(|it| it == "..") {
        use rustix::fs::{CWD, Mode, ResolveFlags, openat2};

        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        if let Ok(handle) = openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            return Ok((
                Dir::from_std_file(handle.into()),
                folder.components().collect(),
            ));
        }
    }
    // glibc would check a trailing slash with `faccessat2`.
    let path = PathBuf::from_iter(folder.components()).canonicalize()?;
    Ok((
        Dir::open_ambient_dir(&path, cap_std::ambient_authority())?,
        path,
    ))
}

/// Visits each entry of `folder`, which must not have been read yet. `.` and `..` are among them.
pub(crate) fn list(folder: &Dir, mut visit: impl FnMut(&OsStr, FileType)) -> io::Result<()> {
    // This needs no second descriptor, and no allocation for each entry.
    #[cfg(target_os = "linux")]
    if !platform::is_portable() {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 32 << 10];
        let mut entries = rustix::fs::RawDir::new(folder, &mut buffer);
        while let Some(entry) = entries.next().transpose()? {
            visit(
                OsStr::from_bytes(entry.file_name().to_bytes()),
                entry.file_type(),
            );
        }
        return Ok(());
    }
    for entry in rustix::fs::Dir::new(folder.try_clone()?.into_std_file())? {
        let entry = entry?;
        visit(
            OsStr::from_bytes(entry.file_name().to_bytes()),
            entry.file_type(),
        );
    }
    Ok(())
}

/// Creates a file that has no name yet, or fails with `EOPNOTSUPP`. Only `/proc` can give it one.
pub(crate) fn create_anonymous(folder: &Dir) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if platform::has_proc() {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        return Ok(rustix::fs::openat(folder, ".", flags, 0o666.into())?.into());
    }
    let _ = folder;
    Err(Errno::OPNOTSUPP.into())
}
