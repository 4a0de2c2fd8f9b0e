//! Renames an identifier in every file, or in none.

use std::collections::HashMap;
use std::path::Path;

use bx_plugin::{Result, bail};
use bx_plugin_kit::RootPath;
use memchr::memmem::Finder;

use super::{Args, check_syntax};
use crate::lines::counted;
use crate::report::{self, list};
use crate::syntax::mentions::mentions;
use crate::syntax::search::{MAX_SOURCE_BYTES, Search};
use crate::syntax::{Kind, Language, Lines, Symbol};

const CHANGES_BUDGET: usize = 16 << 10;
const NOTE_BUDGET: usize = 2 << 10;

/// What the rename does to one file. The lists hold lines for the report.
#[derive(Default)]
struct Renamed {
    bytes: Option<Vec<u8>>,
    places: usize,
    changes: Vec<String>,
    definitions: Vec<String>,
    /// Definitions of the same name that the qualified name does not mean.
    namesakes: Vec<String>,
    /// Where the new name was an identifier already.
    clashes: Vec<String>,
    left: Vec<String>,
}

pub fn rename(
    search: &Search<'_>,
    scope: &RootPath<'_>,
    symbol: &Symbol<'_>,
    args: &Args,
) -> Result<String> {
    let name = symbol.name;
    let new_name = match args.new_name.as_deref().map(str::trim) {
        Some(new_name) if new_name == name => bail!("`new_name` is the name that it has"),
        Some(new_name) if Symbol::is_identifier(new_name) => new_name,
        _ => bail!("pass `new_name` as one identifier, with no qualifier"),
    };
    Symbol::check_length(new_name)?;
    if args.line.is_some() {
        bail!(
            "rename cannot pick by `line`: it changes every `{name}` under `path`. Narrow that instead"
        );
    }
    let walked = search.candidates(scope, name)?;
    let paths = walked
        .found
        .iter()
        .map(|(path, _)| search.root.resolve(path));
    let paths = paths.collect::<Result<Vec<_>, _>>()?;
    paths.iter().try_for_each(RootPath::check_writable)?;
    let transaction = (!args.dry_run)
        .then(|| search.root.transaction(&paths))
        .transpose()?;

    let failed = |renamed: &Result<Renamed>| usize::from(renamed.is_err());
    let files = search.until(&walked.found, 1, failed, |path, file| {
        rename_in(search, path, file.language, symbol, new_name, args)
    })?;
    let files = files.into_iter().collect::<Result<Vec<_>>>()?;
    let all = |part: fn(&Renamed) -> &Vec<String>| -> Vec<String> {
        files.iter().flat_map(part).cloned().collect()
    };
    let places: usize = files.iter().map(|file| file.places).sum();
    let unreadable = walked.unreadable_note();
    if places == 0 {
        let note = unreadable
            .map(|note| format!("\n{note}"))
            .unwrap_or_default();
        bail!("no identifier `{name}` in `{scope}`. Names are exact; try grep_search{note}");
    }
    let namesakes = all(|file| &file.namesakes);
    if !namesakes.is_empty() {
        bail!(
            "rename is not type-aware, so it cannot tell uses of `{}` from uses of these. \
             Narrow `path`, or pass `{name}` alone to rename them all:{}",
            args.symbol.trim(),
            list(namesakes, NOTE_BUDGET, "definitions")
        );
    }
    let mut left = all(|file| &file.left);
    left.extend(in_other_files(search, scope, name)?);

    let mut notes = Vec::from_iter(unreadable);
    if let Some(mut transaction) = transaction {
        for (path, file) in paths.iter().zip(&files) {
            if let Some(bytes) = &file.bytes {
                notes.extend(report::hard_links(path, transaction.write(path, bytes)?));
            }
        }
        transaction.commit()?;
    }

    let mut text = format!(
        "{} `{name}` to `{new_name}` at {} in {}, by name and not by type:{}",
        if args.dry_run {
            "Dry run; would rename"
        } else {
            "Renamed"
        },
        counted(places, "place"),
        counted(files.iter().filter(|file| file.places > 0).count(), "file"),
        list(all(|file| &file.changes), CHANGES_BUDGET, "lines"),
    );
    let mut definitions = all(|file| &file.definitions);
    match definitions.len() {
        0 => notes.push(format!(
            "[No definition is among them: `{name}` is local, or defined outside `{scope}`]"
        )),
        1 => definitions.clear(),
        _ => {}
    }
    for (heading, lines) in [
        ("Several definitions had that name:", definitions),
        (
            "The new name was in use already; check for shadowing:",
            all(|file| &file.clashes),
        ),
        (
            "Left as they are, in strings, comments and other files:",
            left,
        ),
    ] {
        if !lines.is_empty() {
            text.extend(["\n", heading, &list(lines, NOTE_BUDGET, "lines")]);
        }
    }
    Ok(text + &list(notes, NOTE_BUDGET, "notes"))
}

