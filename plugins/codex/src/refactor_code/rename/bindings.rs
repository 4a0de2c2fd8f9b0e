//! Variables: where each is visible, and its type where the code states one.
//!
//! There are many ways to bind a name, and missing one would give a variable the type of another.
//! So this lists the ways to *read* a name, and takes any other mention for a possible binding.

use std::ops::Range;

use tree_sitter::Node;

use super::nodes::{for_each_identifier, is_class, is_field, selector};
use super::value::{Value, constructed, type_named};
use crate::syntax::{Language, Source};

#[derive(PartialEq, Clone, Copy)]
pub enum Level {
    File,
    Class,
    Local,
}

pub struct Binding {
    pub offset: usize,
    /// The code that can see it.
    pub scope: Range<usize>,
    pub level: Level,
    /// False for a mention that may be a read after all.
    pub is_certain: bool,
    pub is_parameter: bool,
    /// Whether `value` is a declared type, which the language makes later assignments respect.
    is_declared: bool,
    value: Value,
}

/// All the bindings of one name in one file.
pub struct Bindings(Vec<Binding>);

impl Bindings {
    pub fn of(source: &Source<'_>, name: &str) -> Self {
        let hits = source.identifiers(&source.mentions(name), name.len());
        let mut found = Vec::new();
        for_each_identifier(source, &hits, name.len(), |node, ancestors| {
            found.extend(binding(source, node, ancestors));
        });
        found.sort_by_key(|binding| (binding.scope.start, usize::MAX - binding.scope.end));
        Self(found)
    }

    /// The bindings in the innermost scope around `offset`.
    pub fn at(&self, offset: usize) -> &[Binding] {
        let before = &self.0[..self.0.partition_point(|it| it.scope.start <= offset)];
        let is_visible = |it: &Binding| it.scope.contains(&offset);
        let Some(last) = before.iter().rposition(is_visible) else {
            return &[];
        };
        let scope = &before[last].scope;
        let key = |scope: &Range<usize>| (scope.start, usize::MAX - scope.end);
        &before[before.partition_point(|it| key(&it.scope) < key(scope))..=last]
    }

    /// The value of the variable at `offset`, if all that bind it agree.
    pub fn value_at(&self, offset: usize) -> Value {
        agreed(self.at(offset).iter())
    }

    /// The value of the field of the class whose body is `body`.
    pub fn field(&self, body: Range<usize>) -> Value {
        let is_field = |it: &&Binding| it.level == Level::Class && it.scope == body;
        agreed(self.0.iter().filter(is_field))
    }

    pub fn has_parameter(&self) -> bool {
        self.0.iter().any(|binding| binding.is_parameter)
    }
}

fn agreed<'a>(bindings: impl Iterator<Item = &'a Binding> + Clone) -> Value {
    let is_declared = bindings.clone().any(|binding| binding.is_declared);
    let mut values = bindings
        .filter(|binding| binding.is_declared == is_declared)
        .map(|binding| &binding.value);
    match values.next() {
        Some(first) if values.all(|value| value == first) => first.clone(),
        _ => Value::Unknown,
    }
}

