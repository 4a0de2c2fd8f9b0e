//! Argument aliases: other names that a plugin accepts for its tools' arguments.
//!
//! A plugin declares them under `argument_aliases` in its manifest, and clients never see them.
//! This file reads the declarations, and `rewrite` applies them to a call.

mod rewrite;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::Value;

pub use rewrite::{may_rewrite, rewrite};

/// One entry of `argument_aliases`. docs/abi.md describes its keys.
#[derive(Deserialize)]
#[serde(try_from = "Declaration")]
pub struct Alias {
    names: Vec<String>,
    /// `None` stands for every tool of the plugin.
    tools: Option<Vec<String>>,
    when: Option<Value>,
    minimum: Option<f64>,
    action: Action,
}

enum Action {
    Rename { to: String, conversion: Conversion },
    Ignore,
    Refuse { hint: String },
}

/// How the value that was sent becomes the value of the real argument.
enum Conversion {
    Unchanged,
    Constant(Value),
    /// A list of one item becomes that item.
    SingleItem,
    /// The inclusive end of a range becomes its length. This names the argument that starts it.
    RangeFrom(String),
}

#[derive(Deserialize)]
struct Declaration {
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
}

impl TryFrom<Declaration> for Alias {
    type Error = &'static str;

    fn try_from(declared: Declaration) -> Result<Self, Self::Error> {
        let conversion = match (declared.value, declared.single_item, declared.range_from) {
            (None, false, None) => Conversion::Unchanged,
            (Some(value), false, None) => Conversion::Constant(value),
            (None, true, None) => Conversion::SingleItem,
            (None, false, Some(start)) => Conversion::RangeFrom(start),
            _ => {
                return Err(
                    "an alias can have only one of `value`, `single_item` and `range_from`",
                );
            }
        };
        let action = match (declared.to, declared.ignore, declared.hint, conversion) {
            (Some(to), false, None, conversion) => Action::Rename { to, conversion },
            (None, true, None, Conversion::Unchanged) => Action::Ignore,
            (None, false, Some(hint), Conversion::Unchanged) => Action::Refuse { hint },
            (
                None,
                ..,
                Conversion::Constant(_) | Conversion::SingleItem | Conversion::RangeFrom(_),
            ) => {
                return Err("an alias that converts its value needs `to`");
            }
            _ => return Err("an alias needs exactly one of `to`, `ignore` and `hint`"),
        };
        Ok(Self {
            names: declared.names,
            tools: declared.tools,
            when: declared.when,
            minimum: declared.minimum,
            action,
        })
    }
}

impl Alias {
    pub fn applies_to(&self, tool: &str) -> bool {
        self.tools
            .as_ref()
            .is_none_or(|tools| tools.iter().any(|name| name == tool))
    }

    fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|it| it == name)
    }

    fn target(&self) -> Option<&str> {
        match &self.action {
            Action::Rename { to, .. } => Some(to),
            Action::Ignore | Action::Refuse { .. } => None,
        }
    }

    fn needs_other_arguments(&self) -> bool {
        matches!(
            &self.action,
            Action::Rename {
                conversion: Conversion::RangeFrom(_),
                ..
            }
        )
    }
}
