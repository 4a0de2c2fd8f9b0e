//! Inline markup whose loss would change the meaning: without it, `2<sup>31</sup>` reads as 231.

use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;

use super::markdown::{children, is};

pub const TAGS: [&str; 14] = [
    "sup", "sub", "del", "s", "strike", "rt", "rp", "math", "msup", "msub", "msubsup", "mfrac",
    "msqrt", "input",
];

pub fn convert(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let node = element.node;
    let content = |node: &Node| handlers.walk_children_content(node, element.context);
    let text = match node.tag_name()? {
        "sup" => script('^', &content(node), node),
        "sub" => script('_', &content(node), node),
        "del" | "s" | "strike" => enclose("~~", &content(node), "~~"),
        // A pronunciation, and the brackets that a page may supply for it.
        "rt" => enclose("(", &content(node), ")"),
        "rp" => return None,
        "input" if !node.attr("type")?.eq_ignore_ascii_case("checkbox") => return None,
        "input" => if node.attr("checked").is_some() {
            "[x] "
        } else {
            "[ ] "
        }
        .to_owned(),
        "math" => tex(node).map_or_else(|| content(node), |tex| enclose("$", tex.trim(), "$")),
        "msqrt" => enclose("√(", &content(node), ")"),
        tag => {
            let signs: &[&str] = match tag {
                "msup" => &["", "^"],
                "msub" => &["", "_"],
                "msubsup" => &["", "_", "^"],
                _ => &["", "/"],
            };
            let operands = children(node).filter(|node| node.tag_name().is_some());
            let operands = operands.zip(signs).map(|(operand, sign)| {
                let text = handlers.handle(&operand, element.context);
                format!(
                    "{sign}{}",
                    grouped(text.map(|it| it.content).unwrap_or_default().trim())
                )
            });
            operands.collect()
        }
    };
    Some(text.into())
}

/// `^31`, with brackets wherever its end would be unclear, as in `^(n+1)` and `H_(2)O`.
fn script(sign: char, content: &str, node: &Node) -> String {
    let next = node.next_sibling();
    let runs_on = next.is_some_and(|next| match next.text() {
        Some(text) => text.starts_with(char::is_alphanumeric),
        None => !is(&next, &["sup", "sub", "br"]),
    });
    if is_word(content.trim()) && !runs_on {
        enclose(&sign.to_string(), content, "")
    } else {
        enclose(&format!("{sign}("), content, ")")
    }
}

fn grouped(text: &str) -> String {
    if is_word(text) {
        text.to_owned()
    } else {
        format!("({text})")
    }
}

fn is_word(text: &str) -> bool {
    text.chars().all(char::is_alphanumeric)
}

/// Puts the marks around `content`, inside any spaces at its ends.
fn enclose(open: &str, content: &str, close: &str) -> String {
    match content.trim() {
        "" => content.to_owned(),
        text => content.replacen(text, &format!("{open}{text}{close}"), 1),
    }
}

/// The TeX source that Wikipedia, KaTeX and others keep beside a formula.
fn tex(math: &Node) -> Option<String> {
    if let Some(source) = math.attr("alttext") {
        return Some(source.to_string());
    }
    let semantics = children(math).find(|node| is(node, &["semantics"]))?;
    let annotation = children(&semantics).find(|node| is(node, &["annotation"]))?;
    Some(annotation.first_child()?.text()?.to_string())
}
