//! What is at a path, in as much detail as it takes to put it back.

use std::fmt;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bx_plugin_kit::{ErrorKind, Result};
use sha2::{Digest as _, Sha256};

use crate::History;
use crate::store::Store;

/// The SHA-256 of some content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub(crate) [u8; 32]);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Copies `content` to `sink`, and returns its digest and size.
    pub(crate) fn of_copy(mut content: impl Read, mut sink: impl Write) -> io::Result<(Self, u64)> {
        let (mut hasher, mut size) = (Sha256::new(), 0);
        let mut buffer = vec![0; 64 << 10];
        loop {
            let count = content.read(&mut buffer)?;
            if count == 0 {
                return Ok((Self(hasher.finalize().into()), size));
            }
            hasher.update(&buffer[..count]);
            sink.write_all(&buffer[..count])?;
            size += count as u64;
        }
    }

    pub(crate) fn parse(hex: &[u8]) -> Option<Self> {
        let hex = str::from_utf8(hex).ok().filter(|hex| hex.len() == 64)?;
        let half = |range| {
            Some(
                u128::from_str_radix(hex.get(range)?, 16)
                    .ok()?
                    .to_be_bytes(),
            )
        };
        [half(0..32)?, half(32..64)?]
            .as_flattened()
            .try_into()
            .ok()
            .map(Self)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let halves = self.0.as_chunks::<16>().0;
        (halves.iter()).try_for_each(|half| write!(f, "{:032x}", u128::from_be_bytes(*half)))
    }
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Absent,
    File {
        digest: Digest,
        size: u64,
        mode: u32,
    },
    Link(PathBuf),
    Folder {
        mode: u32,
    },
    /// Something whose content is not kept: a socket, a FIFO, or what is too large or unreadable.
    Opaque,
    /// In a checkpoint, something that was there but ignored. A restore must not take it for new.
    Ignored,
}

impl State {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn mode(&self) -> Option<u32> {
        match *self {
            Self::File { mode, .. } | Self::Folder { mode } => Some(mode),
            _ => None,
        }
    }

    /// The digest and size of a file.
    pub fn content(&self) -> Option<(Digest, u64)> {
        match *self {
            Self::File { digest, size, .. } => Some((digest, size)),
            _ => None,
        }
    }
}

/// A path that is to go from one state to another.
#[derive(Clone, Debug)]
pub struct Difference {
    pub path: PathBuf,
    pub now: State,
    pub wanted: State,
}

impl History<'_> {
    /// What is at `path`. A file of over `max_bytes` is [`State::Opaque`]. With a `store`, the
    /// content of a file is kept there.
    pub(crate) fn state(
        &self,
        path: &Path,
        max_bytes: u64,
        store: Option<&Store>,
    ) -> Result<State> {
        let place = self.root.exact(path)?;
        let metadata = match place.metadata() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound) => return Ok(State::Absent),
            metadata => metadata?,
        };
        let mode = metadata.mode() & 0o7777;
        Ok(if metadata.is_dir() {
            State::Folder { mode }
        } else if metadata.is_symlink() {
            State::Link(place.read_link()?)
        } else if metadata.is_file() && metadata.len() <= max_bytes {
            let (digest, size) = self.read(place.open()?, metadata.len(), store)?;
            State::File { digest, size, mode }
        } else {
            State::Opaque
        })
    }

    /// Like [`state`](Self::state), for a path whose folders may since have become files or links.
    /// Nothing is at such a path, wherever a link leads.
    pub(crate) fn state_of_old_path(&self, path: &Path, max_bytes: u64) -> Result<State> {
        let folders: Vec<_> = path.ancestors().skip(1).collect();
        for folder in folders.into_iter().rev().skip(1) {
            if !self.state(folder, 0, None)?.is_folder() {
                return Ok(State::Absent);
            }
        }
        self.state(path, max_bytes, None)
    }

    /// Hashes the first `size` bytes of a file, which may be growing, and keeps them in any `store`.
    pub(crate) fn read(
        &self,
        file: impl Read,
        size: u64,
        store: Option<&Store>,
    ) -> io::Result<(Digest, u64)> {
        let content = Cancellable(file.take(size), self);
        match store {
            Some(store) => store.put_from(content, size),
            None => Digest::of_copy(content, io::sink()),
        }
    }
}

pub(crate) struct Cancellable<'a, R>(pub(crate) R, pub(crate) &'a History<'a>);

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check_cancelled().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}
