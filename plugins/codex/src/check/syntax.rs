//! The syntax errors that an edit added. The old text is parsed only if the new one has errors.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use bx_plugin::Context;
use bx_plugin_kit::Encoding;
use memchr::{memchr_iter, memrchr_iter};

use super::data::Format;
use super::problem::{Problem, added};
use super::{Change, Findings};
use crate::lines::counted;
use crate::syntax::search::MAX_SOURCE_BYTES;
use crate::syntax::{Language, Lines, Source, SyntaxError};

/// The time for all the files of one call.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Also gives the changes that were not found to add an error.
pub fn check<'a>(
    context: &Context,
    encoding: Encoding,
    changes: &'a [Change<'a>],
) -> (Findings, Vec<&'a Change<'a>>) {
    let deadline = Instant::now() + TIME_LIMIT;
    let is_over = || context.is_cancelled() || Instant::now() > deadline;
    let (mut findings, mut intact) = (Findings::default(), Vec::new());
    for (index, change) in changes.iter().enumerate() {
        let before = findings.errors.len();
        if is_over() || check_file(change, encoding, &is_over, &mut findings).is_none() {
            findings.notes.push(format!(
                "[The syntax of {} was not checked in time, from {} on; lint_code checks it]",
                counted(changes.len() - index, "file"),
                change.path.display()
            ));
            intact.extend(&changes[index..]);
            break;
        }
        intact.extend((findings.errors.len() == before).then_some(change));
    }
    (findings, intact)
}

/// Gives `None` if the time ran out.
fn check_file(
    change: &Change<'_>,
    encoding: Encoding,
    is_over: &dyn Fn() -> bool,
    findings: &mut Findings,
) -> Option<()> {
    let path = change.path;
    let (format, language) = (Format::of(path), Language::detect(path, change.new));
    if format.is_none() && language.is_none() {
        return Some(());
    }
    if change.new.len().max(change.old.map_or(0, <[u8]>::len)) > MAX_SOURCE_BYTES {
        let limit = MAX_SOURCE_BYTES >> 20;
        findings.notes.push(format!(
            "[{} is over {limit} MiB, so its syntax was not checked]",
            path.display()
        ));
        return Some(());
    }
    let new = encoding.decode_lossy(change.new).0;
    let old = change.old.map(|old| encoding.decode_lossy(old).0);
    let old = old.as_deref();
    let parse = |language, text: &str| Some(Source::parse(language, text, is_over).ok()?.errors());
    let (before, after) = match (format, language) {
        (Some(format), _) => data_errors(format, path, old, &new),
        (None, Some(language)) => {
            if let Some((old, new)) = old.and_then(|old| changed_part(language, old, &new))
                && parse(language, new)?.is_empty()
                && parse(language, old)?.is_empty()
            {
                return Some(());
            }
            let after = parse(language, &new)?;
            let old = old.filter(|_| !after.is_empty());
            (
                old.map_or(Some(Vec::new()), |old| parse(language, old))?,
                after,
            )
        }
        (None, None) => return Some(()),
    };
    let Some(first) = after.first() else {
        return Some(());
    };
    let lines = Lines::new(&new);
    let before = Problem::all(&Lines::new(old.unwrap_or_default()), &before);
    let problems = added(before, Problem::all(&lines, &after));
    if problems.is_empty() && format.is_some_and(Format::stops_at_first) {
        findings.notes.push(format!(
            "[{} had an error at line {} already, and was not checked past it]",
            path.display(),
            lines.number(first.offset)
        ));
    }
    findings.add(
        path,
        problems.iter().map(|problem| problem.show(path, &lines)),
    );
    Some(())
}

/// The errors before and after.
fn data_errors(
    format: Format,
    path: &Path,
    old: Option<&str>,
    new: &str,
) -> (Vec<SyntaxError>, Vec<SyntaxError>) {
    let after = format.errors(path, new);
    let Some(old) = old.filter(|old| !after.is_empty() && !old.trim().is_empty()) else {
        return (Vec::new(), after);
    };
    let before = format.errors(path, old);
    // A file that had comments already is read by a program that allows them.
    if format == Format::Json && !before.is_empty() && Format::Jsonc.errors(path, old).is_empty() {
        return (Vec::new(), Format::Jsonc.errors(path, new));
    }
    (before, after)
}

/// The top-level definitions around a change, before and after it, if they are a small part of
/// the file. When both parse by themselves the change added no error, and the rest need not be parsed.
fn changed_part<'a>(language: Language, old: &'a str, new: &'a str) -> Option<(&'a str, &'a str)> {
    use Language::{C, Go, JavaScript, Python, Rust, Tsx, TypeScript};
    // In the others, a part of a file can read as something else, such as HTML in PHP.
    matches!(
        language,
        C | Go | JavaScript | Python | Rust | Tsx | TypeScript
    )
    .then_some(())?;
    let (a, b) = (old.as_bytes(), new.as_bytes());
    let prefix = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let pairs = a[prefix..].iter().rev().zip(b[prefix..].iter().rev());
    let suffix = pairs.take_while(|(a, b)| a == b).count();
    let Range { start, end } = top_level_around(b, prefix..b.len() - suffix);
    let old_end = a.len() - (b.len() - end);
    let is_small = (end - start) + (old_end - start) < b.len() / 2;
    is_small.then(|| old.get(start..old_end).zip(new.get(start..end)))?
}

/// Widens `range` to lines outside it that start a definition: unindented, after an empty line.
fn top_level_around(text: &[u8], range: Range<usize>) -> Range<usize> {
    let starts_definition = |&line: &usize| {
        let follows_empty = text[..line].ends_with(b"\n\n") || text[..line].ends_with(b"\n\r\n");
        follows_empty
            && text
                .get(line)
                .is_some_and(|&c| c.is_ascii_alphabetic() || b"#/@".contains(&c))
    };
    let above = memrchr_iter(b'\n', &text[..range.start.saturating_sub(1)]).map(|it| it + 1);
    // The second line feed is the first whose empty line lies wholly outside the range.
    let below = memchr_iter(b'\n', &text[range.end..])
        .skip(1)
        .map(|it| range.end + it + 1);
    let start = { above }.find(starts_definition).unwrap_or(0);
    start..{ below }.find(starts_definition).unwrap_or(text.len())
}
