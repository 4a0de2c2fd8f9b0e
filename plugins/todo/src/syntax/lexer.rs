//! Runs a language's rules over a text.

use std::ops::Range;

use memchr::{memchr, memchr2_iter, memchr3, memmem};

use super::is_word;
use super::languages::Language;
use super::place::Place;
use super::rule::{Body, Quote, Rule};

/// Strings and languages within each other. Deeper ones are read as part of what holds them.
const MAX_NESTING: usize = 32;

/// How many times the text's length may go into looking for closers that turn out to be missing.
const RETRY_FACTOR: usize = 8;

/// Reports the inside of each comment and docstring, in order, until the byte `until` is passed.
pub fn comments(
    text: &[u8],
    language: &Language,
    until: usize,
    mut report: impl FnMut(Range<usize>),
) {
    let mut lexer = Lexer {
        text,
        end: text.len().min(until.saturating_add(1)),
        report: &mut report,
        last_comments: 0..0,
        heredocs: Vec::new(),
        nesting: 0,
        retry_budget: text.len().saturating_mul(RETRY_FACTOR),
    };
    lexer.code(0, language, Exit::Never);
}

/// What ends a stretch of code.
#[derive(Clone, Copy)]
enum Exit {
    Never,
    /// A closing bracket without a partner, as in `${…}`.
    Bracket,
    /// Such as `</script`, which ends a line comment too.
    Tag(&'static [u8]),
}

struct Lexer<'a> {
    text: &'a [u8],
    end: usize,
    report: &'a mut dyn FnMut(Range<usize>),
    last_comments: Range<usize>,
    /// The terminators of the heredocs that start below the current line.
    heredocs: Vec<Vec<u8>>,
    nesting: usize,
    retry_budget: usize,
}

fn first_stop(text: &[u8], stops: &[bool; 256]) -> Option<usize> {
    const STRIDE: usize = 8;
    let is_stop = |byte: &u8| stops[usize::from(*byte)];
    // One branch for each stride, and not for each byte.
    let is_clear = |stride: &&[u8; STRIDE]| !stride.iter().fold(false, |any, it| any | is_stop(it));
    let start = text.as_chunks().0.iter().take_while(is_clear).count() * STRIDE;
    Some(start + text[start..].iter().position(is_stop)?)
}

