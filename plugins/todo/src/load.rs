//! Loads the text of a file that may hold a marker, and only looks through any other.

use std::io::Read;

use bx_plugin_kit::{Encoding, Entry, ErrorKind, MAX_FILE_BYTES, Result};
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
    if !has_words(encoding.reader(file.open()?), markers, buffer)? {
        return Ok(None);
    }
    buffer.clear();
    let mut whole = encoding.reader(file.open()?).take(MAX_FILE_BYTES + 1);
    if whole.read_to_end(buffer)? as u64 > MAX_FILE_BYTES {
        return Err(ErrorKind::TooLarge.into());
    }
    if memchr(0, buffer).is_some() {
        return Ok(None);
    }
    end_lines_with_line_feeds(buffer);
    Ok(Some(buffer))
}

/// Stops at the first word, or as soon as the file proves binary.
fn has_words(mut file: impl Read, markers: &Markers, buffer: &mut Vec<u8>) -> Result<bool> {
    let overlap = markers.longest_word();
    buffer.resize(overlap + WINDOW, 0);
    let (mut kept, mut total) = (0, 0);
    while total <= MAX_FILE_BYTES {
        let count = file.read(&mut buffer[kept..])?;
        let end = kept + count;
        if count == 0 || memchr(0, &buffer[kept..end]).is_some() {
            return Ok(false);
        }
        if markers.may_be_in(&buffer[..end]) {
            return Ok(true);
        }
        kept = overlap.min(end);
        buffer.copy_within(end - kept..end, 0);
        total += count as u64;
    }
    Err(ErrorKind::TooLarge.into())
}

/// Editors take a lone carriage return for a line's end in a file that has no other kind.
fn end_lines_with_line_feeds(text: &mut [u8]) {
    if memchr(b'\n', text).is_none() {
        text.iter_mut()
            .filter(|byte| **byte == b'\r')
            .for_each(|byte| *byte = b'\n');
    }
}
