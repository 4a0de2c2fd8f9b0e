//! Files that make a later start faster: unpacked libraries, and the manifests of lazy plugins and
//! of other servers.
//!
//! An entry is named by a hash of all that it depends on. That includes this very executable, but
//! for a server's list, which must outlast an upgrade. Anyone may delete an entry at any time.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bx_os::FileStamp;
use rustix::fs::{Mode, OFlags};

use crate::Settings;

/// The folder for this layout of the cache.
const VERSION: &str = "v1";
/// How many files of each type are kept for a plugin. Two installs of bx-mcp, or two configs, may
/// be in use by turns.
const KEPT_PER_TYPE: usize = 3;
/// The type of a server's list. It may have one for each work dir, and they are small.
pub const LIST: &str = "list";
const KEPT_LISTS: usize = 32;

pub struct CacheEntry {
    folder: PathBuf,
    hash: u64,
}

impl CacheEntry {
    /// It is `None` if there is no cache.
    pub fn new(settings: &Settings, plugin: &str, key: impl Hash) -> Option<Self> {
        static EXECUTABLE: LazyLock<Option<FileStamp>> =
            LazyLock::new(|| FileStamp::of_path(&bx_os::own_executable().ok()?));
        Self::for_any_release(settings, plugin, ((*EXECUTABLE)?, key))
    }

    /// An entry that other releases read too, so its `key` must hold the version of its format.
    pub fn for_any_release(settings: &Settings, plugin: &str, key: impl Hash) -> Option<Self> {
        let folder = settings.cache_dir.as_ref()?.join(VERSION).join(plugin);
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let hash = hasher.finish();
        Some(Self { folder, hash })
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{:016x}.{extension}", self.hash))
    }

    /// Opens the entry's file of one type. It passes over a link or a FIFO, a file that belongs to
    /// another user, and one that is not of the expected `size`, as after a power failure.
    pub fn open(&self, extension: &str, size: Option<u64>) -> Option<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(self.path(extension), flags, Mode::empty()).ok()?);
        let metadata = file.metadata().ok()?;
        let is_ours = metadata.is_file() && metadata.uid() == rustix::process::geteuid().as_raw();
        (is_ours && size.is_none_or(|size| size == metadata.len())).then_some(file)
    }

    /// Stores a file whole or not at all. A failure only costs time, so it is not passed on.
    pub fn store(&self, extension: &str, mut content: impl Read) {
        let folder = &self.folder;
        let mut write = || -> io::Result<()> {
            let mut builder = DirBuilder::new();
            builder.recursive(true).mode(0o700).create(folder)?;
            let mut partial = tempfile::NamedTempFile::new_in(folder)?;
            io::copy(&mut content, partial.as_file_mut())?;
            // A worker may have it mapped, so nothing may write to it in place.
            fs::set_permissions(&partial, Permissions::from_mode(0o400))?;
            partial.persist(self.path(extension))?;
            remove_old_files(folder)
        };
        if let Err(error) = write() {
            tracing::debug!("cannot write to the cache {}: {error}", folder.display());
        }
    }

    pub fn remove(&self, extension: &str) {
        let _ = fs::remove_file(self.path(extension));
    }
}

fn remove_old_files(folder: &Path) -> io::Result<()> {
    let mut files = Vec::from_iter(folder.read_dir()?.flatten().map(|entry| entry.path()));
    files.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|it| it.modified()).ok()));
    let mut counts = HashMap::new();
    for path in &files {
        let count = counts.entry(path.extension()).or_insert(0);
        *count += 1;
        let is_list = path.extension().is_some_and(|it| it == LIST);
        if *count > if is_list { KEPT_LISTS } else { KEPT_PER_TYPE } {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
