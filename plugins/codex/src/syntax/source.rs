//! A parsed file, and the identifiers in it.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use memchr::memmem::Finder;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::Language;
use super::budget::{Permit, TREES};
use super::literals::literals;
use super::mentions::mentions;
use super::preprocessor::{Hidden, preprocess};
use super::workarounds::respell;

/// Error recovery can take quadratic time on text that is not the language at all.
const PARSE_TIME: Duration = Duration::from_secs(20);

/// It holds a share of the process's budget for trees, so do not keep it while waiting.
pub struct Source<'a> {
    pub language: Language,
    pub text: &'a str,
    tree: Tree,
    hidden: Hidden,
    /// Comes last, so that it is released after the tree is freed.
    _permit: Permit<'static>,
}

impl<'a> Source<'a> {
    pub fn parse(
        language: Language,
        text: &'a str,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, String> {
        let permit = TREES.acquire(text.len(), cancelled).ok_or("cancelled")?;
        let started = Instant::now();
        let parse = |input: &[u8]| parse_bytes(language, input, started, cancelled);
        let has_preprocessor = language.is_c() || language == Language::CSharp;
        let (mut input, mut hidden) = (Cow::from(text.as_bytes()), Hidden::default());
        if has_preprocessor {
            (*input.to_mut(), hidden) = preprocess(language, text);
        }
        // These grammars demand a line break at the end of the file, although compilers do not.
        if (has_preprocessor || language == Language::Go) && !text.ends_with('\n') {
            input.to_mut().push(b'\n');
        }
        let mut tree = parse(&input)?;
        if tree.root_node().has_error()
            && let Some(input) = respell(language, text, parse)?
        {
            tree = parse(&input)?;
        }
        Ok(Self {
            language,
            text,
            tree,
            hidden,
            _permit: permit,
        })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The node's bytes in the text. In the tree, a node may include a final line break that the
    /// text lacks.
    pub fn range_of(&self, node: Node<'_>) -> Range<usize> {
        node.start_byte().min(self.text.len())..node.end_byte().min(self.text.len())
    }

    pub fn text_of(&self, node: Node<'_>) -> &'a str {
        self.text.get(self.range_of(node)).unwrap_or_default()
    }

    /// The offset of a directive in `span` whose `#if … #endif` reaches outside it.
    pub(super) fn cuts_conditional(&self, span: &Range<usize>) -> Option<usize> {
        let directives = &self.hidden.directives;
        let first = directives.partition_point(|(start, _)| *start < span.start);
        let mut inside = (directives[first..].iter()).take_while(|(start, _)| *start < span.end);
        let cut = inside.find(|(_, whole)| whole.start < span.start || whole.end > span.end);
        cut.map(|(start, _)| *start)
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
                found.extend(self.outside_literals(hits, self.range_of(node)));
            } else if node.byte_range().len() == length && self.is_identifier(node, parent) {
                found.push(node.start_byte());
                return false;
            }
            true
        });
        for range in &self.hidden.ranges {
            found.extend(self.outside_literals(hits, range.clone()));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Those of `hits` that are code in a `range` that has no tree, such as a macro's body.
    fn outside_literals(&self, hits: &[usize], range: Range<usize>) -> Vec<usize> {
        let mut inside = within(hits, range.clone()).to_vec();
        if !inside.is_empty() {
            let code = &self.text.as_bytes()[range.clone()];
            let literals: Vec<_> = literals(self.language, code).collect();
            inside.retain(|hit| !covers(&literals, hit - range.start));
        }
        inside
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
            ("identifier" | "constant" | "name", _) => true,
            ("variable_name", _) | ("word", "command_name" | "function_definition") => {
                self.language == Language::Bash
            }
            (kind, _) => node.child_count() == 0 && kind.contains("identifier"),
        }
    }

    /// The ranges of string literals, less Python's docstrings, whose indentation means nothing.
    pub fn strings(&self) -> Vec<Range<usize>> {
        let mut strings = Vec::new();
        self.visit(|node, ancestors| {
            let is_string = node.kind().contains("string")
                || matches!(node.kind(), "heredoc" | "heredoc_body" | "nowdoc");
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

fn parse_bytes(
    language: Language,
    input: &[u8],
    started: Instant,
    cancelled: &dyn Fn() -> bool,
) -> Result<Tree, String> {
    // Scanners take a NUL for the end of the file, although a string or a comment can hold one.
    let mut input = Cow::from(input);
    if memchr::memchr(0, &input).is_some() {
        let nuls = input.to_mut().iter_mut().filter(|byte| **byte == 0);
        nuls.for_each(|byte| *byte = b' ');
    }
    let mut parser = Parser::new();
    parser
        .set_language(&language.grammar())
        .map_err(|error| error.to_string())?;
    let mut check = |_: &ParseState| match cancelled() || started.elapsed() > PARSE_TIME {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let mut read = |offset, _| input.get(offset..).unwrap_or_default();
    let options = ParseOptions::new().progress_callback(&mut check);
    match parser.parse_with_options(&mut read, None, Some(options)) {
        Some(tree) => Ok(tree),
        None if cancelled() => Err("cancelled".into()),
        None => Err(format!("parsing took over {} s", PARSE_TIME.as_secs())),
    }
}
