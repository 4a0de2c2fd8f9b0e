//! Replaces a bundle's variables, such as `${__dirname}`, and gives text for a `NAME.mcp.json`.
//!
//! Any other `${…}` of the bundle is escaped, so that it cannot name a secret or a variable of the user's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use bx_supervisor::secrets::SecretName;
use serde_json::{Map, Value};

use super::user_config::{UserOption, secret_in};

const OPTION_PREFIX: &str = "user_config.";

pub struct Variables(BTreeMap<String, Replacement>);

enum Replacement {
    /// An option that has no value has no texts.
    Texts(Vec<String>),
    Secret(SecretName),
}

impl Variables {
    pub fn new(
        folder: &Path,
        options: &BTreeMap<String, UserOption>,
        chosen: &Map<String, Value>,
    ) -> Result<Self> {
        let home = std::env::home_dir().context("cannot find the home folder; set HOME")?;
        let paths = [
            ("__dirname", folder.to_owned()),
            ("DESKTOP", home.join("Desktop")),
            ("DOCUMENTS", home.join("Documents")),
            ("DOWNLOADS", home.join("Downloads")),
            ("HOME", home),
            ("pathSeparator", "/".into()),
            ("/", "/".into()),
        ];
        let text = |path: &Path| Replacement::Texts(vec![path.to_string_lossy().into_owned()]);
        let mut variables = Self(
            paths
                .iter()
                .map(|(name, it)| (name.to_string(), text(it)))
                .collect(),
        );
        let mut of_options = Vec::new();
        for (key, option) in options {
            let replacement = match chosen.get(key) {
                Some(value) => secret_in(value)
                    .map_or_else(|| Replacement::Texts(texts(value)), Replacement::Secret),
                None => {
                    let defaults = texts(&option.default).into_iter();
                    Replacement::Texts(
                        defaults
                            .map(|it| variables.plain_text(&it))
                            .collect::<Result<_>>()?,
                    )
                }
            };
            of_options.push((format!("{OPTION_PREFIX}{key}"), replacement));
        }
        variables.0.extend(of_options);
        Ok(variables)
    }

    /// An option that is a whole argument gives one for each of its values, and none without a value.
    pub fn arguments(&self, template: &str) -> Result<Vec<String>> {
        Ok(match self.whole(template) {
            Some(Replacement::Texts(texts)) => texts.iter().map(|it| literal(it)).collect(),
            _ => vec![literal(&self.plain_text(template)?)],
        })
    }

    /// The value of an environment variable. It is `None` if that is an option without a value.
    pub fn variable(&self, template: &str) -> Result<Option<String>> {
        if matches!(self.whole(template), Some(Replacement::Texts(texts)) if texts.is_empty()) {
            return Ok(None);
        }
        let mut done = String::new();
        let rest = self.replace(template, |before, _, secret| {
            done += &(literal(&before) + &secret.placeholder());
            Ok(())
        })?;
        Ok(Some(done + &literal(&rest)))
    }

    /// Text that is not escaped, for a place where no secret may be.
    pub fn plain_text(&self, template: &str) -> Result<String> {
        self.replace(template, |_, name, _| {
            bail!("it would put the secret {name:?} on its command line, which every user of this machine can see")
        })
    }

    fn whole(&self, template: &str) -> Option<&Replacement> {
        self.0.get(template.strip_prefix("${")?.strip_suffix('}')?)
    }

    /// Hands each secret to `on_secret`, with the text before it and the variable's name. Returns
    /// the text after the last one.
    fn replace(
        &self,
        template: &str,
        mut on_secret: impl FnMut(String, &str, &SecretName) -> Result<()>,
    ) -> Result<String> {
        let mut text = String::new();
        for piece in template.split_inclusive('}') {
            let Some((before, name)) = piece.strip_suffix('}').and_then(|it| it.rsplit_once("${"))
            else {
                text += piece;
                continue;
            };
            match self.0.get(name) {
                // Several paths are joined as in PATH.
                Some(Replacement::Texts(texts)) => text += &format!("{before}{}", texts.join(":")),
                Some(Replacement::Secret(secret)) => {
                    on_secret(std::mem::take(&mut text) + before, name, secret)?
                }
                None if name.starts_with(OPTION_PREFIX) => {
                    bail!("it uses {name:?}, which its `user_config` does not have")
                }
                None => text += piece,
            }
        }
        Ok(text)
    }
}

/// Keeps a server's entry from expanding any part of `text`.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// A list gives a text for each item. An empty string counts as no value.
pub fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        Value::Bool(_) | Value::Number(_) => vec![value.to_string()],
        _ => Vec::new(),
    }
}
