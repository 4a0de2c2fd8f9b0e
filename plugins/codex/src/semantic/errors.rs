//! A language server's errors: those that an edit added, and all of them for `lint_code`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bx_lsp::{Config, Error, Session};

use super::dependents::MAX_NAMES;
use super::{Document, MAX_OPEN_FILES, Servers, explain};
use crate::check::problem::{Problem, added};
use crate::check::{Change, Findings};
use crate::lines::counted;
use crate::syntax::search::MAX_SOURCE_BYTES;
use crate::syntax::{Language, Lines};

/// After an edit, the most written files that are checked, and the most others.
const MAX_WRITTEN: usize = 50;
const MAX_DEPENDENTS: usize = 20;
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
            let written: Vec<_> = group.iter().filter_map(convert).collect();
            let (others, mut has_more) = self.dependents(&config, &written);
            let (before, mut checked) = (findings.errors.len(), written.len());
            let result = self.ask(&config, |session| {
                compare(session, &written, &written, &mut findings)?;
                // What is known of the written files stands if the time runs out here.
                match compare(session, &written, &others, &mut findings) {
                    Ok(()) => checked += others.len(),
                    Err(_) => has_more = true,
                }
                Ok(())
            });
            let (name, checked) = (config.name(), counted(checked, "file"));
            let rest = if has_more {
                "; others that may use what changed were not checked"
            } else {
                ""
            };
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

    /// The files that may use what changed in `written`, and whether there may be more.
    fn dependents(&self, config: &Config, written: &[Checked]) -> (Vec<Checked>, bool) {
        let changed = |file: &Checked| {
            self.changed_names(&file.path, file.language, file.old.as_deref()?, &file.new)
        };
        let (names, modules): (Vec<_>, Vec<_>) = written.iter().filter_map(changed).unzip();
        let names = BTreeSet::from_iter(names.concat());
        let modules = BTreeSet::from_iter(modules.into_iter().flatten());
        // A module's name finds the users of all its definitions, so it keeps its place.
        let kept = MAX_NAMES.saturating_sub(modules.len());
        let has_more_names = if modules.is_empty() {
            names.len()
        } else {
            modules.len()
        } > MAX_NAMES;
        let names: Vec<_> = names.into_iter().take(kept).chain(modules).collect();

        let mut others = self.mentioning(&names).unwrap_or_default();
        let mut served = BTreeMap::new();
        others.retain(|(path, language)| {
            let is_served = || {
                self.config(*language)
                    .is_ok_and(|it| it.command == config.command)
            };
            *served.entry(*language).or_insert_with(is_served)
                && written.iter().all(|file| file.path != *path)
        });
        let has_more = has_more_names || others.len() > MAX_DEPENDENTS;
        let read = |(path, language): (PathBuf, Language)| {
            let new = self.read(&path)?;
            Some(Checked {
                path,
                language,
                old: Some(new.clone()),
                new,
            })
        };
        (
            others
                .into_iter()
                .take(MAX_DEPENDENTS)
                .filter_map(read)
                .collect(),
            has_more,
        )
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

/// Asks for the errors in `files` now and, only if there are some, for those that they had when
/// the `written` files held their old texts.
fn compare(
    session: &mut Session<'_>,
    written: &[Checked],
    files: &[Checked],
    findings: &mut Findings,
) -> Result<(), Error> {
    for file in written.iter().chain(files).filter(|_| !files.is_empty()) {
        file.document(&file.new).open(session)?;
    }
    let mut flawed = Vec::new();
    for file in files {
        let now = problems(session, &file.path, &file.new, false)?;
        flawed.extend((!now.is_empty()).then_some((file, now)));
    }
    if flawed.iter().any(|(file, _)| file.old.is_some()) {
        // The next session gives the server the texts on disk again.
        for file in written {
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
