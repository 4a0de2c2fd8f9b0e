//! One thing met on a walk.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{FileType, Mode, OFlags};

use crate::root::{open_in, open_unchecked_in, read_whole};
use crate::{Encoding, ErrorKind, Result, Text};

/// What an [`Entry`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A FIFO, socket or device.
    Special,
}

impl EntryKind {
    pub(super) fn of(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::Link,
            _ => Self::Special,
        }
    }
}

/// One thing met on a walk. It is opened through its folder's descriptor, which is quick and
/// cannot be led elsewhere.
#[derive(Debug)]
pub struct Entry<'w> {
    pub(super) folder: &'w Dir,
    pub(super) path: &'w Path,
    pub(super) name: &'w OsStr,
    pub(super) kind: EntryKind,
}

impl Entry<'_> {
    /// The path from the root.
    pub fn path(&self) -> &Path {
        self.path
    }

    /// The last part of the path.
    pub fn name(&self) -> &OsStr {
        self.name
    }

    /// What it is.
    pub fn kind(&self) -> EntryKind {
        self.kind
    }

    /// Describes it, without following a link.
    pub fn metadata(&self) -> Result<Metadata> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = rustix::fs::openat(self.folder, self.name, flags, Mode::empty());
        Ok(File::from(handle.map_err(io::Error::from)?).metadata()?)
    }

    /// Opens a regular file for reading.
    pub fn open(&self) -> Result<File> {
        match self.kind {
            EntryKind::File => open_unchecked_in(self.folder, self.name),
            _ => open_in(self.folder, self.name),
        }
    }

    /// Reads a whole file of at most [`MAX_FILE_BYTES`](crate::MAX_FILE_BYTES).
    pub fn read(&self) -> Result<Vec<u8>> {
        read_whole(self.open()?)
    }

    /// Reads and decodes a whole file, or gives `None` for a binary one, seldom having read much.
    pub fn read_text(&self, encoding: Encoding) -> Result<Option<Text>> {
        const PROBE_BYTES: usize = 32 << 10;
        let mut file = self.open()?;
        let mut bytes = Vec::with_capacity(PROBE_BYTES);
        if (&file).take(PROBE_BYTES as u64).read_to_end(&mut bytes)? == PROBE_BYTES {
            if bytes.contains(&0) && encoding.decode_lossy(&bytes).0.contains('\0') {
                return Ok(None);
            }
            file.rewind()?;
            bytes = read_whole(file)?;
        }
        match Text::decode(bytes, encoding) {
            Err(error) if matches!(error.kind(), ErrorKind::Binary) => Ok(None),
            text => text.map(Some),
        }
    }
}
