//! Lets a language server decide which identifiers a rename changes.
//!
//! It starts from the plan that syntax made, which stands if the server cannot answer.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bx_lsp::{Error, FileEdit, Session, is_dependency};
use bx_plugin::{Result, bail};
use bx_plugin_kit::RootPath;

use super::Request;
use super::plan::{FilePlan, Plan, Verdict, is_whole};
use crate::semantic::{Document, Servers, by_syntax, explain, open_all};
use crate::syntax::search::Search;
use crate::syntax::{Language, Lines};

/// The most identifiers of each kind that the server is asked about, one request each.
const MAX_QUESTIONS: usize = 300;

type Place = (PathBuf, usize);

/// What the server said.
#[derive(Default)]
struct Answer {
    files: BTreeMap<PathBuf, FileEdit>,
    /// Where each edit starts.
    renamed: HashSet<Place>,
    /// The identifiers that it left, and that it says are defined somewhere else.
    others: HashSet<Place>,
}

pub fn refine(
    search: &Search<'_>,
    scope: &RootPath<'_>,
    request: &Request<'_>,
    plan: &mut Plan,
) -> Result<()> {
    let Some(servers) = Servers::new(search.context, &search.root, search.encoding)? else {
        return Ok(());
    };
    let fall_back = |plan: &mut Plan, reason: &str| {
        plan.notes.insert(0, by_syntax(reason));
        search.context.check_cancelled()
    };
    let file = |path: &Path| plan.files.iter().find(|file| file.path == path);
    let Some(language) = plan
        .anchors
        .first()
        .and_then(|(path, _)| file(path)?.language)
    else {
        return fall_back(
            plan,
            "the name is not that of one definition. To ask the language server, qualify it or pass `path` and `line`",
        );
    };
    let config = match servers.config(language) {
        Ok(config) => config,
        Err(reason) => return fall_back(plan, &reason),
    };
    let mut served = BTreeMap::new();
    let mut is_served = |language: &Language| {
        let ask = || {
            servers
                .config(*language)
                .is_ok_and(|it| it.command == config.command)
        };
        *served.entry(*language).or_insert_with(ask)
    };
    let files: Vec<_> = (plan.files.iter())
        .filter(|file| !file.verdicts.is_empty())
        .filter_map(|file| Some((file, file.language.filter(&mut is_served)?)))
        .collect();
    let answer = match servers.ask(&config, |session| ask(session, &files, plan, request)) {
        Ok(answer) if answer.files.is_empty() => {
            return fall_back(plan, &format!("{} found nothing to rename", config.name()));
        }
        Ok(answer) => answer,
        Err(error @ Error::Refused(_)) => bail!(
            "{}. No file was changed. To rename without the language server, choose `sites`",
            explain(&config, &error)
        ),
        Err(error) => return fall_back(plan, &explain(&config, &error)),
    };
    merge(plan, answer, scope, request)?;
    plan.method = format!("by the language server {}", config.name());
    plan.is_by_name = false;
    Ok(())
}

