//! Repairs invalid arguments that have only one possible meaning, such as `"5"` for `5`.
//!
//! Each repair starts from a validation error, so a valid value is never changed.

use std::collections::BTreeMap;

use jsonschema::error::{TypeKind, ValidationErrorKind as Keyword};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;

use crate::Budget;

/// The repairs to make, by the JSON pointer of each value.
pub type Repairs = BTreeMap<String, Repair>;

#[derive(PartialEq)]
pub enum Repair {
    /// Leaves out an argument whose value stands for "not set".
    Remove,
    /// Puts a single value in a list.
    Wrap,
    Replace(Value),
}

pub fn plan(errors: &[ValidationError<'_>], budget: &Budget) -> Repairs {
    let mut repairs = Repairs::new();
    for error in errors {
        for (pointer, repair) in repairs_for(error, budget) {
            // One value can fail several keywords. Converting it is better than removing it.
            let planned = repairs.entry(pointer).or_insert(Repair::Remove);
            if *planned == Repair::Remove {
                *planned = repair;
            }
        }
    }
    repairs
}

fn repairs_for(error: &ValidationError<'_>, budget: &Budget) -> Repairs {
    let instance = error.instance().as_ref();
    let pointer = error.instance_path().as_str();
    if let Keyword::AnyOf { context } | Keyword::OneOfNotValid { context } = error.kind()
        && let Some(repairs) = plan_for_union(context, pointer, budget)
    {
        return repairs;
    }
    let converted = instance.as_str().and_then(|text| match error.kind() {
        Keyword::Type { kind } => parse_as(text, kind, budget),
        Keyword::Enum { options } => option_meant_by(text, options.as_array()?, budget),
        Keyword::Constant { expected_value } => {
            option_meant_by(text, std::slice::from_ref(expected_value), budget)
        }
        _ => None,
    });
    let repair = match (converted, error.kind()) {
        (Some(value), _) => Repair::Replace(value),
        _ if instance.is_null() || instance == "" || instance == "null" => Repair::Remove,
        (_, Keyword::Type { kind })
            if allows(kind, JsonType::Array) && is_single_item(instance) =>
        {
            Repair::Wrap
        }
        _ => return Repairs::new(),
    };
    Repairs::from([(pointer.to_owned(), repair)])
}

/// Returns the repairs for the value at `pointer`, if the union's branches agree on them.
fn plan_for_union(
    branches: &[Vec<ValidationError<'_>>],
    pointer: &str,
    budget: &Budget,
) -> Option<Repairs> {
    let mut plans: Vec<_> = branches.iter().map(|errors| plan(errors, budget)).collect();
    // Removing the value itself does not make it fit a branch. Removing one of its fields may.
    plans.retain(|plan| !plan.is_empty() && plan.get(pointer) != Some(&Repair::Remove));
    // Any value can be wrapped, so that is the last resort: `"5"` is sooner `5` than `["5"]`.
    let wraps = |plan: &Repairs| plan.get(pointer) == Some(&Repair::Wrap);
    if !plans.iter().all(wraps) {
        plans.retain(|plan| !wraps(plan));
    }
    plans.dedup();
    plans.pop().filter(|_| plans.is_empty())
}

/// Text that looks like a list but did not parse, such as `['a', 'b']`, is not one item. A file
/// name such as `[id].tsx` is.
fn is_single_item(value: &Value) -> bool {
    let Value::String(text) = value else {
        return value.is_object();
    };
    text.trim()
        .strip_prefix('[')
        .is_none_or(|rest| !rest.ends_with(']') && !rest.trim_start().starts_with(['"', '\'', '{']))
}

fn allows(wanted: &TypeKind, json_type: JsonType) -> bool {
    match wanted {
        TypeKind::Single(only) => *only == json_type,
        TypeKind::Multiple(types) => types.contains(json_type),
    }
}

fn parse_as(text: &str, wanted: &TypeKind, budget: &Budget) -> Option<Value> {
    let value = parse(text, budget)?;
    let wants = |json_type| allows(wanted, json_type);
    let fits = match &value {
        Value::Null => wants(JsonType::Null),
        Value::Bool(_) => wants(JsonType::Boolean),
        Value::Number(number) => {
            wants(JsonType::Number)
                || wants(JsonType::Integer) && number.as_f64().is_some_and(|it| it.fract() == 0.0)
        }
        Value::Array(_) => wants(JsonType::Array),
        Value::Object(_) => wants(JsonType::Object),
        Value::String(_) => false,
    };
    fits.then_some(value)
}

fn parse(text: &str, budget: &Budget) -> Option<Value> {
    budget.admit(text.as_bytes()).ok()?;
    parse_scalar(text).or_else(|| serde_json::from_str(text).ok())
}

/// Parses a number or a boolean.
pub fn parse_scalar(text: &str) -> Option<Value> {
    // Any letter case is accepted, because Python writes `True` and `False`.
    let is_word = |flag: &bool| text.trim().eq_ignore_ascii_case(&flag.to_string());
    let boolean = [true, false].into_iter().find(is_word).map(Value::from);
    boolean.or_else(|| serde_json::from_str(text).map(Value::Number).ok())
}

fn option_meant_by(text: &str, options: &[Value], budget: &Budget) -> Option<Value> {
    let (lower_case, parsed) = (text.to_lowercase(), parse(text, budget));
    let mut matches = options.iter().filter(|option| match option {
        Value::String(name) => name.to_lowercase() == lower_case,
        other => parsed.as_ref() == Some(other),
    });
    matches.next().filter(|_| matches.next().is_none()).cloned()
}

impl Repair {
    /// Returns `None` if nothing changed.
    pub fn apply(self, pointer: &str, arguments: &mut Value) -> Option<()> {
        let slot = arguments.pointer_mut(pointer)?;
        *slot = match self {
            Self::Replace(value) => value,
            Self::Wrap => Value::Array(vec![slot.take()]),
            Self::Remove => return remove_field(arguments, pointer).map(drop),
        };
        Some(())
    }
}

/// Removes a field of an object. An item of a list is left, since removing it would move the others.
fn remove_field(arguments: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, name) = pointer.rsplit_once('/')?;
    let fields = arguments.pointer_mut(parent)?.as_object_mut()?;
    fields.remove(&name.replace("~1", "/").replace("~0", "~"))
}
