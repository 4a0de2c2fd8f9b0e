//! Splices for YAML in block style, in which an entry is a line and the deeper lines below it.

use std::ops::Range;

use anyhow::Result;
use regex::regex;
use serde_json::Value;

use super::{Splice, indentation, line_end, line_start};
use crate::document::{self, Node};

/// Adds the keys of `map` at the top level.
pub fn append(text: &str, map: &Value) -> Result<Vec<Splice>> {
    let end = regex!(r"(?mR)^\.\.\.$").find(text);
    let end = end.map_or(text.len(), |marker| marker.start());
    Ok(vec![(end..end, serde_saphyr::to_string(map)?)])
}

/// Adds the key or item of `member` at the end of `parent`.
pub fn insert(text: &str, parent: &Node, member: &Value) -> Result<Vec<Splice>> {
    let new = serde_saphyr::to_string(member)?;
    let indented = |indent: &str| new.lines().flat_map(|line| [indent, line, "\n"]).collect();
    if let Some(last) = children(parent).last() {
        let block = block(text, parent, last);
        return Ok(vec![(
            block.end..block.end,
            indented(indentation(&text[block])),
        )]);
    }
    let line = line_of(text, parent);
    let indent = format!("{}  ", indentation(&text[line.clone()]));
    let mut splices = vec![(line.end..line.end, indented(&indent))];
    let empty = regex!(r"^[^#]*?:([ \t]+(?:\{ *\}|\[ *\]|null|~))").captures(&text[line.clone()]);
    if let Some(value) = empty.and_then(|parts| parts.get(1)) {
        splices.push((
            line.start + value.start()..line.start + value.end(),
            String::new(),
        ));
    }
    Ok(splices)
}

pub fn remove(text: &str, parent: &Node, node: &Node) -> Vec<Splice> {
    let mut splices = vec![(block(text, parent, node), String::new())];
    // A key with nothing below it would be null, which is not an empty list or map.
    let line = line_of(text, parent);
    if let (1, Some(colon)) = (children(parent).count(), text[line.clone()].find(':')) {
        let empty = if parent.is_object() { " {}" } else { " []" };
        let after = line.start + colon + 1;
        splices.push((after..after, empty.to_owned()));
    }
    splices
}

fn children(node: &Node) -> impl Iterator<Item = &Node> {
    node.entries()
        .iter()
        .map(|(_, child)| child)
        .chain(node.items())
}

fn line_of(text: &str, node: &Node) -> Range<usize> {
    let before = text.split_inclusive('\n').take(node.line.saturating_sub(1));
    let start = before.map(str::len).sum();
    start..line_end(text, start)
}

/// The lines of `node`, without the blank lines and comments that follow it.
fn block(text: &str, parent: &Node, node: &Node) -> Range<usize> {
    let mut block = line_of(text, node);
    // The dash of a list's item may stand on a line above its first key.
    while !parent.is_object()
        && block.start > 0
        && !text[block.start..].trim_start_matches(' ').starts_with('-')
    {
        block.start = line_start(text, block.start - 1);
    }
    let (depth, mut end) = (indentation(&text[block.clone()]).len(), block.end);
    // Each place at which the block could end, if the lines that follow only look like comments.
    let mut ends = vec![end];
    for line in text[block.end..].split_inclusive('\n') {
        end += line.len();
        if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
            if indentation(line).len() <= depth {
                break;
            }
            ends.clear();
        }
        ends.push(end);
    }
    // Such a line may be the end of a string. It is a comment only if the file means the same without it.
    let rest = &text[ends.last().copied().unwrap_or(block.end)..];
    let meaning = document::yaml_value(text);
    let cuts_a_string =
        |end: &usize| document::yaml_value(&[&text[..*end], rest].concat()) != meaning;
    let end = ends.get(ends.partition_point(cuts_a_string));
    block.start..end.copied().unwrap_or(block.end)
}
