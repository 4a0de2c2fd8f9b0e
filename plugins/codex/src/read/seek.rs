//! Moves through a stream by lines, a buffer at a time.

use std::io::{self, BufRead, Read};

use bx_plugin_kit::MAX_BUDGET;

/// The last line needs no ending to count.
pub fn count_lines(text: &[u8]) -> u64 {
    newlines(text) + u64::from(text.last().is_some_and(|&last| last != b'\n'))
}

fn newlines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// Passes over `wanted` lines, and tells how many there were.
pub fn skip_lines(source: &mut dyn BufRead, wanted: u64) -> io::Result<u64> {
    let (mut skipped, mut mid_line) = (0, false);
    while skipped < wanted {
        let buffer = source.fill_buf()?;
        if buffer.is_empty() {
            return Ok(skipped + u64::from(mid_line));
        }
        let count = newlines(buffer).min(wanted - skipped);
        skipped += count;
        mid_line = !buffer.ends_with(b"\n");
        let last =
            (skipped == wanted).then(|| memchr::memchr_iter(b'\n', buffer).nth(count as usize - 1));
        let length = last.flatten().map_or(buffer.len(), |at| at + 1);
        source.consume(length);
    }
    Ok(skipped)
}

/// Passes over up to `wanted` bytes of the current line, and on to the start of a character.
pub fn skip_columns(source: &mut dyn BufRead, wanted: u64) -> io::Result<u64> {
    let mut skipped = 0;
    loop {
        let buffer = source.fill_buf()?;
        let is_passed = |&(&byte, at): &(&u8, u64)| {
            byte != b'\n' && (at < wanted || (wanted > 0 && byte & 0xC0 == 0x80))
        };
        let length = buffer.iter().zip(skipped..).take_while(is_passed).count();
        if length == 0 {
            return Ok(skipped);
        }
        source.consume(length);
        skipped += length as u64;
    }
}

/// Reads to the end, and gives how many lines ended before the last megabyte or two, and those.
pub fn ending(mut source: impl Read) -> io::Result<(u64, Vec<u8>)> {
    let (mut lines_before, mut previous, mut latest) = (0, Vec::new(), Vec::new());
    while (&mut source)
        .take(MAX_BUDGET as u64)
        .read_to_end(&mut latest)?
        == MAX_BUDGET
    {
        lines_before += newlines(&previous);
        std::mem::swap(&mut previous, &mut latest);
        latest.clear();
    }
    previous.append(&mut latest);
    Ok((lines_before, previous))
}
