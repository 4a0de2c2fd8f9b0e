//! A private copy of a plugin's code, which no `cp` can change under a running worker.

use std::fs::File;
use std::io::{self, Read};

use bx_os::LIBRARY_EXTENSION;
use bx_os::library::may_execute;
use bx_os::memory::{path_of, read_constant, sealed_copy};

use crate::Settings;
use crate::cache::CacheEntry;

pub enum Snapshot {
    /// A sealed copy in memory.
    Sealed(File),
    /// A copy in the cache.
    Cached(File),
    /// A library inside this program, which need not be copied until a worker starts.
    Embedded(&'static [u8]),
}

impl Snapshot {
    pub fn size(&self) -> io::Result<u64> {
        match self {
            Self::Sealed(file) | Self::Cached(file) => Ok(file.metadata()?.len()),
            Self::Embedded(bytes) => Ok(bytes.len() as u64),
        }
    }

    pub fn reader(&self) -> io::Result<Box<dyn Read>> {
        match self {
            // Opening it again gives the reader a position of its own.
            Self::Sealed(file) | Self::Cached(file) => Ok(Box::new(File::open(path_of(file))?)),
            Self::Embedded(bytes) => Ok(read_constant(bytes)),
        }
    }

    /// A file with the snapshot's content, from which a worker can run code.
    pub fn file(&self, plugin: &str, settings: &Settings) -> io::Result<File> {
        let on_disk = match self {
            Self::Sealed(file) => return file.try_clone(),
            Self::Cached(file) => Some(file.try_clone()?),
            // Unpacked once, it costs later starts no copy, and all servers share its pages.
            Self::Embedded(bytes) => CacheEntry::new(settings, plugin, ()).and_then(|entry| {
                let open = || entry.open(LIBRARY_EXTENSION, Some(bytes.len() as u64));
                open().or_else(|| {
                    entry.store(LIBRARY_EXTENSION, read_constant(bytes));
                    open()
                })
            }),
        };
        match on_disk.filter(may_execute) {
            Some(file) => Ok(file),
            None => sealed_copy(plugin, &mut self.reader()?),
        }
    }

    pub fn equals(&self, other: &Self) -> io::Result<bool> {
        Ok(self.size()? == other.size()? && self.is_start_of(other.reader()?)?)
    }

    /// Whether `other` begins with the snapshot's content.
    pub fn is_start_of(&self, mut other: impl Read) -> io::Result<bool> {
        let mut reader = self.reader()?;
        let [mut ours, mut theirs] = [(); 2].map(|()| vec![0; 64 << 10]);
        loop {
            let count = reader.read(&mut ours)?;
            let is_same = other.read_exact(&mut theirs[..count]).is_ok();
            if !is_same || ours[..count] != theirs[..count] {
                return Ok(false);
            }
            if count == 0 {
                return Ok(true);
            }
        }
    }
}
