//! Replaces the matches of an ast-grep pattern.
//!
//! ast-grep's own replacer is not used: it indents only with spaces, shifts the insides of strings,
//! writes no CRLF, and passes over a match that lies inside another.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use bx_plugin::{Result, bail};

use super::super::{check_extent, check_syntax};
use super::{Rewritten, check_size, line_ending};
use crate::syntax::metavariables::metavariables;
use crate::syntax::pattern::Match;
use crate::syntax::search::Search;
use crate::syntax::splice::indent_of;
use crate::syntax::structural::Patterns;
use crate::syntax::{Language, Lines};

/// Stands for a line break inside a string while lines are indented. No text file holds it.
const FIXED_BREAK: char = '\0';

pub struct ByPattern<'a> {
    search: &'a Search<'a>,
    patterns: &'a Patterns,
    replacement: &'a str,
    /// The words of the pattern, unless it has a wildcard, which is meant to drop what it matches.
    words: Option<HashSet<&'a str>>,
    force: bool,
}

/// New text for a range of the file.
struct Edit {
    range: Range<usize>,
    text: String,
    /// It counts the matches inside this one too.
    places: usize,
}

/// One file while it is rewritten.
struct File<'t> {
    /// The text, with [`FIXED_BREAK`] in its strings.
    text: String,
    original: &'t str,
    lines: Lines<'t>,
}

impl<'a> ByPattern<'a> {
    pub fn new(
        search: &'a Search<'a>,
        patterns: &'a Patterns,
        pattern: &'a str,
        replacement: &'a str,
        force: bool,
    ) -> Result<Self> {
        let named = metavariables(pattern, '$').filter(|it| !it.is_anonymous());
        let names: HashSet<_> = named.map(|it| it.name).collect();
        if let Some(unknown) = metavariables(replacement, '$').find(|it| !names.contains(it.name)) {
            bail!(
                "`replacement` uses {}, which `pattern` does not capture. \
                 A capture has a name in capitals, such as $A or $$$ARGS",
                bx_plugin_kit::clip(&replacement[unknown.range], 40)
            );
        }
        let has_wildcard = metavariables(pattern, '$').any(|it| it.is_anonymous());
        Ok(Self {
            search,
            patterns,
            replacement: replacement.trim(),
            words: (!has_wildcard).then(|| words(pattern).collect()),
            force,
        })
    }

    pub fn rewrite(&self, path: &Path, language: Language, text: &str) -> Result<Rewritten> {
        let at_path = |why| format!("{}: {why}", path.display());
        let old = self.search.parse(path, language, text)?;
        let Some(pattern) = self.patterns.get(&old) else {
            bail!("{} changed meanwhile. Try again", path.display());
        };
        let strings = self
            .search
            .strings_in("replacement", old.language, self.replacement)?;
        let template = fix_breaks(self.replacement, &strings);
        let file = File {
            text: fix_breaks(text, &old.strings()),
            original: text,
            lines: Lines::new(text),
        };

        let (damage, mut new) = (old.damage(), Rewritten::default());
        // Going backwards, the matches inside a capture are rewritten before it is copied.
        let mut edits: Vec<Edit> = Vec::new();
        for found in pattern.find(&old).map_err(at_path)?.into_iter().rev() {
            self.search.context.check_cancelled()?;
            let (start, end) = (found.range.start, found.range.end);
            let what = format!("the match at line {}", file.lines.number(start));
            check_extent(
                path,
                &old,
                &what,
                damage.doubt(start..end, start),
                self.force,
            )?;
            if let Some(word) = self.dropped_word(text, &found).filter(|_| !self.force) {
                let (line, word) = (file.lines.quote(path, start), bx_plugin_kit::clip(word, 40));
                new.left.push(format!("{line} [would lose `{word}`]"));
                continue;
            }
            let first_inner = edits.partition_point(|edit| edit.range.start >= end);
            let mut inner = edits.split_off(first_inner);
            inner.reverse();
            edits.push(file.expand(&template, &found, &inner).map_err(at_path)?);
        }
        edits.reverse();
        new.left.reverse();
        edits
            .iter_mut()
            .for_each(|edit| file.take_emptied_line(edit));
        (new.text, new.places) = file.with_edits(0..text.len(), &edits);
        check_size(&new.text).map_err(at_path)?;
        new.text = new.text.replace(FIXED_BREAK, "\n");
        if !self.force {
            check_syntax(
                path,
                &old,
                &self.search.parse(path, old.language, &new.text)?,
                0..0,
            )?;
        }
        Ok(new)
    }

