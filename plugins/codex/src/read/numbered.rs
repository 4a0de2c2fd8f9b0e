//! Numbers lines until the limit or the budget is reached.

use std::io::{BufRead, Read};

use bx_plugin_kit::{DEFAULT_BUDGET, Encoding, ErrorKind, Result};

use super::{Request, seek};

/// However tight the budget, a call gets further by this much.
const MIN_LINE_BYTES: usize = 80;

/// The most that a line's number, tab and ending add to it.
const LINE_FRAME_BYTES: usize = 22;

pub struct Place {
    /// Lines of the file that precede the source.
    pub lines_before: u64,
    pub line: u64,
    pub column: u64,
}

pub struct Numbered {
    pub text: String,
    pub first: u64,
    pub last: u64,
    pub end: End,
}

pub enum End {
    OfFile,
    MoreLines,
    /// The first line alone is over the budget, and goes on at this column.
    CutLine {
        column: u64,
    },
    /// The file has only this many lines, so none was read.
    Missed {
        lines: u64,
    },
}

/// `source` is UTF-8, decoded from `encoding`. With `marks_errors`, U+FFFD stands for bad bytes.
pub fn read(
    source: &mut dyn BufRead,
    place: Place,
    request: &Request,
    encoding: Encoding,
    marks_errors: bool,
) -> Result<Numbered> {
    let first = place.line;
    let mut last = place.lines_before + seek::skip_lines(source, first - 1 - place.lines_before)?;
    let at_hand = source.fill_buf()?.len();
    let mut text = String::with_capacity((at_hand + at_hand / 4).min(DEFAULT_BUDGET));
    if at_hand == 0 {
        return Ok(Numbered {
            text,
            first,
            last,
            end: End::Missed { lines: last },
        });
    }
    let skipped = seek::skip_columns(source, place.column - 1)?;
    let mut bytes = Vec::new();
    let end = loop {
        let room = request.budget.saturating_sub(text.len() + LINE_FRAME_BYTES);
        let room = if last < first {
            room.max(MIN_LINE_BYTES)
        } else {
            room
        };
        bytes.clear();
        if source.take(room as u64 + 1).read_until(b'\n', &mut bytes)? == 0 && last >= first {
            break End::OfFile;
        }
        let is_cut = bytes.len() > room && !bytes.ends_with(b"\n");
        if last >= first && (is_cut || Some(last + 1 - first) == request.limit) {
            break End::MoreLines;
        }
        last += 1;
        let line = match str::from_utf8(&bytes) {
            Err(error) if is_cut && error.error_len().is_none() => {
                str::from_utf8(&bytes[..error.valid_up_to()])
            }
            line => line,
        };
        let line = line
            .ok()
            .filter(|line| !(marks_errors && line.contains('\u{FFFD}')));
        let line = line.ok_or(ErrorKind::Undecodable {
            encoding: encoding.name(),
            line: last,
        })?;
        let bare = line
            .strip_suffix("\r\n")
            .or(line.strip_suffix('\n'))
            .unwrap_or(line);
        text.extend([itoa::Buffer::new().format(last), "\t", bare, "\n"]);
        if is_cut {
            break End::CutLine {
                column: skipped + line.len() as u64 + 1,
            };
        }
    };
    Ok(Numbered {
        text,
        first,
        last,
        end,
    })
}
