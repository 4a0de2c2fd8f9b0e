//! A language server's errors: those that an edit added, and all of them for `lint_code`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bx_lsp::{Config, Error, Session};

use super::{Document, MAX_OPEN_FILES, Servers, explain};
use crate::check::problem::{Problem, added};
use crate::check::{Change, Findings};
use crate::lines::counted;
use crate::syntax::search::{MAX_SOURCE_BYTES, Search};
use crate::syntax::{Kind, Language, Lines, Source};

/// After an edit, the most written files that are checked, and the most others.
const MAX_WRITTEN: usize = 50;
const MAX_DEPENDENTS: usize = 20;
/// The most changed definitions whose users are searched for.
const MAX_NAMES: usize = 4;
/// `lint_code` checks no more files after this many errors.
const MAX_ERRORS: usize = 50;

/// A file to check after an edit.
struct Checked {
    path: PathBuf,
    language: Language,
    /// Absent for a file that was created.
    old: Option<String>,
    new: String,
}

impl Checked {
    fn document<'a>(&'a self, text: &'a str) -> Document<'a> {
        Document {
            path: &self.path,
            language: self.language,
            text,
        }
    }
}

impl Servers<'_> {
    /// Sorts files by the server for them. Also says why some have none.
    fn group<T>(
        &self,
        files: impl IntoIterator<Item = (Language, T)>,
    ) -> (Vec<(Config, Vec<T>)>, Vec<String>) {
        let mut by_language: BTreeMap<Language, Vec<T>> = BTreeMap::new();
        for (language, file) in files {
            by_language.entry(language).or_default().push(file);
        }
        let (mut groups, mut reasons) = (Vec::<(Config, Vec<T>)>::new(), Vec::new());
        for (language, files) in by_language {
            match self.config(language) {
                Ok(config) => match groups
                    .iter_mut()
                    .find(|(it, _)| it.command == config.command)
                {
                    Some((_, group)) => group.extend(files),
                    None => groups.push((config, files)),
                },
                Err(reason) => reasons.push(reason),
            }
        }
        (groups, reasons)
    }

    /// The type errors that `changes` added, in those files and in others that use what changed.
    pub fn added_errors(&self, changes: &[&Change<'_>]) -> Findings {
        let decode = |bytes: &[u8]| self.encoding.decode_lossy(bytes).0.into_owned();
        let changes = changes
            .iter()
            .filter(|change| change.new.len() <= MAX_SOURCE_BYTES);
        let sources = changes
            .filter_map(|change| Some((Language::detect(change.path, change.new)?, *change)));
        let (groups, reasons) = self.group(sources);
        let mut findings = Findings::default();
        let unchecked = |reason: &str| format!("[Only syntax was checked, because {reason}]");
        findings
            .notes
            .extend(reasons.iter().map(|reason| unchecked(reason)));
        for (config, group) in groups {
            let convert = |change: &&Change<'_>| {
                Some(Checked {
                    path: change.path.to_owned(),
                    language: Language::detect(change.path, change.new)?,
                    old: change.old.map(decode),
                    new: decode(change.new),
                })
            };
            // The server must see all the old texts to tell what the errors were before.
            if group.len() > MAX_WRITTEN {
                findings.notes.push(unchecked(&format!(
                    "over {MAX_WRITTEN} files changed; lint_code checks types"
                )));
                continue;
            }
            let mut files: Vec<_> = group.iter().filter_map(convert).collect();
            let skipped = self.add_dependents(&config, &mut files);
            let before = findings.errors.len();
            let result = self.ask(&config, |session| compare(session, &files, &mut findings));
            let (name, checked) = (config.name(), counted(files.len(), "file"));
            let rest = skipped
                .map(|what| format!("; {what} were not checked"))
                .unwrap_or_default();
            findings.notes.push(match result {
                Ok(()) if findings.errors.len() == before => {
                    format!("[{name} found no new errors in {checked}{rest}]")
                }
                Ok(()) => format!("[{name} checked {checked}{rest}]"),
                Err(error @ Error::NotReady) => unchecked(&format!(
                    "{}; lint_code waits longer",
                    explain(&config, &error)
                )),
                Err(error) => unchecked(&explain(&config, &error)),
            });
        }
        findings
    }

    /// Adds the files that mention a definition whose signature changed. Names what it left out.
    fn add_dependents(&self, config: &Config, files: &mut Vec<Checked>) -> Option<String> {
        let names: BTreeSet<_> = files
            .iter()
            .flat_map(|file| self.changed_names(file).unwrap_or_default())
            .collect();
        let (search, mut others) = (
            Search::new(Some(self.encoding.name()), self.context).ok()?,
            BTreeMap::new(),
        );
        for name in names.iter().take(MAX_NAMES) {
            let found = search
                .candidates(&search.root.resolve(".").ok()?, name)
                .ok()?
                .found;
            others.extend(found.into_iter().map(|(path, file)| (path, file.language)));
        }
        others.retain(|path, _| files.iter().all(|file| file.path != *path));
        let (groups, _) = self.group(
            others
                .into_iter()
                .map(|(path, language)| (language, (path, language))),
        );
        let (_, others) = groups
            .into_iter()
            .find(|(it, _)| it.command == config.command)?;
        let is_cut = others.len() > MAX_DEPENDENTS || names.len() > MAX_NAMES;
        for (path, language) in others.into_iter().take(MAX_DEPENDENTS) {
            let checked = |new: String| Checked {
                old: Some(new.clone()),
                new,
                language,
                path: path.clone(),
            };
            files.extend(self.read(&path).map(checked));
        }
        is_cut.then(|| "more files that may use what changed".into())
    }

    /// The names whose definitions are gone from the file, or differ apart from their bodies.
    fn changed_names(&self, file: &Checked) -> Option<Vec<String>> {
        let signatures = |text: &str| -> Option<BTreeSet<(String, String)>> {
            let is_over =
                || self.context.is_cancelled() || std::time::Instant::now() > self.deadline;
            let found = Source::parse(file.language, text, &is_over)
                .ok()?
                .definitions(None)
                .found;
            let describe = |it: &crate::syntax::Definition<'_>| {
                let signature = text
                    .get(it.code.start..it.signature_end.min(it.code.end))
                    .unwrap_or_default();
                // A constructor is called by the name of its class.
                let is_constructor =
                    it.kind == Kind::Constructor || ["__init__", "constructor"].contains(&it.name);
                let name = it
                    .scope
                    .last()
                    .filter(|_| is_constructor)
                    .unwrap_or(&it.name);
                (
                    (*name).to_owned(),
                    format!("{} {signature}", it.qualified_name()),
                )
            };
            Some(found.iter().map(describe).collect())
        };
        let (old, new) = (signatures(file.old.as_deref()?)?, signatures(&file.new)?);
        Some(old.difference(&new).map(|(name, _)| name.clone()).collect())
    }

    /// The lines that `lint_code` adds for `files`, and whether any server answered.
    pub fn lint(&self, files: &[(PathBuf, Language)]) -> (Vec<String>, bool) {
        let (groups, reasons) = self.group(files.iter().map(|file| (file.1, file)));
        let mut lines: Vec<_> = reasons
            .iter()
            .map(|reason| format!("[No types were checked where {reason}]"))
            .collect();
        let mut has_answered = false;
        for (config, files) in groups {
            let (mut findings, mut checked) = (Findings::default(), 0);
            let result = self.ask(&config, |session| {
                for (path, language) in files.iter().take(MAX_OPEN_FILES).copied() {
                    if findings.errors.len() >= MAX_ERRORS {
                        break;
                    }
                    let Some(text) = self.read(path) else {
                        continue;
                    };
                    Document {
                        path,
                        language: *language,
                        text: &text,
                    }
                    .open(session)?;
                    let problems = problems(session, path, &text, true)?;
                    let lines = Lines::new(&text);
                    findings.add(
                        path,
                        problems.iter().map(|problem| problem.show(path, &lines)),
                    );
                    checked += 1;
                }
                Ok(())
            });
            has_answered |= checked > 0;
            let (name, count) = (config.name(), counted(checked, "file"));
            match findings.errors.is_empty() {
                true => {
                    lines.extend((checked > 0).then(|| format!("{name}: no errors in {count}.")))
                }
                false => lines.push(format!("{name}, in {count}:")),
            }
            lines.extend(findings.errors);
            let rest = counted(files.len() - checked, "file");
            match result {
                Err(error) => lines.push(format!(
                    "[No types were checked in {rest}, because {}]",
                    explain(&config, &error)
                )),
                Ok(()) if checked < files.len() => {
                    lines.push(format!("[{name} did not check {rest}; narrow `path`]"))
                }
                Ok(()) => {}
            }
        }
        (lines, has_answered)
    }
}