fn rename_in(
    search: &Search<'_>,
    path: &Path,
    language: Language,
    symbol: &Symbol<'_>,
    new_name: &str,
    args: &Args,
) -> Result<Renamed> {
    let (name, file) = (symbol.name, path.display());
    let (text, _) = search.read_lossy(path)?;
    let (old, lines) = (search.parse(path, language, &text)?, Lines::new(&text));
    let quote = |lines: &Lines<'_>, mut hits: Vec<usize>| -> Vec<String> {
        hits.dedup_by_key(|hit| lines.number(*hit));
        hits.iter().map(|&hit| lines.quote(path, hit)).collect()
    };
    let mut hits = old.mentions(name);
    let mut places = old.identifiers(&hits, name.len());
    if args.comments {
        places.extend(old.in_comments(&hits));
        places.sort_unstable();
    }
    hits.retain(|hit| places.binary_search(hit).is_err());
    let mut renamed = Renamed {
        places: places.len(),
        left: quote(&lines, hits),
        ..Renamed::default()
    };
    if places.is_empty() {
        return Ok(renamed);
    }
    if language.is_keyword(new_name) {
        bail!("`{new_name}` is a keyword in {file}. Choose another name");
    }
    if text.len() + places.len() * new_name.len().saturating_sub(name.len()) > MAX_SOURCE_BYTES {
        bail!(
            "{file} would be larger than {} MiB, the limit for parsing. Choose a shorter name",
            MAX_SOURCE_BYTES >> 20
        );
    }

    let taken = old.identifiers(&old.mentions(new_name), new_name.len());
    let mut both = [&places[..], &taken].concat();
    both.sort_unstable();
    let mut definitions = old.definitions(Some(&both)).found;
    definitions.retain(|definition| definition.kind != Kind::Impl);
    let occupied: HashMap<_, _> = (definitions
        .iter()
        .filter(|definition| definition.name == new_name))
    .map(|definition| (&definition.scope, definition.name_start))
    .collect();
    for definition in definitions
        .iter()
        .filter(|definition| definition.name == name)
    {
        if let Some(&rival) = occupied.get(&definition.scope) {
            let line = lines.number(rival);
            bail!(
                "{file}:{line} already defines `{new_name}` in the same scope. Choose another name"
            );
        }
        let line = format!(
            "{file}:{} {}",
            lines.number(definition.name_start),
            definition.qualified_name()
        );
        match symbol.matches(definition, path) {
            true if matches!(definition.kind, Kind::Declaration | Kind::Constructor) => {}
            true => renamed.definitions.push(line),
            false if definition.kind == Kind::Declaration => {}
            false => renamed.namesakes.push(line),
        }
    }
    renamed.clashes = quote(&lines, taken);

    let (mut changed, mut copied, mut new_places) = (String::new(), 0, Vec::new());
    for &place in &places {
        changed += &text[copied..place];
        new_places.push(changed.len());
        changed += new_name;
        copied = place + name.len();
    }
    changed += &text[copied..];
    let new = search.parse(path, language, &changed)?;
    check_syntax(path, &old, &new, 0..0)?;

    // Only now must the file decode: one that merely mentions the name is no obstacle.
    let stored = search.root.resolve(path)?.read_text(search.encoding)?;
    if stored.as_str() != text {
        bail!("{file} changed meanwhile. Try again");
    }
    renamed.bytes = Some(stored.encode(&changed).map_err(|error| error.at(&file))?);
    renamed.changes = if args.dry_run {
        quote(&Lines::new(&changed), new_places)
    } else {
        let mut numbers: Vec<_> = places
            .iter()
            .map(|&place| lines.number(place).to_string())
            .collect();
        numbers.dedup();
        vec![bx_plugin_kit::clip(&format!("{file}:{}", numbers.join(",")), 500).into_owned()]
    };
    Ok(renamed)
}

/// The first mention in each text file that is not parsed, such as docs, templates and assembly.
fn in_other_files(search: &Search<'_>, scope: &RootPath<'_>, name: &str) -> Result<Vec<String>> {
    let finder = Finder::new(name);
    let walk = scope.walk().cancel_when(|| search.context.is_cancelled());
    let walked = walk.run(
        || (),
        |(), file| {
            if Language::of(file.path()).is_some() {
                return Ok(None);
            }
            Ok(file.read_text(search.encoding)?.and_then(|text| {
                let hit = *mentions(&finder, text.as_str().as_bytes()).first()?;
                Some(Lines::new(text.as_str()).quote(file.path(), hit))
            }))
        },
    )?;
    Ok(walked.found.into_iter().map(|(_, line)| line).collect())
}
