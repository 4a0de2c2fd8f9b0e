//! Diffs, by plumbing commands: porcelain `git diff` rewrites the index and heeds display settings.

use std::collections::HashSet;
use std::ffi::OsString;

use bx_plugin::Result;
use bx_plugin_kit::Encoding;

use crate::page::Page;
use crate::private;
use crate::records::Records;
use crate::repo::Repo;
use crate::revision::Range;
use crate::run::Stream;

pub const CONTEXT_LINES: u32 = 3;

/// The most that a summary spends on its list of files.
const SUMMARY_BYTES: usize = 3 * 1024;

/// Two states of some files.
pub struct Comparison<'r> {
    repo: &'r Repo<'r>,
    /// The command, and the two sides as it takes them.
    command: Vec<String>,
    pathspecs: Vec<OsString>,
    reads_working_tree: bool,
}

impl<'r> Comparison<'r> {
    /// The working tree against the index or a commit.
    pub fn of_working_tree(
        repo: &'r Repo<'r>,
        base: Option<&str>,
        files: &[String],
    ) -> Result<Self> {
        let comparison = match base {
            Some(base) => Self::new(repo, &["diff-index", base], files)?,
            None => Self::new(repo, &["diff-files"], files)?,
        };
        Ok(Self {
            reads_working_tree: true,
            ..comparison
        })
    }

    pub fn of_index(repo: &'r Repo<'r>, base: &str, files: &[String]) -> Result<Self> {
        Self::new(repo, &["diff-index", "--cached", base], files)
    }

    pub fn of_range(repo: &'r Repo<'r>, range: &Range, files: &[String]) -> Result<Self> {
        let from = match range.dots {
            "..." => repo.git.read(["merge-base", &range.from, &range.to]).text()?.ok_or(
                "The two commits have no common ancestor here; the clone may be shallow. Use two dots.",
            )?,
            _ => range.from.clone(),
        };
        Self::new(repo, &["diff-tree", "-r", &from, &range.to], files)
    }

    /// A commit against its first parent.
    pub fn of_commit(repo: &'r Repo<'r>, id: &str, files: &[String]) -> Result<Self> {
        let parent = match repo.git.find_commit(&format!("{id}^"))? {
            Some(parent) => parent,
            None => repo.git.empty_tree()?,
        };
        Self::new(repo, &["diff-tree", "-r", &parent, id], files)
    }

    fn new(repo: &'r Repo<'r>, command: &[&str], files: &[String]) -> Result<Self> {
        let command = command.iter().map(|&word| word.into()).collect();
        Ok(Self {
            repo,
            command,
            pathspecs: [repo.pathspecs(files)?, private::exclusions(repo)?].concat(),
            reads_working_tree: false,
        })
    }

    /// Adds the patch to `page`. If that is the first of several, a summary goes before it.
    /// Returns `None` if there is nothing to show.
    pub fn patch(
        &self,
        page: Page,
        context_lines: u32,
        encoding: Encoding,
    ) -> Result<Option<String>> {
        let mut page = page.leaving_room(SUMMARY_BYTES);
        // Git does sums with this number in a C int.
        let mut lines = self.lines(&[&format!("--unified={}", context_lines.min(1 << 24))])?;
        // Hunks are in the files' encoding, while the names between them are not.
        let mut in_hunk = false;
        while let Some(line) = lines.next()? {
            in_hunk = line.bytes.starts_with(b"@@") || in_hunk && !line.bytes.starts_with(b"diff ");
            if !(if in_hunk {
                page.push_content("", &line, encoding)
            } else {
                page.push(&line.text())
            }) {
                break;
            }
        }
        drop(lines);
        if page.is_empty() {
            return Ok(None);
        }
        let summary = if page.is_first_of_several() {
            self.summary()? + "\n\n"
        } else {
            String::new()
        };
        Ok(Some(summary + &page.finish()?))
    }

