//! A cell's outputs as plain text.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle_parse::{DefaultCharAccumulator, Parser, Perform};
use base64::Engine;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::joined;

/// The fields of all four types of output.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Output<'t> {
    #[serde(borrow)]
    text: Option<&'t RawValue>,
    /// The same value in several media types.
    #[serde(borrow)]
    data: BTreeMap<String, &'t RawValue>,
    ename: Option<String>,
    evalue: String,
    traceback: Vec<String>,
}

impl<'t> Output<'t> {
    pub(super) fn parse(json: &'t RawValue) -> Self {
        serde_json::from_str(json.get()).unwrap_or_else(|_| Self {
            text: Some(json),
            ..Self::default()
        })
    }

    /// Adds this output to `all`, ending with a line feed.
    pub(super) fn write(&self, all: &mut String, with_traceback: bool) {
        let text_of = |json: &RawValue| joined(json).unwrap_or_else(|| json.get().into());
        let as_text = ["text/markdown", "text/plain"]
            .iter()
            .find_map(|name| self.data.get(*name));
        let text = match (&self.ename, self.text.or(as_text.copied())) {
            (Some(_), _) if with_traceback && !self.traceback.is_empty() => {
                self.traceback.join("\n")
            }
            (Some(name), _) => format!("{name}: {}", self.evalue),
            (None, text) => text.map(text_of).unwrap_or_default(),
        };
        let (mut parser, mut screen) = (Parser::<DefaultCharAccumulator>::new(), Screen::new(all));
        text.bytes()
            .for_each(|byte| parser.advance(&mut screen, byte));
        if !all.is_empty() && !all.ends_with('\n') {
            all.push('\n');
        }
        let not_shown = self
            .data
            .keys()
            .filter(|name| name.starts_with("image/") || as_text.is_none());
        for name in not_shown {
            _ = writeln!(all, "[{name}]");
        }
    }

    pub(super) fn image(&self) -> Option<Vec<u8>> {
        let types = ["image/png", "image/jpeg", "image/gif", "image/webp"];
        let mut encoded = joined(types.iter().find_map(|name| self.data.get(*name))?)?;
        encoded.retain(|character| !character.is_ascii_whitespace());
        Some(
            base64::engine::general_purpose::STANDARD
                .decode(encoded)
                .unwrap_or_default(),
        )
    }
}

/// Drops colour codes, and keeps only the last state of a line that a progress bar redraws.
struct Screen<'a> {
    text: &'a mut String,
    line_start: usize,
    is_at_line_start: bool,
}

impl<'a> Screen<'a> {
    fn new(text: &'a mut String) -> Self {
        Self {
            line_start: text.len(),
            text,
            is_at_line_start: false,
        }
    }
}

impl Perform for Screen<'_> {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.is_at_line_start) {
            self.text.truncate(self.line_start);
        }
        self.text.push(character);
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\r' => self.is_at_line_start = true,
            b'\t' => self.print('\t'),
            b'\n' => {
                self.text.push('\n');
                self.line_start = self.text.len();
            }
            _ => {}
        }
    }
}
