//! The files that no tool reads, wherever its root is: the server's secret store and key file.
//!
//! They are named by the variable `BX_PRIVATE_FILES`, one absolute path on each line, and not by an
//! argument, so that no plugin can forget to pass them. A file beside one of them that adds a suffix
//! to its name, such as a draft or an editor's backup, is private too, and so is a hard link. So is
//! `/proc/PID/environ`, since secrets are handed to programs in variables.
//!
//! An ordinary file is cleared by its name and its count of links, with no further system call.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::{env, io};

use cap_std::fs::Dir;

use crate::spelling::folded;
use crate::{ErrorKind, Result, Root, RootPath};

static PLACES: LazyLock<Vec<Place>> = LazyLock::new(|| {
    let mut places = Vec::new();
    for path in split_paths(&env::var_os("BX_PRIVATE_FILES").unwrap_or_default()) {
        places.extend(Place::new(&path, false));
        let target = path.is_symlink().then(|| path.canonicalize().ok());
        places.extend(target.flatten().and_then(|it| Place::new(&it, true)));
    }
    places
});

/// Where a private file is, or will be.
struct Place {
    folder: PathBuf,
    name: OsString,
    /// Whether a link in the server's own folder leads here.
    is_link_target: bool,
}

impl Place {
    fn new(path: &Path, is_link_target: bool) -> Option<Self> {
        Some(Self {
            folder: path.parent()?.to_owned(),
            name: path.file_name()?.to_owned(),
            is_link_target,
        })
    }

    /// Any spelling counts, because some file systems take them all for one name.
    fn covers(&self, name: &OsStr) -> bool {
        let extends = |name: &[u8], own: &[u8]| {
            name.split_at_checked(own.len())
                .is_some_and(|(start, suffix)| {
                    start.eq_ignore_ascii_case(own)
                        && !suffix.first().is_some_and(u8::is_ascii_alphanumeric)
                })
        };
        match name.is_ascii() && self.name.is_ascii() {
            true => extends(name.as_bytes(), self.name.as_bytes()),
            false => extends(folded(name).as_bytes(), folded(&self.name).as_bytes()),
        }
    }

    fn existing_files(&self) -> impl Iterator<Item = fs::DirEntry> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter(|entry| self.covers(&entry.file_name()))
    }
}

