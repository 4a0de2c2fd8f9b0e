//! Makes the new text of one file, checks it, and words what changed and what did not.

use std::collections::HashMap;
use std::ops::Range;

use bx_plugin::{Result, bail};

use super::Request;
use super::plan::{FilePlan, Verdict};
use super::sites::{Site, group};
use crate::refactor_code::check_syntax;
use crate::syntax::search::{MAX_SOURCE_BYTES, Search};
use crate::syntax::{Kind, Lines, Source};

/// What the rename does to one file. The lists hold lines for the result.
#[derive(Default)]
pub struct Renamed {
    pub text: Option<String>,
    pub places: usize,
    pub changes: Vec<String>,
    pub definitions: Vec<String>,
    /// Where the new name was an identifier already.
    pub clashes: Vec<String>,
    /// The identifiers that need the caller's attention.
    pub listed: Vec<Site>,
    /// Mentions in strings and comments.
    pub mentions: Vec<String>,
    pub note: Option<String>,
}

pub fn apply(search: &Search<'_>, file: &FilePlan, request: &Request<'_>) -> Result<Renamed> {
    let (name, new_name) = (request.symbol.name, request.new_name);
    let (path, text) = (&file.path, file.text.as_str());
    let parse = |text| {
        file.language
            .map(|language| search.parse(path, language, text))
            .transpose()
    };
    let old = if file.is_in_scope { parse(text)? } else { None };

    if let Some(error) = old.as_ref().filter(|_| !request.force).and_then(|old| {
        old.damage()
            .open_quote_or_conflict()
            .map(|error| error.describe(path, &Lines::new(text)))
    }) {
        bail!(
            "cannot tell code from strings, because of a syntax error at {error}. No file was changed. \
             Mend that first or, if the code is valid, pass `force`"
        );
    }

    let renames = file
        .verdicts
        .iter()
        .filter(|(_, verdict)| verdict.renames());
    let mut places: Vec<_> = renames.map(|(offset, _)| *offset).collect();
    let mut mentions = old.as_ref().map_or(Vec::new(), |old| old.mentions(name));
    if let Some(old) = old.as_ref().filter(|_| request.comments) {
        places.extend(old.in_comments(&mentions));
    }
    let mut edits: Vec<(Range<usize>, &str)> = (file.edits.iter())
        .map(|(range, text)| (range.clone(), text.as_str()))
        .chain(
            places
                .iter()
                .map(|&place| (place..place + name.len(), new_name)),
        )
        .collect();
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    edits.dedup_by(|next, first| next.0.start < first.0.end);
    let is_edited = |offset: usize| {
        let next = edits.get(edits.partition_point(|(range, _)| range.end <= offset));
        next.is_some_and(|(range, _)| range.contains(&offset))
    };
    mentions.retain(|&hit| {
        !is_edited(hit) && file.verdicts.binary_search_by_key(&hit, |it| it.0).is_err()
    });

    let growth: usize = edits
        .iter()
        .map(|(range, new)| new.len().saturating_sub(range.len()))
        .sum();
    if text.len() + growth > MAX_SOURCE_BYTES && !edits.is_empty() {
        bail!(
            "{} would be larger than {} MiB, the limit for parsing. Choose a shorter name",
            path.display(),
            MAX_SOURCE_BYTES >> 20
        );
    }
    let (mut changed, mut copied, mut new_places) = (String::new(), 0, Vec::new());
    for (range, new) in &edits {
        changed += &text[copied..range.start];
        new_places.push(changed.len());
        changed += new;
        copied = range.end;
    }
    changed += &text[copied..];

    let (lines, new_lines) = (Lines::new(text), Lines::new(&changed));
    let quote = |lines: &Lines<'_>, mut hits: Vec<usize>| -> Vec<String> {
        hits.dedup_by_key(|hit| lines.number(*hit));
        hits.iter().map(|&hit| lines.quote(path, hit)).collect()
    };
    let mut renamed = Renamed {
        places: edits.len(),
        mentions: quote(&lines, mentions),
        ..Renamed::default()
    };
    // A site is given where it will be on disk, so that the next call can name it.
    let listed = file
        .verdicts
        .iter()
        .filter(|(_, verdict)| *verdict != Verdict::Rename);
    let mut previous: Option<(usize, usize)> = None;
    for &(offset, verdict) in listed {
        let group = group(text, offset, name);
        let before = edits
            .partition_point(|(range, _)| range.end <= offset)
            .checked_sub(1);
        let (lines, shown, offset) = match before.filter(|_| !request.dry_run) {
            Some(index) => {
                let (range, new) = &edits[index];
                (
                    &new_lines,
                    changed.as_str(),
                    new_places[index] + new.len() + offset - range.end,
                )
            }
            None if request.dry_run => (&lines, text, offset),
            None => (&new_lines, changed.as_str(), offset),
        };
        // Counting on from the last site keeps a line with many of them linear.
        let line_start = lines.around(offset).start;
        let (from, column) = previous
            .filter(|(at, _)| *at >= line_start)
            .unwrap_or((line_start, 1));
        let column = column + shown.get(from..offset).map_or(0, |it| it.chars().count());
        previous = Some((offset, column));
        let site = format!(
            "{}:{}:{column}:{}",
            path.display(),
            lines.number(offset),
            lines.excerpt(offset)
        );
        renamed.listed.push(Site {
            verdict,
            group,
            line: site,
        });
    }
    if let Some(error) = old.as_ref().and_then(|old| old.errors().into_iter().next()) {
        renamed.note = Some(format!(
            "[{}:{} does not parse, so a use near there may be missed]",
            path.display(),
            lines.number(error.offset)
        ));
    }
    if edits.is_empty() {
        return Ok(renamed);
    }

    let starts: Vec<_> = edits.iter().map(|(range, _)| range.start).collect();
    if let (Some(old), Some(new)) = (&old, parse(&changed)?) {
        if old.language.is_keyword(new_name) {
            bail!(
                "`{new_name}` is a keyword in {}. Choose another name",
                path.display()
            );
        }
        let taken = old.identifiers(&old.mentions(new_name), new_name.len());
        renamed.definitions = definitions(old, file, &starts, &taken, request)?;
        renamed.clashes = quote(&lines, taken);
        if !request.force {
            check_syntax(path, old, &new, 0..0)?;
        }
    }
    renamed.changes = if request.dry_run {
        quote(&new_lines, new_places)
    } else {
        let mut numbers: Vec<_> = starts
            .iter()
            .map(|&it| lines.number(it).to_string())
            .collect();
        numbers.dedup();
        let line = format!("{}:{}", path.display(), numbers.join(","));
        vec![bx_plugin_kit::clip(&line, 500).into_owned()]
    };
    renamed.text = Some(changed.clone());
    Ok(renamed)
}

