use bx_core::json::replace_lone_surrogates;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::tokens::Token;
use jsonc_parser::{
    CollectOptions, ParseOptions, ParseStringErrorKind, Scanner, ScannerOptions, ast,
};

use super::{LineIndex, Node, Syntax, Value};
use crate::editor::Editor;
use crate::report::Report;

pub fn parse(text: &str, editor: &Editor, report: &mut Report) -> Option<Node> {
    let title = editor.title;
    // This keeps every offset the same, so edits still apply to the original text.
    let repaired = replace_lone_surrogates(text.as_bytes());
    let text = &*String::from_utf8_lossy(&repaired);
    let mut options = ParseOptions {
        allow_comments: editor.syntax != Syntax::Json,
        allow_trailing_commas: editor.syntax == Syntax::JsonWithCommentsAndCommas,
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
                report_syntax_error(&error, text, report);
                return None;
            }
        };
        *allowed = true;
        let message = format!("not valid JSON for {title}: a {what} is not allowed");
        let fix = format!("remove the {what}, and any others");
        report.error(error.line_display(), &message, &fix);
    };
    let Some(root) = root else {
        let message = match text.trim().is_empty() {
            true => "the file is empty",
            false => "the file holds only comments",
        };
        report.error(1, message, "fill it from `bx-mcp config print`");
        return None;
    };
    // jsonc-parser lets a raw tab in a string and a no-break space through; strict parsers do not.
    if !options.allow_comments
        && !options.allow_trailing_commas
        && let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text)
    {
        let fix = "remove the invisible character there: a tab or line break in a string, or an unusual space";
        report.error(error.line(), &format!("not valid JSON: {error}"), fix);
    }
    let lines = LineIndex::new(text.as_bytes());
    Some(convert(root.start(), root, &lines))
}

pub fn is_only_comments(text: &str) -> bool {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    loop {
        match scanner.scan() {
            Ok(Some(Token::CommentLine(_) | Token::CommentBlock(_))) => {}
            token => return matches!(token, Ok(None)),
        }
    }
}

fn report_syntax_error(error: &ParseError, text: &str, report: &mut Report) {
    let rest = text.get(error.range().start..).unwrap_or_default();
    let other = error.kind().to_string().to_lowercase();
    let (cause, fix) = match error.kind() {
        ParseErrorKind::String(ParseStringErrorKind::UnterminatedStringLiteral) => {
            ("a string is never closed", "add the closing quote")
        }
        ParseErrorKind::String(_) => (
            "a backslash starts no valid escape",
            r"write each backslash as \\, or use / in paths",
        ),
        ParseErrorKind::NestingDepthExceeded => {
            ("the nesting is deeper than the limit of 512", "flatten it")
        }
        _ if rest.starts_with(['，', '：', '“', '”', '｛', '｝', '【', '】']) => {
            ("full-width or curly punctuation", "retype it in ASCII")
        }
        _ => (
            other.as_str(),
            "check the quotes, commas and brackets at and before that place",
        ),
    };
    let column = error.column_display();
    let message = format!("not valid JSON at column {column}: {cause}");
    report.error(error.line_display(), &message, fix);
}

fn convert(offset: usize, value: ast::Value, lines: &LineIndex) -> Node {
    let item = |item: ast::Value| convert(item.start(), item, lines);
    let entry = |entry: ast::ObjectProp| {
        let node = convert(entry.range.start, entry.value, lines);
        (entry.name.into_string(), node)
    };
    let span = value.start()..value.end();
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(literal) => Value::Bool(literal.value),
        ast::Value::NumberLit(literal) => Value::Number(literal.value.to_owned()),
        ast::Value::StringLit(literal) => Value::Text(literal.value.into_owned()),
        ast::Value::Array(array) => Value::List(array.elements.into_iter().map(item).collect()),
        ast::Value::Object(map) => Value::Object(map.properties.into_iter().map(entry).collect()),
    };
    Node {
        line: lines.line_of(offset),
        start: offset,
        span,
        value,
    }
}
