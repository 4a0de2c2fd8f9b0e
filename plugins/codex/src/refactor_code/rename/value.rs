//! Reads a type from its text: that of a declaration, a constructor's call or a class header.

use tree_sitter::Node;

use crate::syntax::{Language, Source, Symbol};

/// What an expression stands for, as far as its text shows.
#[derive(Clone, PartialEq)]
pub enum Value {
    /// A type, a module or a global variable, such as `sys` or `click.Context`.
    Named(Vec<String>),
    /// A value of the named type.
    Instance(Vec<String>),
    /// `super` inside the named class.
    Super(Vec<String>),
    /// A string, a list or the like.
    Builtin,
    Unknown,
}

/// Splits `a.b::c(d)` into `a`, `b` and `c`, and the rest.
pub fn leading_path(mut text: &str) -> (Vec<String>, &str) {
    let mut words = Vec::new();
    let mut rest = text;
    loop {
        let end = text.find(|c: char| !c.is_alphanumeric() && !"_$#".contains(c));
        let (word, after) = text.split_at(end.unwrap_or(text.len()));
        if !Symbol::is_identifier(word) {
            return (words, rest);
        }
        words.push(word.to_owned());
        rest = after;
        let separators = ["::", ".", "?.", "->", "\\"];
        match separators
            .iter()
            .find_map(|it| after.trim_start().strip_prefix(it))
        {
            Some(next) => text = next.trim_start(),
            None => return (words, rest),
        }
    }
}

/// The value of a variable whose declared type is `text`.
pub fn type_named(text: &str) -> Value {
    let mut text = text.trim_end_matches(['"', '\'', '?', '*', '&', ' ']);
    for absent in ["| None", "| null", "| undefined"] {
        text = text.trim_end_matches(absent).trim_end();
    }
    loop {
        text = text.trim_start_matches([':', ' ', '&', '*', '?', '"', '\\']);
        let (words, rest) = leading_path(text.trim_start_matches('\''));
        let Some(last) = words.last().map(String::as_str) else {
            return Value::Unknown;
        };
        let is_pointer =
            ["Arc", "Box", "Optional", "Rc", "shared_ptr", "unique_ptr"].contains(&last);
        if rest.starts_with(' ')
            && (text.starts_with('\'') || ["const", "dyn", "impl", "mut", "struct"].contains(&last))
        {
            text = rest;
        } else if is_pointer
            && rest.len() > 2
            && rest.starts_with(['<', '['])
            && rest.ends_with(['>', ']'])
        {
            text = rest[1..rest.len() - 1].trim_end_matches(['"', '\'']);
        } else if rest.ends_with("[]") || is_builtin(&words) {
            return Value::Builtin;
        } else if rest.is_empty() || is_one_group(rest) {
            return Value::Instance(words);
        } else {
            return Value::Unknown;
        }
    }
}

fn is_builtin(path: &[String]) -> bool {
    let names = "Array Date HashMap HashSet Map Promise Set String Vec bytes dict list set str string tuple";
    matches!(path, [name] if names.split(' ').any(|builtin| builtin == name))
}

/// Whether `text` is one pair of brackets and what they hold.
fn is_one_group(text: &str) -> bool {
    let (open, close) = match text.chars().next() {
        Some('(') => ('(', ')'),
        Some('[') => ('[', ']'),
        Some('{') => ('{', '}'),
        Some('<') => ('<', '>'),
        _ => return false,
    };
    let mut depth = 0;
    let closes = |c: char| {
        depth += i64::from(c == open) - i64::from(c == close);
        depth == 0
    };
    text.find(closes) == Some(text.len() - 1)
}

/// The value of an expression that is a literal or makes an object, as `T()` and `new T` do.
pub fn constructed(source: &Source<'_>, mut node: Node<'_>) -> Value {
    while matches!(
        node.kind(),
        "parenthesized_expression"
            | "expression_list"
            | "unary_expression"
            | "reference_expression"
    ) && node.named_child_count() == 1
    {
        node = node.named_child(0).unwrap_or(node);
    }
    let kind = node.kind();
    let is_literal = matches!(
        kind,
        "array" | "dictionary" | "hash" | "list" | "regex" | "set" | "tuple"
    );
    if is_literal || kind.contains("string") || kind.ends_with("comprehension") {
        return Value::Builtin;
    }
    let text = |field| node.child_by_field_name(field).map(|it| source.text_of(it));
    let made = match kind {
        "new_expression"
        | "object_creation_expression"
        | "composite_literal"
        | "struct_expression" => {
            let first = node.named_child(0).map(|it| source.text_of(it));
            text("constructor").or(text("type")).or(first)
        }
        "call" if text("method") == Some("new") => text("receiver"),
        // Whether this is a class shows when the name is looked up.
        "call" => text("function"),
        "call_expression" => text("function").and_then(|function| {
            function
                .strip_suffix("::new")
                .or(function.strip_suffix("::default"))
        }),
        _ => None,
    };
    made.map_or(Value::Unknown, type_named)
}

/// The types that a class header lists, as in `(A, b.B[T])` or `<T> extends A<T> implements B`.
pub fn listed_types(header: &str, language: Language) -> Vec<Vec<String>> {
    let brackets: &[(char, char)] = match language {
        Language::Python => &[('[', ']')],
        Language::Ruby => &[('(', ')')],
        _ => &[('<', '>'), ('(', ')'), ('{', '}')],
    };
    let mut depth = 0_usize;
    let outside: String = (header.chars())
        .filter(|&c| {
            depth += usize::from(brackets.iter().any(|pair| pair.0 == c));
            let was_inside = depth > 0;
            depth = depth.saturating_sub(usize::from(brackets.iter().any(|pair| pair.1 == c)));
            !was_inside
        })
        .collect();
    let list = match language {
        Language::Python => outside.split(':').next(),
        Language::Ruby => outside.split(['\n', ';']).next(),
        _ => Some(&outside[..]),
    };
    let keywords = [
        "extends",
        "final",
        "implements",
        "private",
        "protected",
        "public",
        "virtual",
    ];
    (list
        .unwrap_or_default()
        .split(|c: char| c.is_whitespace() || ",()+<".contains(c)))
    .take_while(|word| !["permits", "where", "//", "/*", "#"].contains(word))
    .filter(|word| !word.contains('=') && !keywords.contains(word))
    .map(|word| leading_path(word.trim_start_matches([':', '\\'])).0)
    .filter(|path| !path.is_empty())
    .collect()
}