/// Asks for the errors now and, only if there are some, for those that the old texts had.
fn compare(
    session: &mut Session<'_>,
    files: &[Checked],
    findings: &mut Findings,
) -> Result<(), Error> {
    files
        .iter()
        .try_for_each(|file| file.document(&file.new).open(session))?;
    let mut flawed = Vec::new();
    for file in files {
        let now = problems(session, &file.path, &file.new, false)?;
        flawed.extend((!now.is_empty()).then_some((file, now)));
    }
    if flawed.iter().any(|(file, _)| file.old.is_some()) {
        // The next session gives the server the texts on disk again.
        for file in files {
            file.document(file.old.as_deref().unwrap_or_default())
                .open(session)?;
        }
    }
    for (file, now) in flawed {
        let before = file
            .old
            .as_ref()
            .map(|old| problems(session, &file.path, old, false));
        let (new, lines) = (
            added(before.transpose()?.unwrap_or_default(), now),
            Lines::new(&file.new),
        );
        findings.add(
            &file.path,
            new.iter().map(|problem| problem.show(&file.path, &lines)),
        );
    }
    Ok(())
}

fn problems(
    session: &mut Session<'_>,
    path: &Path,
    text: &str,
    with_warnings: bool,
) -> Result<Vec<Problem>, Error> {
    let lines = Lines::new(text);
    let mut found = session.diagnostics(path)?;
    found.retain(|it| it.is_error || with_warnings);
    let convert = |it: &bx_lsp::Diagnostic| {
        let label = if it.is_error { "" } else { "warning: " };
        Problem::new(&lines, it.offset, &format!("{label}{}", it.message))
    };
    Ok(found.iter().map(convert).collect())
}
