//! Decides whether the extent of a piece of code is known, or is the parser's guess.
//!
//! A parser recovers from an unclosed brace by closing it somewhere, often at the end of the file,
//! and an edit of that span would delete all the code in between. But a file with errors cannot
//! just be refused: valid code that a grammar does not know, such as C with macros, has them too.
//! So an extent is trusted where the delimiters around it pair up and the indentation agrees.

use std::ops::Range;

use tree_sitter::Node;

use super::source::covers;
use super::{Definition, Language, Lines, Source, SyntaxError};

/// What is wrong with a file, as far as it bears on where things start and end.
pub struct Damage<'s> {
    source: &'s Source<'s>,
    lines: Lines<'s>,
    conflicts: Vec<Range<usize>>,
    /// The outermost nodes that the parser skipped or made up, in order.
    errors: Vec<Range<usize>>,
    /// The delimiters that have no partner, in order.
    unpaired: Vec<Delimiter<'s>>,
}

struct Delimiter<'s> {
    offset: usize,
    token: &'s str,
}

/// Why an extent is not trusted.
pub struct Doubt {
    pub cause: SyntaxError,
    /// Whether the extent is right if the grammar is at fault, so that the caller may insist.
    pub can_override: bool,
}

impl Source<'_> {
    pub fn damage(&self) -> Damage<'_> {
        let (mut errors, mut unpaired) = (Vec::<Range<usize>>::new(), Vec::new());
        self.visit(|node, ancestors| {
            if node.is_error() {
                self.unpaired_in(node, &mut unpaired);
            } else if node.is_missing() && self.role(node.kind()) != Role::Plain {
                // The parser made up the end, so the start is what has no partner.
                let opener = ancestors.last().and_then(|parent| parent.child(0));
                let offset = self.range_of(opener.unwrap_or(node)).start;
                let token = opener.map(|opener| self.text_of(opener));
                let token = token.filter(|it| it.len() < 8 && self.role(it) != Role::Plain);
                let token = token.unwrap_or(node.kind());
                unpaired.push(Delimiter { offset, token });
            }
            let is_outermost = errors.last().is_none_or(|e| e.end <= node.start_byte());
            if (node.is_error() || node.is_missing()) && is_outermost {
                errors.push(self.range_of(node));
            }
            node.has_error()
        });
        unpaired.sort_by_key(|delimiter| delimiter.offset);
        Damage {
            source: self,
            lines: Lines::new(self.text),
            conflicts: self.conflicts(),
            errors,
            unpaired,
        }
    }

    /// Valid nodes have all their delimiters, so only an error's own tokens can lack a partner.
    fn unpaired_in<'s>(&'s self, error: Node<'s>, unpaired: &mut Vec<Delimiter<'s>>) {
        let mut open: Vec<Delimiter<'s>> = Vec::new();
        let mut cursor = error.walk();
        let itself = (error.child_count() == 0).then_some(error);
        for node in error.children(&mut cursor).chain(itself) {
            let offset = self.range_of(node).start;
            let rest = self.text.get(offset..).unwrap_or_default();
            let is_token = !node.is_named() || Some(node) == itself;
            let token = match node.kind() {
                kind if rest.starts_with("/*") && !kind.ends_with("comment") => "/*",
                "string_start" | "string_end" => "\"",
                "heredoc_start" | "heredoc_beginning" => "<<",
                _ if is_token => self.text_of(node),
                _ => continue,
            };
            let delimiter = Delimiter { offset, token };
            let innermost = open.last().map(|last| self.role(last.token));
            match (self.role(token), innermost) {
                (Role::Plain, _) => {}
                (Role::Closes(kind), Some(Role::Opens(opened))) if kind == opened => _ = open.pop(),
                (Role::Quotes(kind), Some(Role::Quotes(opened))) if kind == opened => {
                    _ = open.pop()
                }
                (Role::Closes(_), _) => unpaired.push(delimiter),
                _ => open.push(delimiter),
            }
        }
        unpaired.extend(open);
    }

    fn role(&self, token: &str) -> Role {
        match (self.language, token) {
            (_, "/*") => return Role::Quotes('*'),
            (_, "string_end") => return Role::Quotes('"'),
            (_, "heredoc_end") | (Language::Ruby | Language::Bash, "<<") => {
                return Role::Quotes('<');
            }
            // The quote of a lifetime.
            (Language::Rust, "'") => return Role::Plain,
            (Language::Ruby, "def" | "class" | "module" | "begin")
            | (Language::Ruby | Language::Bash, "if" | "case" | "do") => return Role::Opens('k'),
            (Language::Ruby, "end") | (Language::Bash, "fi" | "esac" | "done") => {
                return Role::Closes('k');
            }
            _ => {}
        }
        let role = token.chars().find_map(|character| match character {
            '(' | '[' | '{' => Some(Role::Opens(character)),
            ')' => Some(Role::Closes('(')),
            ']' => Some(Role::Closes('[')),
            '}' => Some(Role::Closes('{')),
            '"' | '\'' | '`' => Some(Role::Quotes(character)),
            _ => None,
        });
        role.unwrap_or(Role::Plain)
    }
}

