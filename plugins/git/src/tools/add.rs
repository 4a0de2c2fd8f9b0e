use bx_plugin::{Context, Result, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::changes::Comparison;
use crate::operation::Operation;
use crate::repo::Repo;
use crate::{index, markers, private};

/// `git add` reads its paths from stdin, but the commands that report on them take a command line.
const MAX_PATHSPEC_BYTES: usize = 100 << 10;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Literal files or folders; "." for all
    files: Vec<String>,
    repo_path: Option<String>,
}

/// Stage files, or mark conflicts resolved.
#[tool(idempotent)]
pub fn git_add(#[args] args: Args, context: &Context) -> Result<String> {
    if args.files.is_empty() {
        bail!("`files` is empty. Name what to stage, or pass [\".\"] for everything.");
    }
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let pathspecs = repo.pathspecs(&args.files)?;
    let _turn = repo.wait_for_turn()?;
    private::refuse_to_stage(&repo, &args.files)?;
    let conflicts = index::conflicts(&repo)?;
    if let Err(error) = repo.write_paths(&["add"], &pathspecs) {
        // Git fails over an ignored file only after it has staged the others.
        let staged = index::staged(&repo, &pathspecs).unwrap_or_default();
        if staged.is_empty() {
            return Err(error);
        }
        let receipt = index::receipt(&repo, "Of these files, the index now holds:", &staged);
        let warning = warning(&repo, &args.files, &conflicts).unwrap_or_default();
        bail!("{}\n{receipt}{warning}", error.message());
    }
    let is_long = pathspecs.iter().map(|it| it.len()).sum::<usize>() > MAX_PATHSPEC_BYTES;
    let files = if is_long { &[] } else { &args.files[..] };
    report(&repo, files, &conflicts).or_else(|error| {
        bail!(
            "`git add` succeeded, but what it staged could not be listed: {}",
            error.message()
        )
    })
}

/// Describes what is staged of `files`, or of all if there are none. `conflicts` are from before.
fn report(repo: &Repo<'_>, files: &[String], conflicts: &[Vec<u8>]) -> Result<String> {
    let staged = index::staged(repo, &repo.pathspecs(files)?)?;
    let mut parts = Vec::new();
    if !staged.is_empty() {
        let heading = if files.is_empty() {
            "Staged. The index now holds:"
        } else {
            "Staged:"
        };
        parts.push(index::receipt(repo, heading, &staged) + &warning(repo, files, conflicts)?);
    }
    let remaining = if conflicts.is_empty() {
        0
    } else {
        index::conflicts(repo)?.len()
    };
    // A conflict that is resolved as our side matches the last commit, so it is not listed above.
    if remaining < conflicts.len() {
        let resolved = conflicts.len() - remaining;
        parts.push(format!(
            "Conflicts marked as resolved: {resolved}. Remaining: {remaining}."
        ));
    }
    if parts.is_empty() {
        return Ok("Nothing to stage: those files match the last commit.".into());
    }
    Ok(parts.join("\n"))
}

/// Lines to add to the report if conflict markers were staged.
fn warning(repo: &Repo<'_>, files: &[String], conflicts: &[Vec<u8>]) -> Result<String> {
    let staged = Comparison::of_index(repo, &repo.git.head_or_empty_tree()?, files)?;
    let is_resolving = !conflicts.is_empty() || Operation::find(repo)?.is_some();
    let found = markers::find(&staged, is_resolving)?;
    Ok(found.map_or_else(String::new, |list| {
        format!("\nWarning: conflict markers are staged. Remove them, and git_add again:{list}")
    }))
}