fn binding(source: &Source<'_>, node: Node<'_>, ancestors: &[Node<'_>]) -> Option<Binding> {
    if selector(source, node, ancestors).is_some() || is_read(node, ancestors) {
        return None;
    }
    // Climbs from `a` to the whole declaration, as in `T *a = x` or `a, b := x, y`.
    let (mut child, mut level) = (node, ancestors.len());
    let (mut declared, mut assigned) = (None, None);
    let (mut is_certain, mut is_parameter, mut is_whole) = (false, false, true);
    for parent in ancestors.iter().rev() {
        let kind = parent.kind();
        is_certain |= is_field(*parent, "name", child);
        let is_wrapper = matches!(
            kind,
            "variable_name" | "mut_pattern" | "expression_list" | "pattern_list" | "tuple_pattern"
        );
        let declares = kind.contains("parameter")
            || kind.contains("declarator")
            || kind.ends_with("_declaration")
            || kind.ends_with("_definition")
            || kind.contains("assignment")
            || matches!(
                kind,
                "var_spec" | "const_spec" | "declaration" | "function_item"
            );
        if !is_wrapper && !declares {
            break;
        }
        let field = |name| parent.child_by_field_name(name).filter(|it| *it != child);
        is_certain |= declares;
        is_parameter |= kind.contains("parameter");
        let is_tuple = is_wrapper && parent.named_child_count() > 1 && kind != "mut_pattern";
        is_whole &= !is_tuple
            && !["array", "function", "method", "variadic", "spread"]
                .iter()
                .any(|it| kind.contains(it))
            && field("dimensions").is_none();
        declared = declared.or(field("type"));
        // C# gives the value of a declarator no field.
        let last = parent
            .named_child(1)
            .filter(|_| kind == "variable_declarator");
        assigned = assigned.or(field("value")).or(field("right")).or(last);
        (child, level) = (*parent, level - 1);
        if declared.is_some() || !(is_wrapper || kind.contains("declarator")) {
            break;
        }
    }
    let is_assignment = child.kind().contains("assignment") && declared.is_none();
    let assigning_binds = binds_by_assignment(source.language);
    let is_script = source.language.family() == Language::TypeScript;
    if is_assignment && !assigning_binds && !is_script {
        return None;
    }
    let declared = declared.map(|node| source.text_of(node));
    let declared = declared.filter(|text| !["var", "auto"].contains(text));
    let value = match (declared, assigned) {
        _ if !is_whole => Value::Unknown,
        (Some(text), _) => type_named(text),
        (None, Some(node)) if !is_parameter => constructed(source, node),
        _ => Value::Unknown,
    };
    let (mut scope, scope_level) = scope(source.language, &ancestors[..level]);
    // In `let a = a + 1`, and before it, `a` is still the outer variable.
    if scope_level == Level::Local
        && matches!(child.kind(), "let_declaration" | "short_var_declaration")
    {
        scope.start = child.end_byte();
    }
    Some(Binding {
        offset: node.start_byte(),
        scope,
        level: scope_level,
        is_certain: is_certain && (assigning_binds || !is_assignment),
        is_parameter,
        // In Python or PHP, a variable with a declared type can still be given any value.
        is_declared: declared.is_some() && !assigning_binds,
        value,
    })
}

/// Whether an assignment makes a variable that the whole function sees.
fn binds_by_assignment(language: Language) -> bool {
    matches!(
        language,
        Language::Python | Language::Ruby | Language::Php | Language::Bash
    )
}

/// Whether it is bound by Python's `with a as (b, c)` or `case b`, where it looks like a read.
fn is_python_target(ancestors: &[Node<'_>]) -> bool {
    let mut kinds = ancestors.iter().rev().map(Node::kind);
    if ancestors
        .last()
        .is_some_and(|it| it.kind() == "dotted_name" && it.named_child_count() == 1)
    {
        return matches!(kinds.nth(1), Some("case_pattern" | "keyword_pattern"));
    }
    let groups = |kind: &&str| matches!(*kind, "list" | "parenthesized_expression" | "tuple");
    kinds.find(|kind| !groups(kind)) == Some("as_pattern_target")
}

fn is_read(node: Node<'_>, ancestors: &[Node<'_>]) -> bool {
    if is_python_target(ancestors) {
        return false;
    }
    let mut child = node;
    for parent in ancestors.iter().rev() {
        let kind = parent.kind();
        if matches!(kind, "variable_name" | "expression_list") {
            child = *parent;
            continue;
        }
        let fields = [
            "argument",
            "condition",
            "function",
            "method",
            "object",
            "operand",
            "path",
            "receiver",
            "return_type",
            "right",
            "superclass",
            "type",
            "value",
        ];
        let kinds = [
            "argument",
            "binary",
            "boolean",
            "call",
            "comparison",
            "export",
            "expression_statement",
            "generic",
            "import",
            "interpolation",
            "invocation",
            "jsx",
            "literal_element",
            "member",
            "method_reference",
            "operator",
            "parenthesized",
            "qualified",
            "reference_expression",
            "return",
            "scoped",
            "substitution",
            "token_tree",
            "type",
            "unary",
            "use_",
        ];
        let is_declaration =
            kind.contains("parameter") || kind.contains("declarator") || kind.contains("pattern");
        return match kind {
            "dotted_name" | "decorator" | "array" | "list" | "tuple" | "object" | "pair" => true,
            "extends_clause" | "implements_clause" | "subscript" | "new_expression" => true,
            "assert_statement" | "await" | "conditional_expression" | "dictionary_splat" => true,
            "echo_statement" | "if_clause" | "raise_statement" | "set" | "yield" => true,
            "field_initializer" | "shorthand_field_initializer" => true,
            // In Ruby a name alone is a statement.
            "body_statement" | "block_body" | "else" | "program" | "then" => true,
            "enum_specifier" | "struct_specifier" | "union_specifier" => {
                parent.child_by_field_name("body").is_none()
            }
            "pair_pattern" => is_field(*parent, "key", child),
            "assignment_pattern" => is_field(*parent, "right", child),
            // `with a as b` and `case T() as b` read only what stands before `as`.
            "as_pattern" => parent.named_child(0) == Some(child),
            _ if fields.iter().any(|field| is_field(*parent, field, child)) => true,
            _ => {
                let declares = is_declaration
                    || kind.ends_with("_declaration")
                        && !kind.contains("import")
                        && !kind.contains("use_");
                !declares && kinds.iter().any(|it| kind.contains(it))
            }
        };
    }
    false
}

/// The code that sees what a declaration with these ancestors binds.
fn scope(language: Language, ancestors: &[Node<'_>]) -> (Range<usize>, Level) {
    for (index, node) in ancestors.iter().enumerate().rev() {
        let kind = node.kind();
        let parent = index.checked_sub(1).map(|above| ancestors[above]);
        if parent.is_some_and(|parent| is_class(parent.kind()) && is_field(parent, "body", *node)) {
            return (node.byte_range(), Level::Class);
        }
        let is_function = [
            "function",
            "method",
            "lambda",
            "closure",
            "func_literal",
            "constructor",
        ]
        .iter()
        .any(|word| kind.contains(word))
            && !["declarator", "invocation", "parameters", "call"]
                .iter()
                .any(|word| kind.contains(word));
        let is_block = [
            "block",
            "compound_statement",
            "for_",
            "if_",
            "catch",
            "match_arm",
            "while_",
            "switch",
            "try_with",
        ]
        .iter()
        .any(|word| kind.contains(word));
        let is_comprehension = kind.contains("comprehension") || kind == "generator_expression";
        if is_function || is_comprehension || (is_block && !binds_by_assignment(language)) {
            return (node.byte_range(), Level::Local);
        }
    }
    (0..usize::MAX, Level::File)
}
