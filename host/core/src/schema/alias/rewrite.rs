//! Replaces the aliases in a call's arguments with the names in the tool's schema.

use std::fmt::Write;
use std::ptr;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Action, Alias, Conversion};
use crate::schema::explain::{MAX_LINES, clip};
use crate::schema::repair::parse_scalar;

/// Rewrites `arguments` at every depth, and returns a line for each alias that is in error. Those
/// aliases are removed too, so that validation does not report them a second time.
pub fn rewrite(aliases: &[Arc<Alias>], schema: &Value, arguments: &mut Value) -> Vec<String> {
    let mut rewriter = Rewriter {
        aliases,
        root: schema,
        path: String::new(),
        errors: Vec::new(),
    };
    if !aliases.is_empty() {
        rewriter.visit(arguments, &Schemas::expand([schema], schema));
    }
    rewriter.errors
}

/// A quick test of whether [`rewrite`] could change arguments that are valid. A schema that allows
/// unknown keys accepts an alias as it stands, so validity does not rule one out.
pub fn may_rewrite(aliases: &[Arc<Alias>], schema: &Value, value: &Value) -> bool {
    match value {
        _ if aliases.is_empty() => false,
        Value::Object(fields) => {
            fields
                .iter()
                .any(|(name, field)| match schema["properties"].get(name) {
                    Some(schema) => may_rewrite(aliases, schema, field),
                    None => {
                        aliases.iter().any(|alias| alias.has_name(name))
                            || may_rewrite(aliases, &Value::Null, field)
                    }
                })
        }
        Value::Array(items) => items
            .iter()
            .any(|item| may_rewrite(aliases, &schema["items"], item)),
        _ => false,
    }
}

struct Rewriter<'a> {
    aliases: &'a [Arc<Alias>],
    root: &'a Value,
    /// The place of the value that is being visited, such as `.edits[0]`.
    path: String,
    errors: Vec<String>,
}

impl<'a> Rewriter<'a> {
    fn visit(&mut self, value: &mut Value, schemas: &Schemas<'a>) {
        let is_container = |value: &Value| value.is_object() || value.is_array();
        let parent_length = self.path.len();
        match value {
            _ if schemas.0.is_empty() => {}
            Value::Object(fields) => {
                if schemas.has_fixed_keys() {
                    self.rewrite_fields(fields, schemas);
                }
                for (name, field) in fields.iter_mut().filter(|(_, it)| is_container(it)) {
                    let _ = write!(self.path, ".{}", clip(name));
                    self.visit(field, &Schemas::expand(schemas.property(name), self.root));
                    self.path.truncate(parent_length);
                }
            }
            Value::Array(items) => {
                let schemas = Schemas::expand(schemas.keyword("items"), self.root);
                for (index, item) in items
                    .iter_mut()
                    .enumerate()
                    .filter(|(_, it)| is_container(it))
                {
                    let _ = write!(self.path, "[{index}]");
                    self.visit(item, &schemas);
                    self.path.truncate(parent_length);
                }
            }
            _ => {}
        }
    }

    fn rewrite_fields(&mut self, fields: &mut Map<String, Value>, schemas: &Schemas<'a>) {
        let mut matches: Vec<_> = fields
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), self.find(name, value, schemas)?)))
            .collect();
        // The start of a range may itself have been sent under an alias, so ranges go last.
        matches.sort_by_key(|(_, alias)| alias.needs_other_arguments());
        // Take them all out first, so that none is compared with a value that is yet to be rewritten.
        let taken: Vec<_> = matches
            .into_iter()
            .filter_map(|(name, alias)| Some((fields.remove(&name)?, name, alias)))
            .collect();
        for (mut value, name, alias) in taken {
            if alias
                .target()
                .is_some_and(|target| self.needs_quotes(target, &value, schemas))
            {
                value = value.to_string().into();
            }
            if let Err(error) = apply(alias, value, fields)
                && self.errors.len() <= MAX_LINES
            {
                let place = format!("{}.{}", self.path, clip(&name));
                self.errors.push(format!("`{}` {error}", &place[1..]));
            }
        }
    }

    /// Returns the first alias that matches a field.
    fn find(&self, name: &str, value: &Value, schemas: &Schemas<'a>) -> Option<&'a Alias> {
        let is_declared = schemas.declares(name);
        // A real argument is rewritten only if its value would be invalid.
        if is_declared
            && !self.is_outside_enum(name, value, schemas)
            && !self.needs_quotes(name, value, schemas)
        {
            return None;
        }
        self.aliases.iter().map(Arc::as_ref).find(|alias| {
            alias.has_name(name)
                && match alias.target() {
                    target if is_declared => target == Some(name),
                    target => target.is_none_or(|target| schemas.declares(target)),
                }
                && (value.is_null() && !is_declared || meets_conditions(alias, value))
        })
    }

    fn is_outside_enum(&self, name: &str, value: &Value, schemas: &Schemas<'a>) -> bool {
        let property = Schemas::expand(schemas.property(name), self.root);
        let mut enums = property
            .keyword("enum")
            .filter_map(Value::as_array)
            .peekable();
        enums.peek().is_some() && !enums.any(|options| options.contains(value))
    }

    /// Whether `value` is an integer that the argument `name` wants as text, as `pages: 3` is.
    fn needs_quotes(&self, name: &str, value: &Value, schemas: &Schemas<'a>) -> bool {
        (value.is_i64() || value.is_u64())
            && Schemas::expand(schemas.property(name), self.root)
                .keyword("type")
                .eq(["string"])
    }
}

