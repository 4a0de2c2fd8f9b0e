//! The write-ahead journal, in which a transaction records each step before it performs it.
//!
//! A running transaction holds an exclusive `flock` on its journal. The kernel drops that lock when
//! the process ends, so a journal that can be locked has been abandoned.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rustix::fs::{FlockOperation, OFlags, flock};

use super::step::{self, Step};
use super::sys;
use crate::Root;
use crate::open::open_in;

/// The first field of a journal's header. A journal of any other version is left alone.
const VERSION: &str = "bx-journal 1";

/// The journal's name in the root, where it goes if the data dir cannot be written.
pub(super) const IN_TREE: &str = ".bx-journal";

const MAX_ATTEMPTS: usize = 100;

#[derive(Debug)]
pub(super) struct Journal {
    place: JournalPath,
    file: File,
    /// The byte offset of the end of the header, followed by that of each step.
    ends: Vec<u64>,
}

/// The folder and the name of a journal file.
#[derive(Debug)]
pub(super) struct JournalPath {
    folder: Dir,
    name: OsString,
}

impl Journal {
    /// Creates a journal in the data dir, or else in the root. Returns `None` if neither works, so
    /// that files can still be deleted to make room on a full disk.
    pub(super) fn create(root: &Root, id: u64) -> Option<Self> {
        let data_dir = root.journal.as_deref()?;
        let in_data_dir = || {
            let folder = open_or_create(&data_dir.join("journal"))?;
            let name = format!("{}{id:016x}", prefix(root)).into();
            Self::create_at(JournalPath { folder, name }, root, id)
        };
        let in_tree = |_| Self::create_at(JournalPath::in_tree(root)?, root, id);
        in_data_dir().or_else(in_tree).ok()
    }

    fn create_at(place: JournalPath, root: &Root, id: u64) -> io::Result<Self> {
        for _ in 0..MAX_ATTEMPTS {
            let file = sys::open(&place.folder, &place.name, OFlags::CREATE, 0o600)?;
            rustix::io::retry_on_intr(|| flock(&file, FlockOperation::LockExclusive))?;
            let metadata = file.metadata()?;
            // During the wait for the lock, its last owner or a recovery may have deleted it.
            if metadata.nlink() == 0 {
                continue;
            }
            if metadata.len() > 0 || !metadata.is_file() {
                break;
            }
            let header = step::encode(VERSION, root.path(), "".as_ref(), &[id, metadata.ino()]);
            let ends = vec![header.len() as u64];
            let journal = Self { place, file, ends };
            return match sys::write_at(&journal.file, &header, 0) {
                Ok(()) => Ok(journal),
                Err(error) => journal.remove().and(Err(error)),
            };
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }

    /// The folder in which scratch files stay out of the user's sight.
    pub(super) fn private_folder(&self) -> Option<&Dir> {
        (self.place.name != IN_TREE).then_some(&self.place.folder)
    }

    pub(super) fn append(&mut self, step: &Step) -> io::Result<()> {
        let (record, end) = (step.encode(), self.ends.last().copied().unwrap_or(0));
        sys::write_at(&self.file, &record, end)?;
        self.ends.push(end + record.len() as u64);
        Ok(())
    }

    /// Keeps only the first `steps` steps.
    pub(super) fn truncate(&mut self, steps: usize) -> io::Result<()> {
        sys::truncate(&self.file, self.ends.get(steps).copied().unwrap_or(0))?;
        self.ends.truncate(steps + 1);
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        sys::sync(&self.file)
    }

    pub(super) fn remove(self) -> io::Result<()> {
        sys::unlink(&self.place.folder, &self.place.name)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread has just forked shares the lock.
        _ = flock(&self.file, FlockOperation::Unlock);
    }
}

/// What an abandoned journal holds.
pub(super) struct AbandonedJournal {
    pub(super) journal: Journal,
    pub(super) id: u64,
    pub(super) steps: Vec<Step>,
}

impl JournalPath {
    fn in_tree(root: &Root) -> io::Result<Self> {
        Ok(Self {
            folder: root.dir().try_clone()?,
            name: IN_TREE.into(),
        })
    }

    pub(super) fn path(&self, root: &Root) -> PathBuf {
        match &root.journal {
            Some(data_dir) if self.name != IN_TREE => data_dir.join("journal").join(&self.name),
            _ => root.path().join(IN_TREE),
        }
    }

    /// Reads the journal, unless it is gone, is in use or belongs to another root. The caller holds
    /// the root's exclusive lock, so a shared lock on the journal is enough. It also lets other
    /// processes see that the journal is abandoned.
    pub(super) fn claim(self, root: &Root) -> io::Result<Option<AbandonedJournal>> {
        let mut file = match sys::open(&self.folder, &self.name, OFlags::empty(), 0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        if !lock_if_abandoned(&file) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut records = step::records(&bytes);
        let (id, mut end) = match records.next() {
            // The process was killed before it wrote the header.
            None if bytes.is_empty() => (0, 0),
            Some(header) if header.kind == VERSION && header.path == root.path() => {
                match header.numbers[..] {
                    // A journal in the tree could have been planted in a cloned repository. Such a
                    // file cannot know its own inode number, so that is checked.
                    [id, inode] if self.name != IN_TREE || inode == file.metadata()?.ino() => {
                        (id, header.length as u64)
                    }
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        let (mut steps, mut ends) = (Vec::new(), vec![end]);
        for (step, length) in records.map_while(|it| Some((Step::decode(&it)?, it.length))) {
            end += length as u64;
            steps.push(step);
            ends.push(end);
        }
        let journal = Journal {
            place: self,
            file,
            ends,
        };
        Ok(Some(AbandonedJournal { journal, id, steps }))
    }
}

/// Lists this root's journals that no running transaction holds. This runs on every call, and
/// usually costs one listing of an empty folder and one failed lookup.
pub(super) fn abandoned(root: &Root) -> Vec<JournalPath> {
    let Some(data_dir) = &root.journal else {
        return Vec::new();
    };
    let is_abandoned =
        |folder: &Dir, name: &OsStr| open_in(folder, name).is_ok_and(|it| lock_if_abandoned(&it));
    let mut found = Vec::new();
    if is_abandoned(root.dir(), IN_TREE.as_ref()) {
        found.extend(JournalPath::in_tree(root));
    }
    let path = data_dir.join("journal");
    for entry in path.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(prefix(root).as_bytes())
            && let Ok(folder) = Dir::open_ambient_dir(&path, cap_std::ambient_authority())
            && is_abandoned(&folder, &name)
        {
            found.push(JournalPath { folder, name });
        }
    }
    found
}

fn lock_if_abandoned(file: &File) -> bool {
    flock(file, FlockOperation::NonBlockingLockShared).is_ok()
        && file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
}

/// Returns the prefix of the names of a root's journals, which is the FNV-1a hash of its path.
fn prefix(root: &Root) -> String {
    let bytes = root.path().as_os_str().as_encoded_bytes().iter();
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("{hash:016x}-")
}

/// Opens a folder of the data dir. Only this user may enter it, since it holds their files.
pub(super) fn open_or_create(path: &Path) -> io::Result<Dir> {
    let open = || Dir::open_ambient_dir(path, cap_std::ambient_authority());
    open().or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        open()
    })
}
