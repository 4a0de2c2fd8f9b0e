//! What a walk needs to know of a git repository: its exclude files and the paths that it tracks.
//!
//! The files are read directly. Running git would cost more than a small search, and needs git.
//! `gix-index` and `gix-config` would bring 25 more crates into every plugin's build, for a list
//! of names and four settings.

mod config;
mod index;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use self::config::Config;
use self::index::Index;
use crate::open::{open_anywhere, read_whole};
use crate::{Error, ErrorKind};

pub(super) struct Repository {
    /// The top folder of the working tree.
    pub(super) top: PathBuf,
    git_dir: PathBuf,
    /// The git dir that a linked worktree shares with the main one.
    common_dir: PathBuf,
    config: Config,
    /// The index is read lazily, when a path is first found to be ignored. Many walks never need
    /// it.
    index: OnceLock<Index>,
    index_error: Mutex<Option<Error>>,
}

impl Repository {
    /// The repository that `folder/.git` is or points to.
    pub(super) fn open(folder: &Path) -> Option<Self> {
        let mut git_dir = folder.join(".git");
        if !git_dir.metadata().ok()?.is_dir() {
            git_dir = folder.join(read_path(&git_dir, "gitdir: ")?);
        }
        // Like git, skip a `.git` that is empty or points to nothing.
        git_dir.read_dir().ok()?.next()?.ok()?;
        let shared = read_path(&git_dir.join("commondir"), "");
        let common_dir = shared.map_or_else(|| git_dir.clone(), |shared| git_dir.join(shared));
        let config = Config::read(&git_dir, &common_dir);
        Some(Self {
            top: folder.to_owned(),
            git_dir,
            common_dir,
            config,
            index: OnceLock::new(),
            index_error: Mutex::new(None),
        })
    }

    /// The nearest repository at or above `folder`.
    pub(super) fn discover(folder: &Path) -> Option<Self> {
        let mut repository = folder.ancestors().find_map(Self::open)?;
        if let Some(worktree) = &repository.config.worktree
            && let Ok(top) = repository.git_dir.join(worktree).canonicalize()
            && top.starts_with(&repository.top)
            && folder.starts_with(&top)
        {
            repository.top = top;
        }
        Some(repository)
    }

    pub(super) fn ignores_case(&self) -> bool {
        self.config.ignore_case
    }

    /// The contents of the user's exclude file and then the repository's, which overrides it.
    pub(super) fn excludes(&self) -> impl Iterator<Item = Vec<u8>> {
        let of_user = self.config.excludes_file.as_ref();
        let paths = of_user.map(|path| self.top.join(path)).into_iter();
        paths
            .chain([self.common_dir.join("info/exclude")])
            .filter_map(|path| read(&path))
    }

    /// Whether git tracks the file at the `absolute` path, or anything in the folder there.
    pub(super) fn tracks(&self, absolute: &Path, is_folder: bool) -> bool {
        let index = self.index.get_or_init(|| {
            let read = Index::read(&self.git_dir, self.config.hash_bytes, self.ignores_case());
            read.unwrap_or_else(|error| {
                let cause =
                    format!("{error}, so tracked files that match an ignore rule are left out");
                let error = Error::from(ErrorKind::Io(std::io::Error::other(cause)));
                *self.index_error.lock() = Some(error.at(self.git_dir.join("index").display()));
                Index::default()
            })
        });
        (absolute.strip_prefix(&self.top))
            .is_ok_and(|path| index.has(path.as_os_str().as_bytes(), is_folder))
    }

    /// Returns the error from reading the index. Later calls return `None`, so that it is reported
    /// once.
    pub(super) fn take_error(&self) -> Option<Error> {
        self.index_error.lock().take()
    }
}

/// Git's files can lie outside the root. They only decide which files a walk leaves out, and
/// nothing in them is shown.
fn read(path: &Path) -> Option<Vec<u8>> {
    open_anywhere(path).and_then(read_whole).ok()
}

/// Reads a one-line file, such as `.git` in a worktree, and returns the path after `prefix`.
fn read_path(file: &Path, prefix: &str) -> Option<PathBuf> {
    let content = read(file)?;
    let path = content.strip_prefix(prefix.as_bytes())?.trim_ascii_end();
    Some(OsStr::from_bytes(path).into())
}
