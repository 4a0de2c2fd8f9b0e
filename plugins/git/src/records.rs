//! Splits a stream into lines or NUL-terminated fields, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

/// The most that is kept of one record. It is more than the longest path.
const RECORD_LIMIT: u64 = 8 * 1024;

pub struct Record {
    /// Without the separator.
    pub bytes: Vec<u8>,
    /// Whether it went on past the limit.
    pub is_clipped: bool,
}

impl Record {
    /// For git's own words and for paths, as opposed to the content of files.
    pub fn text(&self) -> String {
        self.marked(String::from_utf8_lossy(&self.bytes).into_owned())
    }

    /// Adds to the decoded record a mark of whether it was clipped.
    pub fn marked(&self, text: String) -> String {
        if self.is_clipped {
            text + "… [line clipped at 8 KiB]"
        } else {
            text
        }
    }
}

pub struct Records<R> {
    reader: BufReader<R>,
    separator: u8,
}

impl<R: Read> Records<R> {
    pub fn new(reader: R, separator: u8) -> Self {
        Self {
            reader: BufReader::with_capacity(64 * 1024, reader),
            separator,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Record>> {
        let mut bytes = Vec::new();
        let mut start = self.reader.by_ref().take(RECORD_LIMIT + 1);
        if start.read_until(self.separator, &mut bytes)? == 0 {
            return Ok(None);
        }
        bytes.pop_if(|last| *last == self.separator);
        let is_clipped = bytes.len() as u64 > RECORD_LIMIT;
        if is_clipped {
            bytes.pop();
            self.reader.skip_until(self.separator)?;
        }
        Ok(Some(Record { bytes, is_clipped }))
    }
}
