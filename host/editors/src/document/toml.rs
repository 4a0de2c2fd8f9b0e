use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{LineIndex, Node, Value};
use crate::report::Report;

pub fn parse(text: &str, report: &mut Report) -> Option<Node> {
    let lines = LineIndex::new(text.as_bytes());
    match DeTable::parse(text) {
        Ok(table) => {
            let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
            Some(convert(&root, 0, &lines))
        }
        Err(error) => {
            let line = error.span().map(|span| lines.line_of(span.start));
            let fix = "give each table and key once, quote strings, and put paths with backslashes in 'single quotes'";
            // Unlike the error's `Display`, `message` does not quote the line.
            report.error(line, &format!("not valid TOML: {}", error.message()), fix);
            None
        }
    }
}

fn convert(value: &Spanned<DeValue>, offset: usize, lines: &LineIndex) -> Node {
    let span = value.span();
    let value = match value.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => Value::Number(number.to_string()),
        DeValue::Float(number) => Value::Number(number.to_string()),
        DeValue::Datetime(moment) => Value::Number(moment.to_string()),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Array(items) => {
            let node = |item: &Spanned<DeValue>| convert(item, item.span().start, lines);
            Value::List(items.iter().map(node).collect())
        }
        DeValue::Table(table) => {
            let mut entries = Vec::from_iter(table.iter().map(|(key, value)| {
                let node = convert(value, key.span().start, lines);
                (key.get_ref().to_string(), node)
            }));
            entries.sort_by_key(|(_, node)| node.line);
            Value::Object(entries)
        }
    };
    Node {
        line: lines.line_of(offset),
        start: offset,
        span,
        value,
    }
}
