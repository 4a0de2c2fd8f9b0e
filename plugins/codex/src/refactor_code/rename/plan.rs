//! What a rename does to each file, however that was decided.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bx_plugin::Result;
use bx_plugin_kit::RootPath;

use crate::syntax::Language;
use crate::syntax::search::{Candidate, Search};

/// The most files outside `path` that are parsed only to name the uses in them.
const MAX_FILES_OUTSIDE: usize = 200;

/// What becomes of one identifier.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Rename,
    /// Renamed, although only its name speaks for it.
    RenameByName,
    /// Left, although it may be the symbol.
    Unsure,
    /// Left, because it is something else.
    Other,
    /// Left, because it is not among the caller's `sites`.
    Unchosen,
    /// Left, because it is outside `path`.
    Outside,
}

impl Verdict {
    pub fn renames(self) -> bool {
        matches!(self, Self::Rename | Self::RenameByName)
    }
}

pub struct FilePlan {
    pub path: PathBuf,
    /// Absent for a file that only a language server can read.
    pub language: Option<Language>,
    /// The text that the offsets refer to.
    pub text: String,
    pub is_in_scope: bool,
    /// Each identifier of the old name, in order.
    pub verdicts: Vec<(usize, Verdict)>,
    /// A language server's edits that are more than the new name, such as `old: new` for `{ old }`.
    pub edits: Vec<(Range<usize>, String)>,
}

#[derive(Default)]
pub struct Plan {
    pub files: Vec<FilePlan>,
    /// How the places were chosen, to follow "Renamed … in 2 files, ".
    pub method: String,
    /// Whether every identifier of the name was meant, and not one symbol.
    pub is_by_name: bool,
    /// If one symbol is meant, a place where it stands, and then the definitions that go with it.
    pub anchors: Vec<(PathBuf, usize)>,
    /// With a position, each definition that is overridden, and the one that overrides it.
    pub overrides: Vec<[(PathBuf, usize); 2]>,
    pub notes: Vec<String>,
}

impl Plan {
    /// Reads the files that mention `name`, and gives what `examine` finds in each. The verdicts
    /// are still to be filled in.
    pub fn read<T: Send>(
        search: &Search<'_>,
        scope: &RootPath<'_>,
        name: &str,
        examine: impl Fn(&Path, &crate::syntax::Source<'_>) -> T + Sync,
    ) -> Result<(Self, Vec<T>)> {
        let mut plan = Self::default();
        let walked = search.candidates(scope, name)?;
        plan.notes.extend(walked.note());
        let mut files = walked.found;
        let is_in_scope = |path: &Path| path.starts_with(scope.relative()) || is_whole(scope);
        if !is_whole(scope) {
            let mut outside = search.candidates(&search.root.resolve(".")?, name)?.found;
            outside.retain(|(path, _)| !is_in_scope(path));
            if outside.len() > MAX_FILES_OUTSIDE {
                plan.notes.push(format!(
                    "[`{name}` is in {} files outside `{scope}`, of which {MAX_FILES_OUTSIDE} were read; \
                     find_symbol with `references` lists all uses]",
                    outside.len()
                ));
                outside.sort_by_key(|(_, file)| !file.may_define);
                outside.truncate(MAX_FILES_OUTSIDE);
            }
            files.extend(outside);
            files.sort_by(|a, b| a.0.cmp(&b.0));
        }
        let read = |path: &Path, file: &Candidate| -> Result<(FilePlan, T)> {
            let (text, _) = search.read_lossy(path)?;
            let found = examine(path, &search.parse(path, file.language, &text)?);
            let file = FilePlan {
                path: path.to_owned(),
                language: Some(file.language),
                text,
                is_in_scope: is_in_scope(path),
                verdicts: Vec::new(),
                edits: Vec::new(),
            };
            Ok((file, found))
        };
        let mut all = Vec::new();
        for (result, (path, _)) in search
            .until(&files, 1, |_| 0, read)?
            .into_iter()
            .zip(&files)
        {
            match result {
                Ok((file, found)) => {
                    plan.files.push(file);
                    all.push(found);
                }
                Err(error) if is_in_scope(path) => return Err(error),
                Err(error) => plan.notes.push(format!("[not read: {}]", error.message())),
            }
        }
        Ok((plan, all))
    }
}

/// Whether `scope` is the whole work dir.
pub fn is_whole(scope: &RootPath<'_>) -> bool {
    scope.relative().file_name().is_none()
}
