//! Tells a terminal's echo of what was typed from the program's answer.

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
        for line in output.split_inclusive('\n') {
            self.0 = self.0.trim_start();
            let (typed, later) = self.0.split_once(['\n', '\r']).unwrap_or((self.0, ""));
            let typed = typed.trim_end();
            if typed.is_empty() {
                answer += line;
            } else if let Some(prompt) = line.trim_end().strip_suffix(typed) {
                self.0 = later;
                answer.extend([prompt, if line.ends_with('\n') { "\n" } else { "" }]);
            } else {
                answer += without_start_of(typed, line);
            }
        }
        answer
    }
}

/// A line editor echoes key by key, so an unfinished line may end in the start of what was typed.
fn without_start_of<'l>(typed: &str, line: &'l str) -> &'l str {
    if line.ends_with('\n') {
        return line;
    }
    let earliest = line.ceil_char_boundary(line.len().saturating_sub(typed.len()));
    let mut starts = line[earliest..].char_indices().map(|(at, _)| earliest + at);
    let start = starts.find(|&start| typed.starts_with(&line[start..]));
    &line[..start.unwrap_or(line.len())]
}
