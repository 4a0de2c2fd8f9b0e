//! The files whose change reloads a server. A remote one is reloaded at a sign-in too.
//!
//! A command line also names files that the server writes, such as its database. Reloading on those
//! would restart it without end, so they are told apart by their type and by when they change.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bx_client::oauth::Credentials;
use bx_os::FileStamp;
use parking_lot::Mutex;
use rustix::fs::Access;
use walkdir::{DirEntry, WalkDir};

use crate::PluginError;

/// The folders are walked four times a second.
const MAX_ENTRIES: usize = 2000;
const CODE: &str =
    "bash cjs cs cts dart ex exs go jar java js jsx kt lua mjs mts php pl py rb rs sh ts tsx wasm";
const DATA: &str = "csv db db-journal db-shm db-wal duckdb jsonl lock log ndjson pid pyc sqlite sqlite-journal sqlite-shm sqlite-wal sqlite3 swp tmp wal";
const GENERATED_FOLDERS: [&str; 4] = ["__pycache__", "node_modules", "target", "venv"];
/// A server that saves a file as it ends does so just after its successor has started. A file that
/// changes this soon after so many starts in a row is taken for such a file.
const SOON_AFTER_START: Duration = Duration::from_secs(2);
const MAX_QUICK_RELOADS: u32 = 5;

#[derive(Clone, Default, PartialEq, Hash)]
pub struct Roots {
    /// What the command and its arguments would name as paths. Most are not files.
    pub named: Vec<PathBuf>,
    /// The files and folders of `watch`.
    pub listed: Vec<PathBuf>,
    pub env_file: Option<PathBuf>,
    pub is_off: bool,
}

/// The watched files of one version of a server.
pub struct Watched {
    roots: Roots,
    /// The paths in the command line that a call may write. Most servers have none.
    possible_outputs: Vec<PathBuf>,
    /// A remote server's credentials, and the id of the sign-in that this version began with.
    sign_in: Option<(Arc<Credentials>, Option<String>)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: BTreeMap<PathBuf, FileStamp>,
    /// The files that the server has been seen to write.
    written: BTreeSet<PathBuf>,
    starts_under_way: usize,
    calls_under_way: usize,
    last_start: Option<Instant>,
    quick_reloads: u32,
    is_outdated: bool,
}

/// While it lives, a change to a file that is not code is put down to the server.
pub struct StartGuard<'a>(&'a Watched);

/// While it lives, a change to a possible output is put down to the server.
pub struct CallGuard<'a> {
    watched: &'a Watched,
    written_before: usize,
}

impl Roots {
    fn possible_outputs(&self) -> Vec<PathBuf> {
        let is_possible = |path: &&PathBuf| {
            let may_be_file = path.is_file() || path.extension().is_some() && !path.exists();
            !self.is_off
                && may_be_file
                && !is_code(path)
                && !has_extension(path, DATA)
                && !self.listed.contains(path)
        };
        self.named.iter().filter(is_possible).cloned().collect()
    }

    /// The files that the server needs in order to run.
    pub fn own_files(&self) -> Vec<PathBuf> {
        let named = self.named.iter().filter(|path| path.is_file());
        named.chain(&self.listed).cloned().collect()
    }

    fn entries(&self) -> impl Iterator<Item = DirEntry> {
        let is_source = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_generated = name.ends_with('~') || GENERATED_FOLDERS.contains(&&*name);
            entry.depth() == 0 || !(name.starts_with('.') || is_generated)
        };
        let walk = move |root| WalkDir::new(root).into_iter().filter_entry(is_source);
        self.listed.iter().flat_map(walk).flatten()
    }

    fn stamps(&self) -> BTreeMap<PathBuf, FileStamp> {
        if self.is_off {
            return BTreeMap::new();
        }
        let walked = self.entries().take(MAX_ENTRIES).map(DirEntry::into_path);
        let paths = self
            .named
            .iter()
            .chain(&self.env_file)
            .cloned()
            .chain(walked);
        let paths = paths.filter(|it| !has_extension(it, DATA) || self.listed.contains(it));
        let stamped = paths.filter_map(|path| stamp(&path).map(|stamp| (path, stamp)));
        stamped.collect()
    }
}

fn stamp(path: &Path) -> Option<FileStamp> {
    let metadata = path.metadata().ok().filter(|it| it.is_file())?;
    Some(FileStamp::of(&metadata))
}

