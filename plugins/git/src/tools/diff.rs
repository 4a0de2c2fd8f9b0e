use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{Encoding, given};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::changes::{CONTEXT_LINES, Comparison};
use crate::page::Page;
use crate::private;
use crate::repo::Repo;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Commit to compare with, or range A..B or A...B
    target: Option<String>,
    staged: Option<bool>,
    files: Option<Vec<String>>,
    /// Line counts only
    stat: Option<bool>,
    context_lines: Option<u32>,
    offset: Option<usize>,
    encoding: Option<String>,
    repo_path: Option<String>,
}

/// Diff of unstaged changes (default), staged changes, or against `target`. Omits untracked files.
#[tool(read_only)]
pub fn git_diff(#[args] args: Args, context: &Context) -> Result<String> {
    let encoding = Encoding::from_label(args.encoding.as_deref())?;
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let files = args.files.unwrap_or_default();
    private::refuse_to_show(&repo, &files)?;
    let staged = args.staged == Some(true);
    let target = given(args.target.as_deref());
    let range = target
        .map(|target| repo.git.range(target))
        .transpose()?
        .flatten();
    let comparison = match (&target, &range, staged) {
        (_, Some(_), true) => {
            bail!("A range compares two commits. Leave out `staged`, or name one commit.")
        }
        (_, Some(range), false) => Comparison::of_range(&repo, range, &files)?,
        (Some(base), None, true) => Comparison::of_index(&repo, &repo.git.commit(base)?, &files)?,
        (Some(base), None, false) => {
            Comparison::of_working_tree(&repo, Some(&repo.git.commit(base)?), &files)?
        }
        (None, None, true) => Comparison::of_index(&repo, &repo.git.head_or_empty_tree()?, &files)?,
        (None, None, false) => Comparison::of_working_tree(&repo, None, &files)?,
    };
    let page = Page::new(args.offset, None);
    let text = match args.stat {
        Some(true) => comparison.stat(page)?,
        _ => comparison.patch(page, args.context_lines.unwrap_or(CONTEXT_LINES), encoding)?,
    };
    let nothing = match (target, staged) {
        (Some(_), _) => "No differences.",
        (None, true) => "No staged changes.",
        (None, false) => "No unstaged changes. git_status lists staged and untracked files.",
    };
    Ok(text.unwrap_or_else(|| format!("{nothing}{}", repo.note_on_missing(&files))))
}
