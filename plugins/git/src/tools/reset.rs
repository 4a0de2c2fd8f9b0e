use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bx_plugin::{Context, Result, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::index::{self, Change};
use crate::repo::{Repo, excluding};

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Default: all
    files: Option<Vec<String>>,
    repo_path: Option<String>,
}

/// Unstage files. Never changes working files or commits.
#[tool(idempotent)]
pub fn git_reset(#[args] args: Args, context: &Context) -> Result<String> {
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let files = args.files.unwrap_or_default();
    let mut pathspecs = repo.pathspecs(&files)?;
    let _turn = repo.wait_for_turn()?;
    let (conflicts, staged): (Vec<_>, Vec<_>) = index::staged(&repo, &pathspecs)?
        .into_iter()
        .partition(Change::is_conflict);
    if staged.is_empty() {
        return Ok(format!(
            "Nothing to unstage.{}",
            repo.note_on_missing(&files)
        ));
    }
    // Resetting a conflict would pass it off as resolved.
    pathspecs.extend(
        conflicts
            .iter()
            .map(|conflict| excluding(OsStr::from_bytes(&conflict.path))),
    );
    repo.write_paths(&["reset", "--quiet"], &pathspecs)?;
    Ok(index::receipt(&repo, "Unstaged:", &staged))
}