impl Lexer<'_> {
    /// Reads code from `at`, and returns the position after its exit.
    fn code(&mut self, mut at: usize, language: &Language, exit: Exit) -> usize {
        let counts_brackets = language.counts_brackets || matches!(exit, Exit::Bracket);
        let mut stops = language.first_bytes;
        for &bracket in b"()[]{}" {
            stops[usize::from(bracket)] |= counts_brackets;
        }
        if let Exit::Tag([first, ..]) = exit {
            stops[usize::from(*first)] = true;
        }
        let mut open_brackets = 0_usize;
        while at < self.end {
            stops[usize::from(b'\n')] |= !self.heredocs.is_empty();
            let Some(skipped) = first_stop(&self.text[at..self.end], &stops) else {
                return self.end;
            };
            at += skipped;
            if let Exit::Tag(tag) = exit
                && self.has_tag(at, tag)
            {
                return at + tag.len();
            }
            if let Some(after) = self.token(at, language, exit, open_brackets) {
                at = after;
                continue;
            }
            at += 1;
            match self.text[at - 1] {
                b'\n' => at = self.skip_heredocs(at),
                b'(' | b'[' | b'{' if counts_brackets => open_brackets += 1,
                b')' | b']' | b'}' if open_brackets > 0 => open_brackets -= 1,
                b')' | b']' | b'}' if matches!(exit, Exit::Bracket) => break,
                _ => {}
            }
        }
        at.min(self.text.len())
    }

    /// Reads a token by the first rule that fits, and returns the position after it.
    fn token(
        &mut self,
        at: usize,
        language: &Language,
        exit: Exit,
        open_brackets: usize,
    ) -> Option<usize> {
        let (before, rest) = self.text.split_at(at);
        for rule in language
            .rules()
            .filter(|rule| rule.open.as_bytes()[0] == rest[0])
        {
            let Some(after) = rest.strip_prefix(rule.open.as_bytes()) else {
                continue;
            };
            let place = Place {
                before,
                after,
                last_comments: self.last_comments.clone(),
                open_brackets,
            };
            if rule.guard.is_some_and(|guard| !guard(&place)) {
                continue;
            }
            let Some((inside, end)) = self.body(at, rule, language, exit) else {
                continue;
            };
            if let Some(inside) = inside
                && (rule.is_comment)(&place)
            {
                self.last_comments = place.code().len()..end;
                (self.report)(inside);
            }
            return Some(end);
        }
        None
    }

    /// Returns the inside of the token at `at`, if that is all text, and the position after the token.
    fn body(
        &mut self,
        at: usize,
        rule: &Rule,
        language: &Language,
        exit: Exit,
    ) -> Option<(Option<Range<usize>>, usize)> {
        let rest = &self.text[at..];
        let start = at + rule.open.len();
        let (inside, closer) = match rule.body {
            Body::RestOfLine => (start..self.line_end(start, exit), 0),
            Body::Block {
                close,
                nests: false,
            } => (start..self.find(start, close.as_bytes()), close.len()),
            Body::Block { close, nests: true } => (
                start..self.find_partner(start, rule.open, close),
                close.len(),
            ),
            Body::Quoted(quote) => return self.quoted(start, quote, language),
            Body::Fenced(read) => {
                let (length, close) = read(rest)?;
                (at + length..self.find(at + length, &close), close.len())
            }
            Body::Heredoc(read) => {
                let (length, terminator) = read(rest)?;
                self.heredocs.push(terminator);
                return Some((None, at + length));
            }
            Body::Measured(measure) => {
                let length = match measure(rest) {
                    Err(looked) if looked == 0 || self.may_retry(looked) => return None,
                    Ok(length) | Err(length) => length,
                };
                return Some((None, start.max(at + length)));
            }
            Body::Embedded { language, close } => {
                return Some((
                    None,
                    self.inner_code(
                        start,
                        Language::named(language)?,
                        Exit::Tag(close.as_bytes()),
                    )?,
                ));
            }
        };
        let end = self.text.len().min(inside.end + closer);
        Some((Some(inside), end))
    }

    /// A quote that nothing closes is a stray one, such as an apostrophe, and opens nothing.
    fn quoted(
        &mut self,
        start: usize,
        quote: Quote,
        language: &Language,
    ) -> Option<(Option<Range<usize>>, usize)> {
        let close = quote.close.as_bytes();
        let mut has_code = false;
        let mut at = start;
        loop {
            at = self.next_in_string(at, quote);
            let rest = &self.text[at..];
            if rest.starts_with(close) {
                return Some(((!has_code).then_some(start..at), at + close.len()));
            } else if rest.is_empty() || rest[0] == b'\n' && !quote.spans_lines {
                return (has_code || !self.may_retry(at - start)).then_some((None, at));
            } else if let Some(hole) = quote.hole.filter(|hole| rest.starts_with(hole.as_bytes()))
                && let Some(after) = self.inner_code(at + hole.len(), language, Exit::Bracket)
            {
                has_code = true;
                at = after;
            } else if Some(rest[0]) == quote.escape {
                at += if rest[1..].starts_with(b"\r\n") {
                    3
                } else {
                    rest.len().min(2)
                };
            } else {
                at += 1;
            }
        }
    }

    /// Skips the bytes that mean nothing in a string.
    fn next_in_string(&self, at: usize, quote: Quote) -> usize {
        let rest = &self.text[at..];
        let close = quote.close.as_bytes()[0];
        let escape = quote.escape.unwrap_or(close);
        let newline = if quote.spans_lines { close } else { b'\n' };
        let skipped = match quote.hole {
            None => memchr3(close, escape, newline, rest),
            Some(hole) => rest
                .iter()
                .position(|byte| [close, escape, newline, hole.as_bytes()[0]].contains(byte)),
        };
        at + skipped.unwrap_or(rest.len())
    }

    fn inner_code(&mut self, at: usize, language: &Language, exit: Exit) -> Option<usize> {
        if self.nesting == MAX_NESTING {
            return None;
        }
        self.nesting += 1;
        let after = self.code(at, language, exit);
        self.nesting -= 1;
        Some(after)
    }

    fn skip_heredocs(&mut self, mut at: usize) -> usize {
        for terminator in std::mem::take(&mut self.heredocs) {
            let mut line_start = at;
            let found = self.text[at..]
                .split_inclusive(|&byte| byte == b'\n')
                .find_map(|line| {
                    line_start += line.len();
                    let after = line
                        .trim_ascii_start()
                        .strip_prefix(terminator.as_slice())?;
                    // PHP goes on with code on the terminator's line.
                    let ends = after
                        .first()
                        .is_none_or(|&byte| !is_word(byte) && byte != b' ');
                    ends.then_some(line_start - after.len())
                });
            match found {
                Some(after) => at = after,
                None if self.may_retry(self.text.len() - at) => {}
                None => at = self.text.len(),
            }
        }
        at
    }

    /// Pays for bytes that will be read again. Once the budget is spent, a stray opener swallows
    /// what was searched for its closer, so that no input takes quadratic time.
    fn may_retry(&mut self, looked: usize) -> bool {
        self.retry_budget = self.retry_budget.saturating_sub(looked);
        self.retry_budget > 0
    }

    fn has_tag(&self, at: usize, tag: &[u8]) -> bool {
        self.text
            .get(at..at + tag.len())
            .is_some_and(|text| text.eq_ignore_ascii_case(tag))
    }

    fn line_end(&self, at: usize, exit: Exit) -> usize {
        let rest = &self.text[at..];
        let length = match exit {
            Exit::Tag(tag) => memchr2_iter(b'\n', tag[0], rest)
                .find(|&n| rest[n] == b'\n' || self.has_tag(at + n, tag)),
            _ => memchr(b'\n', rest),
        };
        at + length.unwrap_or(rest.len())
    }

    fn find(&self, at: usize, close: &[u8]) -> usize {
        memmem::find(&self.text[at..], close).map_or(self.text.len(), |length| at + length)
    }

    fn find_partner(&self, mut at: usize, open: &str, close: &str) -> usize {
        let mut depth = 0_usize;
        while at < self.text.len() {
            let rest = &self.text[at..];
            if rest.starts_with(close.as_bytes()) {
                let Some(outer) = depth.checked_sub(1) else {
                    break;
                };
                (depth, at) = (outer, at + close.len());
            } else if rest.starts_with(open.as_bytes()) {
                (depth, at) = (depth + 1, at + open.len());
            } else {
                at += 1;
            }
        }
        at
    }
}
