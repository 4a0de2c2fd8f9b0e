//! Walks a call's arguments beside their schema, and applies the aliases that it finds.

use std::ptr;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::Alias;
use crate::explain::{MAX_LINES, clip};

/// Rewrites `arguments` at every depth, and adds a line to `errors` for each alias that is in
/// error. Those aliases are removed too, so that validation does not report them a second time.
pub fn rewrite(
    aliases: &[Arc<Alias>],
    root: &Value,
    arguments: &mut Value,
    errors: &mut Vec<String>,
) {
    let mut pending = vec![(String::new(), arguments, Schemas::expand([root], root))];
    let is_container = |value: &Value| value.is_object() || value.is_array();
    while let Some((path, value, schemas)) = pending.pop() {
        match value {
            _ if aliases.is_empty() || schemas.all.is_empty() || errors.len() > MAX_LINES => {}
            Value::Object(fields) => {
                for (name, error) in rewrite_fields(aliases, fields, &schemas) {
                    errors.push(format!("`{}` {error}", &format!("{path}.{name}")[1..]));
                }
                let inner = fields.iter_mut().filter(|(_, it)| is_container(it));
                pending.extend(inner.rev().map(|(name, it)| {
                    (format!("{path}.{}", clip(name)), it, schemas.property(name))
                }));
            }
            Value::Array(items) => {
                let schemas = Schemas::expand(schemas.keyword("items"), root);
                let inner = items
                    .iter_mut()
                    .enumerate()
                    .filter(|(_, it)| is_container(it));
                pending.extend(
                    inner
                        .rev()
                        .map(|(at, it)| (format!("{path}[{at}]"), it, schemas.clone())),
                );
            }
            _ => {}
        }
    }
}

/// Rewrites one object, and returns the name and the error of each alias that fails.
fn rewrite_fields(
    aliases: &[Arc<Alias>],
    fields: &mut Map<String, Value>,
    schemas: &Schemas<'_>,
) -> Vec<(String, String)> {
    // Take them all out first, so that none is compared with a value that is yet to be rewritten.
    let mut taken = Vec::new();
    fields.retain(|name, value| {
        let alias = find(aliases, name, value, schemas);
        taken.extend(alias.map(|alias| (alias, name.clone(), value.take())));
        alias.is_none()
    });
    // The start of a range may itself have been sent under an alias, so ranges go later. An
    // alias that settles a conflict goes last, since the other value may come from an alias too.
    taken.sort_by_key(|(alias, ..)| (alias.on_conflict.is_some(), alias.range_from.is_some()));
    let apply = |(alias, name, mut value): (&Alias, String, Value)| {
        if (alias.to.as_ref()).is_some_and(|to| schemas.property(to).wants_digits(&value)) {
            value = value.to_string().into();
        }
        Some((name, alias.apply(value, fields).err()?))
    };
    taken.into_iter().filter_map(apply).collect()
}

/// Returns the first alias that matches a field.
fn find<'a>(
    aliases: &'a [Arc<Alias>],
    name: &str,
    value: &Value,
    schemas: &Schemas<'_>,
) -> Option<&'a Alias> {
    let mut matching = aliases
        .iter()
        .map(Arc::as_ref)
        .filter(|it| it.matches(name, value));
    let declared = schemas.property(name);
    if declared.all.is_empty() && schemas.has_fixed_keys() {
        let is_declared = |name: &String| !schemas.property(name).all.is_empty();
        matching.find(|alias| alias.to.as_ref().is_none_or(is_declared))
    } else if declared.is_outside_enum(value) || declared.wants_digits(value) {
        // A real argument is rewritten only if its value is invalid, and only by its own alias.
        matching.find(|alias| alias.to.as_deref() == Some(name))
    } else if value.is_array() && declared.wants_text() {
        matching.find(|alias| {
            alias.to.as_deref() == Some(name) && (alias.join.is_some() || alias.shell_words)
        })
    } else {
        None
    }
}

/// All the schemas that describe one value, with references and unions followed.
#[derive(Clone)]
struct Schemas<'a> {
    all: Vec<&'a Value>,
    root: &'a Value,
}

impl<'a> Schemas<'a> {
    fn expand(schemas: impl IntoIterator<Item = &'a Value>, root: &'a Value) -> Self {
        let mut pending: Vec<_> = schemas.into_iter().collect();
        let mut all: Vec<&Value> = Vec::new();
        while let Some(schema) = pending.pop() {
            // References can form a cycle.
            if all.iter().any(|seen| ptr::eq(*seen, schema)) {
                continue;
            }
            all.push(schema);
            let reference = schema["$ref"].as_str();
            pending.extend(reference.and_then(|it| root.pointer(it.strip_prefix('#')?)));
            for keyword in ["allOf", "anyOf", "oneOf"] {
                pending.extend(schema[keyword].as_array().into_iter().flatten());
            }
        }
        Self { all, root }
    }

    fn keyword(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.all.iter().filter_map(move |it| it.get(keyword))
    }

    fn property(&self, name: &str) -> Self {
        let declared = self.keyword("properties").filter_map(|it| it.get(name));
        Self::expand(declared, self.root)
    }

    /// False for a map, such as a table of environment variables. Its keys are the caller's data,
    /// so they must not be taken for aliases.
    fn has_fixed_keys(&self) -> bool {
        self.keyword("properties").next().is_some()
            && self.keyword("patternProperties").next().is_none()
            && !self.keyword("additionalProperties").any(Value::is_object)
    }

    fn is_outside_enum(&self, value: &Value) -> bool {
        let mut options = self.keyword("enum").filter_map(Value::as_array).flatten();
        self.keyword("enum").next().is_some() && !value.is_null() && !options.any(|it| it == value)
    }

    /// Whether `value` is an integer where text is wanted, as in `pages: 3`.
    fn wants_digits(&self, value: &Value) -> bool {
        (value.is_i64() || value.is_u64()) && self.wants_text()
    }

    fn wants_text(&self) -> bool {
        self.keyword("type").eq(["string"])
    }
}
