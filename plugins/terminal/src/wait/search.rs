//! Looks for `wait_for` in output as it arrives.

use regex::{Regex, RegexBuilder};

use crate::output::{Echo, render};
use crate::session::Session;

/// How much searched output is searched again, for a match that arrives in pieces.
const OVERLAP: usize = 8 << 10;

/// Compiles the tool argument called `name`, if it was given. `^` and `$` match at each line.
pub fn pattern(name: &str, argument: Option<&str>) -> Result<Option<Regex>, String> {
    let compile = |text| RegexBuilder::new(text).multi_line(true).build();
    let regex = crate::given(argument).map(compile).transpose();
    regex.map_err(|error| {
        format!("`{name}` is not a valid regex. Escape literal text with \\.\n{error}")
    })
}

pub struct Search<'a> {
    pattern: &'a Regex,
    from: usize,
    echo: Echo<'a>,
}

impl<'a> Search<'a> {
    pub fn new(pattern: &'a Regex, from: usize, echo: Echo<'a>) -> Self {
        Self {
            pattern,
            from,
            echo,
        }
    }

    /// Whether the output so far matches.
    pub fn finds(&mut self, session: &Session) -> bool {
        let (snapshot, screen) = {
            let state = session.state();
            // A full-screen program redraws only what changed, so its words may be in pieces.
            let screen = state
                .full_screen()
                .filter(|_| state.transcript.len() > self.from);
            (
                state.transcript.since(self.from),
                screen.map(|it| it.text()),
            )
        };
        let tail = &snapshot.tail;
        let mut echo = self.echo;
        let spans = snapshot.head.iter().chain([tail]);
        let mut texts = spans.map(|span| echo.remove_from(&render(&span.text)));
        if texts.any(|text| self.pattern.is_match(&text))
            || screen.is_some_and(|text| self.pattern.is_match(&text))
        {
            return true;
        }
        // The next search starts at a line's start where there is one, so `^` keeps its meaning.
        let old = tail.text.len().saturating_sub(OVERLAP);
        let old = &tail.text[..tail.text.floor_char_boundary(old)];
        let line_start = old.rfind('\n').map_or(0, |newline| newline + 1);
        self.echo.remove_from(&render(&old[..line_start]));
        self.from = tail.start + line_start.max(old.len().saturating_sub(OVERLAP));
        false
    }
}
