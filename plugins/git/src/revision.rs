//! Turns what the caller typed into commit ids.
//!
//! Only commits get through, so a revision can be neither an option nor a way to name a file
//! outside the work dir, as `HEAD:../x` or a blob's id would be.

use bx_plugin::{Result, bail};

use crate::run::Git;

pub const NO_COMMITS: &str = "The current branch has no commits yet.";

/// `from..to` or `from...to`.
pub struct Range {
    pub from: String,
    pub dots: &'static str,
    pub to: String,
}

impl Git<'_> {
    pub fn find_commit(&self, revision: &str) -> Result<Option<String>> {
        refuse_option(revision)?;
        // A search by message, `:/text`, takes no suffix and finds only commits.
        let peel = if revision.starts_with(":/") {
            ""
        } else {
            "^{commit}"
        };
        let id = self
            .read([
                "rev-parse",
                "--quiet",
                "--verify",
                &format!("{revision}{peel}"),
            ])
            .text()?;
        // `^REV` verifies too, and `REV:PATH` would take the suffix as part of a file's name.
        Ok(id.filter(|id| !id.starts_with('^') && split_path(revision).is_none()))
    }

    pub fn commit(&self, revision: &str) -> Result<String> {
        match self.find_commit(revision)? {
            Some(id) => Ok(id),
            None if revision.starts_with("HEAD") && self.find_commit("HEAD")?.is_none() => {
                bail!("{NO_COMMITS}")
            }
            None => bail!(
                "`{revision}` is not a commit here. Give a branch, a tag, a commit id or a form \
                 such as HEAD~1; git_log and git_branch list them."
            ),
        }
    }

    /// The range that `revision` spells, if it spells one.
    pub fn range(&self, revision: &str) -> Result<Option<Range>> {
        let dots = if revision.contains("...") {
            "..."
        } else {
            ".."
        };
        let Some((from, to)) = revision
            .split_once(dots)
            .filter(|(from, _)| !from.starts_with(":/"))
        else {
            return Ok(None);
        };
        let end = |name: &str| self.commit(if name.is_empty() { "HEAD" } else { name });
        Ok(Some(Range {
            from: end(from)?,
            dots,
            to: end(to)?,
        }))
    }

    /// What the index is compared with: HEAD, or the empty tree before the first commit.
    pub fn head_or_empty_tree(&self) -> Result<String> {
        match self.find_commit("HEAD")? {
            Some(id) => Ok(id),
            None => self.empty_tree(),
        }
    }

    pub fn empty_tree(&self) -> Result<String> {
        let id = self.read(["hash-object", "-t", "tree", "--stdin"]).text()?;
        Ok(id.ok_or("git did not name the empty tree.")?)
    }
}

pub fn refuse_option(name: &str) -> Result<()> {
    if name.starts_with('-') {
        bail!("`{name}` is refused: a revision or a branch name cannot start with `-`.");
    }
    Ok(())
}

/// Splits a name for a file in the index, `:2:PATH` or `:PATH`, into its stage and path.
pub fn split_stage(revision: &str) -> Option<(u8, &str)> {
    let rest = revision
        .strip_prefix(':')
        .filter(|rest| !rest.starts_with('/'))?;
    Some(match rest.as_bytes() {
        [stage @ b'0'..=b'3', b':', ..] => (stage - b'0', &rest[2..]),
        [stage @ b'0'..=b'3'] => (stage - b'0', ""),
        _ => (0, rest),
    })
}

/// Splits `REV:PATH` where git would: at the first colon outside braces, as in `main@{12:00}:a`.
pub fn split_path(revision: &str) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    let is_divider = |character| {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ':' && depth == 0
    };
    revision
        .split_once(is_divider)
        .filter(|_| !revision.starts_with(":/"))
}
