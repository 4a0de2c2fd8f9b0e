//! What a rename does to each file, however that was decided.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bx_plugin::{Result, bail};
use bx_plugin_kit::RootPath;

use crate::syntax::search::{Candidate, Search};
use crate::syntax::{Language, Lines};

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

    /// Renames exactly the identifiers at `sites`, each a `path:line` or a `path:line:column`.
    pub fn of_sites(
        search: &Search<'_>,
        scope: &RootPath<'_>,
        name: &str,
        sites: &[&str],
    ) -> Result<Self> {
        let (mut plan, identifiers) = Self::read(search, scope, name, |_, source| {
            source.identifiers(&source.mentions(name), name.len())
        })?;
        let mut wanted = Vec::new();
        for site in sites {
            let (path, line, column) = parse_site(site)?;
            wanted.push((
                search.root.resolve(path)?.relative().to_owned(),
                line,
                column,
                *site,
            ));
        }
        wanted.sort();
        let mut found = 0;
        for (file, identifiers) in plan.files.iter_mut().zip(identifiers) {
            let left = if file.is_in_scope {
                Verdict::Unchosen
            } else {
                Verdict::Outside
            };
            file.verdicts = identifiers.iter().map(|&offset| (offset, left)).collect();
            let lines = Lines::new(&file.text);
            let first = wanted.partition_point(|site| site.0 < file.path);
            for (_, line, column, site) in wanted[first..]
                .iter()
                .take_while(|site| site.0 == file.path)
            {
                let start = identifiers.partition_point(|&offset| lines.number(offset) < *line);
                let end = identifiers.partition_point(|&offset| lines.number(offset) <= *line);
                let position = |index: usize| lines.position(identifiers[index]);
                let chosen = match column {
                    Some(column) => {
                        (start..end).find(|&index| position(index) == format!("{line}:{column}"))
                    }
                    None => (end - start == 1).then_some(start),
                };
                let Some(index) = chosen else {
                    let positions: Vec<_> = (start..end).take(10).map(position).collect();
                    let problem = match &positions[..] {
                        [] => "is not on that line".to_owned(),
                        _ => format!("is at {}; pass the line and column", positions.join(", ")),
                    };
                    bail!(
                        "site `{}`: `{name}` {problem}. No file was changed",
                        clip(site)
                    );
                };
                file.verdicts[index].1 = Verdict::Rename;
                file.is_in_scope = true;
                found += 1;
            }
        }
        let is_unknown =
            |site: &&(PathBuf, _, _, _)| plan.files.iter().all(|file| file.path != site.0);
        if let Some(site) = (found < wanted.len())
            .then(|| wanted.iter().find(is_unknown))
            .flatten()
        {
            bail!(
                "site `{}`: that is no source file that holds `{name}`. No file was changed",
                clip(site.3)
            );
        }
        plan.method = "as chosen by `sites`".into();
        Ok(plan)
    }
}

/// Whether `scope` is the whole work dir.
pub fn is_whole(scope: &RootPath<'_>) -> bool {
    scope.relative().file_name().is_none()
}

fn clip(site: &str) -> std::borrow::Cow<'_, str> {
    bx_plugin_kit::clip(site, 200)
}

/// Text after the position is ignored, so that a line of a result can be passed as it is.
fn parse_site(site: &str) -> Result<(&str, usize, Option<usize>)> {
    for (colon, _) in site.match_indices(':') {
        let mut numbers = site[colon + 1..]
            .split(':')
            .map(|part| part.trim().parse().ok());
        if let Some(Some(line)) = numbers.next() {
            return Ok((site[..colon].trim(), line, numbers.next().flatten()));
        }
    }
    bail!(
        "site `{}` has no line. Pass `path:line` or `path:line:column`",
        clip(site)
    )
}
