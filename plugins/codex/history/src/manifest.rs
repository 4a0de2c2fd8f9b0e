//! The list of all that a checkpoint holds.
//!
//! It doubles as the next checkpoint's stat cache, as git's index does: a file whose stamp is
//! unchanged is not read again.

use std::io;
use std::path::{Path, PathBuf};

use crate::store::Store;
use crate::token::{self, Reader, Writer};
use crate::{Digest, State};

/// A file's inode number, and its modification and change times in nanoseconds.
pub type Stamp = [u64; 3];

#[derive(PartialEq)]
pub struct Item {
    pub state: State,
    pub stamp: Option<Stamp>,
}

/// In the byte order of paths.
#[derive(Default, PartialEq)]
pub struct Manifest(pub Vec<(PathBuf, Item)>);

impl Manifest {
    pub fn get(&self, path: &Path) -> Option<&Item> {
        let found = (self.0).binary_search_by(|(it, _)| it.as_os_str().cmp(path.as_os_str()));
        Some(&self.0[found.ok()?].1)
    }

    pub fn objects(&self) -> impl Iterator<Item = (Digest, u64)> {
        self.0.iter().filter_map(|(_, item)| item.state.content())
    }

    pub fn save(&self, store: &Store) -> io::Result<Digest> {
        let mut out = Writer::default();
        for (path, item) in &self.0 {
            out.path(path).state(&item.state);
            item.stamp
                .iter()
                .flatten()
                .for_each(|&it| _ = out.number(it));
            out.end_line();
        }
        store.put(&out.0)
    }

    pub fn load(store: &Store, digest: Digest) -> io::Result<Self> {
        let read = |mut line: Reader| {
            let (path, state) = (line.path()?, line.state()?);
            let stamp = match line.is_empty() {
                true => None,
                false => Some([line.number()?, line.number()?, line.number()?]),
            };
            Some((path, Item { state, stamp }))
        };
        let items: Option<_> = token::lines(&store.get(digest)?).map(read).collect();
        Ok(Self(items.ok_or(io::ErrorKind::InvalidData)?))
    }
}
