//! Lists one folder, and decides which of its entries the walk goes on with.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, FileType, OFlags};

use super::rules::{self, Rules, Verdict};
use super::{Entry, EntryKind, Walk};
use crate::root::or_dot;
use crate::{Error, ErrorKind, RootPath};

/// Named links can lead to each other, which would multiply the folders at each step.
const MAX_LINKS_ON_A_PATH: usize = 4;

pub(super) type Names = Vec<(OsString, EntryKind)>;

pub(super) struct Folder<'a> {
    /// The path as results give it, which may lead through a link.
    pub(super) path: PathBuf,
    place: RootPath<'a>,
    depth: usize,
    /// The rules from the folders above. One that the user named works out its own.
    inherited: Option<Rules>,
    /// Where the links that were followed on the way led.
    link_targets: Vec<PathBuf>,
}

pub(super) struct Listing<'a> {
    pub(super) dir: Dir,
    pub(super) to_visit: Names,
    pub(super) subfolders: Vec<Folder<'a>>,
}

/// What a walk left out.
#[derive(Default)]
pub(super) struct Omissions {
    pub(super) failures: Vec<(PathBuf, Error)>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) ignored: Vec<PathBuf>,
    pub(super) ignored_files: usize,
    pub(super) ignored_folders: usize,
}

impl<'a> Folder<'a> {
    pub(super) fn start(place: RootPath<'a>) -> Self {
        Self {
            path: place.shown().into_owned(),
            place,
            depth: 0,
            inherited: None,
            link_targets: Vec::new(),
        }
    }

    pub(super) fn list(
        &self,
        walk: &Walk<'a>,
        omissions: &mut Omissions,
    ) -> io::Result<Listing<'a>> {
        let dir = self.open()?;
        let names = read_names(&dir)?;
        let own_absolute = self.place.absolute();
        let rules = if walk.include_ignored {
            Rules::default()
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
                path: &path,
                name: &name,
                kind,
            };
            let is_named =
                matches!(kind, EntryKind::Folder | EntryKind::Link) && (walk.is_named)(&entry);
            let mut target = None;
            if is_named && kind == EntryKind::Link {
                match self.follow(walk, &absolute) {
                    Ok(folder) => target = folder,
                    Err(error) => omissions.failures.push((path.clone(), error)),
                }
            }
            if target.is_some() {
                entry.kind = EntryKind::Folder;
            }
            if walk.skips.iter().any(|skip| skip(&entry)) {
                continue;
            }
            let (kind, is_folder) = (entry.kind, entry.kind == EntryKind::Folder);
            let verdict = (!(is_named && is_folder)).then(|| rules.verdict(&absolute, is_folder));
            if walk.name_ignored && matches!(verdict, Some(Verdict::Ignored)) {
                omissions.ignored.push(path.clone());
            }
            match verdict {
                Some(Verdict::Ignored) if is_folder => omissions.ignored_folders += 1,
                Some(Verdict::Ignored) => omissions.ignored_files += 1,
                Some(Verdict::Hidden) => omissions.hidden.push(path.clone()),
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
                            inherited: verdict.map(|verdict| rules.below(verdict)),
                        });
                    }
                    if walk.all_kinds || kind == EntryKind::File {
                        to_visit.push((name, kind));
                    }
                }
            }
        }
        let error = rules.take_error();
        omissions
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
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(flags.bits().cast_signed());
        let root = self.place.root().dir();
        let handle = root.open_with(or_dot(self.place.relative()), &options)?;
        Ok(Dir::from_std_file(handle.into_std()))
    }

    fn rules(&self, dir: &Dir, names: &Names, absolute: &Path) -> Rules {
        let Some(mut rules) = self.inherited.clone() else {
            return Rules::in_named(&self.place);
        };
        if (names.iter()).any(|(name, _)| rules::SOURCES.iter().any(|source| name == source)) {
            rules.enter(dir, absolute);
        }
        rules
    }

    /// The folder that `link` leads to, unless it leads to something else or round in a circle.
    fn follow(&self, walk: &Walk<'a>, link: &Path) -> crate::Result<Option<RootPath<'a>>> {
        let target = match walk.start.root().resolve(link) {
            Ok(target) => target,
            // Without its absolute path, so that the note names the link as other results do.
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

fn read_names(dir: &Dir) -> io::Result<Names> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); 32 << 10];
    let mut entries = rustix::fs::RawDir::new(dir, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            let kind = match entry.file_type() {
                // Some file systems do not say. If asking fails too, so will the visit.
                FileType::Unknown => kind_of(dir, name).unwrap_or(EntryKind::File),
                known => EntryKind::of(known),
            };
            names.push((name.to_owned(), kind));
        }
    }
    Ok(names)
}

pub(super) fn kind_of(dir: &Dir, name: &OsStr) -> io::Result<EntryKind> {
    let status = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(EntryKind::of(FileType::from_raw_mode(status.st_mode)))
}

/// `folder.join(name)`, without an allocation for each entry.
pub(super) fn set_to_child(path: &mut PathBuf, folder: &Path, name: &OsStr) {
    path.clear();
    path.push(folder);
    path.push(name);
}