    /// The totals, and a page of each file's counts. Returns `None` if there is nothing to show.
    pub fn stat(&self, mut page: Page) -> Result<Option<String>> {
        let totals = self.count(|line| _ = page.push(line))?;
        if page.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!("{totals}\n{}", page.finish()?)))
    }

    /// Adds each file's counts to a page that holds a commit's message, and then the totals.
    pub fn stat_below(&self, mut page: Page) -> Result<String> {
        let totals = self.count(|line| _ = page.push(line))?;
        page.push(&totals);
        page.finish()
    }

    /// The totals, and the counts of the first files.
    pub fn summary(&self) -> Result<String> {
        let (mut listed, mut left_out) = (String::new(), 0);
        let totals = self.count(|line| {
            if left_out == 0 && listed.len() + line.len() < SUMMARY_BYTES {
                listed.extend(["\n", line]);
            } else {
                left_out += 1;
            }
        })?;
        if left_out > 0 {
            listed += &format!("\n[{left_out} more files; git_diff with `stat` lists all]");
        }
        Ok(totals + &listed)
    }

    /// Hands a line for each file to `each`, and returns the totals.
    fn count(&self, mut each: impl FnMut(&str)) -> Result<String> {
        let (mut files, mut added, mut removed) = (0_u64, 0_u64, 0_u64);
        let mut previous_path = String::new();
        let mut patched = None;
        let mut lines = self.lines(&["--numstat"])?;
        while let Some(line) = lines.next()? {
            let line = line.text();
            let [plus, minus, path] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
                continue;
            };
            if let (Ok(plus), Ok(minus)) = (plus.parse::<u64>(), minus.parse::<u64>()) {
                (added, removed) = (added + plus, removed + minus);
                each(&format!("+{plus} -{minus} {path}"));
            } else if self.binary_differs(path, &mut patched)? {
                each(&format!("binary {path}"));
            } else {
                continue;
            }
            // A conflict is listed twice.
            files += u64::from(path != previous_path);
            path.clone_into(&mut previous_path);
        }
        Ok(format!(
            "{files} file{} changed, +{added} -{removed}",
            if files == 1 { "" } else { "s" }
        ))
    }

    /// `--numstat` lists a binary working file that was merely touched, which a patch does not.
    /// `patched` keeps the patch's file headers for the next question.
    fn binary_differs(&self, path: &str, patched: &mut Option<HashSet<String>>) -> Result<bool> {
        if !self.reads_working_tree || path.contains(" => ") {
            return Ok(true);
        }
        if patched.is_none() {
            let headers = patched.insert(HashSet::new());
            let mut lines = self.lines(&["--unified=0"])?;
            while let Some(line) = lines.next()? {
                headers.extend(line.bytes.starts_with(b"diff --git ").then(|| line.text()));
            }
        }
        let header = match path.strip_prefix('"') {
            Some(quoted) => format!("diff --git \"a/{quoted} \"b/{quoted}"),
            None => format!("diff --git a/{path} b/{path}"),
        };
        Ok(patched
            .as_ref()
            .is_some_and(|headers| headers.contains(&header)))
    }

    /// The lines that git prints for this comparison with `options`.
    pub fn lines(&self, options: &[&str]) -> Result<Records<Stream<'r>>> {
        let guarded = [
            "--no-ext-diff",
            "--no-textconv",
            "--ignore-submodules=dirty",
            "--submodule=short",
        ];
        let relative = self.repo.outside().map(|_| {
            OsString::from_iter([
                "--relative=".as_ref(),
                self.repo.scope.as_os_str(),
                "/".as_ref(),
            ])
        });
        let call = self
            .repo
            .git
            .read(&self.command)
            .args(guarded)
            .args(relative);
        let call = call
            .args(options)
            .args(["--find-renames", "--ita-invisible-in-index", "--"]);
        call.args(&self.pathspecs).records(b'\n')
    }
}
