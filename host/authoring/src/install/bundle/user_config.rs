//! Gets the values of a bundle's `user_config`: from `--set`, the installed version, or the user.
//!
//! A chosen value is a list of texts, or `{"secret": NAME}` for one that is in the secret store.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write, stderr, stdin};
use std::path::{self, Path};

use anyhow::{Context, Result, anyhow, ensure};
use bx_supervisor::Settings;
use bx_supervisor::secrets::{MAX_VALUE_BYTES, SecretName, Store, StoreError};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::variables::texts;
use crate::install::Request;
use crate::install::consent::{ask, printable};

#[derive(Deserialize)]
pub struct UserOption {
    #[serde(rename = "type")]
    kind: OptionKind,
    #[serde(default)]
    title: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    required: bool,
    #[serde(default)]
    pub default: Value,
    #[serde(default)]
    multiple: bool,
    #[serde(default)]
    sensitive: bool,
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum OptionKind {
    String,
    Number,
    Boolean,
    Directory,
    File,
}

pub struct Chooser<'a> {
    plugin: &'a str,
    request: &'a Request,
    store: Store,
    /// The sensitive values that are not in the store yet.
    entered: Vec<(SecretName, String)>,
}

/// The secrets that an install has added. They are taken out again unless it succeeds.
pub struct NewSecrets(Store, Vec<SecretName>);

impl<'a> Chooser<'a> {
    pub fn new(plugin: &'a str, request: &'a Request, settings: &Settings) -> Self {
        let (store, entered) = (Store::in_dir(&settings.data_dir), Vec::new());
        Self {
            plugin,
            request,
            store,
            entered,
        }
    }

    /// Names all faults at once. An option that keeps its default is not in the result.
    pub fn choose(
        &mut self,
        options: &BTreeMap<String, UserOption>,
        earlier: Option<&Map<String, Value>>,
    ) -> Result<Map<String, Value>> {
        let mut given = BTreeMap::<_, Vec<_>>::new();
        for pair in &self.request.values {
            let (key, value) = pair.split_once('=').context("--set takes KEY=VALUE")?;
            let known = Vec::from_iter(options.keys());
            ensure!(
                options.contains_key(key),
                "it has no option {key:?}; its options are {known:?}"
            );
            given
                .entry(key.to_owned())
                .or_default()
                .push(value.to_owned());
        }
        let (mut chosen, mut faults) = (Map::new(), Vec::new());
        for (key, option) in options {
            let kept = earlier.and_then(|it| it.get(key));
            // An upgrade asks only for what it cannot do without.
            let asks_all = earlier.is_none() && !self.request.has_agreed;
            match self.value_of(key, option, given.remove(key), kept, asks_all) {
                Ok(value) => chosen.extend(value.map(|it| (key.clone(), it))),
                Err(fault) => faults.push(printable(&format!("{key}: {fault}"))),
            }
        }
        ensure!(
            faults.is_empty(),
            "its options need values:\n  {}",
            faults.join("\n  ")
        );
        Ok(chosen)
    }

    fn value_of(
        &mut self,
        key: &str,
        option: &UserOption,
        given: Option<Vec<String>>,
        kept: Option<&Value>,
        asks_all: bool,
    ) -> Result<Option<Value>> {
        let own_secret = || format!("mcpb.{}.{key}", self.plugin).parse::<SecretName>();
        let own_secret = option.sensitive.then(own_secret).transpose()?;
        let named = given
            .as_ref()
            .and_then(|it| it.first()?.strip_prefix("${secret:")?.strip_suffix('}'));
        let named = named.map(str::parse::<SecretName>).transpose()?;
        let mut secret = named.or(kept.filter(|_| given.is_none()).and_then(secret_in));
        if let (None, Some(own)) = (&secret, &own_secret) {
            ensure!(
                given.is_none(),
                "other users can see a command's arguments, so run `bx-mcp secret set {own}` instead"
            );
            secret = self.store.read()?.get(own).map(|_| own.clone());
        }
        if let Some(secret) = secret {
            return Ok(Some(json!({"secret": secret.to_string()})));
        }
        let is_needed = option.required && texts(&option.default).is_empty();
        let mut values = given.or(kept.map(texts)).unwrap_or_default();
        if values.is_empty() && (is_needed || asks_all) && stdin().is_terminal() {
            values = option.ask(key)?;
        }
        values.retain(|it| !it.is_empty());
        ensure!(option.multiple || values.len() < 2, "it takes one value");
        match (own_secret, values.is_empty()) {
            (Some(own), true) if is_needed => Err(anyhow!(
                "{}; run `bx-mcp secret set {own}`",
                option.summary()
            )),
            (None, true) if is_needed => {
                Err(anyhow!("{}; give --set {key}=VALUE", option.summary()))
            }
            (_, true) => Ok(None),
            (Some(own), false) => {
                let value = json!({"secret": own.to_string()});
                self.entered.push((own, values.concat()));
                Ok(Some(value))
            }
            (None, false) => values
                .iter()
                .map(|it| option.check(it))
                .collect::<Result<Value>>()
                .map(Some),
        }
    }

