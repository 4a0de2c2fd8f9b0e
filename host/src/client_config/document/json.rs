use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ParseStringErrorKind, ast};

use super::{Lines, Node, Value};
use crate::client_config::report::Findings;

pub fn parse(
    text: &str,
    comments: bool,
    trailing_commas: bool,
    client: &str,
    findings: &mut Findings,
) -> Option<Node> {
    let mut options = ParseOptions {
        allow_comments: comments,
        allow_trailing_commas: trailing_commas,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    // A comment or a trailing comma is reported and then let through, so that the rest is checked too.
    let root = loop {
        let error = match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options) {
            Ok(parsed) => break parsed.value,
            Err(error) => error,
        };
        let (allowed, what) = match error.kind() {
            ParseErrorKind::CommentsNotAllowed if !options.allow_comments => {
                (&mut options.allow_comments, "comment")
            }
            ParseErrorKind::TrailingCommasNotAllowed if !options.allow_trailing_commas => {
                (&mut options.allow_trailing_commas, "trailing comma")
            }
            _ => {
                report(&error, text, findings);
                return None;
            }
        };
        *allowed = true;
        let message = format!("not valid JSON for {client}: a {what} is not allowed");
        findings.error(
            error.line_display(),
            message,
            format!("remove the {what}, and any others"),
        );
    };
    let Some(root) = root else {
        findings.error(1, "the file is empty", "fill it from `bx-mcp config print`");
        return None;
    };
    // jsonc-parser lets a raw tab in a string and a no-break space through; strict parsers do not.
    if !options.allow_comments
        && !options.allow_trailing_commas
        && let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text)
    {
        let fix = "remove the invisible character there: a tab or line break in a string, or an unusual space";
        findings.error(error.line(), format!("not valid JSON: {error}"), fix);
    }
    let start = root.start();
    Some(convert(root, start, &Lines::of(text.as_bytes())))
}

fn report(error: &ParseError, text: &str, findings: &mut Findings) {
    let rest = text.get(error.range().start..).unwrap_or_default();
    let (cause, fix) = match error.kind() {
        ParseErrorKind::String(ParseStringErrorKind::UnterminatedStringLiteral) => (
            "a string is never closed".to_owned(),
            "add the closing quote",
        ),
        ParseErrorKind::String(_) => (
            "a backslash starts no valid escape".to_owned(),
            r"write each backslash as \\, or use / in paths",
        ),
        ParseErrorKind::NestingDepthExceeded => (
            "the nesting is deeper than the limit of 512".to_owned(),
            "make it flatter",
        ),
        _ if rest.starts_with(['，', '：', '“', '”', '｛', '｝', '【', '】']) => (
            "full-width or curly punctuation".to_owned(),
            "retype it as plain ASCII punctuation",
        ),
        kind => (
            kind.to_string().to_lowercase(),
            "check the quotes, commas and brackets at and before that place",
        ),
    };
    let message = format!(
        "not valid JSON at column {}: {cause}",
        error.column_display()
    );
    findings.error(error.line_display(), message, fix);
}

fn convert(value: ast::Value, offset: usize, lines: &Lines) -> Node {
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(literal) => Value::Bool(literal.value),
        ast::Value::NumberLit(literal) => Value::Number(literal.value.to_owned()),
        ast::Value::StringLit(literal) => Value::Text(literal.value.into_owned()),
        ast::Value::Array(array) => {
            let item = |item: ast::Value| {
                let start = item.start();
                convert(item, start, lines)
            };
            Value::List(array.elements.into_iter().map(item).collect())
        }
        ast::Value::Object(object) => {
            let entry = |entry: ast::ObjectProp| {
                (
                    entry.name.into_string(),
                    convert(entry.value, entry.range.start, lines),
                )
            };
            Value::Object(object.properties.into_iter().map(entry).collect())
        }
    };
    Node {
        line: lines.at(offset),
        value,
    }
}
