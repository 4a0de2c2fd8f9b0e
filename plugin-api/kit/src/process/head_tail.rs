use std::collections::VecDeque;

const BYTES_PER_END: usize = 8 * 1024;

/// Keeps the start and the end of a stream, and counts the bytes between them. In a program's
/// stderr, those parts hold the first error and the final summary.
#[derive(Default)]
pub(super) struct HeadTailBuffer {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl HeadTailBuffer {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(BYTES_PER_END - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(BYTES_PER_END);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    pub(super) fn into_text(mut self) -> String {
        if self.omitted > 0 {
            self.head
                .extend(format!("\n[{} bytes omitted]\n", self.omitted).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
