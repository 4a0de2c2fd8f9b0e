//! A merge, rebase or the like that has stopped halfway, read from git's state files.

use std::io::Read;

use bx_plugin::Result;
use bx_plugin_kit::{Root, clip};

use crate::repo::Repo;

#[derive(Clone, Copy)]
pub enum Operation {
    Am,
    /// With the folder that holds its state.
    Rebase(&'static str),
    Merge,
    CherryPick,
    Revert,
    /// A cherry-pick or revert of several commits, between two of them.
    Sequence,
    Bisect,
}

impl Operation {
    pub fn find(repo: &Repo<'_>) -> Result<Option<Self>> {
        let exists = |name| repo.git_dir.join(name).exists();
        for (file, operation) in [
            ("rebase-apply/applying", Self::Am),
            ("rebase-apply", Self::Rebase("rebase-apply")),
            ("rebase-merge", Self::Rebase("rebase-merge")),
            ("MERGE_HEAD", Self::Merge),
            ("CHERRY_PICK_HEAD", Self::CherryPick),
            ("REVERT_HEAD", Self::Revert),
            ("sequencer", Self::Sequence),
            ("BISECT_LOG", Self::Bisect),
        ] {
            // A reftable holds these refs in place of files.
            let may_be_in_table =
                file.ends_with("_HEAD") && exists("reftable") && exists("MERGE_MSG");
            if exists(file) || may_be_in_table && repo.git.find_commit(file)?.is_some() {
                return Ok(Some(operation));
            }
        }
        Ok(None)
    }

    /// A line that names the operation, then indented lines on what it works on and how to go on.
    pub fn describe(self, repo: &Repo<'_>) -> Result<Vec<String>> {
        let mut details = Vec::new();
        match self {
            Self::Am => details.extend(step(repo, "rebase-apply")),
            Self::Rebase(folder) => {
                let read = |name| state_file(repo, &format!("{folder}/{name}"));
                let branch = read("head-name").unwrap_or_default();
                let branch = branch
                    .strip_prefix("refs/heads/")
                    .unwrap_or("a detached HEAD");
                let onto = title(repo, &read("onto").unwrap_or_default())?;
                details.extend(onto.map(|onto| format!("Rebasing {branch} onto {onto}")));
                details.extend(step(repo, folder));
                let stopped = title(repo, "REBASE_HEAD")?;
                details.extend(stopped.map(|commit| format!("Stopped at {commit}")));
            }
            Self::Merge => {
                // An octopus merge has a line for each commit.
                let heads = state_file(repo, "MERGE_HEAD").unwrap_or_else(|| "MERGE_HEAD".into());
                for head in heads.lines() {
                    details.extend(title(repo, head)?.map(|commit| format!("Merging {commit}")));
                }
            }
            Self::CherryPick => {
                let commit = title(repo, "CHERRY_PICK_HEAD")?;
                details.extend(commit.map(|commit| format!("Picking {commit}")));
            }
            Self::Revert => {
                let commit = title(repo, "REVERT_HEAD")?;
                details.extend(commit.map(|commit| format!("Reverting {commit}")));
            }
            Self::Sequence => {}
            Self::Bisect => {
                let start = state_file(repo, "BISECT_START");
                details.extend(start.map(|start| format!("Started from {start}")));
            }
        }
        details.push(self.next_step().to_owned());
        let heading = format!("A {} is in progress.", self.name());
        let details = details.iter().map(|line| format!("  {}", clip(line, 300)));
        Ok([heading].into_iter().chain(details).collect())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Am => "`git am`",
            Self::Rebase(_) => "rebase",
            Self::Merge => "merge",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
            Self::Sequence => "cherry-pick or revert",
            Self::Bisect => "bisect",
        }
    }

    pub fn next_step(self) -> &'static str {
        match self {
            Self::Am => "To go on, run `git am --continue` in a terminal.",
            Self::Rebase(_) => "To go on, run `git rebase --continue` in a terminal.",
            Self::Merge | Self::CherryPick | Self::Revert => {
                "To finish, resolve any conflicts, then git_add and git_commit."
            }
            Self::Sequence => {
                "To go on, run `git cherry-pick --continue` or `git revert --continue` in a terminal."
            }
            Self::Bisect => "To end it, run `git bisect reset` in a terminal.",
        }
    }
}

fn step(repo: &Repo<'_>, folder: &str) -> Option<String> {
    let number = |name| {
        state_file(repo, &format!("{folder}/{name}"))?
            .parse::<u32>()
            .ok()
    };
    // The two kinds of rebase name their counters differently.
    let current = number("msgnum").or_else(|| number("next"))?;
    let total = number("end").or_else(|| number("last"))?;
    Some(format!("Step {current} of {total}"))
}

/// A commit's short id and subject, and the refs that point at it.
fn title(repo: &Repo<'_>, revision: &str) -> Result<Option<String>> {
    // The revision may come from a damaged state file.
    if revision.is_empty()
        || !revision
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Ok(None);
    }
    let Some(id) = repo.git.find_commit(revision)? else {
        return Ok(None);
    };
    let call = repo.log("%h%d: %s").args(["-1", &id, "--"]);
    Ok(call.records(b'\n')?.next()?.map(|line| line.text()))
}

/// The start of a file in the git dir. A link, which could lead to a secret, is not followed.
fn state_file(repo: &Repo<'_>, name: &str) -> Option<String> {
    // Most such files are absent, which this finds out with one system call.
    let metadata = repo.git_dir.join(name).symlink_metadata();
    metadata.ok().filter(|it| it.is_file())?;
    let git_dir = Root::open(&repo.git_dir).ok()?;
    let mut bytes = Vec::new();
    (git_dir.exact(name.as_ref()).ok()?.open())
        .ok()?
        .take(1024)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned())
}
