//! The threads of a walk: they list folders and visit what is in them.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::{io, panic, thread};

use cap_std::fs::Dir;

use super::folder::{DirEntries, PendingFolder, Skipped, kind_of, set_to_child};
use super::queue::WorkQueue;
use super::{Entry, Walk, Walked};
use crate::error::At;
use crate::{ErrorKind, Result};

/// The number of entries in one job. It is large enough to make queueing cheap, and small enough
/// for threads to share one large folder.
const BATCH: usize = 16;

/// With more than a dozen threads, contention in the kernel outweighs the gain.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(12)));

enum Job<'a> {
    List(PendingFolder<'a>),
    /// Visits run before listings, so that only about one folder per thread is open at a time.
    Visit(Arc<(Dir, PathBuf)>, DirEntries),
}

type PathsAndValues<T> = Vec<(PathBuf, T)>;

pub(super) fn run<S, T: Send>(
    walk: &Walk,
    init: impl Fn() -> S + Sync,
    visit: impl Fn(&mut S, &Entry) -> Result<Option<T>> + Sync,
) -> Result<Walked<T>> {
    let start = &walk.start;
    let (mut found, mut skipped) = (Vec::new(), Skipped::default());
    if start.metadata()?.is_dir() {
        let queue = WorkQueue::new();
        list(
            walk,
            &PendingFolder::start(start.clone()),
            &queue,
            &mut skipped,
        )
        .at(start)?;
        let work = || work(walk, &queue, init(), &visit);
        thread::scope(|scope| {
            let helpers = if queue.len() > 1 || walk.max_depth > 1 {
                *THREADS - 1
            } else {
                0
            };
            // If no thread can be started, this one does all the work.
            let helpers: Vec<_> = (0..helpers)
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
                .collect();
            let own = work();
            let joined = (helpers.into_iter()).map(|helper| {
                helper
                    .join()
                    .unwrap_or_else(|cause| panic::resume_unwind(cause))
            });
            for (part, omitted) in joined.chain([own]) {
                found.extend(part);
                skipped.failures.extend(omitted.failures);
                skipped.hidden.extend(omitted.hidden);
                skipped.ignored.extend(omitted.ignored);
                skipped.ignored_files += omitted.ignored_files;
                skipped.ignored_folders += omitted.ignored_folders;
            }
        });
    } else {
        let folder = &start.root().open_folder(start.folder()).at(start)?;
        let (name, path) = (start.name(), start.shown().into_owned());
        let entry = Entry {
            folder,
            root: walk.start.root().path(),
            path: &path,
            name,
            kind: kind_of(folder, name).at(start)?,
            private_links: &walk.private_links,
        };
        let value = visit(&mut init(), &entry).at(start)?;
        found.extend(value.map(|value| (path, value)));
    }
    if (walk.is_cancelled)() {
        return Err(ErrorKind::Cancelled.into());
    }
    let Skipped {
        failures,
        mut hidden,
        ignored,
        ignored_files,
        ignored_folders,
    } = skipped;
    found.sort_unstable_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    hidden.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    let unreadable = failures.len();
    let first = (failures.into_iter()).min_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    Ok(Walked {
        found,
        unreadable,
        first_error: first.map(|(path, error)| error.at(path.display())),
        ignored_files,
        ignored_folders,
        hidden,
        ignored,
    })
}

fn work<'a, S, T>(
    walk: &Walk<'a>,
    queue: &WorkQueue<Job<'a>>,
    mut state: S,
    visit: impl Fn(&mut S, &Entry) -> Result<Option<T>>,
) -> (PathsAndValues<T>, Skipped) {
    let (mut found, mut skipped) = (Vec::new(), Skipped::default());
    let mut path = PathBuf::new();
    while let Some((job, _running)) = queue.take() {
        match job {
            Job::List(_) if (walk.is_cancelled)() => {}
            Job::List(folder) => {
                if let Err(error) = list(walk, &folder, queue, &mut skipped) {
                    skipped.failures.push((folder.path, error.into()));
                }
            }
            Job::Visit(shared, names) => {
                let (folder, folder_path) = &*shared;
                for (name, kind) in names.iter().take_while(|_| !(walk.is_cancelled)()) {
                    set_to_child(&mut path, folder_path, name);
                    let entry = Entry {
                        folder,
                        root: walk.start.root().path(),
                        path: &path,
                        name,
                        kind: *kind,
                        private_links: &walk.private_links,
                    };
                    match visit(&mut state, &entry) {
                        Ok(None) => {}
                        Ok(Some(value)) => found.push((path.clone(), value)),
                        Err(error) => skipped.failures.push((path.clone(), error)),
                    }
                }
            }
        }
    }
    (found, skipped)
}

/// Queues the entries of `folder` that no rule leaves out.
fn list<'a>(
    walk: &Walk<'a>,
    folder: &PendingFolder<'a>,
    queue: &WorkQueue<Job<'a>>,
    skipped: &mut Skipped,
) -> io::Result<()> {
    let listing = folder.list(walk, skipped)?;
    let shared = Arc::new((listing.dir, folder.path.clone()));
    let (mut names, mut visits) = (listing.to_visit.into_iter(), Vec::new());
    while names.len() > 0 {
        visits.push(Job::Visit(
            Arc::clone(&shared),
            names.by_ref().take(BATCH).collect(),
        ));
    }
    queue.add(
        visits,
        listing.subfolders.into_iter().map(Job::List).collect(),
    );
    Ok(())
}