    pub fn store_secrets(self) -> Result<NewSecrets> {
        let mut added = NewSecrets(self.store, Vec::new());
        for (name, value) in self.entered {
            added.0.set(&name, &value)?;
            added.1.push(name);
        }
        Ok(added)
    }
}

impl UserOption {
    fn summary(&self) -> String {
        let summary = [&self.description, &self.title]
            .into_iter()
            .find(|it| !it.is_empty());
        summary
            .map_or("it is required", |it| it.trim_end_matches('.'))
            .to_owned()
    }

    fn ask(&self, key: &str) -> Result<Vec<String>> {
        let default = texts(&self.default).join(", ");
        let hint = match (default.is_empty(), self.required) {
            (false, _) => format!(" [{default}]"),
            (true, false) => " (optional)".to_owned(),
            (true, true) => String::new(),
        };
        writeln!(stderr(), "{}", printable(&self.summary()))?;
        if self.sensitive {
            let prompt = printable(&format!("  {key}{hint}, which will not be shown: "));
            let typed = bx_os::terminal::read_hidden(&prompt, MAX_VALUE_BYTES + 2)?;
            return Ok(vec![
                String::from_utf8_lossy(&typed)
                    .trim_end_matches(['\r', '\n'])
                    .to_owned(),
            ]);
        }
        let (mut values, mut prompt) = (Vec::new(), format!("  {key}{hint}: "));
        while (self.multiple || values.is_empty())
            && let Some(value) = ask(&prompt)?.filter(|it| !it.is_empty())
        {
            match self.check(&value) {
                Ok(_) => {
                    values.push(value);
                    prompt = "  another, or an empty line: ".to_owned();
                }
                Err(fault) => writeln!(stderr(), "  {fault}")?,
            }
        }
        Ok(values)
    }

    /// Returns the value as the server is to get it.
    fn check(&self, typed: &str) -> Result<String> {
        match self.kind {
            OptionKind::String => Ok(typed.to_owned()),
            OptionKind::Boolean => match &*typed.to_lowercase() {
                "true" | "yes" | "y" => Ok("true".into()),
                "false" | "no" | "n" => Ok("false".into()),
                _ => Err(anyhow!("it takes true or false")),
            },
            OptionKind::Number => {
                let number = typed.parse::<f64>().ok().filter(|it| it.is_finite());
                let number = number.context("it takes a number")?;
                match (self.min, self.max) {
                    (Some(min), _) if number < min => Err(anyhow!("it is at least {min}")),
                    (_, Some(max)) if number > max => Err(anyhow!("it is at most {max}")),
                    _ => Ok(typed.to_owned()),
                }
            }
            // The server starts in the bundle's folder, and not in the user's.
            OptionKind::Directory | OptionKind::File => {
                let in_home = Path::new(typed)
                    .strip_prefix("~")
                    .ok()
                    .zip(std::env::home_dir());
                let path = in_home.map_or_else(|| typed.into(), |(rest, home)| home.join(rest));
                Ok(path::absolute(path)?.to_string_lossy().into_owned())
            }
        }
    }
}

/// The secret that a chosen value stands for.
pub fn secret_in(value: &Value) -> Option<SecretName> {
    value["secret"].as_str()?.parse().ok()
}

impl NewSecrets {
    pub fn keep(mut self) {
        self.1.clear();
    }
}

impl Drop for NewSecrets {
    fn drop(&mut self) {
        for name in &self.1 {
            let _ = self
                .0
                .update(|secrets| Ok::<_, StoreError>(secrets.remove(name)));
        }
    }
}