    /// A pattern also matches code with a comment or a modifier, such as `async`, that it does not
    /// mention. This gives the first word that the replacement would so lose.
    fn dropped_word<'t>(&self, text: &'t str, found: &Match<'_>) -> Option<&'t str> {
        let known = self
            .words
            .as_ref()
            .filter(|_| !self.replacement.is_empty())?;
        let captures: Vec<_> = found.captures.iter().map(|(_, it)| it.clone()).collect();
        // A repeated metavariable is captured once, but matched the same words in each place.
        let is_captured = |word| captures.iter().any(|it| text[it.clone()].contains(word));
        let mut sorted = captures.clone();
        sorted.sort_by_key(|range| range.start);
        sorted.push(found.range.end..found.range.end);
        let mut start = found.range.start;
        sorted.into_iter().find_map(|capture| {
            let gap = text.get(start..capture.start).unwrap_or_default();
            start = capture.end;
            words(gap).find(|word| !known.contains(word) && !is_captured(*word))
        })
    }
}

impl File<'_> {
    /// The replacement for one match. `inner` are the edits inside it, in order.
    fn expand(&self, template: &str, found: &Match<'_>, inner: &[Edit]) -> Result<Edit, String> {
        let line = self.lines.around(found.range.start);
        let indent = indent_of(&self.original[line.clone()]);
        let ending = line_ending(self.original, line);
        let fit = |part: &str| {
            let part = part.replace(FIXED_BREAK, &ending.replace('\n', "\0"));
            shift(&part.replace('\n', ending), "", indent)
        };

        let (mut text, mut places, mut copied) = (String::new(), 1, 0);
        let mut counted = HashSet::new();
        for variable in metavariables(template, '$') {
            text += &fit(&template[copied..variable.range.start]);
            copied = variable.range.end;
            let capture = found
                .captures
                .iter()
                .find(|(name, _)| *name == variable.name);
            let Some((name, range)) = capture else {
                // An empty list takes its comma with it.
                if let Some(rest) = template[copied..].strip_prefix(',') {
                    copied = template.len() - rest.trim_start_matches(' ').len();
                } else if let Some(before) = text.trim_end().strip_suffix(',') {
                    text.truncate(before.len());
                }
                continue;
            };
            let (code, nested) = self.with_edits(range.clone(), inner);
            let from = indent_of(&self.original[self.lines.around(range.start)]);
            let to = text
                .rsplit_once('\n')
                .map_or(indent, |(_, line)| indent_of(line));
            let code = shift(&code, from, to);
            text += &code;
            places += if counted.insert(name) { nested } else { 0 };
            check_size(&text)?;
        }
        text += &fit(&template[copied..]);
        Ok(Edit {
            range: found.range.clone(),
            text,
            places,
        })
    }

    /// The text of `range` with those of the sorted `edits` that lie in it, and their places.
    fn with_edits(&self, range: Range<usize>, edits: &[Edit]) -> (String, usize) {
        let (mut text, mut places, mut copied) = (String::new(), 0, range.start);
        for edit in edits {
            if copied <= edit.range.start && edit.range.end <= range.end {
                text.extend([&self.text[copied..edit.range.start], &edit.text]);
                (copied, places) = (edit.range.end, places + edit.places);
            }
        }
        (text + &self.text[copied..range.end], places)
    }

    /// Deleting a statement deletes its line, if nothing else is on it.
    fn take_emptied_line(&self, edit: &mut Edit) {
        let (first, last) = (
            self.lines.around(edit.range.start),
            self.lines.around(edit.range.end),
        );
        let before = &self.original[first.start..edit.range.start];
        let after = self
            .original
            .get(edit.range.end..last.end)
            .unwrap_or_default();
        if edit.text.is_empty() && before.trim().is_empty() && matches!(after.trim(), "" | ";") {
            let ending = self.original[last.end..].find('\n').map_or(0, |at| at + 1);
            edit.range = first.start..last.end + ending;
        }
    }
}

fn fix_breaks(text: &str, strings: &[Range<usize>]) -> String {
    let (mut fixed, mut copied) = (String::with_capacity(text.len()), 0);
    for string in strings {
        let Some(literal) = text.get(string.clone()) else {
            break;
        };
        fixed.extend([&text[copied..string.start], &literal.replace('\n', "\0")]);
        copied = string.end;
    }
    fixed + &text[copied..]
}

/// Moves the lines after the first from one indentation to another. Blank lines stay blank.
fn shift(code: &str, from: &str, to: &str) -> String {
    let mut lines = code.split_inclusive('\n');
    let mut shifted = lines.next().unwrap_or_default().to_owned();
    for line in lines {
        match line.strip_prefix(from) {
            Some(rest) if !matches!(line, "\n" | "\r\n") => shifted.extend([to, rest]),
            _ => shifted += line,
        }
    }
    // What is put after this text starts a line.
    if code.ends_with('\n') {
        shifted += to;
    }
    shifted
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    (text.split(|c: char| !c.is_alphanumeric() && c != '_')).filter(|word| !word.is_empty())
}
