use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::Path;

use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{BINARY_PROBE_BYTES, Encoding, given, is_binary};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::changes::{CONTEXT_LINES, Comparison};
use crate::page::Page;
use crate::records::Records;
use crate::repo::{Repo, literal};
use crate::revision::{split_path, split_stage};
use crate::{index, private};

const BINARY: &str = "The file is binary (it holds NUL bytes). If it is UTF-16 text, pass `encoding`, without `blame`.";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Default HEAD. In a conflict, :2:PATH is ours, :3:PATH theirs
    revision: Option<String>,
    path: Option<String>,
    blame: Option<bool>,
    stat: Option<bool>,
    /// First line, from 1
    offset: Option<usize>,
    limit: Option<usize>,
    encoding: Option<String>,
    repo_path: Option<String>,
}

/// Show a commit's message and diff or, with `path`, a file or folder as it was then.
#[tool(read_only)]
pub fn git_show(#[args] args: Args, context: &Context) -> Result<String> {
    let encoding = Encoding::from_label(args.encoding.as_deref())?;
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let (revision, path) = match (given(args.revision.as_deref()), given(args.path.as_deref())) {
        // `:2:PATH` is taken in either argument.
        (None, Some(path)) if matches!(path.as_bytes(), [b':', b'0'..=b'3', b':', ..]) => {
            (path, None)
        }
        (revision, path) => (revision.unwrap_or("HEAD"), path),
    };
    let (wants_blame, wants_stat) = (args.blame == Some(true), args.stat == Some(true));
    if wants_blame && wants_stat {
        bail!("`blame` and `stat` do not go together. Leave one out.");
    }
    let page = Page::from_line(args.offset, args.limit);
    if let Some((stage, named)) = split_stage(revision) {
        if wants_blame || wants_stat {
            bail!("`{revision}` is in the index, and `blame` and `stat` need a commit.");
        }
        let typed = match (named, path) {
            ("", None) => bail!("`{revision}` needs a path. For all that is staged, use git_diff."),
            ("", Some(typed)) | (typed, None) => typed,
            (_, Some(_)) => bail!("`{revision}` already names a path. Leave out `path`."),
        };
        return file(
            &repo,
            staged_blob(&repo, stage, typed)?.into(),
            page,
            encoding,
        );
    }
    let (revision, path) = match (split_path(revision), path) {
        (Some(_), Some(_)) => bail!("`{revision}` already names a path. Leave out `path`."),
        (Some((revision, path)), None) => {
            (revision, Some(if path.is_empty() { "." } else { path }))
        }
        (None, path) => (revision, path),
    };
    let files = Vec::from_iter(path.map(String::from));
    if !wants_blame && let Some(range) = repo.git.range(revision)? {
        let change = Comparison::of_range(&repo, &range, &files)?;
        let text = if wants_stat {
            change.stat(page)?
        } else {
            change.patch(page, CONTEXT_LINES, encoding)?
        };
        return Ok(text.unwrap_or_else(|| "No differences.".into()));
    }
    let id = repo.git.commit(revision)?;
    if wants_stat {
        return Comparison::of_commit(&repo, &id, &files)?.stat_below(message(&repo, &id, page)?);
    }
    let Some(typed) = path else {
        if wants_blame {
            bail!("`blame` needs the `path` of a file.");
        }
        let page = message(&repo, &id, page)?;
        let patch = Comparison::of_commit(&repo, &id, &[])?.patch(page, CONTEXT_LINES, encoding)?;
        return Ok(patch.unwrap_or_default());
    };
    private::refuse_to_show(&repo, &[typed])?;
    let path = repo.path(typed)?;
    let object = OsString::from_iter([id.as_ref(), ":".as_ref(), path.as_os_str()]);
    match (kind(&repo, &id, &path)?.as_deref(), wants_blame) {
        (Some("blob"), false) => file(&repo, object, page, encoding),
        (Some("blob"), true) => blame(&repo, &id, &path, &object, &args, encoding),
        (Some("tree"), false) => folder(&repo, object, page),
        (Some("tree"), true) => bail!("`{typed}` is a folder. `blame` needs a file."),
        (Some(_), _) => bail!("`{typed}` is a submodule. Pass it as `repo_path` to look inside."),
        (None, _) => bail!(
            "`{typed}` does not exist in {revision}. git_log with `files` finds where it did."
        ),
    }
}

/// `blob`, `tree` or `commit`.
fn kind(repo: &Repo<'_>, id: &str, path: &Path) -> Result<Option<String>> {
    if path.as_os_str().is_empty() {
        return Ok(Some("tree".into()));
    }
    let entry = repo
        .git
        .read(["ls-tree", "--full-tree", id])
        .args([literal(path.as_os_str())])
        .text()?;
    Ok(entry.and_then(|entry| entry.split(' ').nth(1).map(String::from)))
}

/// The id of one version of a file in the index.
fn staged_blob(repo: &Repo<'_>, stage: u8, typed: &str) -> Result<String> {
    const STAGES: [&str; 4] = ["staged", "base", "ours", "theirs"];
    private::refuse_to_show(repo, &[typed])?;
    let versions = index::versions(repo, &repo.path(typed)?)?;
    match versions.iter().find(|entry| entry.stage == stage) {
        Some(entry) if entry.is_submodule => {
            bail!("`{typed}` is a submodule, at commit {}.", entry.id)
        }
        Some(entry) => Ok(entry.id.clone()),
        None if versions.is_empty() => bail!("`{typed}` is not a file in the index."),
        None if versions[0].stage == 0 => bail!(
            "`{typed}` is not in conflict, or has been marked as resolved. `:0:{typed}` is what is staged."
        ),
        None => {
            let name = |stage| format!(":{stage}: ({})", STAGES[usize::from(stage)]);
            let present: Vec<_> = versions.iter().map(|entry| name(entry.stage)).collect();
            bail!(
                "`{typed}` is in conflict, and has no version {}. It has {}.",
                name(stage),
                present.join(", ")
            )
        }
    }
}

