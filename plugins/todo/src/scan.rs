//! Walks the root and finds each file's markers.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bx_plugin::{Context, Result};
use bx_plugin_kit::{Encoding, Entry, EntryKind, Root, RootPath, clip, given};
use memchr::memmem;

use crate::load::text_with_words;
use crate::markers::Markers;
use crate::section::Section;
use crate::settings::Settings;

/// These hold other people's code, and are scanned only if `path_prefix` names them.
const DEPENDENCIES: [&str; 3] = ["node_modules", ".venv", "__pycache__"];
/// In a repository, `.gitignore` tells whether these are output or source.
const USUALLY_OUTPUT: [&str; 2] = ["dist", "build"];

pub struct Scanner<'a> {
    context: &'a Context<'a>,
    /// The marker words, which a marker's `kind` indexes.
    pub kinds: Vec<String>,
    encoding: Encoding,
    read_only_dirs: Vec<PathBuf>,
}

pub struct Scanned<T> {
    /// The files that hold a marker, sorted by path.
    pub files: Vec<(String, T)>,
    /// What the result lacks, and what to do about it.
    pub warnings: Vec<String>,
}

impl<'a> Scanner<'a> {
    pub fn new(context: &'a Context<'a>, encoding: Option<&str>) -> Result<Self> {
        let settings: Settings = context.settings()?;
        let encoding = match given(encoding) {
            None => settings.encoding(),
            label => Encoding::from_label(label)?,
        };
        Ok(Self {
            context,
            kinds: settings.kinds(),
            encoding,
            read_only_dirs: settings.read_only_dirs,
        })
    }

    /// Calls `digest` with the sections of each file that has any markers.
    pub fn scan<T: Send>(
        &self,
        path_prefix: Option<&str>,
        digest: impl Fn(&[Section]) -> T + Sync,
    ) -> Result<Scanned<T>> {
        let root = open_root(self.context.work_dir())?.also_read(&self.read_only_dirs);
        let path_prefix = given(path_prefix).unwrap_or_default();
        let (start, name_start) = locate(&root, path_prefix)?;
        if start.relative().iter().any(|part| part == ".git") {
            return Ok(Scanned {
                files: Vec::new(),
                warnings: vec!["[.git is never scanned]".into()],
            });
        }
        let start_path = start.shown();
        let markers = Markers::new(&self.kinds);
        let prefix_exists = AtomicBool::new(name_start.is_none());
        let lacks_prefix = |entry: &Entry| match &name_start {
            Some(name_start) if entry.path().parent() == Some(&start_path) => {
                let has_prefix = entry.name().to_string_lossy().starts_with(name_start);
                prefix_exists.fetch_or(has_prefix, Relaxed);
                !has_prefix
            }
            _ => false,
        };
        let walk = (start.walk().skip(lacks_prefix))
            .skip(|entry| is_skipped(&root, entry))
            .cancel_when(|| self.context.is_cancelled());
        let mut walked = walk.run(Vec::new, |buffer, entry| {
            let Some(text) = text_with_words(entry, self.encoding, &markers, buffer)? else {
                return Ok(None);
            };
            let sections = Section::find(&entry.name().to_string_lossy(), text, &markers)?;
            let digest = (!sections.is_empty()).then(|| digest(&sections));
            Ok(Some((digest, self.is_garbled(text))))
        })?;
        if !prefix_exists.into_inner() {
            return Err(no_such_prefix(&root, path_prefix));
        }
        let dependencies: Vec<_> = (walked.found)
            .extract_if(.., |(path, _)| is_in_dependency(path, &start_path))
            .filter_map(|(path, (digest, _))| digest.map(|_| path))
            .collect();
        let garbled = (walked.found.iter())
            .filter(|(_, (_, is_garbled))| *is_garbled)
            .map(|(path, _)| path);
        let notes = [
            walked.note(),
            dependency_note(&dependencies),
            self.garbled_note(garbled),
        ];
        let warnings = notes.into_iter().flatten().collect();
        let files = walked
            .found
            .into_iter()
            .filter_map(|(path, (digest, _))| Some((path.display().to_string(), digest?)));
        Ok(Scanned {
            files: files.collect(),
            warnings,
        })
    }

    /// The reader passes UTF-8 on unchecked, and marks what fails in any other encoding.
    fn is_garbled(&self, text: &[u8]) -> bool {
        str::from_utf8(text).is_err()
            || self.encoding != Encoding::default()
                && memmem::find(text, "\u{FFFD}".as_bytes()).is_some()
    }

    fn garbled_note<'p>(&self, mut paths: impl Iterator<Item = &'p PathBuf>) -> Option<String> {
        let first = paths.next()?.display();
        Some(format!(
            "[{} not valid {}, so text may be garbled; the first is {first}. Pass its `encoding`, such as gbk or windows-1252]",
            1 + paths.count(),
            self.encoding.name(),
        ))
    }
}

fn open_root(work_dir: &Path) -> Result<Root> {
    match std::env::var_os("TODO_ROOT").filter(|folder| !folder.is_empty()) {
        None => Ok(Root::open(work_dir)?),
        Some(folder) => Root::open(work_dir.join(folder)).map_err(|error| {
            format!("TODO_ROOT is {error}. Set it to a folder, or unset it to scan the work dir.")
                .into()
        }),
    }
}

/// Where to start the walk and, if the prefix stops in the middle of a name, that much of the name.
fn locate<'r>(root: &'r Root, path_prefix: &str) -> Result<(RootPath<'r>, Option<String>)> {
    let path = root.resolve(if path_prefix.is_empty() {
        "."
    } else {
        path_prefix
    })?;
    if path.exists() {
        return Ok((path, None));
    }
    let folder = path.join("..")?;
    match path.relative().file_name() {
        Some(name) if folder.exists() && !path_prefix.ends_with(['/', '\\']) => {
            Ok((folder, Some(name.to_string_lossy().into_owned())))
        }
        _ => Err(no_such_prefix(root, path_prefix)),
    }
}

fn no_such_prefix(root: &Root, path_prefix: &str) -> bx_plugin::Error {
    let (path_prefix, root) = (clip(path_prefix, 500), root.path().display());
    format!("No path in {root} starts with {path_prefix:?}. Check its spelling and case, or leave out path_prefix.").into()
}

/// Outside a repository, nothing but its name tells that a folder is not the project's own.
fn is_skipped(root: &Root, entry: &Entry) -> bool {
    let in_repository = || {
        let path = root.path().join(entry.path());
        path.ancestors().any(|folder| folder.join(".git").exists())
    };
    entry.kind() == EntryKind::Folder
        && (DEPENDENCIES.iter().chain(&USUALLY_OUTPUT)).any(|name| entry.name() == *name)
        && !in_repository()
}

fn is_in_dependency(path: &Path, start: &Path) -> bool {
    let mut folders = path
        .strip_prefix(start)
        .ok()
        .and_then(Path::parent)
        .into_iter()
        .flatten();
    folders.any(|folder| DEPENDENCIES.iter().any(|name| folder == *name))
}

/// Git lists these files, so leaving them out deserves a word.
fn dependency_note(files: &[PathBuf]) -> Option<String> {
    let (count, first) = (files.len(), files.first()?.display());
    Some(format!(
        "[{count} with markers left out as dependencies; the first is {first}. Name its folder as path_prefix]"
    ))
}
