//! `find_symbol`: definitions, references and outlines.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{Page, RootPath, Walked, clip, given};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::lines::{counted, with_notes};
use crate::semantic::find as semantic;
use crate::syntax::map::MAP_BYTES;
use crate::syntax::query::Query;
use crate::syntax::search::{Candidate, Search};
use crate::syntax::show::{body, outline, signature};
use crate::syntax::{Definition, Language, Lines, SUPPORTED, go};

const DEFAULT_MATCHES: usize = 50;
const DEFAULT_OUTLINE_LINES: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// `parse` or `Parser.parse`
    name: Option<String>,
    /// Match part of a name
    #[serde(default)]
    partial: bool,
    path: Option<String>,
    /// A line of `path` that uses the name
    line: Option<usize>,
    #[serde(default)]
    include_body: bool,
    /// Also list uses
    #[serde(default)]
    references: bool,
    offset: Option<usize>,
    limit: Option<usize>,
    encoding: Option<String>,
}

/// Finds where a name is defined, by syntax tree. `path` alone outlines a file or maps a folder.
#[tool(read_only)]
pub fn find_symbol(#[args] args: Args, context: &Context) -> Result<String> {
    let search = Search::read_only(args.encoding.as_deref(), context)?;
    let scope = search.scope(args.path.as_deref())?;
    let name = given(args.name.as_deref());
    let limit = args.limit.filter(|&limit| limit > 0);
    let default_limit = name.map_or(DEFAULT_OUTLINE_LINES, |_| DEFAULT_MATCHES);
    let offset = args.offset.unwrap_or(0);
    let end = offset.saturating_add(limit.unwrap_or(default_limit));
    // One more than the page shows whether the list goes on.
    let mut list = List {
        wanted: end.saturating_add(1),
        ..List::default()
    };
    match name {
        Some(_) if args.partial && args.references => {
            bail!("`references` needs a whole name. Find it with `partial` first")
        }
        Some(name) => {
            let name = if args.partial {
                name.trim_matches('*')
            } else {
                name
            };
            let query = Query::new(search.symbol(&scope, name)?, args.partial)?;
            list.symbol(&search, &scope, &query, &args)?;
        }
        None if args.path.is_some() => {
            let walked = search.sources(&scope)?;
            list.outline(&search, &scope, &walked)?;
            let bytes: usize = list.items.iter().map(|item| item.len() + 1).sum();
            let is_long = bytes > MAP_BYTES || list.items.len() > end;
            if is_long && limit.is_none() && offset == 0 && scope.metadata()?.is_dir() {
                let note = list.unreadable.map(|note| clip(&note, 500).into_owned());
                let budget = MAP_BYTES - note.as_ref().map_or(0, String::len);
                let map = search.map(&scope.shown(), &walked.found, budget)?;
                return Ok(with_notes(map, [note]));
            }
        }
        None => {
            bail!("pass `name` to find a symbol, or `path` for a file's outline or a folder's map")
        }
    }

    let mut page = Page::new(args.offset, limit);
    page.fill(list.items.iter().take(end));
    let next = page.next_offset();
    let mut lines = Vec::from_iter(list.heading);
    if !list.items.is_empty() {
        lines.push(page.finish(next.min(list.items.len()), "results"));
    }
    if next < list.items.len() {
        lines.push(format!(
            "[more follow{}; continue with offset={next}, or narrow `path`]",
            list.extent
        ));
    }
    if let Some(first) = list.problems.iter().min() {
        lines.push(format!(
            "[{} not fully read; the first: {first}]",
            counted(list.problems.len(), "file")
        ));
    }
    if let Some(first) = list.syntax_errors.iter().min() {
        let files = counted(list.syntax_errors.len(), "file");
        lines.push(format!(
            "[{files} did not parse, so results may be missing or have wrong lines; the first: {first}]"
        ));
    }
    lines.extend(list.unreadable);
    lines.extend(list.method);
    Ok(lines.join("\n"))
}

