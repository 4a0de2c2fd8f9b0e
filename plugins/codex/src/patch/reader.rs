use std::fmt::Display;

use super::quote;

/// A position among a patch's lines. Each line keeps its ending.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    rest: &'a str,
    number: usize,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a str) -> Self {
        Self {
            rest: input,
            number: 1,
        }
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.rest.split_inclusive('\n').next()
    }

    pub fn advance(&mut self) {
        self.rest = &self.rest[self.peek().map_or(0, str::len)..];
        self.number += 1;
    }

    /// Consumes the line if it begins with `prefix`, and gives the rest of it.
    pub fn take(&mut self, prefix: &str) -> Option<&'a str> {
        let rest = self.peek()?.strip_prefix(prefix)?;
        self.advance();
        Some(rest.trim_end_matches(['\r', '\n']))
    }

    /// Whether the next lines begin with these prefixes.
    pub fn sees(mut self, prefixes: &[&str]) -> bool {
        prefixes.iter().all(|prefix| self.take(prefix).is_some())
    }

    /// An error about the current line.
    pub fn error(&self, problem: impl Display) -> String {
        let line = quote(self.peek().unwrap_or_default());
        format!("line {} of the patch, {line}: {problem}", self.number)
    }
}
