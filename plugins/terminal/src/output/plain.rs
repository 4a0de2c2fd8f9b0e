//! Terminal output as plain text: colours go, and a redrawn line keeps its last state.

use std::collections::VecDeque;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// How far up the cursor can go.
const EDITABLE_LINES: usize = 100;
/// The length of the shortest cursor movement, so that text never outgrows its source.
const MAX_PADDING: usize = 3;

/// The result is never longer than `raw`.
pub fn render(raw: &str) -> String {
    if !raw.contains(['\x1b', '\r', '\x08', '\x07']) {
        return raw.to_owned();
    }
    let mut lines = Lines::default();
    let mut parser = Parser::<DefaultCharAccumulator>::new();
    for byte in raw.bytes() {
        parser.advance(&mut lines, byte);
    }
    lines.into_text()
}

/// `raw` less an escape sequence at its end whose remainder has yet to arrive.
pub fn without_unfinished_escape(raw: &str) -> &str {
    let before_parameters = raw.trim_end_matches(|c| matches!(c, '0'..='?'));
    raw.strip_suffix('\x1b')
        .or_else(|| before_parameters.strip_suffix("\x1b["))
        .unwrap_or(raw)
}

#[derive(Default)]
struct Lines {
    /// Lines beyond the cursor's reach.
    settled: String,
    above: VecDeque<Vec<char>>,
    line: Vec<char>,
    /// Nearest last.
    below: Vec<Vec<char>>,
    column: usize,
    /// The row of the last jump to an absolute position.
    jumped_to_row: usize,
}

impl Lines {
    fn up(&mut self, count: usize) {
        let kept = self.above.len().saturating_sub(count);
        for line in self.above.drain(kept..).rev() {
            self.below.push(std::mem::replace(&mut self.line, line));
        }
    }

    fn down(&mut self, count: usize) {
        let kept = self.below.len().saturating_sub(count);
        for line in self.below.drain(kept..).rev() {
            self.above
                .push_back(std::mem::replace(&mut self.line, line));
        }
    }

    fn new_line(&mut self) {
        let next = self.below.pop().unwrap_or_default();
        self.above
            .push_back(std::mem::replace(&mut self.line, next));
        self.column = 0;
        if self.above.len() > EDITABLE_LINES {
            self.settled
                .extend(self.above.pop_front().unwrap_or_default());
            self.settled.push('\n');
        }
    }

    fn into_text(mut self) -> String {
        self.below.retain(|line| !line.is_empty());
        self.down(self.below.len());
        for line in self.above {
            self.settled.extend(line);
            self.settled.push('\n');
        }
        self.settled.extend(self.line);
        self.settled
    }
}

impl Perform for Lines {
    fn print(&mut self, character: char) {
        // A terminal would show "doneloading" for "downloading\rdone". A reader wants "done".
        if self.column == 0 {
            self.line.clear();
        }
        if let Some(cell) = self.line.get_mut(self.column) {
            *cell = character;
            self.column += 1;
        } else {
            self.line
                .resize(self.column.min(self.line.len() + MAX_PADDING), ' ');
            self.line.push(character);
            self.column = self.line.len();
        }
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\n' => self.new_line(),
            b'\r' => self.column = 0,
            b'\x08' => self.column = self.column.saturating_sub(1),
            b'\t' | b'\0' => self.print(char::from(control)),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: u8) {
        if ignore || !intermediates.is_empty() {
            return;
        }
        let mut numbers = params.iter().flatten().map(|&number| usize::from(number));
        let mode = numbers.next().unwrap_or(0);
        let count = mode.max(1);
        match action {
            b'A' | b'F' => self.up(count),
            b'B' | b'E' => self.down(count),
            b'C' => self.column += count,
            b'D' => self.column = self.column.saturating_sub(count),
            b'G' => self.column = count - 1,
            // Here, each row that is drawn becomes a line. The `screen` module keeps the layout.
            b'H' | b'f' => {
                if self.jumped_to_row != count && !self.line.is_empty() {
                    self.new_line();
                }
                self.jumped_to_row = count;
                self.column = numbers.next().unwrap_or(1).saturating_sub(1);
            }
            b'J' if mode == 0 => {
                self.line.truncate(self.column);
                self.below.clear();
            }
            b'K' if mode == 0 => self.line.truncate(self.column),
            b'K' if mode == 2 || self.column >= self.line.len() => self.line.clear(),
            _ => {}
        }
        if matches!(action, b'E' | b'F') {
            self.column = 0;
        }
    }
}
