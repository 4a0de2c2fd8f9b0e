//! What is staged.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bx_plugin::Result;
use bx_plugin_kit::clip;

use crate::repo::{Repo, literal};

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

/// One version of a file in the index.
pub struct Entry {
    pub is_submodule: bool,
    pub id: String,
    /// 0 for a file that is not in conflict. Otherwise 1 for the base, 2 for ours and 3 for theirs.
    pub stage: u8,
    /// From the repository's root.
    pub path: Vec<u8>,
}

/// The versions of the file at `path`.
pub fn versions(repo: &Repo<'_>, path: &Path) -> Result<Vec<Entry>> {
    let mut found = entries(repo, "--stage", &[literal(path.as_os_str())])?;
    found.retain(|entry| entry.path == path.as_os_str().as_bytes());
    Ok(found)
}

/// The paths in the work dir that are in conflict, in order.
pub fn conflicts(repo: &Repo<'_>) -> Result<Vec<Vec<u8>>> {
    let found = entries(repo, "--unmerged", &repo.pathspecs(&[])?)?;
    let mut paths: Vec<_> = found.into_iter().map(|entry| entry.path).collect();
    paths.dedup();
    Ok(paths)
}

fn entries(repo: &Repo<'_>, selection: &str, pathspecs: &[OsString]) -> Result<Vec<Entry>> {
    let call = repo
        .git
        .read(["ls-files", "-z", "--full-name", selection, "--"]);
    let mut records = call.args(pathspecs).records(0)?;
    let mut entries = Vec::new();
    while let Some(record) = records.next()? {
        let fields: Vec<_> = record
            .bytes
            .splitn(4, |byte| b" \t".contains(byte))
            .collect();
        if let [mode, id, &[stage @ b'0'..=b'3'], path] = fields[..] {
            entries.push(Entry {
                is_submodule: mode == b"160000",
                id: String::from_utf8_lossy(id).into_owned(),
                stage: stage - b'0',
                path: path.into(),
            });
        }
    }
    Ok(entries)
}

/// Lists the first of the `changes` that a write made, under `heading`.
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
