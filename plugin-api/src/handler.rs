//! Wraps the author's typed functions as handlers that take and return JSON.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Context, Result};

/// A function from a call's arguments to its MCP result.
pub(crate) type Handler = Box<dyn Fn(Value, &Context) -> Result<Value> + Send + Sync>;

pub(crate) type Completer = Box<dyn Fn(&Completion, &Context) -> Result<Vec<String>> + Send + Sync>;

/// The argument type of a handler that takes none. [`Plugin`](crate::Plugin) has an example.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub struct NoArguments {}

/// An argument that the user is still typing. [`Prompt::complete`](crate::Prompt::complete) has an example.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Completion {
    /// The argument's name.
    pub name: String,
    /// What has been typed so far.
    pub value: String,
    /// The other arguments, as far as they are known.
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

pub(crate) fn typed<A: DeserializeOwned>(
    handler: impl Fn(A, &Context) -> Result<Value> + Send + Sync + 'static,
) -> Handler {
    Box::new(move |mut arguments, context| {
        whole_floats_to_integers(&mut arguments);
        let arguments = serde_path_to_error::deserialize(arguments)
            .map_err(|error| format!("Invalid arguments: {error}"))?;
        handler(arguments, context)
    })
}

/// Rewrites `5.0` as `5`, because JSON Schema accepts it as an integer and serde does not.
fn whole_floats_to_integers(value: &mut Value) {
    const EXACT_BELOW: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number
                .as_f64()
                .filter(|it| it.fract() == 0.0 && it.abs() < EXACT_BELOW)
            {
                *value = (whole as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Value::Object(fields) => fields.values_mut().for_each(whole_floats_to_integers),
        _ => {}
    }
}
