//! Works out where a path leads, even one that does not exist yet.
//!
//! Resolving only computes a path, and does not confine anything. The path is later opened beneath
//! the root's descriptor, and that is what stops a race from leading outside the root.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use unicode_normalization::UnicodeNormalization;

/// These are the limits that Linux itself puts on a path.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

pub(crate) struct PathResolver {
    /// The absolute path reached so far, with no `..` and no links. After an error, it is the part
    /// that could be resolved.
    pub(crate) place: PathBuf,
    /// The links that were followed.
    pub(crate) links: Vec<PathBuf>,
}

impl PathResolver {
    pub(crate) fn starting_at(folder: &Path) -> Self {
        Self {
            place: folder.to_owned(),
            links: Vec::new(),
        }
    }

    pub(crate) fn advance(&mut self, path: &Path, follow_last: bool) -> io::Result<()> {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            let cause = format!("is longer than {MAX_PATH_BYTES} bytes, the limit for a path");
            return Err(io::Error::new(io::ErrorKind::InvalidFilename, cause));
        }
        let mut components = path.components().peekable();
        while let Some(component) = components.next() {
            match component {
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => self.place.push(component),
                Component::ParentDir => _ = self.place.pop(),
                Component::Normal(name) => {
                    let is_link = self.enter(name)?;
                    if is_link && (follow_last || components.peek().is_some()) {
                        self.follow()?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Appends `name`, in the Unicode normalisation form that is on disk. Returns whether it is a
    /// link.
    fn enter(&mut self, name: &OsStr) -> io::Result<bool> {
        self.place.push(name);
        match fs::symlink_metadata(&self.place) {
            Ok(metadata) => return Ok(metadata.is_symlink()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        if let Some(name) = name.to_str().filter(|name| !name.is_ascii()) {
            for form in [name.nfd().collect::<String>(), name.nfc().collect()] {
                let twin = self.place.with_file_name(form);
                if let Ok(metadata) = fs::symlink_metadata(&twin) {
                    self.place = twin;
                    return Ok(metadata.is_symlink());
                }
            }
        }
        Ok(false)
    }

    fn follow(&mut self) -> io::Result<()> {
        if self.links.len() == MAX_LINKS {
            let cause =
                format!("leads through more than {MAX_LINKS} symbolic links; they may form a loop");
            return Err(io::Error::other(cause));
        }
        let target = fs::read_link(&self.place)?;
        self.links.push(self.place.clone());
        self.place.pop();
        self.advance(&target, true)
    }
}

/// Expands `~` or `~/path` to an absolute path. Returns `None` for any other path.
pub(crate) fn from_home(path: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix("~").ok()?;
    Some(std::env::home_dir()?.join(rest))
}

/// Whether `typed` begins with a URL's scheme or a drive letter.
pub(crate) fn is_url_or_drive(typed: &str) -> bool {
    let rest = typed.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
    match typed.len() - rest.len() {
        0 => false,
        1 => rest.starts_with(":/") || rest.starts_with(":\\"),
        _ => rest.starts_with("://"),
    }
}
