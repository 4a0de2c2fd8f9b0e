//! Tests of the kit's file handling, through its public API.

mod confinement;
pub(crate) mod faults;
mod like_git;
mod output;
mod read_only;
mod recovery;
mod spelling;
mod text;
mod walks;
mod writes;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use crate::Root;

/// A root named `a`, in a folder that can hold things outside it.
struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        bx_test_support::deny_openat2_if_portable();
        // On macOS the temp folder lies behind a link.
        let tree = Self(TempDir::new_in(std::env::temp_dir().canonicalize().unwrap()).unwrap());
        fs::create_dir(tree.path("")).unwrap();
        tree
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join("a").join(path)
    }

    fn place(&self, path: &str) -> PathBuf {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        self.path(path)
    }

    fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.place(path), content).unwrap();
        self
    }

    fn link(self, path: &str, target: impl AsRef<Path>) -> Self {
        symlink(target, self.place(path)).unwrap();
        self
    }

    fn fifo(self, path: &str) -> Self {
        bx_test_support::make_fifo(&self.place(path));
        self
    }

    fn root(&self) -> Root {
        Root::open(self.path("")).unwrap()
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// The mode and content of everything at or below `path`.
    fn snapshot(&self, path: &str) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let (mut all, mut pending) = (BTreeMap::new(), vec![self.path(path)]);
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata().unwrap();
            if metadata.is_dir() {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            }
            let content = metadata.is_file().then(|| fs::read(&path).unwrap());
            all.insert(path, (metadata.mode(), content.unwrap_or_default()));
        }
        all
    }
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
fn assert_fails<T>(result: crate::Result<T>, expected: &str) {
    let message = result
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default();
    assert!(
        message.contains(expected),
        "expected {expected:?}, got {message:?}"
    );
}