fn ask(
    session: &mut Session<'_>,
    files: &[(&FilePlan, Language)],
    plan: &Plan,
    request: &Request<'_>,
) -> Result<Answer, Error> {
    let documents: Vec<_> = (files.iter())
        .map(|(file, language)| Document {
            path: &file.path,
            language: *language,
            text: &file.text,
        })
        .collect();
    open_all(session, &documents)?;
    let mut answer = Answer::default();
    let mut anchors = plan.anchors.clone();
    let document_at = |path: &Path| documents.iter().find(|document| document.path == path);
    // A use on a value of two types means a definition in each.
    if let Some((path, offset)) = anchors
        .first()
        .filter(|_| request.position.is_some())
        .cloned()
        && let Some(document) = document_at(&path)
    {
        document.open(session)?;
        anchors.extend(
            definitions_of(session, &path, offset, request)?
                .into_iter()
                .map(|(place, _)| place),
        );
    }
    let overrides = plan
        .overrides
        .iter()
        .filter(|[base, _]| anchors.contains(base));
    let overrides: Vec<_> = overrides.map(|[_, place]| place.clone()).collect();
    anchors.extend(overrides);
    // Some servers leave out the overrides of a method, so each one that is left is asked for too.
    for (index, place @ (path, offset)) in anchors.iter().enumerate().take(MAX_QUESTIONS) {
        let Some(document) = document_at(path).filter(|_| !answer.renamed.contains(place)) else {
            continue;
        };
        document.open(session)?;
        for file in session.rename(path, *offset, request.new_name)? {
            answer.add(file, request)?;
        }
        if index == 0 && answer.files.is_empty() {
            return Ok(answer);
        }
    }
    let places = files
        .iter()
        .zip(&documents)
        .flat_map(|((file, _), document)| {
            file.verdicts
                .iter()
                .map(move |(offset, verdict)| (document, *offset, *verdict))
        });
    // Servers rename such a use when asked to rename one of its definitions, and leave the other.
    let unproven = places.clone().filter(|(document, offset, verdict)| {
        *verdict != Verdict::Rename
            && document.text[..*offset].trim_end().ends_with('.')
            && answer
                .renamed
                .contains(&(document.path.to_owned(), *offset))
    });
    let mut types = HashSet::new();
    for (document, offset, _) in unproven.take(MAX_QUESTIONS) {
        document.open(session)?;
        let mut definitions = definitions_of(session, document.path, offset, request)?;
        // tsserver names one definition where the signatures agree, but renames both from the use.
        // A rename is slow, so one is tried for each type.
        if types.insert(session.type_of(document.path, offset).ok().flatten()) {
            definitions.extend(renamed_from(session, document.path, offset, request)?);
        }
        if let Some(((path, _), line)) = definitions
            .iter()
            .find(|(place, _)| !answer.renamed.contains(place))
        {
            return Err(Error::Refused(format!(
                "says that {}:{} can also mean the `{}` at {}:{line}, so renaming only one would \
                 break it. To rename both, pass the `path` and `line` of that use",
                document.path.display(),
                Lines::new(document.text).number(offset),
                request.symbol.name,
                path.display(),
            )));
        }
    }
    let left = places.filter(|(document, offset, verdict)| {
        *verdict != Verdict::Other
            && !answer
                .renamed
                .contains(&(document.path.to_owned(), *offset))
    });
    for (document, offset, _) in left.take(MAX_QUESTIONS) {
        document.open(session)?;
        let definitions = match session.definitions(document.path, offset) {
            Ok(definitions) => definitions,
            Err(Error::Refused(_)) => continue,
            // The rename itself is known. What is left is then listed as unsure.
            Err(_) => break,
        };
        let is_renamed = |it: &bx_lsp::Location| {
            (it.text.as_ref())
                .is_some_and(|(_, span)| answer.renamed.contains(&(it.path.clone(), span.start)))
        };
        // That a definition leads to itself does not show that it overrides nothing.
        let is_itself = |it: &bx_lsp::Location| {
            it.path == document.path
                && it
                    .text
                    .as_ref()
                    .is_some_and(|(_, span)| span.start == offset)
        };
        if !definitions.is_empty()
            && !definitions
                .iter()
                .any(|it| is_renamed(it) || (is_itself(it) && request.names_one_symbol()))
        {
            answer.others.insert((document.path.to_owned(), offset));
        }
    }
    Ok(answer)
}

/// The definitions in the project that the identifier at `offset` can mean, and their lines.
fn definitions_of(
    session: &mut Session<'_>,
    path: &Path,
    offset: usize,
    request: &Request<'_>,
) -> Result<Vec<(Place, usize)>, Error> {
    let found = match session.definitions(path, offset) {
        Err(Error::Unsupported | Error::Refused(_)) => Vec::new(),
        found => found?,
    };
    let of_that_name = |location: bx_lsp::Location| {
        let (text, span) = location.text?;
        let is_named = text[span.clone()] == *request.symbol.name && !is_dependency(&location.path);
        is_named.then_some(((location.path, span.start), location.line))
    };
    Ok(found.into_iter().filter_map(of_that_name).collect())
}

