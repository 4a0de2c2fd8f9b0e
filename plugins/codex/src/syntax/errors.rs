//! Finds syntax errors.

use std::ops::Range;
use std::path::Path;

use bx_plugin_kit::clip;
use memchr::memmem;
use tree_sitter::Node;

use super::source::covers;
use super::{Language, Lines, Source};

#[derive(Debug)]
pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

impl SyntaxError {
    pub(super) fn new(offset: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { offset, message }
    }

    pub(super) fn conflict(range: &Range<usize>) -> Self {
        Self::new(range.start, "unresolved merge conflict")
    }

    /// `path:line:column: message`
    pub fn describe(&self, path: &Path, lines: &Lines<'_>) -> String {
        let position = lines.position(self.offset);
        format!("{}:{position}: {}", path.display(), self.message)
    }
}

impl Source<'_> {
    /// The syntax errors, in order.
    pub fn errors(&self) -> Vec<SyntaxError> {
        let mut errors = Vec::new();
        let is_python = self.language == Language::Python;
        self.visit(|node, ancestors| {
            let mut report = |offset, message| errors.push(SyntaxError { offset, message });
            if node.is_missing() {
                report(node.start_byte(), format!("missing `{}`", node.kind()));
            } else if node.is_error() {
                // Recovery wraps whole valid statements too; an error inside is nearer the cause.
                if node
                    .children(&mut node.walk())
                    .any(|child| child.has_error())
                {
                    return true;
                }
                let culprit = first_stray_token(node);
                let rest = self
                    .text
                    .get(culprit.start_byte()..node.end_byte())
                    .unwrap_or_default();
                let text = clip(rest, 60);
                let text = text.lines().next().unwrap_or_default().trim();
                report(culprit.start_byte(), format!("cannot parse `{text}`"));
                return false;
            } else if node.has_error()
                && !node
                    .children(&mut node.walk())
                    .any(|child| child.has_error())
            {
                // The grammar hides some tokens, such as the line break that ends a statement.
                report(
                    node.end_byte(),
                    "the statement is incomplete or runs into the next".into(),
                );
            } else if is_python && matches!(node.kind(), "block" | "module") {
                errors.extend(self.indentation_error(node, ancestors.is_empty()));
            }
            is_python || node.has_error()
        });
        let conflicts = self.conflicts();
        errors.retain(|error| !covers(&conflicts, error.offset));
        errors.extend(conflicts.iter().map(SyntaxError::conflict));
        for error in &mut errors {
            error.offset = error.offset.min(self.text.len());
        }
        errors.sort_by_key(|error| error.offset);
        errors.dedup_by_key(|error| error.offset);
        errors
    }

    /// Describes the error that is likeliest to be the cause of the others, if there is any.
    pub fn main_error(&self, path: &Path) -> Option<String> {
        let first = self.errors().into_iter().next()?;
        let error = self.damage().first_unpaired().unwrap_or(first);
        Some(error.describe(path, &Lines::new(self.text)))
    }

    /// The merge conflicts, from `<<<<<<<` to the end of the `>>>>>>>` line. They are found in the
    /// text, since a grammar may take markers for operators or comments. One that lies wholly in a
    /// string is test data.
    pub(super) fn conflicts(&self) -> Vec<Range<usize>> {
        let text = self.text;
        let markers = |marker: &'static str| {
            memmem::find_iter(text.as_bytes(), marker)
                .filter(move |&start| start == 0 || text[..start].ends_with('\n'))
                .map(move |start| start..start + text[start..].lines().next().map_or(0, str::len))
                .filter(move |line| {
                    let label = text[line.clone()].trim_start_matches(&marker[..1]);
                    label.is_empty() || label.starts_with(' ')
                })
        };
        let mut ends = markers(">>>>>>>");
        let mut conflicts: Vec<Range<usize>> = Vec::new();
        for first in markers("<<<<<<<") {
            if conflicts.last().is_none_or(|last| last.end <= first.start) {
                let last = ends.find(|last| last.start > first.start);
                conflicts.push(first.start..last.map_or(first.end, |last| last.end));
            }
        }
        if !conflicts.is_empty() && !self.tree().root_node().has_error() {
            let strings = self.strings();
            conflicts.retain(|conflict| {
                let next = strings.get(strings.partition_point(|it| it.end < conflict.end));
                next.is_none_or(|string| string.start > conflict.start)
            });
        }
        conflicts
    }

    /// The grammar accepts empty and ragged blocks, which Python does not.
    fn indentation_error(&self, block: Node<'_>, is_module: bool) -> Option<SyntaxError> {
        let error = |offset, message: &str| {
            Some(SyntaxError {
                offset,
                message: message.into(),
            })
        };
        let mut cursor = block.walk();
        let mut statements = block
            .named_children(&mut cursor)
            .filter(|n| !n.is_extra())
            .peekable();
        if block.has_error() {
            return None;
        } else if statements.peek().is_none() && !is_module {
            return error(block.start_byte(), "expected an indented block");
        }
        let mut expected = is_module.then_some("");
        for statement in statements {
            let before = self.text.get(..statement.start_byte())?;
            let line_start = before.trim_end_matches([' ', '\t']);
            let indent = &before[line_start.len()..];
            let continued = line_start.trim_end_matches(['\r', '\n']).ends_with('\\');
            let opens_line = line_start.is_empty() || (line_start.ends_with('\n') && !continued);
            if opens_line && *expected.get_or_insert(indent) != indent {
                return error(
                    statement.start_byte(),
                    "the indentation differs from the rest of its block",
                );
            }
        }
        None
    }
}

/// The first part of an error node that is not a whole statement or definition.
fn first_stray_token(error: Node<'_>) -> Node<'_> {
    let is_whole = |node: &Node<'_>| {
        let endings = [
            "comment",
            "declaration",
            "definition",
            "item",
            "statement",
            "clause",
        ];
        endings.iter().any(|ending| node.kind().ends_with(ending))
    };
    let stray = error
        .children(&mut error.walk())
        .find(|node| !is_whole(node));
    stray.unwrap_or(error)
}
