//! The vocabulary in which the table describes a language.

use super::place::Place;

/// What a run of characters opens, and where.
#[derive(Clone, Copy)]
pub struct Rule {
    pub open: &'static str,
    pub guard: Option<Guard>,
    pub body: Body,
    /// Where the body is written for people, so that markers count in it.
    pub is_comment: Guard,
}

pub type Guard = fn(&Place) -> bool;

/// Takes the text from the opener on. Gives the token's length, or else how far it looked in vain.
pub type Measure = fn(&[u8]) -> Result<usize, usize>;

/// Takes the text from the opener on. Gives the opener's full length, and the closer that it asks for.
pub type ReadOpener = fn(&[u8]) -> Option<(usize, Vec<u8>)>;

#[derive(Clone, Copy)]
pub enum Body {
    RestOfLine,
    /// Runs to `close`, or to the end of the file.
    Block {
        close: &'static str,
        nests: bool,
    },
    Quoted(Quote),
    /// Closed by something that depends on the opener, as `r##"` is.
    Fenced(ReadOpener),
    /// Starts on the next line, and runs to a line that holds its terminator.
    Heredoc(ReadOpener),
    Measured(Measure),
    /// Another language, named by its key in the table.
    Embedded {
        language: &'static str,
        close: &'static str,
    },
}

#[derive(Clone, Copy)]
pub struct Quote {
    pub close: &'static str,
    pub escape: Option<u8>,
    pub spans_lines: bool,
    /// What opens code inside the string. It ends in a bracket, whose partner closes the code.
    pub hole: Option<&'static str>,
}

impl Rule {
    const fn new(open: &'static str, body: Body) -> Self {
        Self {
            open,
            guard: None,
            body,
            is_comment: |_| false,
        }
    }

    /// Makes the rule apply only in some places.
    pub const fn only(self, guard: Guard) -> Self {
        Self {
            guard: Some(guard),
            ..self
        }
    }

    pub const fn comment(self) -> Self {
        self.docstring(|_| true)
    }

    /// Makes a string count as a comment in some places.
    pub const fn docstring(self, is_comment: Guard) -> Self {
        Self { is_comment, ..self }
    }

    pub const fn escape(mut self, escape: Option<u8>) -> Self {
        if let Body::Quoted(quote) = &mut self.body {
            quote.escape = escape;
        }
        self
    }

    pub const fn raw(self) -> Self {
        self.escape(None)
    }

    pub const fn hole(mut self, open: &'static str) -> Self {
        if let Body::Quoted(quote) = &mut self.body {
            quote.hole = Some(open);
        }
        self
    }
}

pub const fn line(open: &'static str) -> Rule {
    Rule::new(open, Body::RestOfLine).comment()
}

pub const fn block(open: &'static str, close: &'static str) -> Rule {
    Rule::new(
        open,
        Body::Block {
            close,
            nests: false,
        },
    )
    .comment()
}

pub const fn nested(open: &'static str, close: &'static str) -> Rule {
    Rule::new(open, Body::Block { close, nests: true }).comment()
}

/// A string within one line, with backslash escapes.
pub const fn string(quote: &'static str) -> Rule {
    quoted(quote, quote, false)
}

/// A string of any number of lines, with backslash escapes.
pub const fn long(quote: &'static str) -> Rule {
    quoted(quote, quote, true)
}

/// A string of any number of lines, without escapes.
pub const fn verbatim(open: &'static str, close: &'static str) -> Rule {
    quoted(open, close, true).raw()
}

const fn quoted(open: &'static str, close: &'static str, spans_lines: bool) -> Rule {
    Rule::new(
        open,
        Body::Quoted(Quote {
            close,
            escape: Some(b'\\'),
            spans_lines,
            hole: None,
        }),
    )
}

pub const fn fenced(open: &'static str, read: ReadOpener) -> Rule {
    Rule::new(open, Body::Fenced(read))
}

pub const fn heredoc(open: &'static str, read: ReadOpener) -> Rule {
    Rule::new(open, Body::Heredoc(read))
}

pub const fn measured(open: &'static str, measure: Measure) -> Rule {
    Rule::new(open, Body::Measured(measure))
}

/// Code that would otherwise be taken for an opener, such as Perl's `$#`.
pub const fn plain(code: &'static str) -> Rule {
    measured(code, |_| Ok(0))
}

/// Takes the meaning from the next character, as a backslash does in a shell.
pub const fn quoting(open: &'static str) -> Rule {
    match open.len() {
        1 => measured(open, |_| Ok(2)),
        _ => measured(open, |_| Ok(3)),
    }
}

pub const fn embedded(open: &'static str, close: &'static str, language: &'static str) -> Rule {
    Rule::new(open, Body::Embedded { language, close })
}
