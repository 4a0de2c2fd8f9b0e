//! Puts secrets and variables in the place of their placeholders, for one load of one plugin.

use std::env::{self, VarError};
use std::path::Path;
use std::sync::Arc;

use bx_os::FileStamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::placeholder::{self, Placeholder, split_variable};
use super::{SecretName, Store, redaction};
use crate::{PluginError, Settings};

/// A shorter value of a variable is taken for a setting such as `debug`, and is not redacted.
const MIN_SECRET_VARIABLE_BYTES: usize = 8;

/// It is set for a shared server, which has only some of its relays' variables.
pub const SHARED_SERVER_VARIABLE: &str = "BX_MCP_SHARED_SERVER";

type Expansion = Result<String, PluginError>;

/// Expands placeholders, and remembers the secrets that they named.
pub struct Substitutions {
    store: Store,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    /// The store as it was when `secrets` were last known to be current.
    stamp: Option<FileStamp>,
    secrets: Vec<(SecretName, Lookup)>,
}

#[derive(PartialEq)]
enum Lookup {
    Found(String),
    NotSet,
    StoreUnreadable,
}

impl Lookup {
    fn of(value: Option<&str>) -> Self {
        value.map_or(Self::NotSet, |value| Self::Found(value.to_owned()))
    }
}

impl Substitutions {
    /// The store is not read until a placeholder names a secret.
    pub fn new(data_dir: &Path) -> Self {
        Self {
            store: Store::in_dir(data_dir),
            used: Mutex::default(),
        }
    }

    /// Returns `settings` with the placeholders in the table of `plugin`, and in no other, expanded.
    pub fn settings_for(
        &self,
        plugin: &str,
        settings: &Arc<Settings>,
    ) -> Result<Arc<Settings>, PluginError> {
        let mut expanded = settings.clone();
        if let Some(typed) = settings.plugin_settings.get(plugin) {
            let mut table = typed.clone();
            (table.values_mut()).try_for_each(|value| self.expand_value(value))?;
            for warning in settings.misspelled_placeholders(plugin) {
                tracing::warn!("{warning}");
            }
            if table != *typed {
                let tables = &mut Arc::make_mut(&mut expanded).plugin_settings;
                tables.insert(plugin.to_owned(), table);
            }
        }
        Ok(expanded)
    }

    fn expand_value(&self, value: &mut Value) -> Result<(), PluginError> {
        match value {
            Value::String(text) => self.expand(text).map(|expanded| *text = expanded),
            Value::Array(items) => items.iter_mut().try_for_each(|it| self.expand_value(it)),
            Value::Object(table) => table.values_mut().try_for_each(|it| self.expand_value(it)),
            _ => Ok(()),
        }
    }

    /// Expands `${secret:NAME}`, `${env:X}` and `${env:X:-default}`. Any other text stays as it is.
    pub fn expand(&self, text: &str) -> Expansion {
        self.replace(text, |_| None)
    }

    /// Like [`expand`](Self::expand), and offers the body of every other placeholder to `other`.
    /// It refuses one that is misspelled.
    pub fn expand_with(&self, text: &str, other: impl Fn(&str) -> Option<Expansion>) -> Expansion {
        self.replace(text, |found| {
            other(found.body).or_else(|| Some(Err(found.misspelling()?.into())))
        })
    }

