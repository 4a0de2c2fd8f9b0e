//! Lists one folder, and decides which of its entries the walk goes on with.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rustix::fs::{AtFlags, FileType, OFlags};

use super::rules::{self, IgnoreRules, IgnoreStatus};
use super::{Entry, EntryKind, Walk};
use crate::{Error, ErrorKind, RootPath, os};

/// The most links that are followed on one path. Links that lead to each other would otherwise
/// multiply the folders to walk at every level.
const MAX_LINKS_ON_A_PATH: usize = 4;

pub(super) type DirEntries = Vec<(OsString, EntryKind)>;

pub(super) struct PendingFolder<'a> {
    /// The path as results give it, which may lead through a link.
    pub(super) path: PathBuf,
    place: RootPath<'a>,
    depth: usize,
    /// The ignore rules of the parent folders. It is `None` for a folder that the user named, whose
    /// rules are computed afresh.
    inherited: Option<IgnoreRules>,
    /// The targets of the links that were followed to get here, kept to detect cycles.
    link_targets: Vec<PathBuf>,
}

pub(super) struct Listing<'a> {
    pub(super) dir: Dir,
    pub(super) to_visit: DirEntries,
    pub(super) subfolders: Vec<PendingFolder<'a>>,
}

/// What a walk left out.
#[derive(Default)]
pub(super) struct Skipped {
    pub(super) failures: Vec<(PathBuf, Error)>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) ignored: Vec<PathBuf>,
    pub(super) ignored_files: usize,
    pub(super) ignored_folders: usize,
}

impl<'a> PendingFolder<'a> {
    pub(super) fn start(place: RootPath<'a>) -> Self {
        Self {
            path: place.shown().into_owned(),
            place,
            depth: 0,
            inherited: None,
            link_targets: Vec::new(),
        }
    }

    pub(super) fn list(&self, walk: &Walk<'a>, skipped: &mut Skipped) -> io::Result<Listing<'a>> {
        let dir = self.open()?;
        let names = read_names(&dir)?;
        let own_absolute = self.place.absolute();
        let rules = if walk.include_ignored {
            IgnoreRules::default()
        } else {
            self.rules(&dir, &names, &own_absolute)
        };

        let (mut path, mut absolute) = (PathBuf::new(), PathBuf::new());
        let (mut to_visit, mut subfolders) = (Vec::with_capacity(names.len()), Vec::new());
        for (name, kind) in names.into_iter().filter(|(name, _)| name != ".git") {
            set_to_child(&mut path, &self.path, &name);
            set_to_child(&mut absolute, &own_absolute, &name);
            let mut entry = Entry {
                folder: &dir,
                root: walk.start.root().path(),
                path: &path,
                name: &name,
                kind,
                private_links: &walk.private_links,
            };
            let is_named =
                matches!(kind, EntryKind::Folder | EntryKind::Link) && (walk.is_named)(&entry);
            let mut target = None;
            if is_named && kind == EntryKind::Link {
                match self.follow(walk, &absolute) {
                    Ok(folder) => target = folder,
                    Err(error) => skipped.failures.push((path.clone(), error)),
                }
            }
            if target.is_some() {
                entry.kind = EntryKind::Folder;
            }
            if walk.skips.iter().any(|skip| skip(&entry)) {
                continue;
            }
            let (kind, is_folder) = (entry.kind, entry.kind == EntryKind::Folder);
            let status = (!(is_named && is_folder)).then(|| rules.status(&absolute, is_folder));
            if walk.name_ignored && matches!(status, Some(IgnoreStatus::Ignored)) {
                skipped.ignored.push(path.clone());
            }
            match status {
                Some(IgnoreStatus::Ignored) if is_folder => skipped.ignored_folders += 1,
                Some(IgnoreStatus::Ignored) => skipped.ignored_files += 1,
                Some(IgnoreStatus::Hidden) => skipped.hidden.push(path.clone()),
                _ => {
                    if is_folder && self.depth + 1 < walk.max_depth {
                        let followed = target.iter().map(RootPath::absolute);
                        subfolders.push(Self {
                            path: path.clone(),
                            link_targets: self
                                .link_targets
                                .iter()
                                .cloned()
                                .chain(followed)
                                .collect(),
                            place: target.unwrap_or_else(|| self.place.child(&name)),
                            depth: self.depth + 1,
                            inherited: status.map(|status| rules.below(status)),
                        });
                    }
                    if walk.all_kinds || kind == EntryKind::File {
                        to_visit.push((name, kind));
                    }
                }
            }
        }
        let error = rules.take_error();
        skipped
            .failures
            .extend(error.map(|error| (self.path.clone(), error)));
        Ok(Listing {
            dir,
            to_visit,
            subfolders,
        })
    }

    fn open(&self) -> io::Result<Dir> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW;
        let handle = os::open(self.place.root().dir(), self.place.relative(), flags)?;
        Ok(Dir::from_std_file(handle))
    }

    fn rules(&self, dir: &Dir, names: &DirEntries, absolute: &Path) -> IgnoreRules {
        let Some(mut rules) = self.inherited.clone() else {
            return IgnoreRules::in_named(&self.place);
        };
        if (names.iter()).any(|(name, _)| rules::SOURCES.iter().any(|source| name == source)) {
            rules.enter(dir, absolute);
        }
        rules
    }

    /// Returns the folder that `link` points to, or `None` if it points to something else or forms
    /// a cycle.
    fn follow(&self, walk: &Walk<'a>, link: &Path) -> crate::Result<Option<RootPath<'a>>> {
        let target = match walk.start.root().resolve(link) {
            Ok(target) => target,
            // Leave out the absolute path, so that the note names the link by its relative path as
            // other results do.
            Err(error) if matches!(error.kind(), ErrorKind::Outside(_)) => {
                return Err(walk.start.root().outside());
            }
            Err(error) => return Err(error),
        };
        let is_new = self.link_targets.len() < MAX_LINKS_ON_A_PATH
            && !self.link_targets.contains(&target.absolute());
        let is_folder = target.metadata().is_ok_and(|it| it.is_dir());
        Ok((is_new && is_folder).then_some(target))
    }
}

fn read_names(dir: &Dir) -> io::Result<DirEntries> {
    let mut names = Vec::new();
    os::list(dir, |name, file_type| {
        if name != "." && name != ".." {
            let kind = match file_type {
                // Some file systems do not report types in a listing. If `stat` fails too, the
                // visit reports the error.
                FileType::Unknown => kind_of(dir, name).unwrap_or(EntryKind::File),
                known => EntryKind::of(known),
            };
            names.push((name.to_owned(), kind));
        }
    })?;
    Ok(names)
}

pub(super) fn kind_of(dir: &Dir, name: &OsStr) -> io::Result<EntryKind> {
    let status = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(EntryKind::of(FileType::from_raw_mode(status.st_mode)))
}

/// Sets `path` to `folder.join(name)`, reusing its buffer to save an allocation for each entry.
pub(super) fn set_to_child(path: &mut PathBuf, folder: &Path, name: &OsStr) {
    path.clear();
    path.push(folder);
    path.push(name);
}
