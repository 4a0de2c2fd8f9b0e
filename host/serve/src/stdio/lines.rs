//! Reads a client's lines, and never holds more of one than a message may have.

use std::io;

use bx_protocol::memory::Reservation;
use bx_protocol::{MAX_MESSAGE, Payload};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::streams::Input;

/// How much of the end of a line that is too long is kept, since its id may be there.
const KEPT_TAIL: usize = 256;
const SKIP_STEP: u64 = 64 << 10;

pub struct Line {
    text: Vec<u8>,
    /// The end of a line that is too long, of which `text` is only the start.
    tail: Option<Vec<u8>>,
}

impl Line {
    pub async fn parse(self) -> Payload {
        match &self.tail {
            Some(tail) => Payload::too_large(&self.text, tail),
            None => Payload::parse(content(&self.text), Reservation::default()).await,
        }
    }

    /// The line with its line break. One that was too long still is, and has the same two ends.
    pub fn into_bytes(mut self) -> Vec<u8> {
        if !self.text.ends_with(b"\n") {
            self.text.extend(self.tail.unwrap_or_default());
        }
        if !self.text.ends_with(b"\n") {
            self.text.push(b'\n');
        }
        self.text
    }
}

/// Returns the next line that is not blank.
pub async fn next_line(input: &mut BufReader<Input>) -> io::Result<Option<Line>> {
    let mut text = Vec::new();
    while text.trim_ascii().is_empty() {
        text.clear();
        // This leaves room for a line that is exactly at the limit, and its CRLF.
        let mut limited = input.take(MAX_MESSAGE as u64 + 2);
        if limited.read_until(b'\n', &mut text).await? == 0 {
            return Ok(None);
        }
    }
    let tail = match content(&text).len() > MAX_MESSAGE {
        true => Some(skip_rest_of_line(input, &text).await?),
        false => None,
    };
    Ok(Some(Line { text, tail }))
}

fn content(line: &[u8]) -> &[u8] {
    let content = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
    content.unwrap_or(line)
}

/// Returns the last bytes of the line.
async fn skip_rest_of_line(input: &mut BufReader<Input>, start: &[u8]) -> io::Result<Vec<u8>> {
    let mut tail = start[start.len().saturating_sub(KEPT_TAIL)..].to_vec();
    while !tail.ends_with(b"\n") {
        if input.take(SKIP_STEP).read_until(b'\n', &mut tail).await? == 0 {
            break;
        }
        tail.drain(..tail.len().saturating_sub(KEPT_TAIL));
    }
    Ok(tail)
}
