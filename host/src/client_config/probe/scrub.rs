//! Makes a server's own words safe to print: it may repeat anything that it was given.

use std::cmp::Reverse;

use regex::{Captures, regex};

use crate::client_config::redact::{self, HIDDEN};
use crate::client_config::secrets::{self, is_harmless, is_secret_name};
use crate::client_config::server::Server;
use crate::client_config::target::Target;
use crate::client_config::variables::Environment;

const EXCERPT_LINES: usize = 12;
const EXCERPT_LINE_CHARS: usize = 200;
/// Anything shorter turns up by chance, unless it is the whole of a secret.
const MIN_PART_BYTES: usize = 4;
/// Servers like to log the first or last few characters of a key.
const TELLTALE_BYTES: usize = 8;

struct Known {
    value: String,
    shown: String,
    /// False for a value that may be an ordinary word, which is then hidden only where it stands alone.
    inside_words: bool,
}

pub struct Scrubber(Vec<Known>);

impl Scrubber {
    pub fn new(server: &Server, inherited: &Environment) -> Self {
        let mut scrubber = Self(Vec::new());
        for (value, placeholder) in &server.substitutions {
            scrubber.add(
                value,
                placeholder,
                !is_harmless(value) && value.len() >= TELLTALE_BYTES,
            );
            scrubber.learn(placeholder, value, "");
        }
        for (name, value) in inherited {
            let is_setting = value.len() < TELLTALE_BYTES || is_harmless(value);
            scrubber.learn_secrets(if is_setting { "" } else { name }, value);
        }
        let summary = server.summary().target;
        match &server.target {
            Target::Local(local) => {
                let mut flag = "";
                for word in std::iter::once(&local.command).chain(&local.args) {
                    scrubber.learn_secrets(flag, &word.value);
                    scrubber.learn_parts(&word.value, &summary);
                    flag = if word.value.starts_with('-') && !word.value.contains('=') {
                        &word.value
                    } else {
                        ""
                    };
                }
                local
                    .env
                    .iter()
                    .for_each(|(name, value)| scrubber.learn(name, value, &summary));
            }
            Target::Remote(remote) => {
                scrubber.learn("", &remote.url.value, &summary);
                remote
                    .headers
                    .iter()
                    .for_each(|(name, value)| scrubber.learn(name, value, &summary));
            }
            Target::External => {}
        }
        scrubber
    }

    /// The last lines of `text`, on one line.
    pub fn excerpt(&self, text: &str) -> String {
        let text = regex!(r"\x1b\[[0-9;]*[A-Za-z]").replace_all(text, "");
        // Labels go first, since hiding a known value may take a label with it.
        let lines: Vec<_> = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        let last = lines.iter().skip(lines.len().saturating_sub(EXCERPT_LINES));
        let scrubbed = last.map(|line| hide_shapes(&self.hide_known(&hide_labelled(line))));
        let clipped = scrubbed.map(|line| line.chars().take(EXCERPT_LINE_CHARS).collect());
        clipped.collect::<Vec<String>>().join(" | ")
    }

    pub fn name(&self, name: &str) -> String {
        redact::shapes(&self.hide_known(name))
    }

    fn learn(&mut self, name: &str, value: &str, summary: &str) {
        self.learn_secrets(name, value);
        if !is_harmless(value) {
            self.learn_parts(value, summary);
        }
    }

    fn learn_secrets(&mut self, name: &str, value: &str) {
        let named = is_secret_name(name).then_some(value);
        for secret in named.into_iter().chain(secrets::embedded(value)) {
            let decoded = percent_encoding::percent_decode_str(secret).decode_utf8_lossy();
            for spelling in [secret, &decoded] {
                self.add(spelling, HIDDEN, spelling.len() >= MIN_PART_BYTES);
            }
            for part in parts(secret).filter(|part| !part.eq_ignore_ascii_case("bearer")) {
                self.add(part, HIDDEN, false);
                if part.len() > TELLTALE_BYTES {
                    let ends = [
                        part.get(..TELLTALE_BYTES),
                        part.get(part.len() - TELLTALE_BYTES..),
                    ];
                    ends.into_iter()
                        .flatten()
                        .for_each(|end| self.add(end, HIDDEN, true));
                }
            }
        }
    }

    /// What the summary hides must not come back through the server.
    fn learn_parts(&mut self, value: &str, summary: &str) {
        if secrets::is_path(value) {
            return;
        }
        let decoded = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
        let whole = (value.len() >= MIN_PART_BYTES).then_some(value);
        // Hiding each short word of a script would leave nothing to read.
        let is_script = value.contains(' ');
        let pieces = parts(value)
            .chain(parts(&decoded))
            .filter(|part| !(is_script && is_harmless(&part.to_lowercase())));
        for part in whole
            .into_iter()
            .chain(pieces)
            .filter(|part| !summary.contains(part))
        {
            self.add(part, HIDDEN, false);
        }
    }

    fn add(&mut self, value: &str, shown: &str, inside_words: bool) {
        if value.contains(char::is_alphanumeric) || value.len() >= MIN_PART_BYTES {
            self.0.push(Known {
                value: value.to_owned(),
                shown: shown.to_owned(),
                inside_words,
            });
        }
    }

    fn hide_known(&self, text: &str) -> String {
        let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mut spans = Vec::new();
        for known in &self.0 {
            for (start, value) in text.match_indices(&known.value) {
                let end = start + value.len();
                if known.inside_words
                    || !(text[..start].ends_with(in_word) || text[end..].starts_with(in_word))
                {
                    spans.push((start, end, &known.shown));
                }
            }
        }
        spans.sort_by_key(|&(start, end, _)| (start, Reverse(end)));
        let (mut output, mut done) = (String::new(), 0);
        for (start, end, shown) in spans {
            if start >= done {
                // The rest of a word that holds part of a secret is more of the secret.
                output += text[done..start].trim_end_matches(in_word);
                output += shown;
            }
            if end > done {
                done = text.len() - text[end..].trim_start_matches(in_word).len();
            }
        }
        output + &text[done..]
    }
}

fn parts(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(|c: char| c.is_whitespace() || "=:@/?&#,;\"'\\".contains(c))
        .filter(|part| part.len() >= MIN_PART_BYTES)
}

/// A server may also print a secret that it read for itself, as in `password: …`.
fn hide_labelled(line: &str) -> String {
    let labels = regex!(r#"([\w-]+)["']? *[=:] *|(?i:bearer|basic) "#).captures_iter(line);
    let secret_start = labels
        .filter(|label| {
            label
                .get(1)
                .is_none_or(|name| is_secret_name(name.as_str()))
        })
        .map(|label| label.get_match().end())
        .find(|start| *start < line.len());
    secret_start.map_or(line.to_owned(), |start| line[..start].to_owned() + HIDDEN)
}

fn hide_shapes(line: &str) -> String {
    let urls = regex!(r#"[a-zA-Z0-9+]*://[^\s"']+"#);
    redact::shapes(&urls.replace_all(line, |url: &Captures| redact::url(&url[0])))
}
