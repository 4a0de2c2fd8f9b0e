use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bx_plugin::{Context, Result, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::index::Change;
use crate::operation::Operation;
use crate::page::Page;
use crate::repo::Repo;
use crate::stash;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Default: the work dir
    repo_path: Option<String>,
    offset: Option<usize>,
}

/// Branch, any merge or rebase under way, changed and untracked files, stashes.
#[tool(read_only)]
pub fn git_status(#[args] args: Args, context: &Context) -> Result<String> {
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let status = Status::read(&repo)?;
    let mut lines = vec![status.branch.describe()];
    let operation = Operation::find(&repo)?;
    if let Some(operation) = operation {
        lines.extend(operation.describe(&repo)?);
    }
    if !status.conflicts.is_empty() {
        // A rebase swaps the sides from what most people expect.
        let (ours, theirs) = match operation {
            Some(Operation::Rebase(_)) => ("the new base", "the commit being replayed"),
            _ => ("HEAD", "the incoming change"),
        };
        lines.push(format!(
            "git_show reads a conflict's sides: :2:PATH is ours ({ours}), :3:PATH theirs ({theirs}), :1:PATH their ancestor."
        ));
    }
    lines.extend(repo.notes());
    if status.is_clean() {
        lines.push(match operation {
            // A merge that keeps only our side still has to be committed.
            Some(Operation::Merge) => "The working tree is clean.".into(),
            _ => "Nothing to commit; the working tree is clean.".into(),
        });
    }
    for (heading, entries) in status.into_sections() {
        if !entries.is_empty() {
            lines.push(format!("{heading} ({}):", entries.len()));
            lines.extend(entries.iter().map(|entry| format!("  {entry}")));
        }
    }
    lines.extend(stash::describe(&repo)?);
    let mut page = Page::new(args.offset, None);
    for line in lines {
        page.push(&line);
    }
    page.finish()
}

#[derive(Default)]
struct Status {
    branch: Branch,
    conflicts: Vec<String>,
    staged: Vec<String>,
    unstaged: Vec<String>,
    untracked: Vec<String>,
}

impl Status {
    /// Parses `--porcelain=v2`, as git-status(1) defines it.
    fn read(repo: &Repo<'_>) -> Result<Self> {
        let options = [
            "--porcelain=v2",
            "-z",
            "--branch",
            "--ahead-behind",
            "--renames",
            "--untracked-files=normal",
        ];
        let call = repo
            .git
            .read(["status", "--ignore-submodules=dirty"])
            .args(options);
        // A pathspec turns off git's cache of untracked files.
        let scope = if repo.outside().is_some() {
            repo.pathspecs(&[])?
        } else {
            Vec::new()
        };
        let mut records = call.args(["--"]).args(scope).records(0)?;
        let mut status = Self::default();
        while let Some(record) = records.next()? {
            let after = |fields: usize| {
                record
                    .bytes
                    .splitn(fields + 1, |&byte| byte == b' ')
                    .last()
                    .unwrap_or_default()
            };
            match record.bytes[..] {
                [b'#', ..] => status.branch.note(&record.text()),
                [b'?', ..] => status.untracked.push(repo.shown(after(1))),
                [b'u', _, ours, theirs, ..] => {
                    status.conflicts.push(format!(
                        "{}: {}",
                        conflict(ours, theirs),
                        repo.shown(after(10))
                    ));
                }
                [kind @ (b'1' | b'2'), _, staged, unstaged, ..] => {
                    let path = after(if kind == b'1' { 8 } else { 9 });
                    let origin = if kind == b'1' { None } else { records.next()? };
                    for (code, list) in [
                        (staged, &mut status.staged),
                        (unstaged, &mut status.unstaged),
                    ] {
                        let origin = origin.as_ref().filter(|_| matches!(code, b'R' | b'C'));
                        let change = Change {
                            code,
                            path: path.into(),
                            origin: origin.map(|it| it.bytes.clone()),
                        };
                        list.extend((code != b'.').then(|| change.describe(repo)));
                    }
                }
                _ => {}
            }
        }
        status.unstaged.extend(dirty_submodules(repo)?);
        Ok(status)
    }

    fn is_clean(&self) -> bool {
        [
            &self.conflicts,
            &self.staged,
            &self.unstaged,
            &self.untracked,
        ]
        .iter()
        .all(|list| list.is_empty())
    }

    fn into_sections(self) -> [(&'static str, Vec<String>); 4] {
        [
            ("Conflicts", self.conflicts),
            ("Staged", self.staged),
            ("Not staged", self.unstaged),
            ("Untracked", self.untracked),
        ]
    }
}

#[derive(Default)]
struct Branch {
    id: String,
    name: String,
    upstream: Option<String>,
    distance: Option<(String, String)>,
}

impl Branch {
    fn note(&mut self, header: &str) {
        match header.split(' ').collect::<Vec<_>>()[..] {
            [_, "branch.oid", id] => self.id = id.into(),
            [_, "branch.head", name] => self.name = name.into(),
            [_, "branch.upstream", name] => self.upstream = Some(name.into()),
            [_, "branch.ab", ahead, behind] => {
                self.distance = Some((ahead.replace('+', ""), behind.replace('-', "")));
            }
            _ => {}
        }
    }

    fn describe(&self) -> String {
        let Self {
            id,
            name,
            upstream,
            distance,
        } = self;
        match (upstream, distance) {
            _ if name == "(detached)" => format!("HEAD is detached at {id:.12}."),
            _ if id == "(initial)" => format!("On branch {name}, with no commits yet."),
            (Some(upstream), Some((ahead, behind))) => {
                format!("On branch {name}: ahead {ahead}, behind {behind} of {upstream}.")
            }
            (Some(upstream), None) => format!("On branch {name}; its upstream {upstream} is gone."),
            (None, _) => format!("On branch {name}."),
        }
    }
}

fn conflict(ours: u8, theirs: u8) -> &'static str {
    match &[ours, theirs] {
        b"DD" => "both deleted",
        b"AU" => "added by us",
        b"UD" => "deleted by them",
        b"UA" => "added by them",
        b"DU" => "deleted by us",
        b"AA" => "both added",
        _ => "both modified",
    }
}

/// Git would look into each submodule under that submodule's own config, so it is done here,
/// behind a guard for each.
fn dirty_submodules(repo: &Repo<'_>) -> Result<Vec<String>> {
    let mut dirty = Vec::new();
    if !repo.root.join(".gitmodules").exists() {
        return Ok(dirty);
    }
    let call = repo
        .git
        .read(["ls-files", "-z", "--stage", "--full-name", "--"]);
    let mut entries = call.args(repo.pathspecs(&[])?).records(0)?;
    while let Some(entry) = entries.next()? {
        let Some(link) = entry.bytes.strip_prefix(b"160000 ") else {
            continue;
        };
        let path = link
            .splitn(2, |&byte| byte == b'\t')
            .last()
            .unwrap_or_default();
        if let Some(submodule) = repo.submodule(OsStr::from_bytes(path))?
            && !Status::read(&submodule)?.is_clean()
        {
            dirty.push(format!("changes inside submodule: {}", repo.shown(path)));
        }
    }
    Ok(dirty)
}
