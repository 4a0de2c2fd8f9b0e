//! Matching lines, with ripgrep's engine.

mod matcher;
mod printer;

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::{BINARY_PROBE_BYTES, Encoding, clip};
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};

use self::matcher::LineMatcher;
pub use self::printer::{Layout, Printer};
use crate::cancellable::Cancellable;

const MAX_QUERY_BYTES: usize = 64 << 10;
const MAX_REGEX_BYTES: usize = 32 << 20;

/// A line must fit in memory to be searched.
const MAX_LINE_BYTES: usize = 32 << 20;

pub struct Query {
    matcher: LineMatcher,
    searcher: SearcherBuilder,
    encoding: Encoding,
    max_per_file: usize,
}

pub struct Options<'a> {
    pub literal: bool,
    pub ignore_case: bool,
    /// A regex for the lines that do not count as matches.
    pub exclude_lines: Option<&'a str>,
    pub max_per_file: Option<usize>,
    pub encoding: Encoding,
}

impl Query {
    pub fn new(query: &str, options: &Options) -> Result<Self> {
        if !(1..=MAX_QUERY_BYTES).contains(&query.len()) {
            bail!(
                "`query` must have 1 to {MAX_QUERY_BYTES} bytes; to list files, use file_glob_search"
            );
        }
        let query = compile(query, options.literal, options.ignore_case).map_err(|error| {
            match error.kind() {
                grep_regex::ErrorKind::NotAllowed(_) => {
                    "`query` cannot span lines; search for one of them, with `context_lines`".into()
                }
                _ => format!(
                    "{}\nFix `query`, or pass `literal`: true to search for it as it is",
                    clip(&error.to_string(), 1000)
                ),
            }
        })?;
        let excluded = match options.exclude_lines {
            None => None,
            Some(regex) if regex.len() > MAX_QUERY_BYTES => {
                bail!("`exclude_lines` may have at most {MAX_QUERY_BYTES} bytes")
            }
            Some(regex) => Some(compile(regex, false, options.ignore_case).map_err(|error| {
                format!(
                    "{}\n`exclude_lines` is a regex for lines. To leave out files, pass globs as `exclude`",
                    clip(&error.to_string(), 1000)
                )
            })?),
        };
        let mut searcher = SearcherBuilder::new();
        searcher
            .line_terminator(query.line_terminator().unwrap_or(LineTerminator::crlf()))
            .heap_limit(Some(MAX_LINE_BYTES));
        Ok(Self {
            matcher: LineMatcher { query, excluded },
            searcher,
            encoding: options.encoding,
            max_per_file: options.max_per_file.unwrap_or(usize::MAX),
        })
    }

    /// One thread's means of counting. Threads that shared a matcher would contend for its cache.
    pub fn counter(&self, stop_at_first: bool) -> Counter {
        Counter {
            matcher: self.matcher.clone(),
            encoding: self.encoding,
            searcher: self.searcher.clone().line_number(false).build(),
            max_lines: if stop_at_first { 1 } else { self.max_per_file },
        }
    }
}

fn compile(
    regex: &str,
    literal: bool,
    ignore_case: bool,
) -> Result<RegexMatcher, grep_regex::Error> {
    let mut builder = RegexMatcherBuilder::new();
    builder
        .fixed_strings(literal)
        .case_insensitive(ignore_case)
        .multi_line(true)
        .size_limit(MAX_REGEX_BYTES)
        .dfa_size_limit(MAX_REGEX_BYTES);
    // `$` matches before a CRLF too, unless the regex is about the CR itself.
    (builder.crlf(true).build(regex)).or_else(|_| {
        builder
            .crlf(false)
            .line_terminator(Some(b'\n'))
            .build(regex)
    })
}

pub struct Counter {
    matcher: LineMatcher,
    encoding: Encoding,
    searcher: Searcher,
    max_lines: usize,
}

impl Counter {
    /// The number of lines that match, or `None` for a binary file.
    pub fn count(&mut self, file: File, context: &Context) -> io::Result<Option<usize>> {
        let mut tally = Tally {
            lines: 0,
            max_lines: self.max_lines,
        };
        let searched = search(
            &mut self.searcher,
            &self.matcher,
            self.encoding,
            Cancellable(file, context),
            &mut tally,
        );
        match searched {
            // The searcher has no error kind of its own for this.
            Err(error) if error.to_string().contains("allocation limit") => {
                Err(io::Error::other(format!(
                    "has a line over {} MiB, the limit for a search",
                    MAX_LINE_BYTES >> 20
                )))
            }
            searched => searched.map(|is_text| is_text.then_some(tally.lines)),
        }
    }
}

/// Searches a text file, or gives false for a binary one.
fn search(
    searcher: &mut Searcher,
    matcher: &LineMatcher,
    encoding: Encoding,
    Cancellable(file, context): Cancellable<File>,
    sink: impl Sink<Error = io::Error>,
) -> io::Result<bool> {
    let mut file = BufReader::with_capacity(BINARY_PROBE_BYTES, file);
    if encoding.is_binary(file.fill_buf()?) {
        return Ok(false);
    }
    let file = Cancellable(file, context);
    // The searcher follows a BOM by itself, but given an encoding it overlooks a UTF-8 one.
    if encoding == Encoding::default() {
        searcher.search_reader(matcher, file, sink)?;
    } else {
        searcher.search_reader(matcher, encoding.reader(file), sink)?;
    }
    Ok(true)
}

struct Tally {
    lines: usize,
    max_lines: usize,
}

impl Sink for Tally {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
        self.lines += 1;
        Ok(self.lines < self.max_lines)
    }
}
