//! The folder that holds content and logs.
//!
//! Nothing is synced. An edit must not wait for the disk twice, and content is checked against its
//! digest when it is read, so what a power cut damages is never restored.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sha2::{Digest as _, Sha256};

use crate::token::Writer;
use crate::{Digest, Limits};

/// Sizes are counted in blocks, since that is what a file takes on disk.
pub const BLOCK: u64 = 4096;

/// Larger content is streamed.
const MAX_BUFFERED_BYTES: u64 = 4 << 20;

/// Past this, a log is worth compacting before the daily sweep.
const LONG_LOG_BYTES: u64 = 8 << 20;

/// An open store. It holds a shared lock, so no sweep deletes content that is about to be recorded.
pub struct Store {
    pub folder: PathBuf,
    pub scope: String,
    pub limits: Limits,
    /// The time of the last sweep, and then one byte for each block in use. Appending to it adds to
    /// the count atomically, in one system call.
    pub usage: File,
    /// The bytes written that `usage` does not count yet.
    uncounted: AtomicU64,
    pub has_long_log: AtomicBool,
}

impl Store {
    pub fn open(folder: &Path, scope: &str, limits: Limits) -> io::Result<Self> {
        let open = || {
            private()
                .read(true)
                .append(true)
                .create(true)
                .open(folder.join("usage"))
        };
        let usage = in_folder(folder, open)?;
        rustix::io::retry_on_intr(|| {
            rustix::fs::flock(&usage, rustix::fs::FlockOperation::LockShared)
        })?;
        Ok(Self {
            folder: folder.to_owned(),
            scope: scope.to_owned(),
            limits,
            usage,
            uncounted: AtomicU64::new(0),
            has_long_log: AtomicBool::new(false),
        })
    }

    fn object(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("objects/{digest}"))
    }

    pub fn has(&self, digest: Digest, size: u64) -> bool {
        fs::metadata(self.object(digest)).is_ok_and(|metadata| metadata.len() == size)
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        let create = || private().write(true).create_new(true).open(path);
        in_folder(path.parent().unwrap_or(path), create)
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<Digest> {
        let (digest, size) = (Digest::of(bytes), bytes.len() as u64);
        // It is written under its final name, to save a rename. A copy that is cut short is known
        // by its size, and is replaced by the next caller who has the same content.
        match self.create(&self.object(digest)) {
            Ok(mut file) => {
                self.add(size);
                (file.write_all(bytes)).inspect_err(|_| _ = file.set_len(0))?;
            }
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            Err(_) if self.has(digest, size) => {}
            Err(_) => _ = self.put_streamed(bytes)?,
        }
        Ok(digest)
    }

    /// Keeps `content`, which is of about `size` bytes, and returns its digest and exact size.
    pub fn put_from(&self, mut content: impl Read, size: u64) -> io::Result<(Digest, u64)> {
        if size > MAX_BUFFERED_BYTES {
            return self.put_streamed(content);
        }
        let mut bytes = Vec::with_capacity(size as usize + 1);
        content.read_to_end(&mut bytes)?;
        Ok((self.put(&bytes)?, bytes.len() as u64))
    }

    fn put_streamed(&self, content: impl Read) -> io::Result<(Digest, u64)> {
        let name = format!("objects/new-{:016x}", RandomState::new().hash_one(()));
        let path = self.folder.join(name);
        let file = self.create(&path)?;
        let kept = Digest::of_copy(content, file).and_then(|(digest, size)| {
            if self.has(digest, size) {
                fs::remove_file(&path)?;
            } else {
                self.add(size);
                fs::rename(&path, self.object(digest))?;
            }
            Ok((digest, size))
        });
        kept.inspect_err(|_| _ = fs::remove_file(&path))
    }

    /// Streams kept content. Reading fails at the end unless it has its digest.
    pub fn reader(&self, digest: Digest) -> io::Result<impl Read + use<>> {
        let file = File::open(self.object(digest)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => damaged(),
            _ => error,
        })?;
        Ok(Verified {
            file,
            digest,
            hasher: Sha256::new(),
        })
    }

    pub fn get(&self, digest: Digest) -> io::Result<Vec<u8>> {
        let bytes = fs::read(self.object(digest)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => damaged(),
            _ => error,
        })?;
        match Digest::of(&bytes) == digest {
            true => Ok(bytes),
            false => Err(damaged()),
        }
    }

    fn log(&self, kind: &str) -> PathBuf {
        self.folder.join(format!("logs/{}.{kind}", self.scope))
    }

    pub fn read_log(&self, kind: &str) -> io::Result<Vec<u8>> {
        match fs::read(self.log(kind)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            log => log,
        }
    }

    pub fn open_log(&self, kind: &str) -> io::Result<Log<'_>> {
        let path = self.log(kind);
        let open = || private().append(true).create(true).open(&path);
        let file = in_folder(path.parent().unwrap_or(&path), open)?;
        if file.metadata()?.len() > LONG_LOG_BYTES {
            self.has_long_log.store(true, Ordering::Relaxed);
        }
        Ok(Log { store: self, file })
    }

    fn add(&self, bytes: u64) {
        let bytes = bytes.next_multiple_of(BLOCK);
        self.uncounted.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Brings `usage` up to date.
    pub fn count(&self) -> io::Result<()> {
        let blocks = self.uncounted.swap(0, Ordering::Relaxed).div_ceil(BLOCK);
        (&self.usage).write_all(&vec![0; blocks as usize])
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // What a failed call wrote takes room too, until the next sweep.
        _ = self.count();
    }
}

pub struct Log<'s> {
    store: &'s Store,
    file: File,
}

impl Log<'_> {
    /// Adds lines in one write, which other processes' lines cannot split.
    pub fn append(&mut self, write: impl FnOnce(&mut Writer)) -> io::Result<()> {
        // The newline ends any line that was cut short.
        let mut out = Writer(vec![b'\n']);
        write(&mut out);
        (self.store.uncounted).fetch_add(out.0.len() as u64, Ordering::Relaxed);
        self.file.write_all(&out.0)
    }
}

/// The store holds copies of the user's files, whatever their own modes allow.
pub fn private() -> fs::OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

/// Runs `open`, and once more after making `folder` if that is missing.
fn in_folder(folder: &Path, open: impl Fn() -> io::Result<File>) -> io::Result<File> {
    match open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            open()
        }
        file => file,
    }
}

fn damaged() -> io::Error {
    let message = "the saved copy is missing or damaged";
    io::Error::new(io::ErrorKind::InvalidData, message)
}

struct Verified {
    file: File,
    digest: Digest,
    hasher: Sha256,
}

impl Read for Verified {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        let is_end = count == 0 && !buffer.is_empty();
        if is_end && Digest(self.hasher.clone().finalize().into()) != self.digest {
            return Err(damaged());
        }
        Ok(count)
    }
}