fn is_code(path: &Path) -> bool {
    has_extension(path, CODE) || rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

fn has_extension(path: &Path, list: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    list.split(' ').any(|it| extension.eq_ignore_ascii_case(it))
}

impl Watched {
    pub(super) fn new(
        roots: Roots,
        credentials: Option<Arc<Credentials>>,
        previous: Option<&Self>,
    ) -> Result<Self, PluginError> {
        if roots.entries().nth(MAX_ENTRIES).is_some() {
            let cause = format!("`watch` covers over {MAX_ENTRIES} files; name only the source");
            return Err(cause.into());
        }
        let state = Mutex::new(State {
            known: roots.stamps(),
            quick_reloads: previous.map_or(0, |it| it.state.lock().quick_reloads),
            ..State::default()
        });
        Ok(Self {
            possible_outputs: roots.possible_outputs(),
            sign_in: credentials.map(|it| (it.clone(), it.sign_in_id())),
            roots,
            state,
        })
    }

    /// Whether a file has changed since this version was loaded. Once true, it stays true.
    pub fn is_outdated(&self) -> bool {
        let state = &mut *self.state.lock();
        // Another account has other tools, and no right to the old session.
        state.is_outdated |= (self.sign_in.as_ref()).is_some_and(|(it, id)| it.sign_in_id() != *id);
        if state.is_outdated {
            return true;
        }
        let now = self.roots.stamps();
        let paths = now.keys().chain(state.known.keys());
        let changed = paths.filter(|path| now.get(*path) != state.known.get(*path));
        let is_soon = (state.last_start).is_some_and(|it| it.elapsed() < SOON_AFTER_START);
        let is_looping = is_soon && state.quick_reloads >= MAX_QUICK_RELOADS;
        let mut has_code_changed = false;
        for path in changed {
            if is_code(path) {
                (state.is_outdated, has_code_changed) = (true, true);
            } else if state.starts_under_way > 0 || is_looping {
                state.written.insert(path.clone());
            } else if state.calls_under_way > 0 && self.possible_outputs.contains(path) {
                if state.written.insert(path.clone()) {
                    let path = path.display();
                    tracing::info!(
                        "{path} changed during a call, so it no longer reloads its server"
                    );
                }
            } else if !state.written.contains(path) {
                state.is_outdated = true;
            }
        }
        if state.is_outdated {
            let is_quick = is_soon && !has_code_changed;
            state.quick_reloads = if is_quick { state.quick_reloads + 1 } else { 0 };
        }
        state.known = now;
        state.is_outdated
    }

    pub(super) fn starting(&self) -> StartGuard<'_> {
        // What changed before the start is the user's doing.
        self.is_outdated();
        self.state.lock().starts_under_way += 1;
        StartGuard(self)
    }

    pub(super) fn calling(&self) -> Option<CallGuard<'_>> {
        if self.possible_outputs.is_empty() {
            return None;
        }
        // What changed before the call is the user's doing.
        self.check_possible_outputs();
        let mut state = self.state.lock();
        state.calls_under_way += 1;
        Some(CallGuard {
            watched: self,
            written_before: state.written.len(),
        })
    }

    /// Looks at all the files only if one of these few has changed, since this runs with each call.
    fn check_possible_outputs(&self) {
        let state = self.state.lock();
        let mut unsettled = self
            .possible_outputs
            .iter()
            .filter(|it| !state.written.contains(*it));
        let has_changed = unsettled.any(|it| stamp(it).as_ref() != state.known.get(it));
        drop(state);
        if has_changed {
            self.is_outdated();
        }
    }

    pub(super) fn written(&self) -> BTreeSet<PathBuf> {
        self.state.lock().written.clone()
    }

    /// A number that changes with any of the files but those in `written`.
    pub(super) fn digest(&self, written: &BTreeSet<PathBuf>) -> u64 {
        let (state, mut hasher) = (self.state.lock(), DefaultHasher::new());
        let inputs = state.known.iter().filter(|it| !written.contains(it.0));
        inputs.for_each(|it| it.hash(&mut hasher));
        hasher.finish()
    }
}

impl CallGuard<'_> {
    /// Ends the call, and returns whether it showed that the server writes one more file.
    pub fn has_found_output(self) -> bool {
        let (watched, written_before) = (self.watched, self.written_before);
        drop(self);
        watched.state.lock().written.len() > written_before
    }
}

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        self.watched.check_possible_outputs();
        self.watched.state.lock().calls_under_way -= 1;
    }
}

impl Drop for StartGuard<'_> {
    fn drop(&mut self) {
        self.0.is_outdated();
        let mut state = self.0.state.lock();
        state.starts_under_way -= 1;
        state.last_start = Some(Instant::now());
    }
}
