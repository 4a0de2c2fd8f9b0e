//! Replaces one definition, or inserts code next to it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bx_plugin::{Result, bail};
use bx_plugin_kit::RootPath;

use super::{Args, check_extent, check_syntax};
use crate::change::Change;
use crate::syntax::search::{Candidate, Search};
use crate::syntax::splice::{Placement, splice};
use crate::syntax::{Definition, Kind, Language, Lines, Source, Symbol};

/// How many definitions an error about an ambiguous name lists.
const MAX_CHOICES: usize = 20;
const DIFF_BUDGET: usize = 8 << 10;

pub fn replace(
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
    let begin = || Change::begin(search.context, &search.root, "refactor_code", [&path]);
    let change = (!args.dry_run).then(begin).transpose()?;
    let text = path.read_text(search.encoding)?;
    let (name, changed) = {
        let old = search.parse(&file, language, text.as_str())?;
        let [definition] = &targets(&old, &file, symbol, args.line)[..] else {
            bail!("{path} changed meanwhile. Try again");
        };
        let name = definition.qualified_name();
        let doubt = old.damage().doubt_about(definition);
        check_extent(&file, &old, &format!("`{name}`"), doubt, args.force)?;

        let body = body.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let strings = search.strings_in("body", old.language, &body)?;
        let (range, code) = splice(&old, definition, placement, &body, &strings)?;
        let changed = [&old.text[..range.start], &code, &old.text[range.end..]].concat();
        if !args.force {
            let new = search.parse(&file, old.language, &changed)?;
            let added = range.start..range.start + code.len();
            check_syntax(&file, &old, &new, added.clone())?;
            if matches!(placement, Placement::Instead) && !has_successor(definition, &new, &added) {
                bail!(
                    "`body` must be the whole {}, signature included. No file was changed. \
                     To put other code in its place, use edit_file",
                    definition.kind
                );
            }
        }
        (name, changed)
    };

    let bytes = text.encode(&changed).map_err(|error| error.at(&path))?;
    let diff = crate::diff::unified(text.as_str(), &changed, DIFF_BUDGET);
    let Some(change) = change else {
        return Ok(format!("Dry run for {name} in {path}:\n{diff}"));
    };
    let mut change = change.encoding(search.encoding);
    change.write(&path, bytes);
    change.commit(format!("Edited {path} at {name}:\n{diff}"))
}

/// In a scripting language, a function's statements alone are valid code where it stood.
fn has_successor(old: &Definition<'_>, new: &Source<'_>, added: &Range<usize>) -> bool {
    !matches!(old.kind, Kind::Function | Kind::Method | Kind::Constructor)
        || new.definitions(None).found.iter().any(|new| {
            added.contains(&new.name_start) && (new.kind == old.kind || new.name == old.name)
        })
}

/// What one file has of the definition that is asked for.
struct Choices {
    /// Each definition's kind, and a line that describes it.
    found: Vec<(Kind, String)>,
    /// If there is none, a syntax error that may hide one.
    damage: Option<String>,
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
    let describe = |path: &Path, file: &Candidate| -> Result<Choices> {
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
        let found = targets(&source, path, symbol, args.line);
        let damage = found.is_empty().then(|| source.damage().first_unpaired());
        Ok(Choices {
            found: found.iter().map(describe).collect(),
            damage: damage.flatten().map(|error| error.describe(path, &lines)),
        })
    };
    let count = |choices: &Result<Choices>| {
        let found = choices.iter().flat_map(|choices| &choices.found);
        found.filter(|(kind, _)| *kind != Kind::Declaration).count()
    };
    let results = search.until(&walked.found, MAX_CHOICES, count, describe)?;
    let (mut choices, mut damage) = (Vec::new(), None);
    for (result, file) in results.into_iter().zip(&walked.found) {
        let result = result?;
        choices.extend(
            result
                .found
                .into_iter()
                .map(|(kind, line)| (kind, line, file)),
        );
        damage = damage.or(result.damage);
    }
    if choices.iter().any(|(kind, ..)| *kind != Kind::Declaration) {
        choices.retain(|(kind, ..)| *kind != Kind::Declaration);
    }
    let asked = args.symbol.trim();
    // The definition that the caller means may be one that the parser lost.
    match (&choices[..], damage) {
        ([], Some(damage)) => bail!(
            "no definition of `{asked}` was found, but there is a syntax error at {damage}. \
             Mend that first with edit_file"
        ),
        ([(_, line, _)], Some(damage)) => bail!(
            "`{asked}` may also be defined in a file with a syntax error, at {damage}. \
             If you mean this one, pass its `path`:\n{line}"
        ),
        _ => {}
    }
    match &choices[..] {
        [(_, _, (path, file))] => Ok((path.clone(), file.language)),
        [] => {
            let at = args
                .line
                .map(|line| format!(" at line {line}"))
                .unwrap_or_default();
            let note = walked
                .note()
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