/// The results from the first on, as far as the page needs them.
#[derive(Default)]
struct List {
    wanted: usize,
    heading: Option<String>,
    items: Vec<String>,
    /// What is known of the whole list without parsing all of it.
    extent: String,
    problems: Vec<String>,
    /// The first syntax error of each file that has one.
    syntax_errors: Vec<String>,
    unreadable: Option<String>,
    /// Whether a language server or syntax gave the results.
    method: Option<String>,
}

/// What one file adds to the list.
#[derive(Default, Clone)]
struct Found {
    definitions: Vec<String>,
    references: Vec<String>,
    problem: Option<String>,
    syntax_error: Option<String>,
}

impl Found {
    fn or_problem(result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| Self {
            problem: Some(error.message().into()),
            ..Self::default()
        })
    }
}

impl List {
    fn note_problems(&mut self, found: &Found) {
        self.problems.extend(found.problem.clone());
        self.syntax_errors.extend(found.syntax_error.clone());
    }

    /// Asks the language server if there is one, and else goes by syntax.
    fn symbol(
        &mut self,
        search: &Search<'_>,
        scope: &RootPath<'_>,
        query: &Query<'_>,
        args: &Args,
    ) -> Result<()> {
        if args.partial {
            return self.matches(search, scope, query, args);
        }
        let line = args.line.filter(|&line| line > 0);
        let request = semantic::Query {
            symbol: &query.symbol,
            scope,
            line,
            references: args.references,
            include_body: args.include_body,
        };
        let answer = semantic::find(search, &request)?;
        self.method = answer.note;
        match (answer.items, line) {
            (Some(items), _) => self.items = items,
            (None, Some(_)) => self.matches(search, &search.root.resolve(".")?, query, args)?,
            (None, None) => self.matches(search, scope, query, args)?,
        }
        Ok(())
    }

    fn matches(
        &mut self,
        search: &Search<'_>,
        scope: &RootPath<'_>,
        query: &Query<'_>,
        args: &Args,
    ) -> Result<()> {
        let name = query.symbol.name;
        let walked = search.candidates_by(scope, name.is_ascii(), |text| query.words(text))?;
        let (candidates, wanted) = (&walked.found, self.wanted);
        let examine = |path: &Path, file: &Candidate| {
            Found::or_problem(examine(search, path, file.language, query, args, wanted))
        };
        let has_only_locals = |path: &Path, file: &Candidate| {
            file.language == Language::Go
                && search.read_lossy(path).is_ok_and(|(text, _)| {
                    !go::any_may_define(text.as_bytes(), &query.words(text.as_bytes()))
                })
        };
        let likely: Vec<_> = candidates
            .iter()
            .filter(|(_, file)| file.may_define)
            .cloned()
            .collect();
        let parsed = search.until(
            &likely,
            wanted,
            |found: &Option<Found>| found.as_ref().map_or(0, |found| found.definitions.len()),
            |path, file| (!has_only_locals(path, file)).then(|| examine(path, file)),
        )?;
        for found in parsed.iter().flatten() {
            self.items.extend(found.definitions.clone());
            self.note_problems(found);
        }
        let defined = !self.items.is_empty();

        if args.references {
            let known: HashMap<&Path, Option<Found>> =
                likely.iter().map(|(path, _)| &**path).zip(parsed).collect();
            let missing = wanted.saturating_sub(self.items.len());
            let count = |found: &Found| found.references.len();
            for found in search.until(candidates, missing, count, |path, file| {
                match known.get(path) {
                    Some(Some(found)) => Found {
                        problem: None,
                        syntax_error: None,
                        ..found.clone()
                    },
                    _ => examine(path, file),
                }
            })? {
                self.note_problems(&found);
                self.items.extend(found.references);
            }
        }
        let files = counted(candidates.len(), "file");
        let asked = args.name.as_deref().unwrap_or(name).trim();
        self.heading = (!defined).then(|| match candidates.len() {
            _ if args.partial => format!("No definition in `{scope}` has `{asked}` in its name."),
            0 => format!("`{name}` is not in the {SUPPORTED} files of `{scope}`. Names are exact: pass `partial`, or try grep_search."),
            _ if !self.items.is_empty() => format!("No definition of `{asked}` in `{scope}`. References:"),
            _ if args.references => format!("`{name}` is only in strings and comments, in {files}."),
            _ => format!("No definition of `{asked}` in `{scope}`. `{name}` is in {files}; pass `references` to see where."),
        });
        self.extent = format!(" (`{name}` is in {files})");
        self.unreadable = walked.note();
        Ok(())
    }

