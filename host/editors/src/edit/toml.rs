//! Splices for TOML, in which a table can be added at the end whatever comes before.

use std::ops::Range;

use anyhow::Result;
use serde_json::Value;

use super::{Splice, line_end, line_start};
use crate::document::Node;

pub fn append(text: &str, table: &Value) -> Result<Vec<Splice>> {
    let gap = if text.trim().is_empty() { "" } else { "\n" };
    let new = format!("{gap}{}", toml::to_string(table)?);
    Ok(vec![(text.len()..text.len(), new)])
}

/// Removes each line that defines a part of `node`. Its tables need not be next to each other.
pub fn remove(text: &str, node: &Node) -> Vec<Splice> {
    let lines = |range: Range<usize>| line_start(text, range.start)..line_end(text, range.end);
    let is_assignment = node.start < node.span.start;
    if is_assignment {
        return vec![(lines(node.start..node.span.end), String::new())];
    }
    let children = node
        .entries()
        .iter()
        .map(|(_, child)| child)
        .chain(node.items());
    let mut splices = Vec::from_iter(children.flat_map(|child| remove(text, child)));
    if text[node.span.start..].starts_with('[') {
        let mut header = lines(node.span.clone());
        // The blank line that sets the table apart goes with it.
        let above = line_start(
            text,
            text[..header.start].strip_suffix('\n').map_or(0, str::len),
        );
        if text[above..header.start].trim().is_empty() {
            header.start = above;
        }
        splices.push((header, String::new()));
    }
    splices
}
