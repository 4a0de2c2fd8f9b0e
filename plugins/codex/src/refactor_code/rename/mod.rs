//! Renames a symbol in every file, or in none.
//!
//! The caller's `sites`, [`by_server`] or [`by_syntax`] makes a [`Plan`], which says of each
//! identifier whether it changes. The rest is the same for all three.

mod apply;
mod bindings;
mod by_server;
mod by_syntax;
mod facts;
mod imports;
mod nodes;
mod plan;
mod resolve;
mod sites;
mod value;

use std::path::Path;

use bx_plugin::{Result, bail};
use bx_plugin_kit::{RootPath, Text, given};
use memchr::memmem::Finder;

use self::apply::{Renamed, apply};
use self::plan::{Plan, Verdict};
use super::Args;
use crate::change::Change;
use crate::lines::counted;
use crate::report::list;
use crate::syntax::mentions::mentions;
use crate::syntax::search::Search;
use crate::syntax::{Language, Lines, Symbol};

const CHANGES_BUDGET: usize = 16 << 10;
const SITES_BUDGET: usize = 6 << 10;
const NOTE_BUDGET: usize = 2 << 10;

struct Request<'a> {
    symbol: &'a Symbol<'a>,
    /// The symbol as the caller wrote it.
    typed: &'a str,
    /// A file and a line at which the symbol stands.
    position: Option<(&'a Path, usize)>,
    new_name: &'a str,
    comments: bool,
    dry_run: bool,
    force: bool,
}

impl Request<'_> {
    fn names_one_symbol(&self) -> bool {
        self.position.is_some() || !self.symbol.qualifiers.is_empty()
    }
}

pub fn rename(
    search: &Search<'_>,
    path: &RootPath<'_>,
    symbol: &Symbol<'_>,
    args: &Args,
) -> Result<String> {
    let new_name = match args.new_name.as_deref().map(str::trim) {
        Some(new_name) if new_name == symbol.name => bail!("`new_name` is the name that it has"),
        Some(new_name) if Symbol::is_identifier(new_name) => new_name,
        _ => bail!("pass `new_name` as one identifier, with no qualifier"),
    };
    Symbol::check_length(new_name)?;
    if args.line.is_some() && path.metadata()?.is_dir() {
        bail!("with `line`, pass the file as `path`");
    }
    let request = Request {
        symbol,
        typed: args.symbol.trim(),
        position: args.line.map(|line| (path.relative(), line)),
        new_name,
        comments: args.comments,
        dry_run: args.dry_run,
        force: args.force,
    };
    // With `line`, `path` says where the symbol is, and does not narrow the rename.
    let work_dir = search.root.resolve(".")?;
    let scope = if args.line.is_some() { &work_dir } else { path };
    let sites = args.sites.iter().flatten();
    let sites: Vec<_> = sites.filter_map(|site| given(Some(site))).collect();
    let plan = match &sites[..] {
        [] => {
            let mut plan = by_syntax::plan(search, scope, &request)?;
            by_server::refine(search, scope, &request, &mut plan)?;
            plan
        }
        sites => self::sites::plan(search, scope, symbol, sites)?,
    };

    let files: Vec<_> = plan
        .files
        .iter()
        .map(|file| (file.path.clone(), file))
        .collect();
    let failed = |renamed: &Result<Renamed>| usize::from(renamed.is_err());
    let renamed = search.until(&files, 1, failed, |_, file| apply(search, file, &request))?;
    let renamed = renamed.into_iter().collect::<Result<Vec<_>>>()?;
    let summary = summary(search, scope, &request, &plan, &renamed)?;

    let mut writes = Vec::new();
    for (file, renamed) in plan.files.iter().zip(&renamed) {
        if let Some(new) = &renamed.text {
            writes.push((search.root.resolve(&file.path)?, &file.text, new));
        }
    }
    writes
        .iter()
        .try_for_each(|(path, ..)| path.check_writable())?;
    let begin = || {
        Change::begin(
            search.context,
            &search.root,
            "refactor_code",
            writes.iter().map(|(path, ..)| path),
        )
    };
    let mut change = (!args.dry_run).then(begin).transpose()?;
    for (path, old, new) in &writes {
        // Only now must a file decode: one that merely mentions the name is no obstacle.
        let stored: Text = path.read_text(search.encoding)?;
        if stored.as_str() != *old {
            bail!("{path} changed meanwhile, so no file was changed. Try again");
        }
        let bytes = stored.encode(new).map_err(|error| error.at(path))?;
        if let Some(change) = &mut change {
            change.write(path, bytes);
        }
    }
    match change {
        Some(change) => change.encoding(search.encoding).commit(summary),
        None => Ok(summary),
    }
}