/// A line that does not begin with `/` goes on with a name that holds a line break.
fn split_paths(list: &OsStr) -> Vec<PathBuf> {
    let mut paths: Vec<OsString> = Vec::new();
    for line in list.as_bytes().split(|&byte| byte == b'\n') {
        match paths.last_mut() {
            Some(path) if !line.starts_with(b"/") => {
                path.extend([OsStr::new("\n"), OsStr::from_bytes(line)]);
            }
            _ => paths.push(OsStr::from_bytes(line).to_owned()),
        }
    }
    paths.into_iter().map(PathBuf::from).collect()
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// The private files that have hard links, which is seldom any. They are looked up when first needed.
#[derive(Debug, Default)]
pub(crate) struct HardLinks(OnceLock<Vec<(u64, u64)>>);

impl HardLinks {
    fn identities(&self) -> &[(u64, u64)] {
        self.0.get_or_init(|| {
            let files = PLACES.iter().flat_map(Place::existing_files);
            let files = files.filter_map(|file| file.path().metadata().ok());
            let linked = files.filter(|it| it.is_file() && it.nlink() > 1);
            linked.map(|it| identity(&it)).collect()
        })
    }

    fn include(&self, file: &Metadata) -> bool {
        file.nlink() > 1 && self.identities().contains(&identity(file))
    }

    /// Checks a file that a walk has opened. A walk does not otherwise ask for its metadata.
    pub(crate) fn check(&self, file: &File, name: &OsStr, folder: &Dir) -> Result<()> {
        let is_linked = !self.identities().is_empty() && self.include(&file.metadata()?);
        refuse_if(is_linked || is_in_place(name, || metadata_of(folder))?)
    }
}

/// Fails if `file`, which is called `name` in `folder`, is private.
pub(crate) fn check(
    file: &Metadata,
    name: &OsStr,
    folder: impl FnOnce() -> io::Result<Metadata>,
) -> Result<()> {
    refuse_if(HardLinks::default().include(file) || is_in_place(name, folder)?)
}

/// This goes by the folder and not by the file, which may be replaced at any moment.
fn is_in_place(name: &OsStr, folder: impl FnOnce() -> io::Result<Metadata>) -> io::Result<bool> {
    if name == "environ" && !PLACES.is_empty() {
        let device = folder()?.dev();
        return Ok(fs::metadata("/proc/self").is_ok_and(|it| it.dev() == device));
    }
    let mut places = PLACES.iter().filter(|place| place.covers(name)).peekable();
    if places.peek().is_none() {
        return Ok(false);
    }
    let folder = identity(&folder()?);
    Ok(places.any(|place| (place.folder.metadata()).is_ok_and(|it| identity(&it) == folder)))
}

pub(crate) fn metadata_of(folder: &Dir) -> io::Result<Metadata> {
    folder.try_clone()?.into_std_file().metadata()
}

fn refuse_if(is_private: bool) -> Result<()> {
    match is_private {
        true => Err(ErrorKind::Private.into()),
        false => Ok(()),
    }
}

/// The private files that lie outside the server's own folder. To move one would make it readable.
pub(crate) fn link_targets() -> impl Iterator<Item = PathBuf> {
    let targets = PLACES.iter().filter(|place| place.is_link_target);
    targets.map(|place| place.folder.join(&place.name))
}

impl RootPath<'_> {
    /// Whether [`open`](Self::open) refuses this file because it may hold secrets: the server's secret
    /// store or key file, a backup of one or a hard link to one, or a process's environment.
    pub fn is_private(&self) -> bool {
        let checked = self.metadata().and_then(|it| self.check_not_private(&it));
        checked.is_err_and(|error| matches!(error.kind(), ErrorKind::Private))
    }

    pub(crate) fn check_not_private(&self, metadata: &Metadata) -> Result<()> {
        let folder = || self.root().path().join(self.folder()).metadata();
        check(metadata, self.name(), folder)
    }
}

impl Root {
    /// The absolute paths in this root at which a private file is or may have been. A plugin that
    /// has another program read files must keep it away from these.
    pub fn private_paths(&self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for place in PLACES.iter() {
            if let Ok(folder) = place.folder.canonicalize()
                && folder.starts_with(self.path())
            {
                let names = place.existing_files().map(|file| file.file_name());
                paths.extend(names.chain([place.name.clone()]).map(|it| folder.join(it)));
            }
        }
        let links = HardLinks::default();
        if !links.identities().is_empty() {
            let is_link = |(): &mut (), file: &crate::Entry| {
                Ok(links.include(&file.metadata()?).then_some(()))
            };
            let walk = self.resolve(".")?.walk().include_ignored(true);
            let found = walk.run(|| (), is_link)?.found;
            paths.extend(found.iter().map(|(path, ())| self.path().join(path)));
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_private_name_is_covered() {
        let place = Place::new("/a/secrets.json".as_ref(), false).unwrap();
        for name in ["SECRETS.json", "ſecrets.json.new", "sec\u{200c}rets.json"] {
            assert!(place.covers(name.as_ref()), "{name}");
        }
        assert!(!place.covers("sécrets.json".as_ref()));
    }

    #[test]
    fn a_path_in_the_list_may_hold_a_line_break() {
        let paths = split_paths("/a\nb/keys.json\n/c:d/secrets.json".as_ref());
        assert_eq!(
            paths,
            ["/a\nb/keys.json", "/c:d/secrets.json"].map(Path::new)
        );
    }
}
