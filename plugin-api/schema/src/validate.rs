//! Validates JSON against a schema. For a call's arguments, it first applies the plugin's aliases
//! and repairs the mistakes that have only one possible meaning.

use std::sync::{Arc, OnceLock};

use jsonschema::{ValidationError, Validator};
use serde_json::{Value, json};

use crate::explain::{Subject, explain};
use crate::repair::{self, Repair};
use crate::{Alias, Budget, alias};

/// One repair can reveal the need for another: `"[\"1\"]"` becomes `["1"]`, and then `[1]`.
const MAX_REPAIR_ROUNDS: usize = 8;
/// An error takes far more memory than the value that it is about. In JSON with more values than
/// this, only the first error is collected.
const MAX_VALUES_FOR_ALL_ERRORS: usize = 50_000;

pub struct Schema {
    pub(crate) json: Value,
    aliases: Vec<Arc<Alias>>,
    /// Whether arguments that are valid could still hold an alias, as an extra key.
    may_hide_aliases: bool,
    ignores_formats: bool,
    validator: OnceLock<Result<Validator, String>>,
}

impl Schema {
    /// The schema is compiled once, when it is first used.
    pub fn new(json: Value) -> Self {
        Self {
            json,
            aliases: Vec::new(),
            may_hide_aliases: false,
            ignores_formats: false,
            validator: OnceLock::new(),
        }
    }

    /// Builds a schema from a prompt's list of arguments, so that they are validated like a tool's.
    pub fn of_prompt(prompt: &Value, allows_unknown_arguments: bool) -> Self {
        let mut schema = json!({"type": "object", "properties": {}});
        let mut required = Vec::new();
        for argument in prompt["arguments"].as_array().into_iter().flatten() {
            let name = argument["name"].as_str().unwrap_or_default();
            schema["properties"][name] = json!({"type": "string"});
            if argument["required"] == true {
                required.push(name);
            }
        }
        schema["required"] = required.into();
        schema["additionalProperties"] = allows_unknown_arguments.into();
        Self::new(schema)
    }

    /// Where several of `aliases` match an argument, the first wins.
    pub fn with_aliases(mut self, aliases: Vec<Arc<Alias>>) -> Self {
        self.may_hide_aliases = !aliases.is_empty() && allows_unknown_keys(&self.json);
        Self { aliases, ..self }
    }

    /// Leaves `format` unchecked, which draft-07 would check. Libraries disagree on what is valid.
    pub fn ignoring_formats(self) -> Self {
        Self {
            ignores_formats: true,
            ..self
        }
    }

    pub fn is_compiled(&self) -> bool {
        self.validator.get().is_some()
    }

    pub fn compile(&self) -> Result<&Validator, String> {
        let locate = |error: ValidationError<'_>| match error.instance_path() {
            at if at.is_empty() => error.to_string(),
            at => format!("at {at}: {error}"),
        };
        let compiled = self.validator.get_or_init(|| {
            let mut options = jsonschema::options().offline();
            if self.ignores_formats {
                options = options.should_validate_formats(false);
            }
            options.build(&self.json).map_err(locate)
        });
        compiled.as_ref().map_err(String::clone)
    }

    /// Whether `arguments` are valid and can hold no alias, so that [`Schema::repair`] can be skipped.
    pub fn accepts_unchanged(&self, arguments: &Value) -> bool {
        !self.may_hide_aliases && self.compile().is_ok_and(|it| it.is_valid(arguments))
    }

    /// Applies aliases, and repairs the values that are invalid. The error has a line for each
    /// problem that remains.
    pub fn repair(&self, arguments: &mut Value) -> Result<(), String> {
        let validator = self.compile()?;
        let budget = Budget::default();
        let mut alias_errors = Vec::new();
        for _ in 0..MAX_REPAIR_ROUNDS {
            // This runs in every round, because a repair can parse text that holds more aliases.
            alias::rewrite(&self.aliases, &self.json, arguments, &mut alias_errors);
            if validator.is_valid(arguments) {
                break;
            }
            let repairs = repair::plan(&errors(validator, arguments), &budget);
            let apply = |(pointer, repair): (String, Repair)| repair.apply(&pointer, arguments);
            if repairs.into_iter().filter_map(apply).count() == 0 {
                break;
            }
        }
        self.report(alias_errors, arguments)
    }

    /// Repairs a copy of the arguments of the tool or prompt `name`. The error is for its caller.
    pub fn repaired(&self, name: &str, arguments: &Value) -> Result<Value, String> {
        let mut repaired = arguments.clone();
        let outcome = self.repair(&mut repaired);
        outcome.map_err(|problems| format!("Invalid arguments for {name}:\n{problems}"))?;
        Ok(repaired)
    }

    /// Validates a value without changing it.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.report(Vec::new(), value)
    }

    fn report(&self, earlier_errors: Vec<String>, value: &Value) -> Result<(), String> {
        let validator = self.compile()?;
        if earlier_errors.is_empty() && validator.is_valid(value) {
            return Ok(());
        }
        let errors = errors(validator, value);
        Err(explain(
            earlier_errors,
            &errors,
            &self.json,
            Subject::Arguments,
        ))
    }
}

fn allows_unknown_keys(schema: &Value) -> bool {
    let is_open = schema["properties"].is_object() && schema["additionalProperties"] != false;
    match schema {
        Value::Object(keywords) => is_open || keywords.values().any(allows_unknown_keys),
        Value::Array(branches) => branches.iter().any(allows_unknown_keys),
        _ => false,
    }
}

pub(crate) fn errors<'a>(validator: &'a Validator, value: &'a Value) -> Vec<ValidationError<'a>> {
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
