//! Splices for JSON, with or without comments. New text follows the indentation of the old.

use std::ops::Range;

use anyhow::Result;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

use super::{Splice, indentation, line_end, line_start};
use crate::document::Node;

/// Adds the one key of `member` at the end of `object`.
pub fn insert(text: &str, object: &Node, member: &Value) -> Result<Vec<Splice>> {
    let close = object.span.end - 1;
    // This is after any comment that follows the last member.
    let end = text[..close].trim_end().len();
    let Some((_, last)) = object.entries().last() else {
        let outer = indentation_at(text, object.span.start);
        let new = member_lines(member, text, &format!("{outer}{}", unit(text)))?;
        return Ok(vec![match text[end..close].contains('\n') {
            true => (end..end, new),
            false => (end..close, format!("{new}\n{outer}")),
        }]);
    };
    let after_last = last.span.end..last.span.end;
    if !starts_line(text, last.start) {
        let compact = member.to_string();
        return Ok(vec![(
            after_last,
            format!(", {}", &compact[1..compact.len() - 1]),
        )]);
    }
    let new = member_lines(member, text, indentation_at(text, last.start))?;
    Ok(match comma_after(text, last) {
        Some(_) => vec![(end..end, new + ",")],
        None => vec![(after_last, ",".to_owned()), (end..end, new)],
    })
}

pub fn replace(text: &str, node: &Node, value: &Value) -> Result<Vec<Splice>> {
    let new = match text[node.span.clone()].contains('\n') {
        true => pretty(value, unit(text))?
            .replace('\n', &format!("\n{}", indentation_at(text, node.start))),
        false => value.to_string(),
    };
    Ok(vec![(node.span.clone(), new)])
}

/// Removes the member `node` of `object`, with one comma. Comments around it stay.
pub fn remove(text: &str, object: &Node, node: &Node) -> Vec<Splice> {
    let mut member = node.start..node.span.end;
    let is_spaces = |range: Range<usize>| text[range].trim_matches([' ', '\t']).is_empty();
    let previous = object
        .entries()
        .iter()
        .rfind(|(_, it)| it.start < node.start);
    let mut ranges = Vec::new();
    match (
        comma_after(text, node),
        previous.and_then(|(_, it)| comma_after(text, it)),
    ) {
        (Some(comma), _) if is_spaces(member.end..comma) => {
            member.end = comma + 1 + indentation(&text[comma + 1..]).len();
        }
        (None, Some(comma)) if is_spaces(comma + 1..member.start) => member.start = comma,
        (Some(comma), _) | (None, Some(comma)) => ranges.push(comma..comma + 1),
        (None, None) => {}
    }
    let (inside, line_end) = (
        object.span.start + 1..object.span.end - 1,
        line_end(text, member.end),
    );
    let is_blank = |range: Range<usize>| text[range].trim().is_empty();
    if is_blank(inside.start..member.start) && is_blank(member.end..inside.end) {
        member = inside;
    } else if starts_line(text, member.start) && is_blank(member.end..line_end) {
        member = line_start(text, member.start)..line_end;
    }
    ranges.push(member);
    ranges
        .into_iter()
        .map(|range| (range, String::new()))
        .collect()
}

/// The offset of the comma that follows `node`, perhaps after comments.
fn comma_after(text: &str, node: &Node) -> Option<usize> {
    let mut scanner = Scanner::new(&text[node.span.end..], &ScannerOptions::default());
    loop {
        match scanner.scan().ok()?? {
            Token::Comma => return Some(node.span.end + scanner.token_start()),
            Token::CommentLine(_) | Token::CommentBlock(_) => {}
            _ => return None,
        }
    }
}

/// The key and value of `member`, with a line break and `indent` before each line.
fn member_lines(member: &Value, text: &str, indent: &str) -> Result<String> {
    let unit = unit(text);
    let object = pretty(member, unit)?;
    let lines = object.lines().filter_map(|line| line.strip_prefix(unit));
    Ok(lines.flat_map(|line| ["\n", indent, line]).collect())
}

fn pretty(value: &Value, unit: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(unit.as_bytes());
    value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
    Ok(String::from_utf8(bytes)?)
}

/// One level of the file's indentation, as its first indented key has it.
fn unit(text: &str) -> &str {
    let keys = text
        .lines()
        .filter(|line| line.trim_start().starts_with('"'));
    keys.map(indentation)
        .find(|it| !it.is_empty())
        .unwrap_or("  ")
}

fn indentation_at(text: &str, offset: usize) -> &str {
    indentation(&text[line_start(text, offset)..])
}

fn starts_line(text: &str, offset: usize) -> bool {
    text[line_start(text, offset)..offset].trim().is_empty()
}
