//! HTML as compact Markdown.

use std::iter::successors;
use std::time::Instant;

use bx_plugin::Result;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};

use super::survey;

/// Each level indents every line inside it, so deeper lists and quotes are flattened.
const MAX_INDENTS: usize = 10;

pub fn convert(html: &str, deadline: Instant) -> Result<String> {
    survey::check_cost(html, deadline)?;
    let converter = HtmlToMarkdown::builder()
        .options(Options {
            bullet_list_marker: BulletListMarker::Dash,
            ul_bullet_spacing: 1,
            ol_number_spacing: 1,
            ..Options::default()
        })
        .scripting_enabled(false)
        .skip_tags(vec!["script", "style", "template", "svg", "iframe"])
        .add_handler(vec!["img"], image)
        .add_handler(vec!["table"], table)
        .add_handler(vec!["blockquote", "ul", "ol", "li"], indented)
        .build();
    let tree = converter.html_to_tree(html)?;
    // The converter recurses, and repairs of misnested tags can deepen what the survey saw.
    survey::check_depth(depth(tree.root()))?;
    Ok(converter.convert(&tree)?)
}

fn children<'a>(node: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    successors(node.first_child(), Node::next_sibling)
}

fn is(node: &Node, tags: &[&str]) -> bool {
    node.tag_name().is_some_and(|tag| tags.contains(&tag))
}

fn depth(root: Node) -> usize {
    let levels = successors(Some(vec![root]), |level| {
        let below: Vec<_> = level
            .iter()
            .flat_map(children)
            .filter(|node| node.tag_name().is_some())
            .collect();
        (!below.is_empty()).then_some(below)
    });
    levels.count() - 1
}

/// An inline `data:` image is kilobytes of noise: only its description is kept.
fn image(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    if element.node.attr("src")?.starts_with("data:") {
        return element.node.attr("alt").map(|alt| alt.to_string().into());
    }
    handlers.fallback(element)
}

fn indented(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let indents = successors(element.node.parent(), Node::parent)
        .filter(|node| is(node, &["blockquote", "li"]));
    if indents.count() < MAX_INDENTS {
        return handlers.fallback(element);
    }
    Some(block(
        &handlers.walk_children_content(element.node, element.context),
    ))
}

/// The converter's own tables pad every cell to the widest and need a header row; these do neither.
fn table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let is_layout = children(element.node).any(|part| {
        part.find(|node| is(node, &["table", "pre", "h1", "h2"]))
            .is_some()
    });
    let content = |node: &Node| handlers.walk_children_content(node, Context::BLOCK);
    let mut text = String::new();
    let mut has_header = false;
    for part in children(element.node) {
        if is(&part, &["caption"]) {
            text += &format!("{}\n\n", content(&part).trim());
        }
        for row in children(&part).filter(|node| is(node, &["tr"])) {
            let cells = children(&row)
                .filter(|node| is(node, &["td", "th"]))
                .map(|cell| content(&cell));
            if is_layout {
                text.extend(
                    cells
                        .filter(|cell| !cell.trim().is_empty())
                        .map(|cell| format!("{}\n\n", cell.trim())),
                );
                continue;
            }
            let cells: Vec<String> = cells.map(|cell| one_line(&cell)).collect();
            text += &format!("| {} |\n", cells.join(" | "));
            if !has_header {
                text += &format!("|{}\n", "---|".repeat(cells.len()));
                has_header = true;
            }
        }
    }
    Some(block(&text))
}

fn one_line(cell: &str) -> String {
    let words: Vec<&str> = cell.split_whitespace().collect();
    words.join(" ").replace("\\|", "|").replace('|', "\\|")
}

fn block(text: &str) -> HandlerResult {
    format!("\n\n{}\n\n", text.trim_matches('\n')).into()
}