/// What a rename from `offset` would change, other than uses of a member, and on which lines.
fn renamed_from(
    session: &mut Session<'_>,
    path: &Path,
    offset: usize,
    request: &Request<'_>,
) -> Result<Vec<(Place, usize)>, Error> {
    let files = match session.rename(path, offset, request.new_name) {
        Err(Error::Refused(_)) => Vec::new(),
        files => files?,
    };
    let mut found = Vec::new();
    for file in files {
        let lines = Lines::new(&file.text);
        let starts = file.edits.iter().map(|(range, _)| range.start);
        let starts = starts.filter(|&start| !file.text[..start].ends_with('.'));
        found.extend(starts.map(|start| ((file.path.clone(), start), lines.number(start))));
    }
    Ok(found)
}

impl Answer {
    /// Takes a file's edits, once it is clear that they rename and do nothing else.
    fn add(&mut self, mut file: FileEdit, request: &Request<'_>) -> Result<(), Error> {
        let (path, name) = (file.path.display(), request.symbol.name);
        if is_dependency(&file.path) {
            return Err(Error::Refused(format!(
                "would change {path}, which is part of an installed package"
            )));
        }
        file.edits
            .retain(|(range, new)| file.text[range.clone()] != *new);
        // A server that counts characters wrongly, or has an old text, gives ranges that miss the name.
        let is_rename = |(range, new): &(Range<usize>, String)| {
            let old = &file.text[range.clone()];
            new.contains(request.new_name)
                && (old == name || new.replacen(request.new_name, name, 1) == old)
        };
        if !file.edits.iter().all(is_rename) {
            return Err(Error::Failed(format!(
                "gave an edit in {path} that does not fit the text"
            )));
        }
        file.edits
            .retain(|(range, _)| self.renamed.insert((file.path.clone(), range.start)));
        match self.files.get_mut(&file.path) {
            Some(known) => known.edits.extend(file.edits),
            None if file.edits.is_empty() => {}
            None => drop(self.files.insert(file.path.clone(), file)),
        }
        Ok(())
    }
}

fn merge(
    plan: &mut Plan,
    mut answer: Answer,
    scope: &RootPath<'_>,
    request: &Request<'_>,
) -> Result<()> {
    // The server may know files that the search passed over, such as ignored ones.
    let planned: HashSet<_> = plan.files.iter().map(|file| file.path.clone()).collect();
    for edit in answer
        .files
        .values()
        .filter(|edit| !planned.contains(&edit.path))
    {
        plan.files.push(FilePlan {
            path: edit.path.clone(),
            language: Language::detect(&edit.path, edit.text.as_bytes()),
            text: edit.text.to_string(),
            is_in_scope: is_whole(scope) || edit.path.starts_with(scope.relative()),
            verdicts: Vec::new(),
            edits: Vec::new(),
        });
    }
    for file in &mut plan.files {
        let in_scope = |verdict| {
            if file.is_in_scope {
                verdict
            } else {
                Verdict::Outside
            }
        };
        let mut verdicts = BTreeMap::new();
        for &(offset, by_syntax) in &file.verdicts {
            let verdict = match by_syntax {
                _ if answer.others.contains(&(file.path.clone(), offset)) => Verdict::Other,
                // Syntax has shown it where the server cannot, as in a file that it does not load.
                Verdict::Rename if request.names_one_symbol() => Verdict::Rename,
                Verdict::Other => Verdict::Other,
                _ => in_scope(Verdict::Unsure),
            };
            verdicts.insert(offset, verdict);
        }
        if let Some(edit) = answer.files.remove(&file.path) {
            if *edit.text != *file.text {
                bail!(
                    "{} changed meanwhile, so no file was changed. Try again",
                    file.path.display()
                );
            }
            for (range, _) in &edit.edits {
                verdicts
                    .extract_if(range.clone(), |_, _| true)
                    .for_each(drop);
                verdicts.extend((!file.is_in_scope).then_some((range.start, Verdict::Outside)));
            }
            file.edits = if file.is_in_scope {
                edit.edits
            } else {
                Vec::new()
            };
        }
        file.verdicts = verdicts.into_iter().collect();
    }
    Ok(())
}
