//! What a single node defines, and how far that definition reaches.

use tree_sitter::Node;

use super::{Kind, Language, Source};

/// A name that a node defines.
pub struct Name<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    /// The `a` and `B` of `a::B::name`, or a Go method's receiver.
    pub qualifiers: Vec<&'a str>,
}

impl<'a> Source<'a> {
    /// The names that `node` defines.
    pub(super) fn names<'t>(&self, node: Node<'t>, ancestors: &[Node<'t>]) -> Vec<Name<'a>> {
        let parent = || ancestors.last().map_or("", Node::kind);
        if node.kind() == "property_identifier" && parent() == "enum_body" {
            return Vec::from_iter(self.name(Kind::Variant, node));
        }
        let Some((mut kind, field)) = self.language.defines(node.kind()) else {
            return Vec::new();
        };

        let holds_function = || assigned(node).is_some_and(|value| is_function(value.kind()));
        let child = |field| node.child_by_field_name(field);
        let defines = match node.kind() {
            "variable_declarator" | "field_definition" | "public_field_definition" => {
                kind = if holds_function() {
                    Kind::Function
                } else {
                    kind
                };
                true
            }
            "pair" | "assignment_expression" => holds_function(),
            "struct_specifier" | "union_specifier" | "enum_specifier" | "class_specifier" => {
                child("body").is_some()
            }
            "declaration" => parent() != "friend_declaration",
            // `LANG=C sort` sets the variable for one command.
            "variable_assignment" => parent() != "command",
            "assignment" if self.language == Language::Ruby => {
                child("left").is_some_and(|it| matches!(it.kind(), "constant" | "scope_resolution"))
            }
            "call" => child("method").is_some_and(|it| self.text_of(it).starts_with("attr_")),
            _ => true,
        };
        if !defines {
            return Vec::new();
        }
        if self.language.is_c()
            && kind == Kind::Variable
            && self.text_of(node).starts_with("extern")
        {
            kind = Kind::Declaration;
        }
        let targets = targets(node, field).into_iter();
        let mut names: Vec<_> = targets.filter_map(|it| self.name(kind, it)).collect();
        // Around a C macro, error recovery can take `else if (x) {` for a function.
        names.retain(|name| !self.language.is_c() || !Language::C.is_keyword(name.text));
        if let ([name], Language::Go) = (&mut names[..], self.language) {
            let receiver = receiver(node).and_then(|it| self.name(kind, it));
            name.qualifiers.extend(receiver.map(|it| it.text));
        }
        names
    }

    /// The name inside `*name[3]`, `Name<T>` or `a::name`.
    fn name(&self, mut kind: Kind, mut node: Node<'_>) -> Option<Name<'a>> {
        let (mut is_prototype, mut path_start) = (false, None);
        while node.child_count() > 0 && !is_name(node.kind()) {
            let last_child = || node.named_children(&mut node.walk()).last();
            let inner = match node.kind() {
                "parenthesized_declarator"
                | "attributed_declarator"
                | "reference_declarator"
                | "pointer_type"
                | "type"
                | "const_element"
                | "variable_name" => node.named_child(0),
                "generic_type" => node.child_by_field_name("type").or(node.named_child(0)),
                "nested_namespace_specifier" | "namespace_name" => last_child(),
                _ => ["declarator", "name", "property", "type"]
                    .iter()
                    .find_map(|field| node.child_by_field_name(field)),
            };
            match node.kind() {
                "qualified_identifier"
                | "qualified_name"
                | "scope_resolution"
                | "nested_namespace_specifier"
                | "namespace_name" => {
                    path_start = path_start.or(Some(node.start_byte()));
                }
                "template_function" => {}
                wrapper => is_prototype = wrapper == "function_declarator",
            }
            node = inner?;
        }
        let is_plain = node.kind().ends_with("identifier") || node.kind() == "variable_name";
        if !(is_plain || is_name(node.kind())) || node.is_missing() {
            return None;
        }
        if is_prototype && matches!(kind, Kind::Variable | Kind::Field) {
            kind = Kind::Declaration;
        }
        let text = self.text_of(node).trim_start_matches(':');
        let start = self.range_of(node).end - text.len();
        let path = path_start.and_then(|path_start| self.text.get(path_start..start));
        Some(Name {
            kind,
            text,
            start,
            qualifiers: path.map(path_parts).unwrap_or_default(),
        })
    }
}

/// Kinds of node that are a whole name, whether or not they have children.
fn is_name(node: &str) -> bool {
    matches!(
        node,
        "constant"
            | "destructor_name"
            | "identifier"
            | "name"
            | "operator"
            | "operator_name"
            | "primitive_type"
            | "setter"
            | "simple_symbol"
            | "word"
    )
}

/// The names in `a::B<T>::`, without the arguments of templates.
fn path_parts(path: &str) -> Vec<&str> {
    let mut depth = 0_usize;
    let is_separator = |character: char| {
        depth += usize::from(character == '<');
        let is_part = depth == 0 && (character.is_alphanumeric() || character == '_');
        depth = depth.saturating_sub(usize::from(character == '>'));
        !is_part
    };
    path.split(is_separator)
        .filter(|part| !part.is_empty())
        .collect()
}

/// The nodes that each hold one of the names that `node` defines.
fn targets<'t>(node: Node<'t>, field: &str) -> Vec<Node<'t>> {
    let mut cursor = node.walk();
    let named: Vec<_> = node.children_by_field_name(field, &mut cursor).collect();
    let list = match named[..] {
        [list]
            if matches!(
                list.kind(),
                "pattern_list" | "tuple_pattern" | "argument_list"
            ) =>
        {
            return list.named_children(&mut cursor).collect();
        }
        // C# and PHP give the members of a declaration no field name.
        [] => (node.children(&mut cursor)).find(|it| it.kind() == "variable_declaration"),
        _ => return named,
    };
    let members = ["variable_declarator", "const_element", "property_element"];
    let children = list.unwrap_or(node).children(&mut cursor);
    children.filter(|it| members.contains(&it.kind())).collect()
}

