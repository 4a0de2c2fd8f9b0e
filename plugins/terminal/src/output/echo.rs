//! Tells a terminal's echo of what was typed from the program's answer.

/// The longest unfinished echo that is looked for. The search takes the square of this at worst.
const MAX_PARTIAL_ECHO: usize = 4096;

/// Typed text whose echo has not been seen yet.
#[derive(Clone, Copy, Default)]
pub struct Echo<'a>(&'a str);

impl<'a> Echo<'a> {
    pub fn of(typed: &'a str) -> Self {
        Self(typed)
    }

    /// Returns plain `output` without the echo. Each typed line is expected once, in order, at the
    /// end of a line of output, since a prompt may stand before it.
    pub fn remove_from(&mut self, output: &str) -> String {
        let mut answer = String::new();
        let (mut typed, mut later) = first_line(self.0);
        for line in output.split_inclusive('\n') {
            if typed.is_empty() {
                answer += line;
            } else if let Some(prompt) = line.trim_end().strip_suffix(typed) {
                self.0 = later;
                (typed, later) = first_line(later);
                answer.extend([prompt, if line.ends_with('\n') { "\n" } else { "" }]);
            } else {
                answer += without_start_of(typed, line);
            }
        }
        answer
    }
}

/// The first line of `text` that is not blank, and what follows it.
fn first_line(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let (line, later) = text.split_once(['\n', '\r']).unwrap_or((text, ""));
    (line.trim_end(), later)
}

/// A line editor echoes key by key, so an unfinished line may end in the start of what was typed.
fn without_start_of<'l>(typed: &str, line: &'l str) -> &'l str {
    if line.ends_with('\n') {
        return line;
    }
    let earliest =
        line.ceil_char_boundary(line.len().saturating_sub(typed.len().min(MAX_PARTIAL_ECHO)));
    let mut starts = line[earliest..].char_indices().map(|(at, _)| earliest + at);
    let start = starts.find(|&start| typed.starts_with(&line[start..]));
    &line[..start.unwrap_or(line.len())]
}
