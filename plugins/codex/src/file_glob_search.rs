use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{Entry, EntryKind, Page};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::glob::Glob;
use crate::hints;
use crate::lines::{one_line, with_notes};

const MAX_EXCLUDES: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    pattern: String,
    path: Option<String>,
    exclude: Option<Vec<String>>,
    include_ignored: Option<bool>,
    offset: Option<usize>,
    limit: Option<usize>,
}

/// Finds files by glob: `*.py` at any depth, or `src/**/*.{ts,tsx}`. Honours .gitignore.
#[tool(read_only)]
pub fn file_glob_search(#[args] arguments: Arguments, context: &Context) -> Result<String> {
    let excludes = arguments.exclude.unwrap_or_default();
    if arguments.pattern.is_empty() {
        bail!("`pattern` is empty; `*` matches every file");
    }
    if excludes.len() > MAX_EXCLUDES {
        bail!("`exclude` may hold at most {MAX_EXCLUDES} globs");
    }
    let root = crate::read::root(context)?;
    let start = crate::start(arguments.path.as_deref(), &root)?;
    let pattern = Glob::new(&arguments.pattern, &root, &start)?;
    let mut walk = (start.walk().all_kinds(true))
        .include_ignored(arguments.include_ignored == Some(true))
        .cancel_when(|| context.is_cancelled());
    for exclude in &excludes {
        walk = Glob::new(exclude, &root, &start)?.exclude(walk);
    }
    // The pattern is matched again, since a `path` that is a file is visited whatever it is called.
    let is_wanted = |entry: &Entry| entry.kind() != EntryKind::Folder && pattern.matches(entry);
    let walked = (pattern.clone().select(walk))
        .run(|| (), |(), entry| Ok(is_wanted(entry).then_some(())))
        .map_err(|error| hints::explain(error, &start))?;

    let mut page = Page::new(arguments.offset, arguments.limit.filter(|&limit| limit > 0));
    page.fill(walked.found.iter().map(|(path, ())| one_line(path)));
    let text = page.finish(walked.found.len(), "files");
    let ignored = hints::ignored(walked.ignored_files).filter(|_| walked.found.is_empty());
    Ok(with_notes(text, [ignored, walked.note()]))
}
