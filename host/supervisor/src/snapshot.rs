//! A private copy of a plugin's code, which no `cp` can change under a running worker.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Weak};

use bx_os::LIBRARY_EXTENSION;
use bx_os::library::may_execute;
use bx_os::memory::{self, read_constant, sealed_copy};
use parking_lot::Mutex;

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
    /// Gives an equal copy that is in use, if there is one, so that many projects hold only one.
    pub fn shared(self) -> Arc<Self> {
        static SEALED: Mutex<Vec<Weak<Snapshot>>> = Mutex::new(Vec::new());
        if !matches!(self, Self::Sealed(_)) {
            return Arc::new(self);
        }
        let mut sealed = SEALED.lock();
        sealed.retain(|it| it.strong_count() > 0);
        let mut in_use = sealed.iter().filter_map(Weak::upgrade);
        let equal = in_use.find(|it| it.equals(&self).unwrap_or(false));
        equal.unwrap_or_else(|| {
            let new = Arc::new(self);
            sealed.push(Arc::downgrade(&new));
            new
        })
    }

    pub fn size(&self) -> io::Result<u64> {
        match self {
            Self::Sealed(file) | Self::Cached(file) => Ok(file.metadata()?.len()),
            Self::Embedded(bytes) => Ok(bytes.len() as u64),
        }
    }

    pub fn reader(&self) -> io::Result<Box<dyn Read>> {
        match self {
            Self::Sealed(file) | Self::Cached(file) => Ok(Box::new(memory::reader(file)?)),
            Self::Embedded(bytes) => Ok(read_constant(bytes)),
        }
    }

    /// A file with the snapshot's content from which a worker can run code, if there is one yet.
    pub fn existing_file(&self, plugin: &str, settings: &Settings) -> Option<File> {
        let on_disk = match self {
            Self::Sealed(file) => return file.try_clone().ok(),
            Self::Cached(file) => file.try_clone().ok(),
            Self::Embedded(_) => self.unpacked(&CacheEntry::new(settings, plugin, ())?),
        };
        on_disk.filter(may_execute)
    }

    /// Makes such a file, which takes milliseconds for a large library. An embedded one goes to the
    /// cache if it can, so that later starts need no copy and all servers share its pages.
    pub fn create_file(&self, plugin: &str, settings: &Settings) -> io::Result<File> {
        if let Self::Embedded(bytes) = self
            && let Some(entry) = CacheEntry::new(settings, plugin, ())
            && self.unpacked(&entry).is_none()
        {
            entry.store(LIBRARY_EXTENSION, read_constant(bytes));
        }
        match self.existing_file(plugin, settings) {
            Some(file) => Ok(file),
            None => sealed_copy(plugin, &mut self.reader()?),
        }
    }

    fn unpacked(&self, entry: &CacheEntry) -> Option<File> {
        entry.open(LIBRARY_EXTENSION, Some(self.size().ok()?))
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