/// The result. It is an error if nothing is to be renamed.
fn summary(
    search: &Search<'_>,
    scope: &RootPath<'_>,
    request: &Request<'_>,
    plan: &Plan,
    files: &[Renamed],
) -> Result<String> {
    let name = request.symbol.name;
    let all = |part: fn(&Renamed) -> &Vec<String>| -> Vec<String> {
        files.iter().flat_map(part).cloned().collect()
    };
    let section = |heading: &str, lines: Vec<String>, budget| match lines.is_empty() {
        true => String::new(),
        false => format!("\n{heading}{}", list(lines, budget, "lines")),
    };
    let sites = |heading: &str, wanted: Verdict, budget| {
        let listed = files.iter().flat_map(|file| &file.listed);
        let listed: Vec<_> = listed.filter(|site| site.verdict == wanted).collect();
        let text = sites::show(&listed, budget);
        let is_grouped = text.starts_with("\n`") && wanted == Verdict::Unsure;
        let hint = if is_grouped {
            "\n[A group's name is a site too, and chooses all its uses under `path`. With `dry_run` that shows them]"
        } else {
            ""
        };
        if listed.is_empty() {
            text
        } else {
            format!("\n{heading}{text}{hint}")
        }
    };
    let left = [
        sites(
            "NOT renamed, but may be the same symbol. Pass those that are as `sites`:",
            Verdict::Unsure,
            SITES_BUDGET,
        ),
        sites(
            &format!("NOT renamed, because they are outside `{scope}`:"),
            Verdict::Outside,
            SITES_BUDGET,
        ),
        sites(
            "Left, because they mean something else:",
            Verdict::Other,
            NOTE_BUDGET,
        ),
        sites(
            "Left, because they were not chosen:",
            Verdict::Unchosen,
            SITES_BUDGET,
        ),
    ]
    .concat();
    let mut notes = plan.notes.clone();
    notes.extend(files.iter().filter_map(|file| file.note.clone()));

    let places: usize = files.iter().map(|file| file.places).sum();
    if places == 0 {
        let notes = list(notes, NOTE_BUDGET, "notes");
        if left.is_empty() {
            bail!("no identifier `{name}` in `{scope}`. Names are exact; try grep_search{notes}");
        }
        bail!(
            "no identifier `{name}` in `{scope}` is sure to be the symbol. To rename one regardless, pass it in `sites`.{left}{notes}"
        );
    }
    let mut definitions = all(|file| &file.definitions);
    match definitions.len() {
        0 if plan.is_by_name => notes.push(format!(
            "[No definition is among them: `{name}` is local, or defined outside `{scope}`]"
        )),
        1 => definitions.clear(),
        _ => {}
    }
    let mut mentions = all(|file| &file.mentions);
    mentions.extend(in_other_files(search, scope, name, plan)?);
    Ok([
        format!(
            "{} `{name}` to `{}` at {} in {}, {}:",
            if request.dry_run {
                "Dry run; would rename"
            } else {
                "Renamed"
            },
            request.new_name,
            counted(places, "place"),
            counted(files.iter().filter(|file| file.places > 0).count(), "file"),
            plan.method,
        ),
        list(all(|file| &file.changes), CHANGES_BUDGET, "lines"),
        sites(
            "Of those, these belong to values of unknown type; check them:",
            Verdict::RenameByName,
            NOTE_BUDGET,
        ),
        left,
        section(
            "Several definitions had that name:",
            definitions,
            NOTE_BUDGET,
        ),
        section(
            "The new name was in use already; check for shadowing:",
            all(|file| &file.clashes),
            NOTE_BUDGET,
        ),
        section(
            "Left as they are, in strings, comments and other files:",
            mentions,
            NOTE_BUDGET,
        ),
        list(notes, NOTE_BUDGET, "notes"),
    ]
    .concat())
}

/// The first mention in each text file that is not parsed, such as docs, templates and assembly.
fn in_other_files(
    search: &Search<'_>,
    scope: &RootPath<'_>,
    name: &str,
    plan: &Plan,
) -> Result<Vec<String>> {
    let finder = Finder::new(name);
    let planned: std::collections::HashSet<&Path> =
        plan.files.iter().map(|file| &*file.path).collect();
    let walk = scope.walk().cancel_when(|| search.context.is_cancelled());
    let walked = walk.run(
        || (),
        |(), file| {
            if Language::of(file.path()).is_some() || planned.contains(file.path()) {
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
