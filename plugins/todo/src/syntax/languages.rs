//! Picks a file's row of the table.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::rule::Rule;
use super::table::LANGUAGES;

static BY_KEY: LazyLock<HashMap<&str, &Language>> = LazyLock::new(|| {
    LANGUAGES
        .iter()
        .flat_map(|language| {
            language
                .keys
                .split_whitespace()
                .map(move |key| (key, language))
        })
        .collect()
});

pub struct Language {
    /// In lower case: `.extension`, a whole file name, or `!interpreter`.
    keys: &'static str,
    groups: &'static [&'static [Rule]],
    /// Which bytes can start a rule's opener.
    pub(super) first_bytes: [bool; 256],
    pub(super) counts_brackets: bool,
}

impl Language {
    /// Of the rules that fit in one place, the first wins.
    pub(super) const fn new(keys: &'static str, groups: &'static [&'static [Rule]]) -> Self {
        let mut first_bytes = [false; 256];
        let mut unread = groups;
        while let [group, later_groups @ ..] = unread {
            let mut rules = *group;
            while let [rule, later_rules @ ..] = rules {
                first_bytes[rule.open.as_bytes()[0] as usize] = true;
                rules = later_rules;
            }
            unread = later_groups;
        }
        Self {
            keys,
            groups,
            first_bytes,
            counts_brackets: false,
        }
    }

    /// For rules that ask whether they are inside brackets.
    pub(super) const fn counting_brackets(self) -> Self {
        Self {
            counts_brackets: true,
            ..self
        }
    }

    /// `None` for prose, and for a syntax that the table lacks.
    pub fn of(name: &str, text: &[u8]) -> Option<&'static Self> {
        let name = name.to_ascii_lowercase();
        let extension = name.rfind('.').map(|dot| &name[dot..]);
        let is_prose = matches!(extension, Some(".md" | ".txt" | ".rst" | ".adoc"));
        // `Dockerfile.dev`, `Makefile.am` and `.env.local` are what their first part says.
        let stem = name
            .rsplit_once('.')
            .map(|(stem, _)| stem)
            .filter(|_| !is_prose);
        Self::named(&name)
            .or_else(|| Self::named(extension?))
            .or_else(|| Self::named(stem?))
            .or_else(|| Self::named(&format!("!{}", interpreter(text)?)))
    }

    pub(super) fn named(key: &str) -> Option<&'static Self> {
        BY_KEY.get(key).copied()
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &'static Rule> {
        self.groups.iter().copied().flatten()
    }
}

/// `python` for `#!/usr/bin/env -S python3.12 -u`.
fn interpreter(text: &[u8]) -> Option<&str> {
    let command = text
        .strip_prefix(b"#!")?
        .split(|&byte| byte == b'\n')
        .next()?;
    let mut names = str::from_utf8(command)
        .ok()?
        .split_whitespace()
        .filter_map(|word| word.rsplit('/').next());
    let program = names.find(|name| *name != "env" && !name.starts_with('-'))?;
    Some(program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

#[cfg(test)]
impl Language {
    /// One language for each row of the table, with its keys.
    pub fn all() -> impl Iterator<Item = (&'static str, &'static Self)> {
        LANGUAGES.iter().map(|language| (language.keys, language))
    }

    pub fn openers(&self) -> Vec<&'static str> {
        self.rules().map(|rule| rule.open).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::rule::Body;
    use super::*;

    #[test]
    fn each_key_is_in_lower_case_and_names_one_language() {
        for language in LANGUAGES {
            for key in language.keys.split_whitespace() {
                assert_eq!(key, key.to_lowercase());
                assert!(std::ptr::eq(BY_KEY[key], language), "{key} is in two rows");
            }
        }
    }

    #[test]
    fn each_embedded_language_is_in_the_table() {
        for rule in LANGUAGES.iter().flat_map(Language::rules) {
            if let Body::Embedded { language, .. } = rule.body {
                assert!(Language::named(language).is_some(), "{language} is missing");
            }
        }
    }
}
