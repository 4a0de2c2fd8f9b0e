//! Confines paths to one folder, and reads the files inside it.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;
use std::{ffi::OsStr, fmt};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};

use crate::error::At;
use crate::open::{NO_SIDE_EFFECTS, read_whole, regular};
use crate::resolve::{PathResolver, from_home, is_url_or_drive};
use crate::{Encoding, Error, ErrorKind, Result, Text, Walk, os, private, spelling};

/// A folder that paths cannot leave. It is cheap enough to open for each call.
#[derive(Debug)]
pub struct Root {
    dir: Dir,
    path: PathBuf,
    protected: Vec<PathBuf>,
    /// The resolved protected paths, and the links that lead to them. They are computed on the
    /// first write.
    resolved_protected: OnceLock<Vec<PathBuf>>,
    read_only_paths: Vec<PathBuf>,
    /// Those of the read-only folders that exist. They are opened when a path first leads outside.
    read_only_roots: OnceLock<Vec<Root>>,
    /// Whether this is one of another root's read-only folders.
    is_read_only: bool,
    /// The data dir in which transactions keep their journals.
    pub(crate) journal: Option<PathBuf>,
}

impl Root {
    /// Opens a folder.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let (dir, path) = os::open_canonical(folder).at(folder.display())?;
        Ok(Self {
            dir,
            path,
            protected: Vec::new(),
            resolved_protected: OnceLock::new(),
            read_only_paths: Vec::new(),
            read_only_roots: OnceLock::new(),
            is_read_only: false,
            journal: None,
        })
    }

    /// Forbids changes at and below `paths`, which need not exist. `.git` is always protected.
    #[must_use]
    pub fn protect(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.protected
            .extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self.resolved_protected.take();
        self
    }

    /// Allows reading, but not writing, in further `folders` outside this one. Paths in them are
    /// displayed as absolute paths. A folder may be relative to this one, or begin with `~/`, and
    /// need not exist.
    #[must_use]
    pub fn also_read(mut self, folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        for folder in folders {
            let folder = folder.as_ref();
            let folder = from_home(folder).unwrap_or_else(|| self.path.join(folder));
            self.read_only_paths.push(folder);
        }
        self.read_only_roots.take();
        self
    }

    /// The folder's absolute path, free of links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Finds where a relative or absolute `path` leads, following links. It need not exist.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<RootPath<'_>> {
        self.resolve_typed(path.as_ref(), true)
    }

    /// Like [`resolve`](Self::resolve), but does not follow a link in the last component. Use it to
    /// move or delete the link itself.
    pub fn resolve_nofollow(&self, path: impl AsRef<Path>) -> Result<RootPath<'_>> {
        self.resolve_typed(path.as_ref(), false)
    }

    /// Takes a path from the root exactly as it is, such as one that a walk returned earlier. No
    /// other spelling is tried, and a write to it follows no links.
    pub fn exact(&self, relative: &Path) -> Result<RootPath<'_>> {
        if !(relative.components()).all(|it| matches!(it, Component::Normal(_))) {
            return Err(self.outside().at(relative.display()));
        }
        Ok(RootPath {
            root: self,
            relative: relative.to_owned(),
        })
    }

    /// Resolves a path as a user typed it. Forms such as `~/a`, `file:///a`, `C:\a` and `src\a` are
    /// converted or refused, so that a write does not create a file with such a name.
    fn resolve_typed(&self, path: &Path, follow_last: bool) -> Result<RootPath<'_>> {
        let on_disk = |path: &Path| self.path.join(path).symlink_metadata().is_ok();
        if path.starts_with("~") && !on_disk("~".as_ref()) {
            return match from_home(path) {
                Some(path) if !self.read_only_paths.is_empty() => self.locate(&path, follow_last),
                _ => Err(self.outside().at(path.display())),
            };
        }
        if path.to_str().is_some_and(is_url_or_drive)
            && !path
                .iter()
                .next()
                .is_some_and(|first| on_disk(first.as_ref()))
        {
            return Err(ErrorKind::ForeignPath).at(path.display());
        }
        if let Some(typed) = path.to_str()
            && let Some((folder, _)) = typed.split_once('\\')
            && !on_disk(path)
            && on_disk(folder.as_ref())
        {
            return self.locate(typed.replace('\\', "/").as_ref(), follow_last);
        }
        self.locate(path, follow_last)
    }

    fn locate(&self, path: &Path, follow_last: bool) -> Result<RootPath<'_>> {
        let mut resolver = PathResolver::starting_at(&self.path);
        // The root's own path is known to have no links, so it is not resolved again.
        let rest = path.strip_prefix(&self.path).unwrap_or(path);
        let outcome = resolver.advance(rest, follow_last);
        // Check this before the outcome, so that an error reveals nothing about files outside the
        // root.
        let Some(place) = self.place_of(&resolver.place) else {
            return Err(self.outside().at(path.display()));
        };
        outcome.at(path.display())?;
        Ok(place)
    }

    /// Converts an absolute path, if it is in this root or in a read-only folder.
    fn place_of(&self, absolute: &Path) -> Option<RootPath<'_>> {
        let Some(relative) = spelling::strip_prefix(absolute, &self.path, false) else {
            return self
                .read_only_roots()
                .iter()
                .find_map(|root| root.place_of(absolute));
        };
        Some(RootPath {
            root: self,
            relative: relative.to_owned(),
        })
    }

    fn read_only_roots(&self) -> &[Self] {
        self.read_only_roots.get_or_init(|| {
            let roots = (self.read_only_paths.iter()).filter_map(|path| Self::open(path).ok());
            let read_only = |root| Self {
                is_read_only: true,
                ..root
            };
            roots.map(read_only).collect()
        })
    }

    pub(crate) fn outside(&self) -> Error {
        let roots = std::iter::once(self).chain(self.read_only_roots());
        let paths: Vec<_> = roots.map(|root| root.path.to_string_lossy()).collect();
        ErrorKind::Outside(paths.join(" or ")).into()
    }

    fn resolved_protected(&self) -> &[PathBuf] {
        self.resolved_protected.get_or_init(|| {
            let git = Path::new(".git");
            let mut resolved_protected = Vec::new();
            let private = Vec::from_iter(private::link_targets());
            let paths = self.protected.iter().chain(&private);
            for path in paths.map(PathBuf::as_path).chain([git]) {
                let mut resolver = PathResolver::starting_at(&self.path);
                // If a path cannot be resolved to its end, protect the part that could be.
                _ = resolver.advance(path, true);
                resolved_protected.push(resolver.place);
                resolved_protected.append(&mut resolver.links);
            }
            resolved_protected
        })
    }

    /// Opens a folder so that it can be listed and locked. No link is followed, so one that is
    /// swapped in after a path was checked cannot lead into a protected folder.
    pub(crate) fn open_folder(&self, relative: &Path) -> io::Result<Dir> {
        let mut reached = None;
        for name in relative {
            let parent: &Dir = reached.as_ref().unwrap_or(&self.dir);
            reached = Some(parent.open_dir_nofollow(name)?);
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let reached = reached.as_ref().unwrap_or(&self.dir);
        let folder = rustix::fs::openat(reached, ".", flags, Mode::empty())?;
        Ok(Dir::from_std_file(folder.into()))
    }

    pub(crate) fn dir(&self) -> &Dir {
        &self.dir
    }
}

