use toml::de::{DeTable, DeValue};

use super::{Lines, Node, Value};
use crate::client_config::report::Findings;

pub fn parse(text: &str, findings: &mut Findings) -> Option<Node> {
    let lines = Lines::of(text.as_bytes());
    match DeTable::parse(text) {
        Ok(table) => Some(convert(&DeValue::Table(table.into_inner()), 0, &lines)),
        Err(error) => {
            let line = error.span().map(|span| lines.at(span.start));
            let fix = "give each table and key once, quote strings, and put paths with backslashes in 'single quotes'";
            // Unlike the error's `Display`, `message` leaves the line out.
            findings.error(line, format!("not valid TOML: {}", error.message()), fix);
            None
        }
    }
}

fn convert(value: &DeValue, offset: usize, lines: &Lines) -> Node {
    let value = match value {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => Value::Number(number.to_string()),
        DeValue::Float(number) => Value::Number(number.to_string()),
        DeValue::Datetime(moment) => Value::Number(moment.to_string()),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Array(items) => Value::List(
            items
                .iter()
                .map(|item| convert(item.get_ref(), item.span().start, lines))
                .collect(),
        ),
        DeValue::Table(table) => {
            let mut entries: Vec<_> = table
                .iter()
                .map(|(key, value)| {
                    (
                        key.get_ref().to_string(),
                        convert(value.get_ref(), key.span().start, lines),
                    )
                })
                .collect();
            entries.sort_by_key(|(_, node)| node.line);
            Value::Object(entries)
        }
    };
    Node {
        line: lines.at(offset),
        value,
    }
}
