//! Searches and replaces across files, in all of them or in none.

mod by_pattern;
mod by_regex;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bx_plugin::{Result, bail};
use bx_plugin_kit::{MAX_FILE_BYTES, RootPath, given};

use self::by_pattern::ByPattern;
use self::by_regex::ByRegex;
use super::{Args, check_syntax};
use crate::change::Change;
use crate::lines::{counted, with_notes};
use crate::report::list;
use crate::syntax::Language;
use crate::syntax::search::{MAX_SOURCE_BYTES, Search};
use crate::syntax::structural::chosen_language;

/// All the new files are in memory until the change is made.
const MAX_TOTAL_BYTES: usize = 512 << 20;
const FILE_DIFF_BUDGET: usize = 4 << 10;
const DIFF_BUDGET: usize = 8 << 10;
const DRY_RUN_DIFF_BUDGET: usize = 16 << 10;
const LIST_BUDGET: usize = 2 << 10;

/// A file's text after the replacements.
#[derive(Default)]
struct Rewritten {
    text: String,
    places: usize,
    /// Lines about the matches that were left as they are.
    left: Vec<String>,
}

/// What the rewrite does to one file.
struct Outcome {
    /// `None` if the file stays as it is.
    bytes: Option<Vec<u8>>,
    places: usize,
    diff: String,
    left: Vec<String>,
}

pub fn rewrite(search: &Search<'_>, args: &Args) -> Result<String> {
    let pattern = args.pattern.as_deref().filter(|it| !it.is_empty());
    let (Some(pattern), Some(replacement)) = (pattern, args.replacement.as_deref()) else {
        bail!("pass `pattern` and `replacement`, which may be empty");
    };
    if replacement.contains('\0') {
        bail!("`replacement` holds a NUL character, which would make the files binary");
    }
    let replacement = replacement.replace("\r\n", "\n");
    let language = chosen_language(args.language.as_deref())?;
    let scope = crate::start(args.path.as_deref(), &search.root)?;
    (scope.metadata()).map_err(|error| crate::hints::explain(error, &scope))?;
    let walk = scope.walk().cancel_when(|| search.context.is_cancelled());
    let walk = crate::glob::narrow(walk, given(args.glob.as_deref()), &search.root, &scope)?;

    if args.regex {
        let rewriter = ByRegex::new(pattern, &replacement, args.force)?;
        let walked = rewriter.files(search, walk, language)?;
        let notes = Vec::from_iter(walked.note());
        return apply(
            search,
            &scope,
            args,
            &walked.found,
            notes,
            |path, language, text| {
                let new = rewriter
                    .rewrite(text)
                    .map_err(|why| format!("{}: {why}", path.display()))?;
                let fits = text.len().max(new.text.len()) <= MAX_SOURCE_BYTES;
                if let Some(language) = language.filter(|_| fits && !args.force) {
                    let old = search.parse(path, language, text)?;
                    check_syntax(
                        path,
                        &old,
                        &search.parse(path, old.language, &new.text)?,
                        0..0,
                    )?;
                }
                Ok(new)
            },
        );
    }
    let matches = search.structural(walk, pattern, language)?;
    let families: BTreeSet<_> = (matches.files.iter())
        .map(|(_, file)| file.language.family())
        .collect();
    if families.len() > 1 {
        let names: Vec<_> = families.iter().map(Language::to_string).collect();
        bail!(
            "the pattern matches in {}. Pass `language`",
            names.join(" and in ")
        );
    }
    let rewriter = ByPattern::new(search, &matches.patterns, pattern, &replacement, args.force)?;
    apply(
        search,
        &scope,
        args,
        &matches.files,
        matches.notes,
        |path, file, text| rewriter.rewrite(path, file.language, text),
    )
}

