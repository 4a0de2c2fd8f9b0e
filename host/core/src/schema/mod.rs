//! Validates JSON against a schema, after mending the slips that clients make.

mod explain;
mod repair;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::json::Budget;
pub use explain::nearest;

/// A repair can bring more to repair into view, as when a string held a list of strings of numbers.
const MAX_REPAIR_ROUNDS: usize = 8;
/// An error weighs far more than the value it is about, so past this many values only the first is found.
const MAX_VALUES_FOR_ALL_ERRORS: usize = 50_000;

pub struct Schema {
    json: Value,
    validator: OnceLock<Result<Validator, String>>,
}

impl Schema {
    /// It is compiled once, when it is first used.
    pub fn new(json: Value) -> Self {
        Self {
            json,
            validator: OnceLock::new(),
        }
    }

    pub fn compile(&self) -> Result<&Validator, String> {
        let locate = |error: ValidationError<'_>| match error.instance_path() {
            at if at.is_empty() => error.to_string(),
            at => format!("at {at}: {error}"),
        };
        let compile = || {
            jsonschema::options()
                .offline()
                .build(&self.json)
                .map_err(locate)
        };
        self.validator
            .get_or_init(compile)
            .as_ref()
            .map_err(String::clone)
    }

    /// Leaves valid arguments as they are. For others, the error has a line for each fault.
    pub fn repair(&self, arguments: &mut Value) -> Result<(), String> {
        let validator = self.compile()?;
        let budget = Budget::default();
        for _ in 0..MAX_REPAIR_ROUNDS {
            if validator.is_valid(arguments) {
                return Ok(());
            }
            let repairs = repair::plan(&errors(validator, arguments), &budget);
            if !repair::apply(repairs, arguments) {
                break;
            }
        }
        self.check(arguments)
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        let validator = self.compile()?;
        if validator.is_valid(value) {
            Ok(())
        } else {
            Err(explain::explain(&errors(validator, value), &self.json))
        }
    }
}

fn errors<'a>(validator: &'a Validator, value: &'a Value) -> Vec<ValidationError<'a>> {
    if count_values(value) > MAX_VALUES_FOR_ALL_ERRORS {
        return validator.validate(value).err().into_iter().collect();
    }
    validator.iter_errors(value).collect()
}

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(fields) => fields.values().map(count_values).sum(),
        _ => 0,
    }
}
