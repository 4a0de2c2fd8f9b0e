use bx_plugin::{Context, Result, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::index;
use crate::repo::Repo;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Literal files or folders; "." for all
    files: Vec<String>,
    repo_path: Option<String>,
}

/// Stage new, changed and deleted files, or mark conflicts resolved.
#[tool(idempotent)]
pub fn git_add(#[args] args: Args, context: &Context) -> Result<String> {
    if args.files.is_empty() {
        bail!("`files` is empty. Name what to stage, or pass [\".\"] for everything.");
    }
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let pathspecs = repo.pathspecs(&args.files)?;
    let _turn = repo.wait_for_turn()?;
    if let Err(error) = repo.write_paths(&["add"], &pathspecs) {
        // Git fails over an ignored file only after it has staged the others.
        let staged = index::staged(&repo, &pathspecs).unwrap_or_default();
        if staged.is_empty() {
            return Err(error);
        }
        let receipt = index::receipt(&repo, "Of these files, the index now holds:", &staged);
        bail!("{}\n{receipt}", error.message());
    }
    // The files are staged now, even if they are too many for the command that lists them.
    let Ok(staged) = index::staged(&repo, &pathspecs) else {
        return Ok("Staged. git_status lists the files.".into());
    };
    if staged.is_empty() {
        return Ok("Nothing to stage: those files match the last commit.".into());
    }
    Ok(index::receipt(&repo, "Staged:", &staged))
}
