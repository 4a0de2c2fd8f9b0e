use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use bx_plugin::{Context, Result, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::changes::Comparison;
use crate::operation::Operation;
use crate::repo::{Repo, literal};
use crate::run::check;
use crate::{index, markers, private};

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    message: String,
    /// Only these, staged or not
    files: Option<Vec<String>>,
    all: Option<bool>,
    amend: Option<bool>,
    repo_path: Option<String>,
}

/// Commit what is staged, `all` tracked changes, or `files`. Runs hooks.
#[tool(destructive)]
pub fn git_commit(#[args] args: Args, context: &Context) -> Result<String> {
    let message = args.message.trim_start_matches('\u{feff}');
    if message.trim().is_empty() {
        bail!("`message` is empty. Say what the commit changes.");
    }
    let mut repo = Repo::open(context, args.repo_path.as_deref())?;
    repo.git.ensure_committer();
    let files = args.files.unwrap_or_default();
    let all = args.all == Some(true);
    if all && !files.is_empty() {
        bail!("Pass either `all` or `files`, not both.");
    }
    let pathspecs = repo.pathspecs(&files)?;
    let amend = args.amend == Some(true);
    let _turn = repo.wait_for_turn()?;
    if all || !files.is_empty() {
        private::refuse_to_stage(&repo, &files)?;
    }

    // The message is UTF-8, and a line of it that starts with `#` is no comment.
    let words = [
        "-c",
        "i18n.commitEncoding=UTF-8",
        "commit",
        "--quiet",
        "--cleanup=whitespace",
        "--file=-",
    ];
    let mut command = Vec::from(words.map(OsString::from));
    command.extend(amend.then(|| "--amend".into()));
    if files.is_empty() {
        refuse_changes_outside(&repo)?;
        if all && repo.outside().is_none() {
            command.push("--all".into());
        } else if all {
            // `--all` would take the changes outside the work dir too.
            command.extend(["--include".into(), "--".into()]);
            command.extend(pathspecs);
        }
    } else {
        introduce_new_files(&repo, &pathspecs)?;
        command.extend(["--only".into(), "--".into()]);
        command.extend(pathspecs);
    }
    let is_resolving = Operation::find(&repo)?.is_some();
    let output = repo.git.write(&command, message.as_bytes())?;
    // Hooks write to stderr. Stdout holds only the status that git prints when it finds no change,
    // which also lists files outside the work dir.
    if output.exit.status.code() == Some(1) && !output.stdout.is_empty() {
        let advice = match (amend, files.is_empty()) {
            (true, _) => "the amended commit would be empty",
            (false, true) if all => "no tracked file has changed. For new files, pass `files`",
            (false, true) => "nothing is staged. Use git_add, or pass `files`",
            (false, false) => "those files match the last commit",
        };
        bail!("Nothing to commit: {advice}.");
    }
    check(&output.exit)?;

    // The commit exists now. Reporting a failure to describe it would invite a second one.
    let report = describe_head(&repo, is_resolving).unwrap_or_else(|error| {
        format!(
            "Committed, but the commit could not be described: {}",
            error.message()
        )
    });
    Ok(format!("{report}\n{}", output.exit.stderr)
        .trim_end()
        .to_owned())
}

fn refuse_changes_outside(repo: &Repo<'_>) -> Result<()> {
    let Some(outside) = repo.outside() else {
        return Ok(());
    };
    match index::staged(repo, &outside)?.len() {
        0 => Ok(()),
        count => bail!(
            "Nothing was committed: {count} staged file(s) lie outside the work dir. Pass `files` \
             to commit only yours; the others stay staged."
        ),
    }
}

/// `commit --only` takes only files that the index knows of.
fn introduce_new_files(repo: &Repo<'_>, pathspecs: &[OsString]) -> Result<()> {
    let list = [
        "ls-files",
        "-z",
        "--full-name",
        "--others",
        "--exclude-standard",
        "--directory",
        "--no-empty-directory",
        "--",
    ];
    let mut paths = repo.git.read(list).args(pathspecs).records(0)?;
    let mut new = Vec::new();
    while let Some(path) = paths.next()? {
        new.push(literal(OsStr::from_bytes(&path.bytes)));
    }
    if new.is_empty() {
        Ok(())
    } else {
        repo.write_paths(&["add", "--intent-to-add"], &new)
    }
}

fn describe_head(repo: &Repo<'_>, is_resolving: bool) -> Result<String> {
    let id = repo.git.commit("HEAD")?;
    let title = repo
        .log("%h %s")
        .args(["-1", &id, "--"])
        .records(b'\n')?
        .next()?;
    let branch = repo
        .git
        .read(["symbolic-ref", "--quiet", "--short", "HEAD"])
        .text()?;
    let change = Comparison::of_commit(repo, &id, &[])?;
    let mut report = format!(
        "Committed on {}: {}\n{}",
        branch.as_deref().unwrap_or("a detached HEAD"),
        title.map(|title| title.text()).unwrap_or_default(),
        change.summary()?
    );
    if let Some(list) = markers::find(&change, is_resolving)? {
        report +=
            "\nWarning: the commit holds conflict markers. Remove them, and commit with `amend`:";
        report += &list;
    }
    if let Some(operation) = Operation::find(repo)? {
        report += &format!(
            "\nA {} is still in progress. {}",
            operation.name(),
            operation.next_step()
        );
    }
    Ok(report)
}
