//! The threads of a walk: they list folders and visit what is in them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{io, panic, thread};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, FileType, OFlags};

use super::queue::Queue;
use super::rules::{self, Rules};
use super::{Entry, EntryKind, Walk, Walked};
use crate::error::At;
use crate::root::or_dot;
use crate::{Error, ErrorKind, Result};

/// Entries per job: enough to make the queue's cost vanish, few enough to share a flat folder.
const BATCH: usize = 16;

/// Past a dozen threads, the kernel's locks eat the gain.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(12)));

type Names = Vec<(OsString, EntryKind)>;

enum Job {
    List(Folder),
    /// These go first, so that only about one folder per thread is open at a time.
    Visit(Arc<(Dir, PathBuf)>, Names),
}

struct Folder {
    path: PathBuf,
    depth: usize,
    rules: Rules,
}

struct Harvest<T> {
    found: Vec<(PathBuf, T)>,
    failures: Vec<(PathBuf, Error)>,
}

pub(super) fn run<S, T: Send>(
    walk: &Walk,
    init: impl Fn() -> S + Sync,
    visit: impl Fn(&mut S, &Entry) -> Result<Option<T>> + Sync,
) -> Result<Walked<T>> {
    let start = &walk.start;
    let path = start.relative().to_owned();
    let mut all = Harvest {
        found: Vec::new(),
        failures: Vec::new(),
    };
    if start.metadata()?.is_dir() {
        let rules = if walk.include_ignored {
            Rules::default()
        } else {
            Rules::above(start)
        };
        let queue = Queue::new();
        list(
            walk,
            &Folder {
                path,
                depth: 0,
                rules,
            },
            &queue,
        )
        .at(start)?;
        let work = || work(walk, &queue, init(), &visit);
        thread::scope(|scope| {
            let helpers = if queue.len() > 1 || walk.max_depth > 1 {
                *THREADS - 1
            } else {
                0
            };
            // If no thread can be had, this one does all the work.
            let helpers: Vec<_> = (0..helpers)
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
                .collect();
            all = work();
            for helper in helpers {
                let mut part = helper
                    .join()
                    .unwrap_or_else(|cause| panic::resume_unwind(cause));
                all.found.append(&mut part.found);
                all.failures.append(&mut part.failures);
            }
        });
    } else {
        let folder = &start.root().open_folder(start.folder()).at(start)?;
        let name = start.name();
        let entry = Entry {
            folder,
            path: &path,
            name,
            kind: kind_of(folder, name).at(start)?,
        };
        let value = visit(&mut init(), &entry).at(start)?;
        all.found.extend(value.map(|value| (path, value)));
    }
    if (walk.is_cancelled)() {
        return Err(ErrorKind::Cancelled.into());
    }
    all.found
        .sort_unstable_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    let unreadable = all.failures.len();
    let first =
        (all.failures.into_iter()).min_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    Ok(Walked {
        found: all.found,
        unreadable,
        first_error: first.map(|(path, error)| error.at(path.display())),
    })
}

fn work<S, T>(
    walk: &Walk,
    queue: &Queue<Job>,
    mut state: S,
    visit: impl Fn(&mut S, &Entry) -> Result<Option<T>>,
) -> Harvest<T> {
    let mut harvest = Harvest {
        found: Vec::new(),
        failures: Vec::new(),
    };
    let mut path = PathBuf::new();
    while let Some((job, _running)) = queue.take() {
        match job {
            Job::List(_) if (walk.is_cancelled)() => {}
            Job::List(folder) => {
                if let Err(error) = list(walk, &folder, queue) {
                    harvest.failures.push((folder.path, error.into()));
                }
            }
            Job::Visit(shared, names) => {
                let (folder, folder_path) = &*shared;
                for (name, kind) in names.iter().take_while(|_| !(walk.is_cancelled)()) {
                    set_to_child(&mut path, folder_path, name);
                    match visit(
                        &mut state,
                        &Entry {
                            folder,
                            path: &path,
                            name,
                            kind: *kind,
                        },
                    ) {
                        Ok(None) => {}
                        Ok(Some(value)) => harvest.found.push((path.clone(), value)),
                        Err(error) => harvest.failures.push((path.clone(), error)),
                    }
                }
            }
        }
    }
    harvest
}

/// Queues the entries of `folder` that no rule leaves out.
fn list(walk: &Walk, folder: &Folder, queue: &Queue<Job>) -> io::Result<()> {
    let root = walk.start.root();
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW;
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(flags.bits().cast_signed());
    let dir = Dir::from_std_file(
        root.dir()
            .open_with(or_dot(&folder.path), &options)?
            .into_std(),
    );
    let names = read_names(&dir)?;

    let folder_absolute: PathBuf = root.path().iter().chain(&folder.path).collect();
    let has_rules =
        || (names.iter()).any(|(name, _)| rules::SOURCES.iter().any(|source| name == source));
    let rules = if !walk.include_ignored && has_rules() {
        let is_root = folder.path.as_os_str().is_empty();
        folder.rules.entering(&dir, &folder_absolute, is_root)
    } else {
        folder.rules.clone()
    };

    let (mut path, mut absolute) = (PathBuf::new(), PathBuf::new());
    let (mut batches, mut folders) = (Vec::<Names>::new(), Vec::new());
    let depth = folder.depth + 1;
    for (name, kind) in names {
        let is_folder = kind == EntryKind::Folder;
        set_to_child(&mut path, &folder.path, &name);
        set_to_child(&mut absolute, &folder_absolute, &name);
        let entry = Entry {
            folder: &dir,
            path: &path,
            name: &name,
            kind,
        };
        if name == ".git"
            || walk.skips.iter().any(|skip| skip(&entry))
            || rules.ignores(&absolute, is_folder)
        {
            continue;
        }
        if is_folder && depth < walk.max_depth {
            folders.push(Job::List(Folder {
                path: path.clone(),
                depth,
                rules: rules.clone(),
            }));
        }
        if walk.all_kinds || kind == EntryKind::File {
            match batches.last_mut() {
                Some(batch) if batch.len() < BATCH => batch.push((name, kind)),
                _ => batches.push(vec![(name, kind)]),
            }
        }
    }
    let shared = Arc::new((dir, folder.path.clone()));
    let visits = batches
        .into_iter()
        .map(|batch| Job::Visit(Arc::clone(&shared), batch));
    queue.add(visits.collect(), folders);
    Ok(())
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

fn kind_of(dir: &Dir, name: &OsStr) -> io::Result<EntryKind> {
    let status = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(EntryKind::of(FileType::from_raw_mode(status.st_mode)))
}

/// `folder.join(name)`, without an allocation for each entry.
fn set_to_child(path: &mut PathBuf, folder: &Path, name: &OsStr) {
    path.clear();
    path.push(folder);
    path.push(name);
}