/// Locks the files, rewrites each, and writes them together.
fn apply<F: Sync>(
    search: &Search<'_>,
    scope: &RootPath<'_>,
    args: &Args,
    files: &[(PathBuf, F)],
    notes: Vec<String>,
    rewrite: impl Fn(&Path, &F, &str) -> Result<Rewritten> + Sync,
) -> Result<String> {
    if files.is_empty() {
        let hint = match args.regex {
            true => "grep_search shows what a regex matches",
            false => "It must match whole nodes of the syntax tree; for text, pass `regex`",
        };
        let message = format!("`pattern` matches nothing in `{scope}`. {hint}");
        bail!("{}", with_notes(message, notes.into_iter().map(Some)));
    }
    let paths = files.iter().map(|(path, _)| search.root.resolve(path));
    let paths = paths.collect::<Result<Vec<_>, _>>()?;
    paths.iter().try_for_each(RootPath::check_writable)?;
    let begin = || Change::begin(search.context, &search.root, "refactor_code", &paths);
    let change = (!args.dry_run).then(begin).transpose()?;

    let total = AtomicUsize::new(0);
    let failed = |outcome: &Result<Outcome>| usize::from(outcome.is_err());
    let outcomes = search.until(files, 1, failed, |path, file| {
        let old = search.root.resolve(path)?.read_text(search.encoding)?;
        let new = rewrite(path, file, old.as_str())?;
        if total.fetch_add(new.text.len(), Relaxed) + new.text.len() > MAX_TOTAL_BYTES {
            bail!(
                "the files hold over {} MiB in all. Narrow `path`",
                MAX_TOTAL_BYTES >> 20
            );
        }
        let bytes = (new.text != old.as_str()).then(|| old.encode(&new.text));
        Ok(Outcome {
            bytes: bytes
                .transpose()
                .map_err(|error| error.at(path.display()))?,
            places: new.places,
            diff: crate::diff::unified(old.as_str(), &new.text, FILE_DIFF_BUDGET),
            left: new.left,
        })
    })?;
    let outcomes = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
    let summary = summarize(&paths, &outcomes, args.dry_run);
    let summary = with_notes(summary, notes.into_iter().map(Some));
    let Some(change) = change.filter(|_| outcomes.iter().any(|it| it.bytes.is_some())) else {
        return Ok(summary);
    };
    let mut change = change.encoding(search.encoding);
    for (path, outcome) in paths.iter().zip(outcomes) {
        if let Some(bytes) = outcome.bytes {
            change.write(path, bytes);
        }
    }
    change.commit(summary)
}

/// The totals, the diffs of the first files, and the names of the others.
fn summarize(paths: &[RootPath<'_>], outcomes: &[Outcome], dry_run: bool) -> String {
    let changed = || (paths.iter().zip(outcomes)).filter(|(_, outcome)| outcome.bytes.is_some());
    let places = counted(changed().map(|(_, it)| it.places).sum::<usize>(), "place");
    let (verb, budget) = match dry_run {
        true => ("Dry run; would rewrite", DRY_RUN_DIFF_BUDGET),
        false => ("Rewrote", DIFF_BUDGET),
    };
    let mut text = match changed().count() {
        0 => "The pattern matches, but no file would change.".to_owned(),
        files => format!("{verb} {places} in {}:", counted(files, "file")),
    };
    let mut rest = changed().peekable();
    while let Some((path, outcome)) = rest.next_if(|(_, it)| text.len() + it.diff.len() < budget) {
        text += &format!("\n{path}\n{}", outcome.diff.trim_end_matches('\n'));
    }
    let rest: Vec<_> = rest
        .map(|(path, it)| format!("{path}: {}", it.places))
        .collect();
    let left: Vec<_> = outcomes.iter().flat_map(|it| it.left.clone()).collect();
    for (heading, lines, noun) in [
        ("Places in the other files:", rest, "files"),
        ("Left as they are, unless you pass `force`:", left, "lines"),
    ] {
        if !lines.is_empty() {
            text.extend(["\n", heading, &list(lines, LIST_BUDGET, noun)]);
        }
    }
    text
}

/// A replacement can multiply a file's size, so this is checked while the text grows.
fn check_size(text: &str) -> Result<(), String> {
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("would be larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    Ok(())
}

/// The ending of a `line` of `text`, or of the line above if it has none.
fn line_ending(text: &str, line: Range<usize>) -> &'static str {
    match &text[line.end..] {
        "" if text[..line.start].ends_with("\r\n") => "\r\n",
        rest if rest.starts_with("\r\n") => "\r\n",
        _ => "\n",
    }
}
