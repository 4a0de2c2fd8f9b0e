//! Argument aliases: other names that a plugin accepts for its tools' arguments.
//!
//! A plugin declares them under `argument_aliases` in its manifest, and clients never see them.
//! This file says what one alias does to a value, and `rewrite` finds the aliases in a call.

mod rewrite;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use super::explain::clip;
use super::repair::parse_scalar;
pub use rewrite::rewrite;

/// One entry of `argument_aliases`. docs/abi.md describes its keys.
#[derive(Deserialize)]
#[serde(remote = "Self")]
pub struct Alias {
    names: Vec<String>,
    tools: Option<Vec<String>>,
    when: Option<Value>,
    minimum: Option<f64>,
    to: Option<String>,
    #[serde(default)]
    ignore: bool,
    hint: Option<String>,
    value: Option<Value>,
    #[serde(default)]
    single_item: bool,
    range_from: Option<String>,
    join: Option<String>,
    #[serde(default)]
    shell_words: bool,
    on_conflict: Option<OnConflict>,
}

/// What an alias does if its target was sent too, with another value. By default the call fails.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnConflict {
    Override,
    Yield,
}

impl<'de> Deserialize<'de> for Alias {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let it = Self::deserialize(deserializer)?;
        let count = |keys: &[bool]| keys.iter().filter(|&&is_set| is_set).count();
        let actions = count(&[it.to.is_some(), it.ignore, it.hint.is_some()]);
        let conversions = count(&[
            it.value.is_some(),
            it.single_item,
            it.range_from.is_some(),
            it.join.is_some(),
            it.shell_words,
        ]);
        Err(de::Error::custom(match (actions, conversions) {
            (1, 1) if it.to.is_none() => "an alias that converts its value needs `to`",
            (1, 0 | 1) => return Ok(it),
            (1, _) => {
                "an alias can have only one of `value`, `single_item`, `range_from`, `join` and `shell_words`"
            }
            _ => "an alias needs exactly one of `to`, `ignore` and `hint`",
        }))
    }
}

impl Alias {
    pub fn applies_to(&self, tool: &str) -> bool {
        (self.tools.as_ref()).is_none_or(|tools| tools.iter().any(|name| name == tool))
    }

    /// Null always matches, and is then dropped. Clients send it for what they leave unset.
    fn matches(&self, name: &str, value: &Value) -> bool {
        let reaches = |minimum| as_number(value).is_some_and(|it| it >= minimum);
        self.names.iter().any(|it| it == name)
            && (value.is_null()
                || self.when.as_ref().is_none_or(|when| agree(when, value))
                    && self.minimum.is_none_or(reaches))
    }

    /// Puts `value` where it belongs. An error is a sentence that lacks its subject, the alias.
    fn apply(&self, value: Value, fields: &mut Map<String, Value>) -> Result<(), String> {
        let target = match (&self.to, &self.hint) {
            _ if value.is_null() => return Ok(()),
            (Some(target), _) => target,
            (_, Some(hint)) => return Err(format!("is not accepted; {hint}")),
            _ => return Ok(()),
        };
        let value = match (value, &self.range_from) {
            (end, Some(start)) => range_length(fields.get(start), &end)?,
            (Value::Array(mut items), _) if self.single_item && items.len() == 1 => items.remove(0),
            (value, _) => (self.joined(&value).or_else(|| self.value.clone())).unwrap_or(value),
        };
        match (
            fields.get(target).filter(|it| !it.is_null()),
            self.on_conflict,
        ) {
            (None, _) | (_, Some(OnConflict::Override)) => {
                drop(fields.insert(target.clone(), value))
            }
            (_, Some(OnConflict::Yield)) => {}
            (Some(other), None) if agree(other, &value) => {}
            (Some(other), None) => {
                let [value, other] = [&value, other].map(|it| clip(&it.to_string()));
                return Err(format!(
                    "sets `{target}` to {value}, but it is also set to {other}; send only `{target}`"
                ));
            }
        }
        Ok(())
    }

    /// The items of `list` as one string, if this alias joins lists and each item is text or an integer.
    fn joined(&self, list: &Value) -> Option<Value> {
        let separator = self.join.as_deref().or(self.shell_words.then_some(" "))?;
        let words = list.as_array()?.iter().map(|item| {
            let word = match item {
                Value::String(text) => text.clone(),
                Value::Number(number) if !number.is_f64() => number.to_string(),
                _ => return None,
            };
            Some(if self.shell_words { quote(&word) } else { word })
        });
        Some(words.collect::<Option<Vec<_>>>()?.join(separator).into())
    }
}

/// Quotes a word for a POSIX shell. A backslash goes outside the quotes too, because fish would read
/// it as an escape inside them.
fn quote(word: &str) -> String {
    let mut quoted = String::from('\'');
    for character in word.chars() {
        match character {
            '\'' | '\\' => quoted.extend(['\'', '\\', character, '\'']),
            _ => quoted.push(character),
        }
    }
    quoted + "'"
}

/// A start that is not a number is left to the validation that follows.
fn range_length(start: Option<&Value>, end: &Value) -> Result<Value, String> {
    let first = start.and_then(as_number).unwrap_or(1.0).max(1.0);
    match as_number(end) {
        Some(last) if last.fract() == 0.0 && last >= first => {
            Ok(((last - first + 1.0) as u64).into())
        }
        _ => Err(format!(
            "must be an integer of at least {first}, where the range starts; got {}",
            clip(&end.to_string())
        )),
    }
}

/// Whether two values mean the same. Aliases are applied before repairs, so one may still be `"5"`
/// for `5`, or `"a"` for `["a"]`.
fn agree(a: &Value, b: &Value) -> bool {
    let stands_for = |a: &Value, b: &Value| match (a, b) {
        (Value::String(_), Value::Array(list)) => std::slice::from_ref(a) == list,
        (Value::String(text), Value::Bool(_)) => parse_scalar(text).as_ref() == Some(b),
        (_, Value::Number(number)) => as_number(a) == number.as_f64(),
        _ => false,
    };
    a == b || stands_for(a, b) || stands_for(b, a)
}

fn as_number(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => parse_scalar(text)?.as_f64(),
        value => value.as_f64(),
    }
}