fn meets_conditions(alias: &Alias, value: &Value) -> bool {
    alias.when.as_ref().is_none_or(|when| agree(when, value))
        && alias
            .minimum
            .is_none_or(|minimum| as_number(value).is_some_and(|it| it >= minimum))
}

/// Puts an alias's value where it belongs. An error is a sentence that lacks its subject, the alias.
fn apply(alias: &Alias, value: Value, fields: &mut Map<String, Value>) -> Result<(), String> {
    let (target, value) = match &alias.action {
        // Clients send null for an argument that they leave unset.
        _ if value.is_null() => return Ok(()),
        Action::Ignore => return Ok(()),
        Action::Refuse { hint } => return Err(format!("is not accepted; {hint}")),
        Action::Rename { to, conversion } => (to, convert(value, conversion, fields)?),
    };
    match fields.get(target).filter(|it| !it.is_null()) {
        None => drop(fields.insert(target.clone(), value)),
        Some(other) if agree(other, &value) => {}
        Some(other) => {
            return Err(format!(
                "sets `{target}` to {}, but it is also set to {}; send only `{target}`",
                clip(&value.to_string()),
                clip(&other.to_string()),
            ));
        }
    }
    Ok(())
}

fn convert(
    value: Value,
    conversion: &Conversion,
    fields: &Map<String, Value>,
) -> Result<Value, String> {
    Ok(match (conversion, value) {
        (Conversion::Constant(constant), _) => constant.clone(),
        (Conversion::SingleItem, Value::Array(mut items)) if items.len() == 1 => items.remove(0),
        (Conversion::RangeFrom(start), end) => {
            // A start that is not a number is dropped or reported by the validation that follows.
            let first = fields
                .get(start)
                .and_then(as_number)
                .unwrap_or(1.0)
                .max(1.0);
            let last = as_number(&end).filter(|&last| last.fract() == 0.0 && last >= first);
            let last = last.ok_or_else(|| {
                let got = clip(&end.to_string());
                format!("must be an integer of at least {first}, where the range starts; got {got}")
            })?;
            ((last - first + 1.0) as u64).into()
        }
        (Conversion::Unchanged | Conversion::SingleItem, value) => value,
    })
}

/// Whether two values mean the same. Aliases are applied before repairs, so one may still be `"5"`
/// for `5`, or `"a"` for `["a"]`.
fn agree(a: &Value, b: &Value) -> bool {
    match (a, b) {
        _ if a == b => true,
        (Value::Array(list), item @ Value::String(_))
        | (item @ Value::String(_), Value::Array(list)) => std::slice::from_ref(item) == list,
        (Value::Bool(flag), Value::String(text)) | (Value::String(text), Value::Bool(flag)) => {
            parse_scalar(text) == Some(Value::Bool(*flag))
        }
        (Value::Number(number), other) | (other, Value::Number(number)) => {
            number.as_f64() == as_number(other)
        }
        _ => false,
    }
}

fn as_number(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => parse_scalar(text)?.as_f64(),
        value => value.as_f64(),
    }
}

/// All the schemas that describe one value, with references and unions followed.
struct Schemas<'a>(Vec<&'a Value>);

impl<'a> Schemas<'a> {
    fn expand(schemas: impl IntoIterator<Item = &'a Value>, root: &'a Value) -> Self {
        let mut pending: Vec<_> = schemas.into_iter().collect();
        let mut found: Vec<&Value> = Vec::new();
        while let Some(schema) = pending.pop() {
            // References can form a cycle.
            if found.iter().any(|seen| ptr::eq(*seen, schema)) {
                continue;
            }
            found.push(schema);
            let reference = schema["$ref"].as_str();
            pending.extend(reference.and_then(|it| root.pointer(it.strip_prefix('#')?)));
            for keyword in ["allOf", "anyOf", "oneOf"] {
                pending.extend(schema[keyword].as_array().into_iter().flatten());
            }
        }
        Self(found)
    }

    fn keyword(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn property(&self, name: &str) -> impl Iterator<Item = &'a Value> {
        self.keyword("properties")
            .filter_map(move |it| it.get(name))
    }

    fn declares(&self, name: &str) -> bool {
        self.property(name).next().is_some()
    }

    /// False for a map, such as a table of environment variables. Its keys are the caller's data,
    /// so they must not be taken for aliases.
    fn has_fixed_keys(&self) -> bool {
        self.keyword("properties").next().is_some()
            && self.keyword("patternProperties").next().is_none()
            && !self.keyword("additionalProperties").any(Value::is_object)
    }
}
