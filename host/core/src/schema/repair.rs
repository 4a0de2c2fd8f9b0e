//! Repairs only what the validator faults, so that a valid value is never touched.

use std::collections::BTreeMap;

use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;

use crate::json::Budget;

/// By JSON pointer: the new value, or `None` to leave the argument out.
pub type Repairs = BTreeMap<String, Option<Value>>;

pub fn plan(errors: &[ValidationError<'_>], budget: &Budget) -> Repairs {
    let mut repairs = Repairs::new();
    for error in errors {
        for (pointer, repair) in repairs_for(error, budget) {
            // One value can fail several keywords; a conversion beats leaving it out.
            let planned = repairs.entry(pointer).or_default();
            *planned = planned.take().or(repair);
        }
    }
    repairs
}

fn repairs_for(error: &ValidationError<'_>, budget: &Budget) -> Repairs {
    let instance = error.instance().as_ref();
    let pointer = error.instance_path().as_str();
    let converted = match (error.kind(), instance) {
        (ValidationErrorKind::Type { kind }, Value::String(text)) => parse_as(text, kind, budget),
        (ValidationErrorKind::Enum { options }, Value::String(text)) => options
            .as_array()
            .and_then(|options| option_meant_by(text, options, budget)),
        (ValidationErrorKind::Constant { expected_value }, Value::String(text)) => {
            option_meant_by(text, std::slice::from_ref(expected_value), budget)
        }
        (
            ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context },
            _,
        ) => {
            let mut plans: Vec<_> = context.iter().map(|branch| plan(branch, budget)).collect();
            // Dropping a null to fit a branch is a repair only inside the value, not of the value itself.
            plans.retain(|plan| !plan.is_empty() && plan.get(pointer) != Some(&None));
            plans.dedup();
            match <[Repairs; 1]>::try_from(plans) {
                Ok([only]) => return only,
                Err(_) => None,
            }
        }
        _ => None,
    };
    let is_unset = instance.is_null() || instance == "" || instance == "null";
    if converted.is_some() || is_unset {
        Repairs::from([(pointer.to_owned(), converted)])
    } else {
        Repairs::new()
    }
}

fn parse_as(text: &str, wanted: &TypeKind, budget: &Budget) -> Option<Value> {
    let value = parse(text, budget)?;
    let wants = |json_type| match wanted {
        TypeKind::Single(only) => *only == json_type,
        TypeKind::Multiple(types) => types.contains(json_type),
    };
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
    // Python spells them `True` and `False`.
    let boolean = [true, false]
        .into_iter()
        .find(|it| text.trim().eq_ignore_ascii_case(&it.to_string()));
    boolean
        .map(Value::from)
        .or_else(|| serde_json::from_str(text).ok())
}

fn option_meant_by(text: &str, options: &[Value], budget: &Budget) -> Option<Value> {
    let (lower_case, parsed) = (text.to_lowercase(), parse(text, budget));
    let mut matches = options.iter().filter(|option| match option {
        Value::String(name) => name.to_lowercase() == lower_case,
        other => parsed.as_ref() == Some(other),
    });
    matches.next().filter(|_| matches.next().is_none()).cloned()
}

/// Returns whether anything changed.
pub fn apply(repairs: Repairs, arguments: &mut Value) -> bool {
    let mut changed = false;
    for (pointer, repair) in repairs {
        changed |= match repair {
            Some(value) => arguments
                .pointer_mut(&pointer)
                .map(|slot| *slot = value)
                .is_some(),
            None => remove_field(arguments, &pointer).is_some(),
        };
    }
    changed
}

/// An item of a list is never removed: that would move the others.
fn remove_field(arguments: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, name) = pointer.rsplit_once('/')?;
    arguments
        .pointer_mut(parent)?
        .as_object_mut()?
        .remove(&name.replace("~1", "/").replace("~0", "~"))
}
