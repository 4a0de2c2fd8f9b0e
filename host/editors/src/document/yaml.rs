use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Error, Location, Spanned};

use super::{Node, Value};
use crate::report::Report;

pub fn parse(text: &str, report: &mut Report) -> Option<Node> {
    // As in YAML 1.2, which Continue reads, `yes` and `on` are strings.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let error = match serde_saphyr::from_str_with_options(text, options) {
        Ok(value) => return Some(Node::new(1, value)),
        Err(error) => error,
    };
    // The library's own messages may quote a value.
    let (cause, fix) = match error.without_snippet() {
        Error::DuplicateMappingKey { .. } => ("a key is given twice", "remove one of the two"),
        Error::MultipleDocuments { .. } => (
            "it holds several documents",
            "remove the `---` between them",
        ),
        error if error.budget_breach().is_some() => {
            ("it is too large or nested too deeply", "make it smaller")
        }
        _ => (
            "it cannot be parsed from here on",
            "indent with spaces, close each quote, and put in 'single quotes' a value that holds `: ` or a backslash, or starts with one of @*&!%",
        ),
    };
    let line = error.location().map(line_of);
    report.error(line, &format!("not valid YAML: {cause}"), fix);
    None
}

fn line_of(location: Location) -> usize {
    usize::try_from(location.line()).unwrap_or(usize::MAX)
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Number(number.to_string()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element::<Spanned<Value>>()? {
            items.push(Node::new(line_of(item.referenced), item.value));
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = access.next_entry::<Spanned<String>, Value>()? {
            entries.push((key.value, Node::new(line_of(key.referenced), value)));
        }
        Ok(Value::Object(entries))
    }
}
