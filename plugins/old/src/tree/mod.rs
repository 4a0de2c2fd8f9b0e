//! A tree as a stream of items, whether it comes from the disk or from an archive.

mod selection;
mod unpack;

use std::fmt;
use std::io::{self, Read};
use std::path::PathBuf;

use bx_plugin::{Context, Result};
use jiff::Timestamp;

pub use self::selection::Selection;
pub use self::unpack::{Links, Unpacker};

#[derive(Clone)]
pub struct Item {
    pub path: PathBuf,
    pub kind: Kind,
    /// Permission bits, where they are known.
    pub mode: Option<u32>,
    pub modified: Option<Timestamp>,
}

#[derive(Clone)]
pub enum Kind {
    /// With its size.
    File(u64),
    Folder,
    Symlink(PathBuf),
    /// Another name for an earlier item.
    HardLink(PathBuf),
    /// A FIFO, a device or anything else that is not data.
    Special,
}

impl Kind {
    pub fn size(&self) -> u64 {
        match self {
            Self::File(size) => *size,
            _ => 0,
        }
    }
}

/// Takes each item in turn, with a file's content.
pub type Visit<'a> = &'a mut dyn FnMut(Item, &mut dyn Read) -> Result<()>;

/// What a tool handled, for its result.
#[derive(Default)]
pub struct Totals {
    files: usize,
    folders: usize,
    links: usize,
    pub bytes: u64,
}

impl Totals {
    pub fn add(&mut self, kind: &Kind) {
        self.bytes = self.bytes.saturating_add(kind.size());
        match kind {
            Kind::Folder => self.folders += 1,
            Kind::Symlink(_) => self.links += 1,
            _ => self.files += 1,
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        write!(
            f,
            "{} file{} ({} bytes)",
            self.files,
            plural(self.files),
            self.bytes
        )?;
        for (count, noun) in [(self.folders, "folder"), (self.links, "link")] {
            if count > 0 {
                write!(f, ", {count} {noun}{}", plural(count))?;
            }
        }
        Ok(())
    }
}

/// A file's content. It fails on cancellation, and unless it has just the size that was declared,
/// so that limits checked on declared sizes hold for the real ones.
pub struct Exact<'a> {
    pub content: &'a mut dyn Read,
    pub left: u64,
    pub context: &'a Context<'a>,
}

impl Read for Exact<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.context.is_cancelled() {
            return Err(io::Error::other("cancelled"));
        }
        let count = self.content.read(buffer)?;
        match self.left.checked_sub(count as u64) {
            Some(left) if count > 0 || left == 0 || buffer.is_empty() => self.left = left,
            _ => {
                return Err(io::Error::other(
                    "its size is not as declared: it is damaged, or changed while being read",
                ));
            }
        }
        Ok(count)
    }
}
