//! A command's output in bounded memory: how it began, and the latest of it.

use std::io;
use std::ops::Range;

use memmap2::MmapMut;

const HEAD_BYTES: usize = 64 << 10;
const TAIL_BYTES: usize = 1 << 20;

/// UTF-8 text, escape sequences included. An offset counts bytes since the command began.
pub struct Transcript {
    /// The head, then a ring for the tail. A mapping costs only the pages that are used, and can be
    /// withheld from reapers, which are forks and would each keep a copy of all earlier output.
    memory: MmapMut,
    len: usize,
}

/// A copy of what is kept from some offset on, to work on without holding a lock.
pub struct Snapshot {
    /// The offset that was asked for.
    pub from: usize,
    /// Present only if output was dropped between it and `tail`.
    pub head: Option<Span>,
    pub tail: Span,
}

/// A stretch of output with no gap.
pub struct Span {
    pub start: usize,
    pub text: String,
}

impl Span {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

impl Transcript {
    pub fn new() -> io::Result<Self> {
        let memory = MmapMut::map_anon(HEAD_BYTES + TAIL_BYTES)?;
        // This only makes starting a command cheaper.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::DontFork);
        Ok(Self { memory, len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, text: &str) {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let place = self.place(self.len, rest.len());
            let (now, later) = rest.split_at(place.len());
            self.memory[place].copy_from_slice(now);
            self.len += now.len();
            rest = later;
        }
    }

    pub fn since(&self, from: usize) -> Snapshot {
        let from = from.min(self.len);
        let oldest_in_tail = self.len.saturating_sub(TAIL_BYTES);
        let has_gap = oldest_in_tail > HEAD_BYTES;
        Snapshot {
            from,
            head: (has_gap && from < HEAD_BYTES).then(|| self.span(from..HEAD_BYTES)),
            tail: self.span(
                if has_gap {
                    from.max(oldest_in_tail)
                } else {
                    from
                }..self.len,
            ),
        }
    }

    /// The whole characters within `range`.
    fn span(&self, range: Range<usize>) -> Span {
        let mut bytes = Vec::with_capacity(range.len());
        while bytes.len() < range.len() {
            let place = self.place(range.start + bytes.len(), range.len() - bytes.len());
            bytes.extend_from_slice(&self.memory[place]);
        }
        let is_continuation = |byte: &&u8| **byte & 0xC0 == 0x80;
        let broken = bytes.iter().take_while(is_continuation).count();
        let whole = bytes[broken..].utf8_chunks().next();
        Span {
            start: range.start + broken,
            text: whole.map_or("", |chunk| chunk.valid()).to_owned(),
        }
    }

    /// Where up to `count` bytes from `offset` lie in memory, as far as the ring's end.
    fn place(&self, offset: usize, count: usize) -> Range<usize> {
        let start = match offset.checked_sub(HEAD_BYTES) {
            Some(past_head) => HEAD_BYTES + past_head % TAIL_BYTES,
            None => offset,
        };
        start..self.memory.len().min(start + count)
    }
}
