//! Makes a server's output safe to print. A server may repeat any secret that it was given.

use std::cmp::Reverse;

use regex::{Captures, regex};

use crate::expand::Expander;
use crate::redact::{self, HIDDEN};
use crate::secrets::{self, is_harmless, is_secret_name};
use crate::server::{Local, Remote, Server, Target};

const EXCERPT_LINES: usize = 12;
const EXCERPT_LINE_CHARS: usize = 200;
/// A shorter part of a secret is not hidden, since it would match other text by chance.
const MIN_PART_BYTES: usize = 4;
/// Servers often log the first or last few characters of a key, so those are hidden too.
const AFFIX_BYTES: usize = 8;

struct KnownValue {
    value: String,
    replacement: String,
    /// False for a value that may be an ordinary word, which is then hidden only where it stands alone.
    inside_words: bool,
}

pub struct Scrubber(Vec<KnownValue>);

impl Scrubber {
    pub fn new(server: &Server, expander: &Expander) -> Self {
        let mut scrubber = Self(Vec::new());
        for (value, placeholder) in &server.substitutions.values {
            let is_distinctive = !is_harmless(value) && value.len() >= AFFIX_BYTES;
            scrubber.add(value, placeholder, is_distinctive);
            scrubber.learn(placeholder, value, "");
        }
        for (name, value) in expander.environment.iter().chain(&expander.dotenv) {
            let is_setting = value.len() < AFFIX_BYTES || is_harmless(value);
            scrubber.learn_secrets(if is_setting { "" } else { name }, value);
        }
        let summary = server.summary().target;
        match &server.target {
            Target::Local(Local { words, env, .. }) => {
                let mut flag = "";
                for word in words.iter().map(|it| &it.value) {
                    scrubber.learn_secrets(flag, word);
                    scrubber.learn_parts(word, &summary);
                    let is_flag = word.starts_with('-') && !word.contains('=');
                    flag = if is_flag { word } else { "" };
                }
                for (name, value) in env {
                    scrubber.learn(name, value, &summary);
                }
            }
            Target::Remote(Remote { url, headers, .. }) => {
                scrubber.learn("", &url.value, &summary);
                for (name, value) in headers {
                    scrubber.learn(name, value, &summary);
                }
            }
            Target::External => {}
        }
        scrubber
    }

    /// Scrubs the last lines of `text`, and joins them into one.
    pub fn excerpt(&self, text: &str) -> String {
        let text = regex!(r"\x1b\[[0-9;]*[A-Za-z]").replace_all(text, "");
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|it| !it.is_empty()));
        let last = lines.iter().skip(lines.len().saturating_sub(EXCERPT_LINES));
        // Labelled secrets go first, since hiding a known value may remove a label.
        let scrubbed = last.map(|line| hide_shapes(&self.hide_known(&hide_labelled(line))));
        let clipped = scrubbed.map(|line| line.chars().take(EXCERPT_LINE_CHARS).collect());
        clipped.collect::<Vec<String>>().join(" | ")
    }

    pub fn name(&self, name: &str) -> String {
        redact::generated(&self.hide_known(name))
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
                if let Some(tail @ 1..) = part.len().checked_sub(AFFIX_BYTES) {
                    for affix in part.get(..AFFIX_BYTES).into_iter().chain(part.get(tail..)) {
                        self.add(affix, HIDDEN, true);
                    }
                }
            }
        }
    }

    /// Learns the parts of `value` that the server's summary hides, so that its output hides them too.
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
        let all = whole.into_iter().chain(pieces);
        for part in all.filter(|part| !summary.contains(part)) {
            self.add(part, HIDDEN, false);
        }
    }

    fn add(&mut self, value: &str, replacement: &str, inside_words: bool) {
        if value.contains(char::is_alphanumeric) || value.len() >= MIN_PART_BYTES {
            self.0.push(KnownValue {
                value: value.to_owned(),
                replacement: replacement.to_owned(),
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
                    spans.push((start, end, &known.replacement));
                }
            }
        }
        spans.sort_by_key(|&(start, end, _)| (start, Reverse(end)));
        let (mut output, mut done) = (String::new(), 0);
        for (start, end, replacement) in spans {
            if start >= done {
                // The rest of a word that holds part of a secret is hidden with it.
                output += text[done..start].trim_end_matches(in_word);
                output += replacement;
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
        .filter(|it| it.get(1).is_none_or(|name| is_secret_name(name.as_str())))
        .map(|label| label.get_match().end())
        .find(|start| *start < line.len());
    secret_start.map_or(line.to_owned(), |start| line[..start].to_owned() + HIDDEN)
}

fn hide_shapes(line: &str) -> String {
    let urls = regex!(r#"[a-zA-Z0-9+]*://[^\s"']+"#);
    redact::generated(&urls.replace_all(line, |url: &Captures| redact::url(&url[0])))
}