pub fn is_function(node: &str) -> bool {
    matches!(
        node,
        "anonymous_function"
            | "arrow_function"
            | "constructor_declaration"
            | "func_literal"
            | "function_declaration"
            | "function_definition"
            | "function_expression"
            | "function_item"
            | "function_signature"
            | "generator_function"
            | "generator_function_declaration"
            | "lambda_expression"
            | "local_function_statement"
            | "method"
            | "method_declaration"
            | "method_definition"
            | "method_signature"
            | "singleton_method"
    )
}

/// Where a definition's signature ends: at its body, or that of the function that it is assigned.
pub fn signature_end(node: Node<'_>) -> usize {
    let field = |name| assigned(node).unwrap_or(node).child_by_field_name(name);
    let end = match node.kind() {
        // A Ruby method's body starts after its first comments, and an empty one has no node.
        "method" | "singleton_method" => {
            (field("parameters").or(field("name"))).map(|last| last.end_byte())
        }
        _ => field("body").map(|body| body.start_byte()),
    };
    end.unwrap_or(node.end_byte())
}

fn assigned(node: Node<'_>) -> Option<Node<'_>> {
    node.child_by_field_name("value")
        .or(node.child_by_field_name("right"))
}

/// The type that a Go method belongs to.
fn receiver(node: Node<'_>) -> Option<Node<'_>> {
    let parameter = node.child_by_field_name("receiver")?.named_child(0)?;
    parameter.child_by_field_name("type")
}

/// The largest node that is still this one definition, and how many ancestors that node has.
pub fn outermost<'t>(mut node: Node<'t>, ancestors: &[Node<'t>]) -> (Node<'t>, usize) {
    let mut level = ancestors.len();
    for parent in ancestors.iter().rev() {
        let wraps = match parent.kind() {
            "decorated_definition" | "export_statement" | "ambient_declaration" => true,
            // Ruby's `private def name`.
            "argument_list" | "call" if level + 2 > ancestors.len() => {
                let is_method = |it: Node<'_>| matches!(it.kind(), "method" | "singleton_method");
                parent.end_byte() == node.end_byte()
                    && (is_method(node) || node.named_child(0).is_some_and(is_method))
            }
            "template_declaration" | "linkage_specification" => true,
            "declaration_command" => parent.end_byte() == node.end_byte() && is_only_one(*parent),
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

/// Whether Bash's `export` or `declare` sets a single variable.
fn is_only_one(command: Node<'_>) -> bool {
    let mut cursor = command.walk();
    let arguments = command.children(&mut cursor);
    arguments
        .filter(|it| it.kind() == "variable_assignment")
        .nth(1)
        .is_none()
}
