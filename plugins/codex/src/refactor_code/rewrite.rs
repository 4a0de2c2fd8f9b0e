//! Replaces one definition, or inserts code next to it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bx_plugin::{Result, bail};
use bx_plugin_kit::RootPath;

use super::{Args, check_syntax};
use crate::report;
use crate::syntax::search::{Candidate, Search};
use crate::syntax::splice::{Placement, splice};
use crate::syntax::{Definition, Kind, Language, Lines, Source, Symbol};

/// How many definitions an error about an ambiguous name lists.
const MAX_CHOICES: usize = 20;
const DIFF_BUDGET: usize = 8 << 10;

pub fn rewrite(
    search: &Search<'_>,
    scope: &RootPath<'_>,
    symbol: &Symbol<'_>,
    placement: Placement,
    args: &Args,
) -> Result<String> {
    let Some(body) = args.body.as_deref().filter(|body| !body.trim().is_empty()) else {
        bail!("pass the code as `body`. To delete a definition, use edit_file");
    };
    let (file, language) = defining_file(search, scope, symbol, args)?;
    let path = search.root.resolve(&file)?;
    path.check_writable()?;
    let lock = (!args.dry_run).then(|| path.lock()).transpose()?;
    let text = path.read_text(search.encoding)?;
    let old = search.parse(&file, language, text.as_str())?;
    let [definition] = &targets(&old, &file, symbol, args.line)[..] else {
        bail!("{path} changed meanwhile. Try again");
    };

    let body = body.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let body = search.parse("body".as_ref(), language, &body)?;
    let (range, code) = splice(&old, definition, placement, &body)?;
    let changed = [&old.text[..range.start], &code, &old.text[range.end..]].concat();
    let new = search.parse(&file, language, &changed)?;
    let added = range.start..range.start + code.len();
    check_syntax(&file, &old, &new, added.clone())?;
    if matches!(placement, Placement::Instead) && !has_successor(definition, &new, &added) {
        bail!(
            "`body` must be the whole {}, signature included. No file was changed. \
             To put other code in its place, use edit_file",
            definition.kind
        );
    }

    let bytes = text.encode(&changed).map_err(|error| error.at(&path))?;
    let diff = crate::diff::unified(old.text, &changed, DIFF_BUDGET);
    let name = definition.qualified_name();
    Ok(match lock {
        None => format!("Dry run for {name} in {path}:\n{diff}"),
        Some(lock) => {
            let note = report::hard_links(&path, lock.write(&bytes)?).map(|note| note + "\n");
            format!(
                "Edited {path} at {name}:\n{}{diff}",
                note.unwrap_or_default()
            )
        }
    })
}

/// In a scripting language, a function's statements alone are valid code where it stood.
fn has_successor(old: &Definition<'_>, new: &Source<'_>, added: &Range<usize>) -> bool {
    !matches!(old.kind, Kind::Function | Kind::Method | Kind::Constructor)
        || new.definitions(None).found.iter().any(|new| {
            added.contains(&new.name_start) && (new.kind == old.kind || new.name == old.name)
        })
}

/// The one file that has the one definition meant.
fn defining_file(
    search: &Search<'_>,
    scope: &RootPath<'_>,
    symbol: &Symbol<'_>,
    args: &Args,
) -> Result<(PathBuf, Language)> {
    let mut walked = search.candidates(scope, symbol.name)?;
    walked.found.retain(|(_, file)| file.may_define);
    let describe = |path: &Path, file: &Candidate| -> Result<Vec<(Kind, String)>> {
        let (text, _) = search.read_lossy(path)?;
        let (source, lines) = (search.parse(path, file.language, &text)?, Lines::new(&text));
        let describe = |definition: &Definition<'_>| {
            let (line, name) = (
                lines.number(definition.name_start),
                definition.qualified_name(),
            );
            let excerpt = lines.excerpt(definition.name_start);
            (
                definition.kind,
                format!("{}:{line} {name}: {excerpt}", path.display()),
            )
        };
        Ok(targets(&source, path, symbol, args.line)
            .iter()
            .map(describe)
            .collect())
    };
    let count = |found: &Result<Vec<(Kind, String)>>| {
        found
            .iter()
            .flatten()
            .filter(|(kind, _)| *kind != Kind::Declaration)
            .count()
    };
    let results = search.until(&walked.found, MAX_CHOICES, count, describe)?;
    let mut choices = Vec::new();
    for (found, file) in results.into_iter().zip(&walked.found) {
        choices.extend(found?.into_iter().map(|(kind, line)| (kind, line, file)));
    }
    if choices.iter().any(|(kind, ..)| *kind != Kind::Declaration) {
        choices.retain(|(kind, ..)| *kind != Kind::Declaration);
    }
    let asked = args.symbol.trim();
    match &choices[..] {
        [(_, _, (path, file))] => Ok((path.clone(), file.language)),
        [] => {
            let at = args
                .line
                .map(|line| format!(" at line {line}"))
                .unwrap_or_default();
            let note = walked
                .unreadable_note()
                .map(|note| format!("\n{note}"))
                .unwrap_or_default();
            bail!(
                "no definition of `{asked}`{at} in `{scope}`. find_symbol with `path` lists what is there{note}"
            )
        }
        _ => {
            let lines = choices
                .into_iter()
                .take(MAX_CHOICES)
                .map(|(_, line, _)| line);
            bail!(
                "`{asked}` has several definitions. Pick one by `line`, `path` or its full name:\n{}",
                lines.collect::<Vec<_>>().join("\n")
            )
        }
    }
}

/// The definitions in one file that the caller may mean.
fn targets<'t>(
    source: &Source<'t>,
    path: &Path,
    symbol: &Symbol<'_>,
    line: Option<usize>,
) -> Vec<Definition<'t>> {
    let hits = source.mentions(symbol.name);
    let mut found = source.definitions(Some(&hits)).found;
    found.retain(|definition| symbol.matches(definition, path));
    if let Some(line) = line {
        let lines = Lines::new(source.text);
        found.retain(|d| (lines.number(d.start)..=lines.number(d.code.end)).contains(&line));
        // A line in a constructor means the constructor, and no line means its class.
        found.reverse();
        found.dedup_by(|outer, inner| outer.depth < inner.depth);
        return found;
    }
    found.dedup_by(|inner, outer| outer.code.contains(&inner.name_start));
    if found
        .iter()
        .any(|definition| definition.kind != Kind::Declaration)
    {
        found.retain(|definition| definition.kind != Kind::Declaration);
    }
    found
}
