//! Reads part of a file of any size, in bounded memory.

pub mod document;
mod numbered;
mod seek;
pub mod turns;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use bx_documents::Format;
use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::{
    BINARY_PROBE_BYTES, DEFAULT_BUDGET, Encoding, Error, MAX_BUDGET, Root, RootPath,
};

use self::numbered::{End, Numbered};
use crate::cancellable::Cancellable;
use crate::hash;
use crate::lines::counted;
use crate::settings::Settings;

/// A file up to this size is loaded, which gives its hash and its number of lines.
const MAX_LOADED_BYTES: u64 = 2 << 20;

/// How much of a larger file is looked at to tell text from images and other binaries.
const HEAD_BYTES: u64 = BINARY_PROBE_BYTES as u64;

/// The work dir and the read-only folders of the settings. Tools that write do not use this.
pub fn root(context: &Context) -> Result<Root> {
    let settings: Settings = context.settings()?;
    Ok(crate::root(context)?.also_read(settings.read_only_dirs))
}

/// What the plugin's instructions say of the read-only folders, if there are any.
pub fn instructions(settings: &Settings) -> String {
    let folders: Vec<_> = (settings.read_only_dirs.iter())
        .map(|it| it.to_string_lossy())
        .collect();
    if folders.is_empty() {
        return String::new();
    }
    format!(" You can also read and search in {}.", folders.join(", "))
}

pub struct Request {
    pub start: Start,
    pub limit: Option<u64>,
    pub budget: usize,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// Both count from 1, the column in bytes of UTF-8.
    At { line: u64, column: u64 },
    /// This many lines before the end.
    Tail(u64),
}

/// The bytes of lines that a call may return, less room for its closing notes. Asking for a few
/// lines is not asking for a megabyte of one of them, so the budget grows with their number.
pub fn budget(lines_asked_for: Option<u64>) -> usize {
    let asked_for = lines_asked_for.unwrap_or(0).saturating_mul(1 << 10);
    asked_for.clamp(DEFAULT_BUDGET as u64, MAX_BUDGET as u64) as usize - 250
}

/// Appends up to `bytes` of `file` to `head`, and tells whether it had fewer left.
fn ends_within(file: &File, bytes: u64, head: &mut Vec<u8>) -> io::Result<bool> {
    Ok((file.take(bytes).read_to_end(head)? as u64) < bytes)
}

pub struct Opened<'p> {
    path: &'p RootPath<'p>,
    file: File,
    head: Vec<u8>,
    /// Whether `head` is the whole file.
    is_loaded: bool,
    size: u64,
}

impl<'p> Opened<'p> {
    pub fn new(path: &'p RootPath<'p>) -> Result<Self> {
        let file = path
            .open()
            .map_err(|error| crate::hints::explain(error, path))?;
        let mut head = Vec::with_capacity(8 << 10);
        // The rest is loaded later, when it is the file's turn.
        let is_loaded = ends_within(&file, HEAD_BYTES, &mut head)?;
        let size = match is_loaded {
            true => head.len() as u64,
            false => file.metadata()?.len(),
        };
        Ok(Self {
            path,
            file,
            head,
            is_loaded,
            size,
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether it is an image or a PDF.
    pub fn format(&self) -> Option<Format> {
        Format::of(&self.head)
    }

    /// The numbered lines, and a note that gives the hash or says how to go on.
    pub fn into_lines(mut self, request: &Request, context: &Context) -> Result<String> {
        if !self.is_loaded && self.format().is_none() && self.size <= MAX_LOADED_BYTES {
            let rest = MAX_LOADED_BYTES - HEAD_BYTES + 1;
            self.is_loaded = ends_within(&self.file, rest, &mut self.head)?;
        }
        if request.encoding.is_binary(&self.head) {
            return Err(match self.format() {
                Some(Format::Pdf) => {
                    format!("{} is a PDF, which has no lines; pass `pages`", self.path).into()
                }
                _ => document::binary_error(
                    self.path,
                    &self.head,
                    "Only text, images and PDFs are read",
                ),
            });
        }
        let (lines, total) = self
            .select(request, context)
            .map_err(|error| error.at(self.path))?;
        let Numbered {
            text,
            first,
            last,
            end,
        } = lines;
        let of_total = total
            .map(|total| format!(" of {total}"))
            .unwrap_or_default();
        let note = match end {
            End::Missed { lines: 0 } => format!("[empty file; hash {}]", hash::of(&self.head)),
            End::Missed { lines } => {
                bail!(
                    "{} has {}; `offset` {first} is past its end",
                    self.path,
                    counted(lines, "line")
                )
            }
            End::MoreLines => format!(
                "[lines {first}-{last}{of_total}; continue with offset={}]",
                last + 1
            ),
            End::CutLine { column } => {
                format!(
                    "[line {last}{of_total} is cut; continue with offset={last} column={column}]"
                )
            }
            End::OfFile
                if self.is_loaded
                    && first == 1
                    && !matches!(request.start, Start::At { column: 2.., .. }) =>
            {
                format!("[hash {}]", hash::of(&self.head))
            }
            End::OfFile => "[end of file]".into(),
        };
        Ok(text + document::notebook_hint(self.path) + &note)
    }

    /// Also gives the file's number of lines, where that costs nothing more.
    fn select(
        &self,
        request: &Request,
        context: &Context,
    ) -> Result<(Numbered, Option<u64>), Error> {
        let encoding = request.encoding.or_bom(&self.head);
        let (head, malformed) = encoding.decode_lossy(&self.head);
        // A decoder marks bad bytes with U+FFFD, which a sound file may hold too. Streamed UTF-8
        // has no decoder.
        let marks_errors = if self.is_loaded {
            malformed
        } else {
            encoding != Encoding::default()
        };
        let number = |source: &mut dyn BufRead, lines_before, line, column| {
            let place = numbered::Place {
                lines_before,
                line,
                column,
            };
            numbered::read(source, place, request, encoding, marks_errors)
        };
        let first_of_tail = |total: u64, lines| total.saturating_sub(lines) + 1;

        if self.is_loaded {
            let total = seek::count_lines(head.as_bytes());
            let (line, column) = match request.start {
                Start::At { line, column } => (line, column),
                Start::Tail(lines) => (first_of_tail(total, lines), 1),
            };
            return Ok((number(&mut head.as_bytes(), 0, line, column)?, Some(total)));
        }
        let stream = || {
            (&self.file).rewind()?;
            let decoded = encoding.reader(Cancellable(&self.file, context));
            Ok::<_, Error>(BufReader::with_capacity(64 << 10, decoded))
        };
        match request.start {
            Start::At { line, column } => Ok((number(&mut stream()?, 0, line, column)?, None)),
            Start::Tail(lines) => {
                let (lines_before, ending) = seek::ending(stream()?)?;
                let total = lines_before + seek::count_lines(&ending);
                let line = first_of_tail(total, lines);
                // The first line of `ending` may lack its start.
                let lines = if line > lines_before + 1 {
                    number(&mut &ending[..], lines_before, line, 1)?
                } else {
                    number(&mut stream()?, 0, line, 1)?
                };
                Ok((lines, Some(total)))
            }
        }
    }
}
