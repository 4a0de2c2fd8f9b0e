//! A parsed file, and the identifiers in it.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use memchr::memmem::Finder;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::Language;
use super::mentions::mentions;

/// Error recovery can take quadratic time on text that is not the language at all.
const PARSE_TIME: Duration = Duration::from_secs(20);

pub struct Source<'a> {
    pub language: Language,
    pub text: &'a str,
    tree: Tree,
}

impl<'a> Source<'a> {
    pub fn parse(
        language: Language,
        text: &'a str,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, String> {
        let mut parser = Parser::new();
        parser
            .set_language(&language.grammar())
            .map_err(|error| error.to_string())?;
        let started = Instant::now();
        let mut check = |_: &ParseState| match cancelled() || started.elapsed() > PARSE_TIME {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        let mut read = |offset, _| text.as_bytes().get(offset..).unwrap_or_default();
        let options = ParseOptions::new().progress_callback(&mut check);
        match parser.parse_with_options(&mut read, None, Some(options)) {
            Some(tree) => Ok(Self {
                language,
                text,
                tree,
            }),
            None if cancelled() => Err("cancelled".into()),
            None => Err(format!("parsing took over {} s", PARSE_TIME.as_secs())),
        }
    }

    pub fn text_of(&self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// The offsets at which `name` stands as a whole word, in code or not.
    pub fn mentions(&self, name: &str) -> Vec<usize> {
        mentions(&Finder::new(name), self.text.as_bytes())
    }

    /// Calls `enter` with each node and its ancestors, outermost first, and goes into the nodes for
    /// which it says so. It loops rather than recurses, since code can nest without bound.
    pub fn visit<'t>(&'t self, mut enter: impl FnMut(Node<'t>, &[Node<'t>]) -> bool) {
        let mut cursor = self.tree.walk();
        let mut ancestors = Vec::new();
        loop {
            let node = cursor.node();
            if enter(node, &ancestors) && cursor.goto_first_child() {
                ancestors.push(node);
                continue;
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return;
                }
                ancestors.pop();
            }
        }
    }

    /// Those of `hits`, the sorted offsets of a name `length` bytes long, that are identifiers.
    pub fn identifiers(&self, hits: &[usize], length: usize) -> Vec<usize> {
        let mut found = Vec::new();
        self.visit(|node, ancestors| {
            let inside = within(hits, node.byte_range());
            let parent = ancestors.last().map_or("", Node::kind);
            if inside.is_empty() {
                return false;
            } else if node.kind() == "preproc_arg" {
                let literals = literals_in_macro(self.text_of(node));
                found.extend(
                    inside
                        .iter()
                        .filter(|&&hit| !covers(&literals, hit - node.start_byte())),
                );
            } else if node.byte_range().len() == length && self.is_identifier(node, parent) {
                found.push(node.start_byte());
                return false;
            }
            true
        });
        found
    }

    /// Those of the sorted `hits` that lie in comments.
    pub fn in_comments(&self, hits: &[usize]) -> Vec<usize> {
        let mut found = Vec::new();
        self.visit(|node, _| {
            let inside = within(hits, node.byte_range());
            let is_comment = node.kind().ends_with("comment");
            if is_comment {
                found.extend(inside);
            }
            !is_comment && !inside.is_empty()
        });
        found
    }

    fn is_identifier(&self, node: Node<'_>, parent: &str) -> bool {
        match (node.kind(), parent) {
            (_, "lifetime" | "label") => false,
            // `<input>` is HTML, whatever variable has that name.
            (_, "jsx_opening_element" | "jsx_closing_element" | "jsx_self_closing_element") => {
                node.kind() == "identifier" && !self.text_of(node).starts_with(char::is_lowercase)
            }
            // Words that the grammars single out although programs define them.
            ("primitive_type", _) | ("default" | "union" | "gen", "token_tree") => true,
            (kind, _) => node.child_count() == 0 && kind.contains("identifier"),
        }
    }

    /// The ranges of string literals, less Python's docstrings, whose indentation means nothing.
    pub fn strings(&self) -> Vec<Range<usize>> {
        let mut strings = Vec::new();
        self.visit(|node, ancestors| {
            let is_string = node.kind().contains("string");
            let is_statement = ancestors
                .last()
                .is_some_and(|p| p.kind() == "expression_statement");
            if is_string && !is_statement {
                strings.push(node.byte_range());
            }
            !is_string
        });
        strings
    }
}

/// The sorted `offsets` that lie in `range`.
pub fn within(offsets: &[usize], range: Range<usize>) -> &[usize] {
    let rest = &offsets[offsets.partition_point(|&offset| offset < range.start)..];
    &rest[..rest.partition_point(|&offset| offset < range.end)]
}

/// Whether one of the sorted, disjoint `ranges` holds `offset`.
pub fn covers(ranges: &[Range<usize>], offset: usize) -> bool {
    let next = ranges.get(ranges.partition_point(|range| range.end <= offset));
    next.is_some_and(|range| range.contains(&offset))
}

/// The strings and comments in the body of a C macro, which the grammar leaves as one token.
fn literals_in_macro(body: &str) -> Vec<Range<usize>> {
    let bytes = body.as_bytes();
    let mut literals = Vec::new();
    let mut start = 0;
    while let Some(rest) = bytes.get(start..).filter(|rest| !rest.is_empty()) {
        let length = match rest {
            [b'/', b'/', ..] => rest.len(),
            [b'/', b'*', inner @ ..] => {
                memchr::memmem::find(inner, b"*/").map_or(rest.len(), |end| end + 4)
            }
            [quote @ (b'"' | b'\''), ..] => {
                let mut end = 1;
                while let Some(byte) = rest.get(end).filter(|byte| *byte != quote) {
                    end += if *byte == b'\\' { 2 } else { 1 };
                }
                end + 1
            }
            _ => {
                start += 1;
                continue;
            }
        };
        literals.push(start..start + length);
        start += length;
    }
    literals
}
