use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{Entry, EntryKind, Page};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::glob::{self, Globs};
use crate::hints;
use crate::lines::{one_line, with_notes};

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
pub fn file_glob_search(#[args] mut arguments: Arguments, context: &Context) -> Result<String> {
    if arguments.pattern.is_empty() {
        bail!("`pattern` is empty; `*` matches every file");
    }
    // Here the first glob says what to find, so a `!` that begins it is part of a name.
    if arguments.pattern.starts_with('!') {
        arguments.pattern.insert(0, '\\');
    }
    let root = crate::read::root(context)?;
    let start = glob::start(arguments.path.as_deref(), Some(&arguments.pattern), &root)?;
    let pattern = Globs::new(&arguments.pattern, &root, &start)?;
    let walk = (start.walk().all_kinds(true))
        .include_ignored(arguments.include_ignored == Some(true))
        .cancel_when(|| context.is_cancelled());
    let walk = glob::exclude(walk, arguments.exclude.as_deref(), &root, &start)?;
    // The pattern is matched again, since a `path` that is a file is visited whatever it is called.
    let is_wanted = |entry: &Entry| entry.kind() != EntryKind::Folder && pattern.choose(entry);
    let walked = (pattern.narrow(walk))
        .run(|| (), |(), entry| Ok(is_wanted(entry).then_some(())))
        .map_err(|error| hints::explain(error, &start))?;

    let mut page = Page::new(arguments.offset, arguments.limit.filter(|&limit| limit > 0));
    page.fill(walked.found.iter().map(|(path, ())| one_line(path)));
    let text = page.finish(walked.found.len(), "files");
    let ignored = hints::ignored(walked.ignored_files).filter(|_| walked.found.is_empty());
    Ok(with_notes(text, [ignored, walked.note()]))
}
