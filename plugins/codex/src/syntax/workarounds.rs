//! Valid code that a grammar rejects, respelled so that it parses. Offsets stay as they are.

use memchr::{memchr_iter, memmem};
use tree_sitter::Tree;

use super::Language;

/// Modifiers that the grammar does not know: the text before, the modifier, and the text after.
const TYPESCRIPT: &[[&str; 3]] = &[
    ["export ", "type", " *"],
    ["import ", "defer", " *"],
    ["abstract ", "override", " "],
    ["static ", "accessor", " "],
    ["<", "in out", " "],
    ["<", "in", " "],
    ["<", "out", " "],
    [", ", "in out", " "],
    [", ", "in", " "],
    [", ", "out", " "],
];
const RUST: &[[&str; 3]] = &[[" ", "safe", " fn "], [" ", "safe", " static "]];

/// Another spelling of `text`, which has errors, if some of them may be the grammar's fault.
pub fn respell(
    language: Language,
    text: &str,
    parse: impl Fn(&[u8]) -> Result<Tree, String>,
) -> Result<Option<Vec<u8>>, String> {
    let mut input = text.as_bytes().to_vec();
    let modifiers = match language {
        Language::TypeScript | Language::Tsx => TYPESCRIPT,
        Language::Rust => RUST,
        _ => &[],
    };
    for parts @ [before, modifier, after] in modifiers {
        let phrase = parts.concat();
        for at in memmem::find_iter(text.as_bytes(), &phrase) {
            // A name must follow, or the word may be a variable, as in `f(a, out + 1)`.
            let rest = &text[at + phrase.len()..];
            let is_operator = ["as ", "in ", "instanceof ", "satisfies "]
                .iter()
                .any(|operator| rest.starts_with(operator));
            if *after != " " || (rest.starts_with(char::is_alphabetic) && !is_operator) {
                input[at + before.len()..][..modifier.len()].fill(b' ');
            }
        }
    }
    if matches!(language, Language::JavaScript | Language::Tsx) && text.contains('&') {
        hide_ampersands_in_jsx(&mut input, parse)?;
    }
    Ok((input != text.as_bytes()).then_some(input))
}

/// In JSX, the grammars take each `&` for the start of an entity such as `&amp;`. A `|` is valid
/// wherever a `&` is, so a parse with that in its place shows which of them are text.
fn hide_ampersands_in_jsx(
    input: &mut [u8],
    parse: impl Fn(&[u8]) -> Result<Tree, String>,
) -> Result<(), String> {
    let ampersands: Vec<_> = memchr_iter(b'&', input).collect();
    for &at in &ampersands {
        input[at] = b'|';
    }
    let tree = parse(input)?;
    for at in ampersands {
        let node = tree.root_node().descendant_for_byte_range(at, at + 1);
        if !node.is_some_and(|node| matches!(node.kind(), "jsx_text" | "string_fragment")) {
            input[at] = b'&';
        }
    }
    Ok(())
}
