//! Loads the text of a file that may hold a marker, and only looks through any other.

use std::io::{self, Read};

use bx_plugin_kit::{Encoding, Entry, ErrorKind, MAX_FILE_BYTES, Result, is_binary};
use memchr::memchr;

use crate::markers::Markers;

/// Small enough to stay in the processor's cache.
const WINDOW: usize = 64 << 10;

/// Gives `None` for a binary file, and for one without the words. `buffer` lasts from file to file.
pub fn text_with_words<'b>(
    file: &Entry,
    encoding: Encoding,
    markers: &Markers,
    buffer: &'b mut Vec<u8>,
) -> Result<Option<&'b mut [u8]>> {
    match look_for_words(encoding.reader(file.open()?), markers, buffer)? {
        Words::None => return Ok(None),
        Words::InLoadedFile { length } => buffer.truncate(length),
        Words::InLongerFile => {
            buffer.clear();
            let mut whole = encoding.reader(file.open()?).take(MAX_FILE_BYTES + 1);
            if whole.read_to_end(buffer)? as u64 > MAX_FILE_BYTES {
                return Err(ErrorKind::TooLarge.into());
            }
        }
    }
    end_lines_with_line_feeds(buffer);
    Ok(Some(buffer))
}

enum Words {
    None,
    /// The whole file is at the start of the buffer, as most are.
    InLoadedFile {
        length: usize,
    },
    InLongerFile,
}

/// Stops at the first word, or if the file's start shows it to be binary.
fn look_for_words(mut file: impl Read, markers: &Markers, buffer: &mut Vec<u8>) -> Result<Words> {
    let overlap = markers.longest_word();
    buffer.resize(overlap + WINDOW, 0);
    let (mut kept, mut total) = (0, 0);
    loop {
        let count = fill(&mut file, &mut buffer[kept..])?;
        let end = kept + count;
        if total == 0 && is_binary(&buffer[..end]) {
            return Ok(Words::None);
        }
        total += count as u64;
        if total > MAX_FILE_BYTES {
            return Err(ErrorKind::TooLarge.into());
        }
        let has_ended = end < buffer.len();
        match markers.may_be_in(&buffer[..end]) {
            true if has_ended && kept == 0 => return Ok(Words::InLoadedFile { length: end }),
            true => return Ok(Words::InLongerFile),
            false if has_ended => return Ok(Words::None),
            false => {}
        }
        kept = overlap.min(end);
        buffer.copy_within(end - kept..end, 0);
    }
}

/// Reads until the buffer is full or the file ends.
fn fill(file: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read(&mut buffer[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(filled)
}

/// Editors take a lone carriage return for a line's end in a file that has no other kind.
fn end_lines_with_line_feeds(text: &mut [u8]) {
    if memchr(b'\n', text).is_none() {
        text.iter_mut()
            .filter(|byte| **byte == b'\r')
            .for_each(|byte| *byte = b'\n');
    }
}