/// Lists the definitions among `places`. Fails if the scope of one already defines the new name.
fn definitions(
    old: &Source<'_>,
    file: &FilePlan,
    places: &[usize],
    taken: &[usize],
    request: &Request<'_>,
) -> Result<Vec<String>> {
    let (lines, path, new_name) = (Lines::new(old.text), file.path.display(), request.new_name);
    let mut both = [places, taken].concat();
    both.sort_unstable();
    let mut definitions = old.definitions(Some(&both)).found;
    definitions.retain(|definition| definition.kind != Kind::Impl);
    let occupied: HashMap<_, _> = (definitions.iter())
        .filter(|definition| definition.name == new_name)
        .map(|definition| (&definition.scope, definition.name_start))
        .collect();
    let mut found = Vec::new();
    for definition in &definitions {
        if places.binary_search(&definition.name_start).is_err() {
            continue;
        }
        if let Some(&rival) = occupied.get(&definition.scope) {
            let line = lines.number(rival);
            bail!(
                "{path}:{line} already defines `{new_name}` in the same scope. Choose another name"
            );
        }
        if !matches!(definition.kind, Kind::Declaration | Kind::Constructor) {
            let line = lines.number(definition.name_start);
            found.push(format!("{path}:{line} {}", definition.qualified_name()));
        }
    }
    Ok(found)
}
