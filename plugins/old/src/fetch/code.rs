//! `<pre>` as a fenced code block, whatever markup a highlighter has put inside it.

use htmd::node::Node;

use super::markdown::{SKIPPED, children, is};

pub fn fenced(pre: &Node) -> String {
    let mut code = String::new();
    collect(pre, &mut code);
    let code = code.trim_end().trim_start_matches('\n');
    if code.is_empty() {
        return String::new();
    }
    let longest_run = code.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0).max(2) + 1);
    let inner = children(pre).find(|node| is(node, &["code"]));
    let language = inner.as_ref().and_then(language).or_else(|| language(pre));
    format!("{fence}{}\n{code}\n{fence}", language.unwrap_or_default())
}

fn collect(parent: &Node, code: &mut String) {
    let end_line = |code: &mut String| {
        if !code.is_empty() && !code.ends_with('\n') {
            code.push('\n');
        }
    };
    for node in children(parent) {
        match node.tag_name() {
            None => code.extend(node.text().map(|text| text.replace('\u{a0}', " "))),
            Some("br") => code.push('\n'),
            Some("div" | "p" | "li" | "tr" | "pre") => {
                end_line(code);
                collect(&node, code);
                end_line(code);
            }
            // Sites put a "Copy" button in the block.
            Some(tag) if tag == "button" || SKIPPED.contains(&tag) => {}
            Some(tag) => {
                code.extend(match tag {
                    "sup" => Some('^'),
                    "sub" => Some('_'),
                    _ => None,
                });
                collect(&node, code);
            }
        }
    }
}

fn language(node: &Node) -> Option<String> {
    let classes = node.attr("class")?;
    let mut classes = classes.split_ascii_whitespace();
    let name = classes.find_map(|it| it.strip_prefix("language-").or(it.strip_prefix("lang-")))?;
    (!name.contains('`')).then(|| name.to_owned())
}
