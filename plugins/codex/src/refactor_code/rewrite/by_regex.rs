//! Replaces the matches of a regex, in any text file.

use std::borrow::Cow;

use bx_plugin::{Result, bail};
use bx_plugin_kit::{ErrorKind, Walk, Walked, clip};
use memchr::memmem;
use regex::{Regex, RegexBuilder};

use super::{Rewritten, check_size, line_ending};
use crate::syntax::search::Search;
use crate::syntax::{Language, Lines};

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_REGEX_BYTES: usize = 32 << 20;

pub struct ByRegex {
    regex: Regex,
    /// Whether the pattern names CR. If not, it sees each CRLF as `\n`.
    sees_cr: bool,
    replacement: Vec<Part>,
}

enum Part {
    Text(String),
    Group(usize),
}

impl ByRegex {
    pub fn new(pattern: &str, replacement: &str, force: bool) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            bail!("`pattern` may have at most {MAX_PATTERN_BYTES} bytes");
        }
        let pattern = pattern.replace("\r\n", "\n");
        let regex = RegexBuilder::new(&pattern)
            .multi_line(true)
            .size_limit(MAX_REGEX_BYTES)
            .build()
            .map_err(|error| {
                format!("`pattern` is not valid: {}", clip(&error.to_string(), 1000))
            })?;
        let misspelled =
            (1..regex.captures_len()).find(|n| replacement.contains(&format!("\\{n}")));
        if let Some(group) = misspelled.filter(|_| !force) {
            bail!(
                "write a group as ${group}, not \\{group}. To insert that very text, pass `force`"
            );
        }
        Ok(Self {
            sees_cr: pattern.contains('\r') || pattern.replace(r"\\", "").contains(r"\r"),
            replacement: parse_replacement(replacement, &regex)?,
            regex,
        })
    }

    /// The files of `walk` that have a match, each with its language.
    pub fn files(
        &self,
        search: &Search<'_>,
        walk: Walk<'_>,
        chosen: Option<Language>,
    ) -> Result<Walked<Option<Language>>> {
        // Threads that shared a regex would contend for its cache.
        let walked = walk.run(
            || self.regex.clone(),
            |regex, file| {
                let language = search.language(file.path(), || file.open())?;
                let language = language.and_then(|language| language.narrow(file.path(), chosen));
                let is_match = |text: &str| regex.is_match(&self.visible(text));
                let is_lossy_match = || -> bx_plugin_kit::Result<bool> {
                    Ok(is_match(&search.encoding.decode_lossy(&file.read()?).0))
                };
                if chosen.is_some() && language.is_none() {
                    return Ok(None);
                }
                let has_match = match file.read_text(search.encoding) {
                    Ok(Some(text)) => is_match(text.as_str()),
                    Ok(None) if language.is_some() && is_lossy_match()? => {
                        return Err(ErrorKind::Binary.into());
                    }
                    Ok(None) => false,
                    // A file that does not decode stops the rewrite only if it has a match.
                    Err(error) if !matches!(error.kind(), ErrorKind::Undecodable { .. }) => {
                        return Err(error);
                    }
                    Err(_) if is_lossy_match()? => true,
                    Err(_) if regex.as_str().is_ascii() => false,
                    Err(error) => return Err(error),
                };
                Ok(has_match.then_some(language))
            },
        )?;
        Ok(walked)
    }

    pub fn rewrite(&self, text: &str) -> Result<Rewritten, String> {
        let (visible, lines) = (self.visible(text), Lines::new(text));
        // Where each CR was taken out, as offsets in the visible text.
        let removed: Vec<_> = (memmem::find_iter(text.as_bytes(), "\r\n").enumerate())
            .filter(|_| !self.sees_cr)
            .map(|(earlier, offset)| offset - earlier)
            .collect();
        let original = |found: regex::Match<'_>| {
            let shift = |offset| offset + removed.partition_point(|&cr| cr < offset);
            shift(found.start())..shift(found.end())
        };

        let (mut new, mut copied) = (Rewritten::default(), 0);
        for groups in self.regex.captures_iter(&visible) {
            let range = original(groups.get_match());
            // `^` and `$` match after the last line break too, where there is no line.
            if range.start == text.len() && text.ends_with('\n') && !self.wants_end() {
                break;
            }
            new.text += &text[copied..range.start];
            let ending = match self.sees_cr {
                true => "\n",
                false => line_ending(text, lines.around(range.start)),
            };
            for part in &self.replacement {
                match part {
                    Part::Text(part) => new.text += &part.replace('\n', ending),
                    Part::Group(index) => {
                        new.text += groups.get(*index).map_or("", |it| &text[original(it)]);
                    }
                }
                check_size(&new.text)?;
            }
            (copied, new.places) = (range.end, new.places + 1);
        }
        new.text += &text[copied..];
        check_size(&new.text)?;
        Ok(new)
    }

    fn wants_end(&self) -> bool {
        self.regex.as_str().contains(r"\z")
    }

    /// The text as the regex sees it.
    fn visible<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match self.sees_cr || !text.contains('\r') {
            true => text.into(),
            false => text.replace("\r\n", "\n").into(),
        }
    }
}

/// The regex crate would expand `$1_a` and an unknown `$name` to nothing, and so lose text.
fn parse_replacement(mut rest: &str, regex: &Regex) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    while let Some((before, after)) = rest.split_once('$') {
        parts.push(Part::Text(before.into()));
        let until =
            |is_end: fn(char) -> bool| after.split_at(after.find(is_end).unwrap_or(after.len()));
        let braced = after.strip_prefix('{').and_then(|it| it.split_once('}'));
        let name;
        (name, rest) = match after.chars().next() {
            Some('$') => ("", &after[1..]),
            Some('&') => ("0", &after[1..]),
            Some('0'..='9') => until(|c| !c.is_ascii_digit()),
            _ => (braced.filter(|(name, _)| !name.is_empty()))
                .unwrap_or_else(|| until(|c| !c.is_alphanumeric() && c != '_')),
        };
        let numbered = name
            .parse()
            .ok()
            .filter(|&index| index < regex.captures_len());
        let named = || regex.capture_names().position(|group| group == Some(name));
        parts.push(match numbered.or_else(named) {
            Some(index) => Part::Group(index),
            None if name.is_empty() => Part::Text("$".into()),
            None => bail!(
                "`replacement` uses the group `{}`, which `pattern` lacks. Write $$ for a dollar sign",
                clip(name, 40)
            ),
        });
    }
    parts.push(Part::Text(rest.into()));
    Ok(parts)
}