/// What a token does to nesting. Partners have the same character, which for keywords is `k`.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    Opens(char),
    Closes(char),
    Quotes(char),
}

impl Damage<'_> {
    /// Why a definition may not have the extent that the tree gives it.
    pub fn doubt_about(&self, definition: &Definition<'_>) -> Option<Doubt> {
        self.doubt(definition.code.clone(), definition.name_start)
    }

    /// Why `span` may not be the extent that its author meant. The lines up to the one that holds
    /// `header` are its attributes and signature, which need not be indented.
    pub fn doubt(&self, span: Range<usize>, header: usize) -> Option<Doubt> {
        let doubt = |can_override, cause| {
            Some(Doubt {
                cause,
                can_override,
            })
        };
        let own = self.lines.around(span.start).start..self.lines.around(span.end).end;
        let next = self.next_line(own.end);
        let reach = own.start..next.as_ref().map_or(own.end, |next| next.end);
        if let Some(conflict) = self.conflicts.first().filter(|it| it.start < reach.end) {
            return doubt(false, SyntaxError::conflict(conflict));
        }
        if let Some(offset) = self.source.cuts_conditional(&span) {
            let message = "this directive's `#if` and `#endif` are not both inside it";
            return doubt(false, SyntaxError::new(offset, message));
        }
        let (before, rest) = (self.unpaired)
            .split_at((self.unpaired).partition_point(|delimiter| delimiter.offset < own.start));
        if let Some(inside) = rest.first().filter(|it| it.offset <= own.end) {
            return doubt(false, inside.error());
        }

        let nearby = &self.errors[self.errors.partition_point(|e| e.end < reach.start)..];
        let nearby = nearby.first().filter(|error| error.start <= reach.end);
        let unpaired = before.last().or(rest.first());
        let cause = unpaired.map(Delimiter::error).or_else(|| {
            nearby.map(|error| SyntaxError::new(error.start, "the code does not parse"))
        });
        let Some(cause) = cause else {
            let message = "the indentation says that it ends here, so a brace or comment is open";
            return doubt(
                true,
                SyntaxError::new(self.early_end(span, header)?, message),
            );
        };
        if !self.indentation_agrees(&span, header, next) {
            return doubt(false, cause);
        }
        let has_error = nearby.is_some_and(|error| error.start <= own.end);
        doubt(true, cause).filter(|_| !before.is_empty() || (has_error && !rest.is_empty()))
    }

    /// The first cause for which strings and code may have been taken for each other, so that not
    /// even single names are known to be code.
    pub fn open_quote_or_conflict(&self) -> Option<SyntaxError> {
        let is_quote = |it: &&Delimiter<'_>| matches!(self.source.role(it.token), Role::Quotes(_));
        let conflict = self.conflicts.first().map(SyntaxError::conflict);
        conflict.or_else(|| self.unpaired.iter().find(is_quote).map(Delimiter::error))
    }

    /// The first cause for which whole definitions may be missing from the tree.
    pub fn first_unpaired(&self) -> Option<SyntaxError> {
        let conflict = self.conflicts.first().map(SyntaxError::conflict);
        conflict.or_else(|| self.unpaired.first().map(Delimiter::error))
    }

    /// The first line after `offset` that is not blank.
    fn next_line(&self, offset: usize) -> Option<Range<usize>> {
        let rest = self.source.text[offset..].trim_start();
        (!rest.is_empty()).then(|| self.lines.around(self.source.text.len() - rest.len()))
    }

    /// The lines of `span` after its header that hold code: offset, indentation and trimmed text.
    fn body_lines(
        &self,
        span: &Range<usize>,
        header: usize,
    ) -> impl Iterator<Item = (usize, usize, &str)> {
        let mut offset = self.lines.around(header).end;
        let text = self.source.text.get(offset..span.end).unwrap_or_default();
        text.split_inclusive('\n').filter_map(move |line| {
            offset += line.len();
            let code = line.trim();
            let is_comment = ["//", "/*", "*", "#"].iter().any(|it| code.starts_with(it));
            let start = offset - line.trim_start().len();
            (!code.is_empty() && !is_comment).then(|| (start, indentation(line), code))
        })
    }

    fn indentation_at(&self, offset: usize) -> usize {
        indentation(&self.source.text[self.lines.around(offset)])
    }

    /// Whether the indentation alone would give the span the same end.
    fn indentation_agrees(
        &self,
        span: &Range<usize>,
        header: usize,
        next: Option<Range<usize>>,
    ) -> bool {
        let base = self.indentation_at(span.start);
        let is_python = self.source.language == Language::Python;
        let mut body = self.body_lines(span, header).peekable();
        while let Some((_, indent, code)) = body.next() {
            let agrees = match (is_closer(code), body.peek()) {
                (true, None) => indent == base || (indent > base && is_python),
                (true, Some(_)) if indent == base => code.ends_with(['{', '(', '[', ':']),
                _ => indent > base || (indent == base && continues(code)) || is_label(code),
            };
            // A signature may end with `)` on a line of its own, before the line with its `{`.
            let opens_body = body.peek().is_some_and(|(.., next)| continues(next));
            if !(agrees || (indent == base && code.starts_with(')') && opens_body)) {
                return false;
            }
        }
        // Deeper lines are left over from a span that ends too soon, unless its statement goes on,
        // as it does after the condition of an `if` or in a chain of calls.
        let text = self.source.text;
        let rest = text.get(span.end..self.lines.around(span.end).end);
        let goes_on = rest.is_some_and(|rest| {
            rest.trim_end()
                .ends_with(['{', '(', ')', ':', ',', '&', '|'])
        });
        goes_on
            || next.is_none_or(|next| {
                self.indentation_at(next.start) <= base
                    || text[next]
                        .trim_start()
                        .starts_with(['.', '?', ':', '&', '|'])
            })
    }

    /// Two mistakes can cancel out, as when a comment is left open until the next one ends. The
    /// code then parses, but has a closing line at its own indentation with more code after it.
    fn early_end(&self, span: Range<usize>, header: usize) -> Option<usize> {
        let base = self.indentation_at(span.start);
        let text = self
            .source
            .text
            .get(self.lines.around(header).end..span.end)?;
        let first = text.lines().find(|line| !matches!(line.trim(), "" | "{"))?;
        // The contents of a namespace are often not indented at all.
        if indentation(first) <= base {
            return None;
        }
        let body: Vec<_> = self.body_lines(&span, header).collect();
        let mut strings = None;
        body.windows(2).find_map(|pair| match pair {
            [(offset, own, "}" | "};" | "end"), (_, next, code)]
                if *own == base && *next == base && !continues(code) =>
            {
                let strings = strings.get_or_insert_with(|| self.source.strings());
                (!is_closer(code) && !covers(strings, *offset)).then_some(*offset)
            }
            _ => None,
        })
    }
}

