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
    copy: File,
    pub is_python: bool,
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
        let mut copy = linux::memory_file(name)?;
        io::copy(source, &mut copy)?;
        linux::make_immutable(&copy)?;
        Ok(Self {
            copy,
            is_python: false,
        })
    }

    pub fn file(&self) -> io::Result<File> {
        self.copy.try_clone()
    }

    pub fn equals(&self, other: &Self) -> io::Result<bool> {
        const CHUNK: u64 = 64 << 10;
        let size = self.copy.metadata()?.len();
        if size != other.copy.metadata()?.len() {
            return Ok(false);
        }
        let [mut ours, mut theirs] = [Vec::new(), Vec::new()];
        for offset in (0..size).step_by(CHUNK as usize) {
            for (chunk, file) in [(&mut ours, &self.copy), (&mut theirs, &other.copy)] {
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
