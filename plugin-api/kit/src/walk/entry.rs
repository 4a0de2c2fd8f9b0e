//! The directory entries that a walk passes to its visitor.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{FileType, Mode, OFlags};

use crate::open::{open_in, open_unchecked_in, read_whole};
use crate::private::HardLinks;
use crate::{BINARY_PROBE_BYTES, Encoding, Result, Text, os};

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

/// A directory entry that a walk visits. It is opened through its folder's descriptor, which is
/// fast and safe from a link that is swapped in.
#[derive(Debug)]
pub struct Entry<'w> {
    pub(super) folder: &'w Dir,
    pub(super) root: &'w Path,
    pub(super) path: &'w Path,
    pub(super) name: &'w OsStr,
    pub(super) kind: EntryKind,
    pub(super) private_links: &'w HardLinks,
}

impl Entry<'_> {
    /// The path from the root, or the absolute one in a [read-only folder](crate::Root::also_read).
    pub fn path(&self) -> &Path {
        self.path
    }

    /// The last part of the path.
    pub fn name(&self) -> &OsStr {
        self.name
    }

    /// Whether the entry is a file, a folder, a link or something else.
    pub fn kind(&self) -> EntryKind {
        self.kind
    }

    /// The open folder that holds it, for system calls such as `fstatat`.
    pub fn folder(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }

    /// Returns the entry's metadata, without following a link.
    pub fn metadata(&self) -> Result<Metadata> {
        let Some(flags) = os::handle_flags() else {
            let absolute = self.root.join(self.path);
            return Ok(os::metadata_by_path(
                self.folder,
                self.name.as_ref(),
                &absolute,
            )?);
        };
        let flags = flags | OFlags::CLOEXEC;
        let handle = rustix::fs::openat(self.folder, self.name, flags, Mode::empty());
        Ok(File::from(handle.map_err(io::Error::from)?).metadata()?)
    }

    /// Opens a regular file for reading, unless it [is private](crate::RootPath::is_private).
    pub fn open(&self) -> Result<File> {
        if self.kind != EntryKind::File {
            return open_in(self.folder, self.name);
        }
        let file = open_unchecked_in(self.folder, self.name)?;
        self.private_links.check(&file, self.name, self.folder)?;
        Ok(file)
    }

    /// Reads a whole file of at most [`MAX_FILE_BYTES`](crate::MAX_FILE_BYTES).
    pub fn read(&self) -> Result<Vec<u8>> {
        read_whole(self.open()?)
    }

    /// Reads and decodes a whole file. Returns `None` if the file is [binary](crate::is_binary), which
    /// takes reading only its start.
    pub fn read_text(&self, encoding: Encoding) -> Result<Option<Text>> {
        let mut file = self.open()?;
        let mut bytes = Vec::with_capacity(BINARY_PROBE_BYTES);
        (&file)
            .take(BINARY_PROBE_BYTES as u64)
            .read_to_end(&mut bytes)?;
        if encoding.is_binary(&bytes) {
            return Ok(None);
        }
        if bytes.len() == BINARY_PROBE_BYTES {
            file.rewind()?;
            bytes = read_whole(file)?;
        }
        Text::decode(bytes, encoding).map(Some)
    }
}
