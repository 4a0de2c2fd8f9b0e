//! Opens and reads regular files, without blocking on anything else.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};

use crate::{ErrorKind, Result, private};

/// The largest file that is loaded whole. Larger ones can be streamed from
/// [`RootPath::open`](crate::RootPath::open).
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// Open flags that keep a FIFO from blocking, and a terminal from becoming the controlling one.
pub(crate) const NO_SIDE_EFFECTS: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY);

/// Opens a regular file by its bare name in `folder`, which cannot lead anywhere else.
pub(crate) fn open_in(folder: &Dir, name: &OsStr) -> Result<File> {
    let file = open_unchecked_in(folder, name)?;
    private::check(&regular(&file)?, name, || private::metadata_of(folder))?;
    Ok(file)
}

/// Opens a regular file that may be outside the root. Anything else is refused without blocking.
pub(crate) fn open_anywhere(path: &Path) -> Result<File> {
    let flags = NO_SIDE_EFFECTS | OFlags::RDONLY | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, flags, Mode::empty());
    let file = File::from(file.map_err(io::Error::from)?);
    regular(&file)?;
    Ok(file)
}

/// Opens a file that a listing has just reported as regular, without checking its type again. If it
/// has become a FIFO or a device since, reading it still does not block. The caller must check that
/// it is not private.
pub(crate) fn open_unchecked_in(folder: &Dir, name: &OsStr) -> Result<File> {
    let flags = NO_SIDE_EFFECTS | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match rustix::fs::openat(folder, name, flags, Mode::empty()) {
        Ok(file) => Ok(file.into()),
        Err(rustix::io::Errno::LOOP) => Err(ErrorKind::NotRegular.into()),
        Err(errno) => Err(io::Error::from(errno).into()),
    }
}

/// The metadata of `file`, if it is a regular file.
pub(crate) fn regular(file: &File) -> Result<Metadata> {
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok(metadata)
    } else if metadata.is_dir() {
        Err(ErrorKind::IsFolder.into())
    } else {
        Err(ErrorKind::NotRegular.into())
    }
}

pub(crate) fn read_whole(file: File) -> Result<Vec<u8>> {
    let size = file.metadata()?.len();
    if size > MAX_FILE_BYTES {
        return Err(ErrorKind::TooLarge.into());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    // The file may have grown since its size was read.
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(ErrorKind::TooLarge.into());
    }
    Ok(bytes)
}
