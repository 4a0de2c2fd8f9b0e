//! A private copy of a plugin's file, which no `cp` can change under a running worker.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::discover::Stamp;
use crate::linux;

/// A snapshot lives in memory.
const MAX_SIZE: u64 = 1 << 30;

pub struct Snapshot {
    content: Content,
    pub is_python: bool,
}

enum Content {
    Copied(File),
    /// Part of this program, so it need not be copied until a worker starts.
    Embedded(&'static [u8]),
}

impl Snapshot {
    /// `None` if the file is not, or did not stay, as `stamp` saw it: the copy could be torn.
    pub fn of_file(path: &Path, stamp: Stamp) -> io::Result<Option<Self>> {
        // Had the file just become a FIFO, opening it would wait for a writer.
        let mut file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        if Stamp::of(&file.metadata()?) != stamp {
            return Ok(None);
        }
        if stamp.size > MAX_SIZE {
            return Err(io::Error::other(format!(
                "it is over the limit of {} GiB",
                MAX_SIZE >> 30
            )));
        }
        let snapshot = Self::of_reader(
            &path.file_name().unwrap_or_default().to_string_lossy(),
            &mut file,
        )?;
        Ok((Stamp::of(&file.metadata()?) == stamp).then_some(snapshot))
    }

    pub fn of_python(name: &str, bundle: &[u8]) -> io::Result<Self> {
        Ok(Self {
            is_python: true,
            ..Self::of_reader(name, &mut &*bundle)?
        })
    }

    pub fn of_reader(name: &str, source: &mut impl Read) -> io::Result<Self> {
        Ok(Self {
            content: Content::Copied(copy(name, source)?),
            is_python: false,
        })
    }

    pub fn embedded(library: &'static [u8]) -> Self {
        Self {
            content: Content::Embedded(library),
            is_python: false,
        }
    }

    pub fn file(&self, name: &str) -> io::Result<File> {
        match self.content {
            Content::Copied(ref file) => file.try_clone(),
            Content::Embedded(library) => {
                let file = copy(name, &mut &*library);
                #[allow(unsafe_code, reason = "madvise")]
                // SAFETY: `bundled` embeds its libraries with `include_bytes!`.
                unsafe {
                    linux::release_pages(library)
                };
                file
            }
        }
    }

    pub fn equals(&self, other: &Self) -> io::Result<bool> {
        const CHUNK: u64 = 64 << 10;
        let (this, other) = match (&self.content, &other.content) {
            (Content::Copied(this), Content::Copied(other)) => (this, other),
            (Content::Embedded(this), Content::Embedded(other)) => {
                return Ok(std::ptr::eq(*this, *other));
            }
            _ => return Ok(false),
        };
        let size = this.metadata()?.len();
        if size != other.metadata()?.len() {
            return Ok(false);
        }
        let [mut ours, mut theirs] = [Vec::new(), Vec::new()];
        for offset in (0..size).step_by(CHUNK as usize) {
            for (chunk, file) in [(&mut ours, this), (&mut theirs, other)] {
                chunk.resize(CHUNK.min(size - offset) as usize, 0);
                file.read_exact_at(chunk, offset)?;
            }
            if ours != theirs {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn copy(name: &str, source: &mut impl Read) -> io::Result<File> {
    let mut copy = linux::memory_file(name)?;
    io::copy(source, &mut copy)?;
    linux::make_immutable(&copy)?;
    Ok(copy)
}