    /// What is put in is not expanded again.
    fn replace(
        &self,
        text: &str,
        other: impl Fn(&Placeholder<'_>) -> Option<Expansion>,
    ) -> Expansion {
        let (mut expanded, mut done) = (String::new(), 0);
        for found in placeholder::find(text) {
            let value = match found.body.split_once(':') {
                // The `$` before it is kept, so leaving out its own gives the literal text.
                Some(("secret" | "env", _)) if found.is_escaped => {
                    Some(Ok(format!("{{{}}}", found.body)))
                }
                Some(("secret", name)) => Some(self.secret(name)),
                Some(("env", variable)) => self.variable_with_default(variable),
                _ => None,
            };
            if let Some(value) = value.or_else(|| other(&found)) {
                expanded += &text[done..found.range.start];
                expanded += &value?;
                done = found.range.end;
            }
        }
        Ok(expanded + &text[done..])
    }

    /// Like [`expand_with`](Self::expand_with), for a program's name or argument, which must hold no
    /// secret.
    pub fn expand_argument(
        &self,
        text: &str,
        other: impl Fn(&str) -> Option<Expansion>,
    ) -> Expansion {
        if !placeholder::names_in(text).is_empty() {
            let cause = "it has a secret in `command` or `args`, which every user of this machine can see; pass the secret in `env`";
            return Err(cause.to_owned().into());
        }
        self.expand_with(text, other)
    }

    /// The value of `X` or `X:-default`. It gives `None` if `X` is not the name of a variable.
    pub fn variable_with_default(&self, body: &str) -> Option<Expansion> {
        let (name, default) = split_variable(body)?;
        let fault = |what: &str| Err(format!("it needs the variable {name}, which {what}").into());
        Some(match (env::var(name).as_deref(), default) {
            (Ok("") | Err(VarError::NotPresent), Some(default)) => Ok(default.to_owned()),
            (Ok(value), _) => {
                let is_path = || value.starts_with('/') && Path::new(value).exists();
                if value.len() >= MIN_SECRET_VARIABLE_BYTES && !is_path() {
                    redaction::hide(value, &format!("${{env:{name}}}"));
                }
                Ok(value.to_owned())
            }
            (Err(VarError::NotUnicode(_)), _) => fault("is not UTF-8"),
            (Err(VarError::NotPresent), None) if env::var_os(SHARED_SERVER_VARIABLE).is_some() => {
                fault(
                    "the shared server was started without; set it where your editor starts bx-mcp, and restart the shared server: `kill` the process that `bx-mcp status --shared` shows",
                )
            }
            (Err(VarError::NotPresent), None) => fault(&format!(
                "is not set; set it where bx-mcp starts, or give a default, as in ${{env:{name}:-default}}"
            )),
        })
    }

    fn secret(&self, name: &str) -> Expansion {
        let invalid = |error| format!("a `${{secret:…}}` in its settings is invalid: {error}");
        let name: SecretName = name.parse().map_err(invalid)?;
        let mut used = self.used.lock();
        // A server's entry is expanded again for each work dir, and the list must not grow with that.
        let is_new = used.secrets.iter().all(|(known, _)| *known != name);
        if used.secrets.is_empty() {
            // The stamp is taken first, so that a change during the read is noticed later.
            used.stamp = FileStamp::of_path(self.store.path());
        }
        let secrets = self.store.read();
        let lookup =
            (secrets.as_ref()).map_or(Lookup::StoreUnreadable, |it| Lookup::of(it.get(&name)));
        used.secrets.extend(is_new.then(|| (name.clone(), lookup)));
        let secrets =
            secrets.map_err(|error| format!("it needs the secret `{name}`, and {error}"))?;
        let value = secrets.get(&name).ok_or_else(|| {
            format!(
                "it needs the secret `{name}`, which is not set; run `bx-mcp secret set {name}`"
            )
        })?;
        redaction::hide(value, &name.placeholder());
        Ok(value.to_owned())
    }

    /// Whether a secret that was asked for has since been set, changed or removed.
    pub fn are_outdated(&self) -> bool {
        let mut used = self.used.lock();
        if used.secrets.is_empty() {
            return false;
        }
        let stamp = FileStamp::of_path(self.store.path());
        if stamp == used.stamp {
            return false;
        }
        match self.store.read() {
            Ok(now) if (used.secrets.iter()).any(|(name, it)| Lookup::of(now.get(name)) != *it) => {
                return true;
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("a plugin keeps the secrets that it has, since {error}"),
        }
        used.stamp = stamp;
        false
    }

    /// Whether a secret that was handed out has since been removed. A damaged store revokes nothing.
    pub fn is_revoked(&self) -> bool {
        let used = self.used.lock();
        let mut given = (used.secrets.iter()).filter(|(_, it)| matches!(it, Lookup::Found(_)));
        given.any(|(name, _)| self.store.read().is_ok_and(|now| now.get(name).is_none()))
    }
}
