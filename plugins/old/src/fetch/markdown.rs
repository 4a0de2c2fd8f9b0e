//! HTML as compact Markdown.

use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use bx_plugin::{Result, bail};
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};
use url::Url;

use super::refresh::Refresh;
use super::table::MAX_FILLED_CELLS;
use super::{code, inline, survey, table};

/// Each level indents every line inside it, so deeper lists and quotes are flattened.
const MAX_INDENTS: usize = 10;

pub const SKIPPED: [&str; 5] = ["script", "style", "template", "svg", "iframe"];

/// The Markdown of the page at `url`, and where it sends the reader on to.
pub fn convert(html: &str, url: &Url, deadline: Instant) -> Result<(String, Option<Refresh>)> {
    survey::check_cost(html, deadline)?;
    let filled_cells = Arc::new(AtomicUsize::new(0));
    let filled = Arc::clone(&filled_cells);
    let converter = HtmlToMarkdown::builder()
        .options(Options {
            bullet_list_marker: BulletListMarker::Dash,
            ul_bullet_spacing: 1,
            ol_number_spacing: 1,
            ..Options::default()
        })
        .scripting_enabled(false)
        .skip_tags(SKIPPED.into())
        .add_handler(vec!["img"], image)
        .add_handler(inline::TAGS.into(), inline::convert)
        .add_handler(
            vec!["pre", "xmp", "listing"],
            |_: &dyn Handlers, element: &Element| Some(block(&code::fenced(element.node))),
        )
        .add_handler(
            vec!["table"],
            move |handlers: &dyn Handlers, element: &Element| {
                Some(block(&table::convert(handlers, element.node, &filled)?))
            },
        )
        .add_handler(vec!["blockquote", "ul", "ol", "li"], indented)
        .build();
    let tree = converter.html_to_tree(html)?;
    // The converter recurses, and repairs of misnested tags can deepen what the survey saw.
    survey::check_depth(depth(tree.root()))?;
    let markdown = converter.convert(&tree)?;
    if filled_cells.load(Ordering::Relaxed) > MAX_FILLED_CELLS {
        bail!(
            "The page's tables span more than {MAX_FILLED_CELLS} cells. Pass raw=true to read its HTML."
        );
    }
    Ok((markdown, Refresh::find(&tree.root(), url)))
}

pub fn children<'a>(node: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    successors(node.first_child(), Node::next_sibling)
}

pub fn is(node: &Node, tags: &[&str]) -> bool {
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

fn block(text: &str) -> HandlerResult {
    format!("\n\n{}\n\n", text.trim_matches('\n')).into()
}
