//! What is staged.

use std::ffi::OsString;

use bx_plugin::Result;
use bx_plugin_kit::clip;

use crate::repo::Repo;

/// One path's difference from HEAD or from the index.
pub struct Change {
    /// Git's letter for it, such as `M`.
    pub code: u8,
    /// From the repository's root.
    pub path: Vec<u8>,
    /// Where it was renamed or copied from.
    pub origin: Option<Vec<u8>>,
}

impl Change {
    pub fn is_conflict(&self) -> bool {
        self.code == b'U'
    }

    pub fn describe(&self, repo: &Repo<'_>) -> String {
        let kind = match self.code {
            b'A' => "added",
            b'C' => "copied",
            b'D' => "deleted",
            b'R' => "renamed",
            b'T' => "type changed",
            b'U' => "conflict",
            _ => "modified",
        };
        let origin = self
            .origin
            .as_ref()
            .map(|origin| repo.shown(origin) + " -> ");
        format!(
            "{kind}: {}{}",
            origin.unwrap_or_default(),
            repo.shown(&self.path)
        )
    }
}

/// The staged changes and the conflicts among `pathspecs`.
pub fn staged(repo: &Repo<'_>, pathspecs: &[OsString]) -> Result<Vec<Change>> {
    let base = repo.git.head_or_empty_tree()?;
    let options = [
        "--cached",
        "--ita-invisible-in-index",
        "--ignore-submodules=dirty",
        "--name-status",
        "-z",
    ];
    let call = repo
        .git
        .read(["diff-index"])
        .args(options)
        .args([&base, "--"]);
    let mut fields = call.args(pathspecs).records(0)?;
    let mut changes = Vec::new();
    while let (Some(code), Some(path)) = (fields.next()?, fields.next()?) {
        let code = code.bytes.first().copied().unwrap_or_default();
        changes.push(Change {
            code,
            path: path.bytes,
            origin: None,
        });
    }
    Ok(changes)
}

/// A short receipt for a write.
pub fn receipt(repo: &Repo<'_>, heading: &str, changes: &[Change]) -> String {
    const LISTED: usize = 50;
    let mut text = heading.to_owned();
    for change in changes.iter().take(LISTED) {
        text.extend(["\n  ", &clip(&change.describe(repo), 500)]);
    }
    if changes.len() > LISTED {
        text += &format!("\n[{} more; git_status lists all]", changes.len() - LISTED);
    }
    text
}
