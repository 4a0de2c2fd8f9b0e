//! Finds identifiers and their neighbours in a syntax tree of any language.

use tree_sitter::Node;

use crate::syntax::Source;

/// Code nested deeper than this is not analysed, which keeps the time linear.
pub const MAX_DEPTH: usize = 200;

/// Calls `each` with the smallest node around each of the sorted `hits`, and its ancestors.
pub fn for_each_identifier<'t>(
    source: &'t Source<'_>,
    hits: &[usize],
    length: usize,
    mut each: impl FnMut(Node<'t>, &[Node<'t>]),
) {
    source.visit(|node, ancestors| {
        let next = hits.get(hits.partition_point(|&hit| hit < node.start_byte()));
        if next.is_none_or(|&hit| hit + length > node.end_byte()) {
            return false;
        }
        let is_leaf = node.named_child_count() == 0;
        if is_leaf && node.byte_range().len() == length && ancestors.len() <= MAX_DEPTH {
            each(node, ancestors);
        }
        !is_leaf && ancestors.len() < MAX_DEPTH
    });
}

/// The token before `node`, if it selects a member as in `a.b`, `a->b` or `a::b`.
pub fn selector<'t>(
    source: &Source<'_>,
    node: Node<'t>,
    ancestors: &[Node<'t>],
) -> Option<Node<'t>> {
    // In `a.b<T>` and `a::$b`, the name is wrapped.
    let wraps = |parent: &&Node<'_>| {
        let kind = parent.kind();
        matches!(
            kind,
            "generic_name"
                | "variable_name"
                | "template_function"
                | "template_method"
                | "template_type"
        )
    };
    let token = previous(
        ancestors
            .last()
            .filter(wraps)
            .map_or(node, |parent| *parent),
    )?;
    let selects = match source.text_of(token) {
        "." | "?." | "&." | "::" | "?->" | "\\" => true,
        "->" => ancestors.last().is_some_and(|parent| {
            parent.kind() == "field_expression"
                || parent.kind().contains("member")
                || wraps(&parent)
        }),
        _ => false,
    };
    selects.then_some(token)
}

/// The sibling before `node`, comments aside.
pub fn previous(node: Node<'_>) -> Option<Node<'_>> {
    std::iter::successors(node.prev_sibling(), Node::prev_sibling).find(|node| !node.is_extra())
}

pub fn is_field(parent: Node<'_>, field: &str, child: Node<'_>) -> bool {
    parent.child_by_field_name(field) == Some(child)
}

/// Whether a node of this kind has members, and a `self` inside them.
pub fn is_class(kind: &str) -> bool {
    matches!(
        kind,
        "abstract_class_declaration"
            | "class"
            | "class_declaration"
            | "class_definition"
            | "class_specifier"
            | "enum_declaration"
            | "enum_item"
            | "impl_item"
            | "interface_declaration"
            | "record_declaration"
            | "struct_declaration"
            | "struct_item"
            | "struct_specifier"
            | "trait_declaration"
            | "trait_item"
    )
}