impl Delimiter<'_> {
    fn error(&self) -> SyntaxError {
        let token = match self.token {
            "string_end" => "\"",
            "heredoc_end" => "<<",
            token => token.lines().next().unwrap_or_default(),
        };
        let token = bx_plugin_kit::clip(token, 20);
        SyntaxError::new(self.offset, format!("unbalanced `{token}`"))
    }
}

/// The width of the line's leading white space, with a tab as eight columns.
fn indentation(line: &str) -> usize {
    let width = |byte| match byte {
        b' ' => Some(1),
        b'\t' => Some(8),
        _ => None,
    };
    line.bytes().map_while(width).sum()
}

fn first_word(code: &str) -> &str {
    let is_boundary = |character: char| !character.is_alphanumeric() && character != '_';
    code.split(is_boundary).next().unwrap_or_default()
}

fn is_closer(code: &str) -> bool {
    code.starts_with(['}', ')', ']']) || first_word(code) == "end"
}

/// Whether a line at a definition's own indentation is still a part of it.
fn continues(code: &str) -> bool {
    let keywords = ["where", "else", "rescue", "ensure", "catch", "finally"];
    code.starts_with(['{', '>']) || keywords.contains(&first_word(code))
}

/// A label, such as C's `out:` or C++'s `public:`, may have any indentation.
fn is_label(code: &str) -> bool {
    let word = first_word(code);
    !word.is_empty() && word != "try" && code[word.len()..].trim() == ":"
}
