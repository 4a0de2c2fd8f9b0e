use std::collections::VecDeque;

const KEPT: usize = 8 * 1024;

/// The two ends of a stream: a program's first complaint and its verdict.
#[derive(Default)]
pub(super) struct Ends {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Ends {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT);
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
