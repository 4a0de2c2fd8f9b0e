use std::path::Path;

use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{EntryKind, Page, Root};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::lines::{counted, one_line, with_notes};
use crate::{glob, hints};

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    path: Option<String>,
    /// Default 1
    depth: Option<usize>,
    sizes: Option<bool>,
    exclude: Option<Vec<String>>,
    include_ignored: Option<bool>,
    offset: Option<usize>,
    limit: Option<usize>,
}

/// Lists a folder as an indented tree. Honours .gitignore.
#[tool(read_only)]
pub fn list_directory(#[args] arguments: Arguments, context: &Context) -> Result<String> {
    let root = crate::read::root(context)?;
    let start = crate::start(arguments.path.as_deref(), &root)?;
    if !start
        .metadata()
        .map_err(|error| hints::explain(error, &start))?
        .is_dir()
    {
        bail!("{start} is not a folder; use read_file");
    }
    let walk = glob::exclude(start.walk(), arguments.exclude.as_deref(), &root, &start)?;
    let mut walked = (walk.all_kinds(true))
        .max_depth(arguments.depth.unwrap_or(1))
        .include_ignored(arguments.include_ignored == Some(true))
        .cancel_when(|| context.is_cancelled())
        .run(|| (), |(), entry| Ok(Some(entry.kind())))?;
    // By components, not bytes, so that `a-b` does not come between `a` and `a/c`.
    walked.found.sort_by(|(a, _), (b, _)| a.cmp(b));

    let mut page = Page::new(arguments.offset, arguments.limit.filter(|&limit| limit > 0));
    let rest = walked.found.get(page.next_offset()..).unwrap_or_default();
    for (path, kind) in rest {
        let indent = "  ".repeat(path.iter().count() - start.shown().iter().count() - 1);
        let name = one_line(path.file_name().unwrap_or_default().as_ref());
        let detail = detail(&root, path, *kind, arguments.sizes == Some(true));
        if !page.push(&format!("{indent}{name}{}", detail.unwrap_or_default())) {
            break;
        }
    }
    let folder = rest.first().and_then(|(path, _)| path.parent());
    let heading = folder.filter(|&folder| folder != start.shown());
    let heading = heading.map(|folder| format!("[in {}/]\n", one_line(folder)));
    let text = heading.unwrap_or_default() + &page.finish(walked.found.len(), "entries");
    let ignored = hints::ignored(walked.ignored_files + walked.ignored_folders);
    let ignored = ignored.filter(|_| walked.found.is_empty());
    Ok(with_notes(text, [ignored, walked.note()]))
}

/// What follows a name. Only the entries on the page cost a look at the disk.
fn detail(root: &Root, path: &Path, kind: EntryKind, sizes: bool) -> Option<String> {
    let entry = || root.resolve_nofollow(path).ok();
    Some(match kind {
        EntryKind::Folder => "/".into(),
        EntryKind::Link => format!(" -> {}", one_line(&entry()?.read_link().ok()?)),
        EntryKind::Special => " (special file)".into(),
        EntryKind::File if sizes => {
            format!(" ({})", counted(entry()?.metadata().ok()?.len(), "byte"))
        }
        EntryKind::File => return None,
    })
}