/// Adds a commit's header and message to `page`.
fn message(repo: &Repo<'_>, id: &str, mut page: Page) -> Result<Page> {
    let format = "commit %H%d%nParents: %p%nAuthor: %aN <%aE>%nDate: %aI%n%n%w(0,4,4)%B";
    let mut lines = repo.log(format).args(["-1", id, "--"]).records(b'\n')?;
    while let Some(line) = lines.next()? {
        page.push(line.text().trim_end());
    }
    Ok(page)
}

fn folder(repo: &Repo<'_>, object: OsString, mut page: Page) -> Result<String> {
    let mut entries = repo
        .git
        .read(["ls-tree", "--full-tree"])
        .args([object])
        .records(b'\n')?;
    while let Some(entry) = entries.next()? {
        let entry = entry.text();
        let (details, name) = entry.split_once('\t').unwrap_or_default();
        if !page.push(&format!(
            "{name}{}",
            if details.contains("blob") { "" } else { "/" }
        )) {
            break;
        }
    }
    page.finish()
}

fn file(repo: &Repo<'_>, object: OsString, mut page: Page, encoding: Encoding) -> Result<String> {
    let content = repo
        .git
        .read(["cat-file", "blob"])
        .args([object])
        .stream()?;
    let mut content = encoding.reader(content);
    let start = read_start(&mut content)?;
    if is_binary(&start) {
        bail!("{BINARY}");
    }
    let mut lines = Records::new(start.as_slice().chain(content), b'\n');
    for number in 1_u64.. {
        let Some(mut line) = lines.next()? else { break };
        line.bytes.pop_if(|last| *last == b'\r');
        if !page.push_content(&format!("{number}\t"), &line, Encoding::default()) {
            break;
        }
    }
    if page.is_empty() {
        Ok("The file is empty.".into())
    } else {
        page.finish()
    }
}

fn blame(
    repo: &Repo<'_>,
    id: &str,
    path: &Path,
    object: &OsStr,
    args: &Args,
    encoding: Encoding,
) -> Result<String> {
    // Blaming only the page is much quicker. One more line shows whether there is another page.
    let first = args.offset.unwrap_or(1).clamp(1, 1 << 30);
    let limit = args.limit.filter(|&limit| limit > 0);
    let count = limit.unwrap_or(usize::MAX).min(1 << 30) + 1;
    let range = (first > 1 || limit.is_some()).then(|| format!("-L{first},+{count}"));
    let call = repo.git.read([
        "blame",
        "--line-porcelain",
        "--no-textconv",
        "--no-ignore-revs-file",
        "--encoding=UTF-8",
    ]);
    let mut lines = call
        .args(range)
        .args([id, "--"])
        .args([repo.root.join(path)])
        .records(b'\n')?;

    let mut page = Page::from_line(args.offset, args.limit).already_skipped();
    let mut origin = Origin::default();
    let mut shown_commit = String::new();
    let mut is_known_text = false;
    while let Some(mut line) = lines.next()? {
        if !line.bytes.starts_with(b"\t") {
            origin.note(&line.text());
            continue;
        }
        if !is_known_text && line.bytes.contains(&0) {
            check_blamable(repo, object)?;
            is_known_text = true;
        }
        line.bytes.remove(0);
        line.bytes.pop_if(|last| *last == b'\r');
        let Origin {
            commit,
            number,
            author,
            subject,
        } = std::mem::take(&mut origin);
        // Each run of lines from one commit has one heading.
        let heading = if commit == shown_commit {
            String::new()
        } else {
            format!("{commit:.10} {author}: {subject}\n")
        };
        shown_commit = commit;
        if !page.push_content(&format!("{heading}{number}\t"), &line, encoding) {
            break;
        }
    }
    if page.is_empty() {
        Ok("The file is empty.".into())
    } else {
        page.finish()
    }
}

/// What `blame --line-porcelain` says before each line.
#[derive(Default)]
struct Origin {
    commit: String,
    number: String,
    author: String,
    subject: String,
}

impl Origin {
    fn note(&mut self, header: &str) {
        match header.split_once(' ').unwrap_or_default() {
            (commit, numbers) if self.commit.is_empty() => {
                self.commit = commit.into();
                self.number = numbers.split(' ').nth(1).unwrap_or_default().into();
            }
            ("author", name) => self.author = name.into(),
            ("summary", subject) => self.subject = subject.into(),
            _ => {}
        }
    }
}

/// Git splits lines at newline bytes, so it can blame neither a binary file nor UTF-16.
fn check_blamable(repo: &Repo<'_>, object: &OsStr) -> Result<()> {
    let blob = repo.git.read(["cat-file", "blob"]).args([object]);
    let start = read_start(blob.stream()?)?;
    if is_binary(&start) || Encoding::default().or_bom(&start) != Encoding::default() {
        bail!("{BINARY}");
    }
    Ok(())
}

/// Reads as much as it takes to tell text from binary content.
fn read_start(content: impl Read) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    content
        .take(BINARY_PROBE_BYTES as u64)
        .read_to_end(&mut start)?;
    Ok(start)
}
