//! What a single node defines, and how far that definition reaches.

use tree_sitter::Node;

use super::{Kind, Language, Source};

impl Source<'_> {
    /// The names that `node` defines.
    pub(super) fn names<'t>(
        &self,
        node: Node<'t>,
        ancestors: &[Node<'t>],
    ) -> Vec<(Kind, Node<'t>)> {
        if node.kind() == "property_identifier"
            && ancestors.last().is_some_and(|p| p.kind() == "enum_body")
        {
            return vec![(Kind::Variant, node)];
        }
        let Some((mut kind, field)) = self.language.defines(node.kind()) else {
            return Vec::new();
        };

        let holds_function = || assigned(node).is_some_and(|value| is_function(value.kind()));
        match node.kind() {
            "variable_declarator" | "field_definition" | "public_field_definition"
                if holds_function() =>
            {
                kind = Kind::Function;
            }
            "pair" | "assignment_expression" if !holds_function() => return Vec::new(),
            "struct_specifier" | "union_specifier" | "enum_specifier"
                if node.child_by_field_name("body").is_none() =>
            {
                return Vec::new();
            }
            _ => {}
        }
        let mut cursor = node.walk();
        let mut targets: Vec<_> = node.children_by_field_name(field, &mut cursor).collect();
        if let [list] = targets[..]
            && matches!(list.kind(), "pattern_list" | "tuple_pattern")
        {
            targets = list.named_children(&mut cursor).collect();
        }
        let is_extern = || self.language == Language::C && self.text_of(node).starts_with("extern");
        let named = targets.into_iter().filter_map(innermost_name);
        // Around a C macro, error recovery can take `else if (x) {` for a function.
        named
            .filter(|(name, _)| {
                self.language != Language::C || !Language::C.is_keyword(self.text_of(*name))
            })
            .map(|(name, is_prototype)| match kind {
                Kind::Variable if is_prototype || is_extern() => (Kind::Declaration, name),
                _ => (kind, name),
            })
            .collect()
    }
}

pub fn is_function(node: &str) -> bool {
    matches!(
        node,
        "arrow_function"
            | "constructor_declaration"
            | "func_literal"
            | "function_declaration"
            | "function_definition"
            | "function_expression"
            | "function_item"
            | "function_signature"
            | "generator_function"
            | "generator_function_declaration"
            | "method_declaration"
            | "method_definition"
            | "method_signature"
    )
}

/// The identifier inside `*name[3]`, `Name<T>` or `a.name`, and whether C declares it a function.
fn innermost_name(mut node: Node<'_>) -> Option<(Node<'_>, bool)> {
    let mut is_prototype = false;
    while node.child_count() > 0 {
        let inner = match node.kind() {
            "parenthesized_declarator" | "attributed_declarator" | "pointer_type" | "type" => {
                node.named_child(0)
            }
            "generic_type" => node.child_by_field_name("type").or(node.named_child(0)),
            _ => ["declarator", "name", "property", "type"]
                .iter()
                .find_map(|field| node.child_by_field_name(field)),
        };
        is_prototype = node.kind() == "function_declarator";
        node = inner?;
    }
    let is_name = node.kind().ends_with("identifier") || node.kind() == "primitive_type";
    (is_name && !node.is_missing()).then_some((node, is_prototype))
}

/// The body of a definition, or of the function that it is assigned.
pub fn body(node: Node<'_>) -> Option<Node<'_>> {
    assigned(node).unwrap_or(node).child_by_field_name("body")
}

fn assigned(node: Node<'_>) -> Option<Node<'_>> {
    node.child_by_field_name("value")
        .or(node.child_by_field_name("right"))
}

/// The type that a Go method belongs to.
pub fn receiver(node: Node<'_>) -> Option<Node<'_>> {
    let parameter = node.child_by_field_name("receiver")?.named_child(0)?;
    Some(innermost_name(parameter.child_by_field_name("type")?)?.0)
}

/// The largest node that is still this one definition, and how many ancestors that node has.
pub fn outermost<'t>(mut node: Node<'t>, ancestors: &[Node<'t>]) -> (Node<'t>, usize) {
    let mut level = ancestors.len();
    for parent in ancestors.iter().rev() {
        let wraps = match parent.kind() {
            "decorated_definition" | "export_statement" | "ambient_declaration" => true,
            "lexical_declaration" | "variable_declaration" | "expression_statement" => {
                parent.named_child_count() == 1
            }
            // Not Go's `const ( … )`, which is a group even of one.
            "type_declaration" | "const_declaration" | "var_declaration" => {
                parent.end_byte() == node.end_byte()
            }
            _ => false,
        };
        if !wraps {
            break;
        }
        (node, level) = (*parent, level - 1);
    }
    (node, level)
}
