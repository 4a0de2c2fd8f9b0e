//! Matching lines, with ripgrep's engine.

mod printer;

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::{BINARY_PROBE_BYTES, Encoding, clip};
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};

pub use self::printer::{Layout, Printer};
use crate::cancellable::Cancellable;

const MAX_QUERY_BYTES: usize = 64 << 10;
const MAX_REGEX_BYTES: usize = 32 << 20;

/// A line must fit in memory to be searched.
const MAX_LINE_BYTES: usize = 32 << 20;

pub struct Query {
    matcher: RegexMatcher,
    searcher: SearcherBuilder,
    encoding: Encoding,
}

impl Query {
    pub fn new(query: &str, literal: bool, ignore_case: bool, encoding: Encoding) -> Result<Self> {
        if !(1..=MAX_QUERY_BYTES).contains(&query.len()) {
            bail!(
                "`query` must have 1 to {MAX_QUERY_BYTES} bytes; to list files, use file_glob_search"
            );
        }
        let mut builder = RegexMatcherBuilder::new();
        builder
            .fixed_strings(literal)
            .case_insensitive(ignore_case)
            .multi_line(true)
            .size_limit(MAX_REGEX_BYTES)
            .dfa_size_limit(MAX_REGEX_BYTES);
        // `$` matches before a CRLF too, unless the query is about the CR itself.
        let matcher = (builder.crlf(true).build(query))
            .or_else(|_| {
                builder
                    .crlf(false)
                    .line_terminator(Some(b'\n'))
                    .build(query)
            })
            .map_err(|error| match error.kind() {
                grep_regex::ErrorKind::NotAllowed(_) => {
                    "`query` cannot span lines; search for one of them, with `context_lines`".into()
                }
                _ => format!(
                    "{}\nFix `query`, or pass `literal`: true to search for it as it is",
                    clip(&error.to_string(), 1000)
                ),
            })?;
        let mut searcher = SearcherBuilder::new();
        searcher
            .line_terminator(matcher.line_terminator().unwrap_or(LineTerminator::crlf()))
            .heap_limit(Some(MAX_LINE_BYTES));
        Ok(Self {
            matcher,
            searcher,
            encoding,
        })
    }

    /// One thread's means of counting. Threads that shared a matcher would contend for its cache.
    pub fn counter(&self, stop_at_first: bool) -> Counter {
        Counter {
            matcher: self.matcher.clone(),
            encoding: self.encoding,
            searcher: self.searcher.clone().line_number(false).build(),
            stop_at_first,
        }
    }
}

pub struct Counter {
    matcher: RegexMatcher,
    encoding: Encoding,
    searcher: Searcher,
    stop_at_first: bool,
}

impl Counter {
    /// The number of lines that match, or `None` for a binary file.
    pub fn count(&mut self, file: File, context: &Context) -> io::Result<Option<usize>> {
        let mut tally = Tally {
            lines: 0,
            stop_at_first: self.stop_at_first,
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
    matcher: &RegexMatcher,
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
    stop_at_first: bool,
}

impl Sink for Tally {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
        self.lines += 1;
        Ok(!self.stop_at_first)
    }
}
