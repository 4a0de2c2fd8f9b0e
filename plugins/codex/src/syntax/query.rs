//! What `find_symbol` looks for: a whole name, or part of one.

use std::ops::Range;
use std::path::Path;

use bx_plugin::Result;
use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};

use super::mentions::{is_word, mentions};
use super::{Definition, Kind, Symbol};

pub struct Query<'a> {
    pub symbol: Symbol<'a>,
    finder: Finder<'a>,
    /// For a search by part of a name.
    part: Option<Regex>,
}

impl<'a> Query<'a> {
    /// A part matches in any letter case, with or without `_`: `readfile` finds `read_file_at`.
    pub fn new(symbol: Symbol<'a>, is_partial: bool) -> Result<Self> {
        let letters = symbol
            .name
            .chars()
            .filter(|letter| !matches!(letter, '_' | '-'));
        let letters: Vec<_> = letters.map(|it| regex::escape(&it.to_string())).collect();
        let pattern = if letters.is_empty() {
            "_".into()
        } else {
            letters.join("[_-]?")
        };
        let mut builder = RegexBuilder::new(&pattern);
        builder
            .case_insensitive(true)
            .unicode(!symbol.name.is_ascii());
        Ok(Self {
            part: is_partial.then(|| builder.build()).transpose()?,
            finder: Finder::new(symbol.name),
            symbol,
        })
    }

    /// The words of `text` that are the name or hold the part, in order.
    pub fn words(&self, text: &[u8]) -> Vec<Range<usize>> {
        let Some(part) = &self.part else {
            let hits = mentions(&self.finder, text).into_iter();
            return hits.map(|hit| hit..hit + self.symbol.name.len()).collect();
        };
        let in_word = |byte: &&u8| is_word(**byte) || !byte.is_ascii();
        let (mut words, mut end) = (Vec::new(), 0);
        while let Some(found) = part.find_at(text, end) {
            let before = text[end..found.start()]
                .iter()
                .rev()
                .take_while(in_word)
                .count();
            end = found.end() + text[found.end()..].iter().take_while(in_word).count();
            words.push(found.start() - before..end);
        }
        words
    }

    pub fn matches(&self, definition: &Definition<'_>, file: &Path) -> bool {
        let Some(part) = &self.part else {
            return self.symbol.matches(definition, file);
        };
        part.is_match(definition.name.as_bytes())
            && definition.kind != Kind::Impl
            && self.symbol.qualifies(definition, file)
    }
}
