//! Puts the matches of one page into ripgrep's format.

use std::fmt::Write;
use std::io;
use std::path::PathBuf;

use bx_plugin::{Context, Result};
use bx_plugin_kit::{Encoding, Error, ErrorKind, Page, Root};
use grep_matcher::Matcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkContextKind, SinkMatch};

use super::{Query, search};
use crate::cancellable::Cancellable;
use crate::lines::{excerpt, one_line};

const MAX_SHOWN_BYTES: usize = 300;

#[derive(Clone, Copy)]
pub struct Layout {
    /// Lines of context.
    pub before: usize,
    pub after: usize,
    /// Whether a file is named once, above its lines, as by `rg --heading`.
    pub is_grouped: bool,
}

/// A match and its context make one item of the page.
pub struct Printer<'a> {
    query: &'a Query,
    layout: Layout,
    page: &'a mut Page,
    /// Matches that belong to earlier pages.
    to_skip: usize,
    path: String,
    matches_in_file: usize,
    item: String,
    item_has_match: bool,
    is_first_item: bool,
    is_first_in_file: bool,
    /// Whether lines were skipped between the previous item and this one.
    follows_gap: bool,
    problem: Option<Error>,
}

impl<'a> Printer<'a> {
    pub fn new(query: &'a Query, layout: Layout, page: &'a mut Page) -> Self {
        Self {
            query,
            layout,
            to_skip: page.next_offset(),
            page,
            path: String::new(),
            matches_in_file: 0,
            item: String::new(),
            item_has_match: false,
            is_first_item: true,
            is_first_in_file: true,
            follows_gap: false,
            problem: None,
        }
    }

    /// Fills the page from `files`, each with its number of matches.
    pub fn print(
        &mut self,
        root: &Root,
        files: &[(PathBuf, usize)],
        context: &Context,
    ) -> Result<()> {
        let mut builder = self.query.searcher.clone();
        let mut searcher = builder
            .before_context(self.layout.before)
            .after_context(self.layout.after)
            .build();
        for (path, count) in files {
            if self.page.is_full() {
                break;
            }
            if *count <= self.to_skip {
                self.to_skip -= count;
                continue;
            }
            self.path = one_line(path).into();
            self.is_first_in_file = true;
            self.matches_in_file = 0;
            self.begin_group();
            let searched = root
                .resolve(path)
                .and_then(|path| path.open())
                .and_then(|file| {
                    let Query {
                        matcher, encoding, ..
                    } = self.query;
                    Ok(search(
                        &mut searcher,
                        matcher,
                        *encoding,
                        Cancellable(file, context),
                        &mut *self,
                    )?)
                });
            context.check_cancelled()?;
            self.end_item();
            // The file may have gone since it was counted.
            if let Err(error) = searched {
                self.problem.get_or_insert(error.at(&self.path));
            }
        }
        Ok(())
    }

    /// The first thing that went wrong with the lines shown.
    pub fn note(&self) -> Option<String> {
        self.problem.as_ref().map(|problem| format!("[{problem}]"))
    }

    fn begin_group(&mut self) {
        self.item.clear();
        self.follows_gap = true;
    }

    /// What stands between the previous item and this one.
    fn heading(&self) -> String {
        if self.layout.is_grouped && self.is_first_in_file {
            let blank_line = if self.is_first_item { "" } else { "\n" };
            format!("{blank_line}{}\n", self.path)
        } else if self.follows_gap
            && !self.is_first_item
            && self.layout.before + self.layout.after > 0
        {
            "--\n".into()
        } else {
            String::new()
        }
    }

    /// Hands a complete item to the page, and tells whether there is room for another.
    fn end_item(&mut self) -> bool {
        if std::mem::take(&mut self.item_has_match) {
            if self.to_skip > 0 {
                self.to_skip -= 1;
            } else {
                self.page
                    .push(&(self.heading() + self.item.trim_end_matches('\n')));
                (self.is_first_item, self.is_first_in_file) = (false, false);
            }
            self.follows_gap = false;
            self.item.clear();
        }
        !self.page.is_full()
    }

    fn add_line(&mut self, number: Option<u64>, separator: char, bytes: &[u8]) {
        if self.to_skip > 0 {
            return;
        }
        let line = number.unwrap_or(0);
        let bytes = bytes
            .strip_suffix(b"\r\n")
            .or(bytes.strip_suffix(b"\n"))
            .unwrap_or(bytes);
        let text = String::from_utf8_lossy(bytes);
        let encoding = self.query.encoding;
        let was_decoded = encoding != Encoding::default();
        if text.contains('\u{FFFD}') && (was_decoded || str::from_utf8(bytes).is_err()) {
            let error = Error::from(ErrorKind::Undecodable {
                encoding: encoding.name(),
                line,
            });
            self.problem.get_or_insert(error.at(&self.path));
        }
        let found =
            (text.len() > MAX_SHOWN_BYTES).then(|| self.query.matcher.query.find(text.as_bytes()));
        let focus = found
            .and_then(Result::ok)
            .flatten()
            .map_or(0, |found| found.start());
        let text = excerpt(&text, focus, MAX_SHOWN_BYTES);
        if !self.layout.is_grouped {
            _ = write!(self.item, "{}{separator}", self.path);
        }
        _ = writeln!(self.item, "{line}{separator}{text}");
    }
}

impl Sink for Printer<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let has_room = self.end_item() && self.matches_in_file < self.query.max_per_file;
        if has_room {
            self.matches_in_file += 1;
            self.add_line(found.line_number(), ':', found.bytes());
            self.item_has_match = true;
        }
        Ok(has_room)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        let has_room = *line.kind() == SinkContextKind::After || self.end_item();
        if has_room {
            self.add_line(line.line_number(), '-', line.bytes());
        }
        Ok(has_room)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        let has_room = self.end_item();
        self.begin_group();
        Ok(has_room)
    }
}