    fn outline(
        &mut self,
        search: &Search<'_>,
        scope: &RootPath<'_>,
        walked: &Walked<Language>,
    ) -> Result<()> {
        let files: &[(PathBuf, Language)] = &walked.found;
        let is_folder = scope.metadata()?.is_dir();
        let examine = |path: &Path, language: &Language| {
            let (text, problem) = search.read_lossy(path)?;
            let source = search.parse(path, *language, &text)?;
            let all = source.definitions(None);
            let problem = problem.or(all.problem(path));
            let mut definitions = outline(source.language, &text, all.found, is_folder);
            if let Some(first) = definitions.first_mut().filter(|_| is_folder) {
                *first = format!("{}\n{first}", path.display());
            }
            Ok(Found {
                definitions,
                problem,
                references: Vec::new(),
                syntax_error: source.main_error(path),
            })
        };
        let parsed = match files {
            [(path, language)] if !is_folder => vec![examine(path, language)?],
            _ => search.until(
                files,
                self.wanted,
                |found: &Found| found.definitions.len(),
                |path, language| Found::or_problem(examine(path, language)),
            )?,
        };
        for found in parsed {
            self.note_problems(&found);
            self.items.extend(found.definitions);
        }
        self.heading = self
            .items
            .is_empty()
            .then(|| format!("No definitions in `{scope}`."));
        self.unreadable = walked.note();
        Ok(())
    }
}

/// At most `wanted` of each kind of result from one file.
fn examine(
    search: &Search<'_>,
    path: &Path,
    language: Language,
    query: &Query<'_>,
    args: &Args,
    wanted: usize,
) -> Result<Found> {
    let (text, problem) = search.read_lossy(path)?;
    let source = search.parse(path, language, &text)?;
    let (lines, file) = (Lines::new(&text), path.display());
    let words = query.words(text.as_bytes());
    let hits: Vec<_> = words.into_iter().map(|word| word.start).collect();
    let nearby = source.definitions(Some(&hits));
    let problem = problem.or(nearby.problem(path));
    let mut definitions = nearby.found;
    definitions.retain(|definition| query.matches(definition, path));
    definitions.sort_by_key(|definition| definition.name_start);

    let mut uses = if args.references {
        source.identifiers(&hits, query.symbol.name.len())
    } else {
        Vec::new()
    };
    uses.retain(|hit| {
        definitions
            .binary_search_by_key(hit, |definition| definition.name_start)
            .is_err()
    });
    uses.dedup_by_key(|hit| lines.number(*hit));
    // `_, _ = pair` is one result, or each name in it would bring a copy of the statement.
    definitions.dedup_by(|next, first| {
        next.name == first.name
            && next.depth == first.depth
            && first.code.contains(&next.name_start)
    });
    let damage = source.damage();
    let reference = |&hit: &usize| lines.quote(path, hit);
    let describe = |definition: &Definition<'_>| {
        let span = lines.span(definition.start..definition.code.end);
        let is_guessed = (damage.doubt_about(definition)).is_some_and(|doubt| !doubt.can_override);
        let caveat = if is_guessed {
            " (its end is a guess)"
        } else {
            ""
        };
        let heading = format!(
            "{file}:{span} {} {}{caveat}",
            definition.kind,
            definition.qualified_name()
        );
        match args.include_body {
            true => format!("{heading}\n{}", body(&text, &lines, definition)),
            false => format!("{heading}: {}", signature(&lines, definition)),
        }
    };
    Ok(Found {
        definitions: definitions.iter().take(wanted).map(describe).collect(),
        references: uses.iter().take(wanted).map(reference).collect(),
        problem,
        syntax_error: source.main_error(path),
    })
}
