//! Validates JSON against a schema, after mending the slips that clients make.

mod explain;
mod repair;
#[cfg(test)]
mod tests;

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

pub use explain::nearest;

/// A repair can bring more to repair into view, as when a string held a list of strings of numbers.
const MAX_REPAIR_ROUNDS: usize = 8;
/// An error weighs far more than the value it is about, so past this many values only the first is found.
const MAX_VALUES_FOR_ALL_ERRORS: usize = 50_000;

pub struct Schema {
    json: Value,
    validator: Validator,
}

impl Schema {
    pub fn compile(json: Value) -> Result<Self, String> {
        let validator = jsonschema::options()
            .offline()
            .build(&json)
            .map_err(|error| {
                let at = error.instance_path();
                if at.is_empty() {
                    error.to_string()
                } else {
                    format!("at {at}: {error}")
                }
            })?;
        Ok(Self { json, validator })
    }

    /// Leaves valid arguments as they are. For others, the error has a line for each fault.
    pub fn repair(&self, arguments: &mut Value) -> Result<(), String> {
        for _ in 0..MAX_REPAIR_ROUNDS {
            if self.validator.is_valid(arguments) {
                return Ok(());
            }
            let repairs = repair::plan(&self.errors(arguments));
            if !repair::apply(repairs, arguments) {
                break;
            }
        }
        self.check(arguments)
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            Ok(())
        } else {
            Err(explain::explain(&self.errors(value), &self.json))
        }
    }

    fn errors<'a>(&'a self, value: &'a Value) -> Vec<ValidationError<'a>> {
        if count_values(value) > MAX_VALUES_FOR_ALL_ERRORS {
            return self.validator.validate(value).err().into_iter().collect();
        }
        self.validator.iter_errors(value).collect()
    }
}

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(fields) => fields.values().map(count_values).sum(),
        _ => 0,
    }
}