/// A resolved path inside a [`Root`]. It is displayed relative to the root, and the root itself as
/// `.`.
#[derive(Clone, Debug)]
pub struct RootPath<'r> {
    root: &'r Root,
    relative: PathBuf,
}

impl<'r> RootPath<'r> {
    /// The path from the root, which is empty for the root itself.
    pub fn relative(&self) -> &Path {
        &self.relative
    }

    /// The path as results give it and a walk yields it: from the root, or absolute in a
    /// [read-only folder](Root::also_read). [`Root::resolve`] accepts either.
    pub fn shown(&self) -> Cow<'_, Path> {
        if self.root.is_read_only {
            self.absolute().into()
        } else {
            self.relative().into()
        }
    }

    /// The absolute path, for messages and child processes. Opening it is not confined.
    pub fn absolute(&self) -> PathBuf {
        self.root.path.iter().chain(&self.relative).collect()
    }

    /// Resolves `path` from this folder, without following a link in the last component.
    pub fn join(&self, path: impl AsRef<Path>) -> Result<Self> {
        self.root.locate(&self.relative.join(path), false)
    }

    /// Whether anything, even a dangling link, is here.
    pub fn exists(&self) -> bool {
        os::look_up(&self.root.dir, &self.relative).is_ok()
    }

    /// Returns the metadata at this path, without following a link.
    pub fn metadata(&self) -> Result<Metadata> {
        match os::handle_flags() {
            Some(flags) => self.open_with(flags).and_then(|handle| handle.metadata()),
            None => os::metadata_by_path(&self.root.dir, &self.relative, &self.absolute()),
        }
        .at(self)
    }

    /// The target of the link that is here, as it is stored.
    pub fn read_link(&self) -> Result<PathBuf> {
        self.root
            .dir
            .read_link_contents(or_dot(&self.relative))
            .at(self)
    }

    /// Opens a regular file for reading, and refuses anything else without waiting. It also refuses
    /// a file that [is private](Self::is_private).
    pub fn open(&self) -> Result<File> {
        let file = self.open_with(NO_SIDE_EFFECTS).at(self)?;
        self.check_not_private(&regular(&file).at(self)?).at(self)?;
        Ok(file)
    }

    /// Reads a whole file of at most [`MAX_FILE_BYTES`](crate::MAX_FILE_BYTES).
    pub fn read(&self) -> Result<Vec<u8>> {
        read_whole(self.open()?).at(self)
    }

    /// Reads and decodes a whole text file.
    pub fn read_text(&self, encoding: Encoding) -> Result<Text> {
        Text::decode(self.read()?, encoding).at(self)
    }

    /// Prepares a walk of this folder, or of this one file.
    pub fn walk(&self) -> Walk<'r> {
        Walk::new(self.clone())
    }

    /// Fails if this path is protected. Every write checks this, and a dry run can call it to get
    /// the same error.
    pub fn check_writable(&self) -> Result<()> {
        let absolute = self.absolute();
        if self.root.is_read_only {
            self.refuse("a read-only folder")
        } else if self.relative.as_os_str().is_empty() {
            self.refuse("the work dir itself")
        } else if self.relative.iter().any(is_git) {
            self.refuse(".git")
        } else if (self.root.resolved_protected().iter())
            .any(|protected| spelling::may_be_within(&absolute, protected))
        {
            self.refuse(PROTECTED_DATA)
        } else {
            Ok(())
        }
    }

    /// Like `check_writable`, but also fails if a protected path lies below this one. Moving,
    /// deleting or linking a folder changes everything in it.
    pub(crate) fn check_tree_writable(&self) -> Result<()> {
        self.check_writable()?;
        let absolute = self.absolute();
        if (self.root.resolved_protected().iter())
            .any(|protected| spelling::may_be_within(protected, &absolute))
        {
            return self.refuse(PROTECTED_DATA);
        }
        Ok(())
    }

    pub(crate) fn refuse(&self, what: &'static str) -> Result<()> {
        Err(ErrorKind::Protected(what)).at(self)
    }

    pub(crate) fn root(&self) -> &'r Root {
        self.root
    }

    /// Returns the path of an entry of this folder. `name` must come from listing the folder.
    pub(crate) fn child(&self, name: &OsStr) -> Self {
        Self {
            root: self.root,
            relative: self.relative.join(name),
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.relative.parent().unwrap_or(&self.relative)
    }

    pub(crate) fn name(&self) -> &OsStr {
        self.relative.file_name().unwrap_or(".".as_ref())
    }

    fn open_with(&self, flags: OFlags) -> io::Result<File> {
        os::open(&self.root.dir, &self.relative, flags)
    }
}

const PROTECTED_DATA: &str = "git's data or the server's own plugins, settings and data";

impl fmt::Display for RootPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        or_dot(&self.shown()).display().fmt(f)
    }
}

pub(crate) fn or_dot(path: &Path) -> &Path {
    if path.as_os_str().is_empty() {
        ".".as_ref()
    } else {
        path
    }
}

/// Whether `name` is `.git`, in any spelling that some file system takes for it.
pub(crate) fn is_git(name: &OsStr) -> bool {
    spelling::are_alike(name, ".git".as_ref())
}
