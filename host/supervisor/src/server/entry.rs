//! Reads the keys of one server's entry. No message quotes a value, since any may be a secret.

use std::time::Duration;

use bx_client::HttpTransport;
use globset::Glob;
use jsonc_parser::ast::{Object, ObjectProp, Value};
use jsonc_parser::common::Ranged;

use super::listing::Selection;
use super::misplaced_limits::is_limit_key;
use crate::{ErrorKind, PluginError};

const URL_KEYS: [&str; 3] = ["url", "serverurl", "httpurl"];

/// An entry as it was typed, with its placeholders.
#[derive(Default)]
pub struct Entry {
    /// The entry's part of the file.
    pub typed: String,
    pub command: Option<Text>,
    pub args: Vec<Text>,
    pub env: Vec<(String, Text)>,
    pub env_file: Option<Text>,
    pub cwd: Option<Text>,
    pub url: Option<Text>,
    pub headers: Vec<(String, Text)>,
    pub transport: Option<HttpTransport>,
    pub selection: Selection,
    pub watch: Vec<Text>,
    /// Set by `"watch": false`.
    pub is_unwatched: bool,
    pub idle_limit: Option<Duration>,
    pub warnings: Vec<String>,
    /// The keys that ask for confinement, which an entry cannot give.
    pub limit_keys: Vec<Text>,
}

/// An entry is the same wherever it stands in its file.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.typed == other.typed
    }
}

/// A string in the file.
pub struct Text {
    pub value: String,
    pub line: usize,
}

impl Text {
    /// Puts this string's line before an error's cause.
    pub fn locate(&self, error: impl Into<PluginError>) -> PluginError {
        let PluginError { cause, kind } = error.into();
        kind.because(format!("line {}: {cause}", self.line))
    }
}

/// The text of a file, which tells the line of each value.
pub struct Document<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str) -> Self {
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Self { text, line_ends }
    }

    fn line(&self, node: &impl Ranged) -> usize {
        self.line_ends.partition_point(|end| *end < node.start()) + 1
    }

    pub fn error(&self, node: &impl Ranged, cause: &str) -> PluginError {
        format!("line {}: {cause}", self.line(node)).into()
    }

    /// A number or a boolean counts as its text, as in `"PORT": 8080`.
    fn text(&self, value: &Value, key: &str) -> Result<Text, PluginError> {
        let text = match value {
            Value::StringLit(text) => text.value.to_string(),
            Value::NumberLit(number) => number.value.to_owned(),
            Value::BooleanLit(flag) => flag.value.to_string(),
            _ => return Err(self.error(value, &format!("`{key}` needs a string here"))),
        };
        if text.contains('\0') {
            return Err(self.error(value, &format!("`{key}` holds a NUL character")));
        }
        Ok(Text {
            value: text,
            line: self.line(value),
        })
    }

    fn list(&self, value: &Value, key: &str) -> Result<Vec<Text>, PluginError> {
        let cause = format!(r#"`{key}` must be a list of strings, such as ["a", "b"]"#);
        let list = value.as_array().ok_or_else(|| self.error(value, &cause))?;
        list.elements.iter().map(|it| self.text(it, key)).collect()
    }

    fn table(&self, value: &Value, key: &str) -> Result<Vec<(String, Text)>, PluginError> {
        let cause = format!(r#"`{key}` must be an object, such as {{"NAME": "value"}}"#);
        let table = value.as_object().ok_or_else(|| self.error(value, &cause))?;
        let mut pairs = Vec::new();
        for pair in table.properties.iter().filter(|it| !is_null(it)) {
            let name = pair.name.as_str();
            if name.is_empty() || name.contains(['=', ':', ' ', '\0', '\r', '\n']) {
                let cause = format!("a name in `{key}` is empty, or holds `=`, `:` or a space");
                return Err(self.error(pair, &cause));
            }
            pairs.push((name.to_owned(), self.text(&pair.value, key)?));
        }
        Ok(pairs)
    }

    fn flag(&self, value: &Value, key: &str) -> Result<bool, PluginError> {
        let flag = value.as_boolean_lit().map(|it| it.value);
        flag.ok_or_else(|| self.error(value, &format!("`{key}` must be true or false")))
    }

    fn globs(&self, value: &Value, key: &str) -> Result<Vec<Glob>, PluginError> {
        let glob = |text: Text| {
            let invalid = |error: globset::Error| format!("a glob in `{key}`: {}", error.kind());
            Glob::new(&text.value).map_err(|error| text.locate(invalid(error)))
        };
        self.list(value, key)?.into_iter().map(glob).collect()
    }
}

/// Editors spell one key as `disabledTools` and as `disabled_tools`, so neither case nor `_` counts.
fn normalized(key: &str) -> String {
    key.replace(['_', '-'], "").to_ascii_lowercase()
}

pub fn is_key(property: &ObjectProp, key: &str) -> bool {
    normalized(property.name.as_str()) == key
}

fn is_null(property: &ObjectProp) -> bool {
    property.value.as_null_keyword().is_some()
}

pub fn has_endpoint(object: &Object) -> bool {
    let is_endpoint = |it: &ObjectProp| {
        let key = normalized(it.name.as_str());
        (key == "command" || URL_KEYS.contains(&&*key)) && it.value.as_object().is_none()
    };
    object.properties.iter().any(is_endpoint)
}

impl Entry {
    /// An entry that is turned off gives an error of the kind `Disabled`, whatever else it holds.
    pub fn read(object: &Object, document: &Document) -> Result<Self, PluginError> {
        let properties = || object.properties.iter().filter(|it| !is_null(it));
        for (key, off) in [("disabled", true), ("enabled", false)] {
            if let Some(switch) = properties().find(|it| is_key(it, key))
                && document.flag(&switch.value, key)? == off
            {
                return Err(ErrorKind::Disabled.because("it is disabled"));
            }
        }
        let typed = document.text.get(object.start()..object.end());
        let mut entry = Self {
            typed: typed.unwrap_or_default().to_owned(),
            ..Self::default()
        };
        let mut seen = std::collections::HashSet::new();
        for property in properties() {
            let key = property.name.as_str();
            if !seen.insert(normalized(key)) {
                let cause = format!("`{}` is given twice", key.escape_debug());
                return Err(document.error(property, &cause));
            }
            entry.read_key(key, &property.value, document)?;
        }
        let cause = match (&entry.command, &entry.url) {
            (None, None) => "it needs a `command` or a `url`",
            (Some(_), Some(_)) => "it has both a `command` and a `url`; keep one",
            (Some(_), None) if entry.transport.is_some() => "a server of that `type` needs a `url`",
            (Some(_), None) if !entry.headers.is_empty() => {
                "`headers` go with a `url`; a `command` takes `env`"
            }
            _ => return Ok(entry),
        };
        Err(document.error(object, cause))
    }

    fn read_key(&mut self, key: &str, value: &Value, file: &Document) -> Result<(), PluginError> {
        match &*normalized(key) {
            "command" => {
                let mut words = match value {
                    Value::Array(_) => file.list(value, key)?.into_iter(),
                    _ => vec![file.text(value, key)?].into_iter(),
                };
                self.command = words.next().filter(|it| !it.value.trim().is_empty());
                self.args.splice(..0, words);
            }
            "args" => self.args.extend(file.list(value, key)?),
            "env" | "environment" => self.env.extend(file.table(value, key)?),
            "envfile" => self.env_file = Some(file.text(value, key)?),
            "cwd" => self.cwd = Some(file.text(value, key)?),
            name if URL_KEYS.contains(&name) => self.url = Some(file.text(value, key)?),
            "headers" => self.headers = file.table(value, key)?,
            "type" | "transport" | "transporttype" => {
                self.transport = match &*normalized(&file.text(value, key)?.value) {
                    "stdio" | "local" => None,
                    "http" | "streamablehttp" | "remote" => Some(HttpTransport::Either),
                    "sse" => Some(HttpTransport::Sse),
                    _ => {
                        let cause = format!("`{key}` must be stdio, http or sse");
                        return Err(file.error(value, &cause));
                    }
                }
            }
            "prefix" => {
                let prefix = file.text(value, key)?.value;
                if prefix.len() > 64 || bx_core::valid_tool_name(&prefix) != prefix {
                    let cause = "`prefix` has at most 64 of A-Z, a-z, 0-9, `_`, `-` and `.`";
                    return Err(file.error(value, cause));
                }
                self.selection.prefix = prefix;
            }
            "tools" | "includetools" | "enabledtools" => {
                self.selection.included = Some(file.globs(value, key)?);
            }
            "disabledtools" | "excludetools" => {
                self.selection.excluded.extend(file.globs(value, key)?);
            }
            "watch" => match value {
                Value::BooleanLit(flag) => self.is_unwatched = !flag.value,
                Value::StringLit(_) => self.watch = vec![file.text(value, key)?],
                _ => self.watch = file.list(value, key)?,
            },
            "idleseconds" => {
                let seconds = value.as_number_lit().and_then(|it| it.value.parse().ok());
                let limit = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
                let cause = format!("`{key}` must be a number of seconds, or 0 for never");
                let limit = limit.ok_or_else(|| file.error(value, &cause))?;
                self.idle_limit = Some(limit).filter(|it| !it.is_zero());
            }
            "disabled" | "enabled" | "name" | "description" | "$schema" => {}
            name if is_limit_key(name) || matches!(name, "limits" | "sandboxenabled") => {
                let cause = format!(
                    "the key `{key}` is ignored here; limits go under [limits.NAME] in bx-mcp.toml"
                );
                self.warnings.push(file.error(value, &cause).cause);
                // `"sandbox": false` and `"network": true` ask for nothing.
                if value.as_boolean_lit().map(|it| it.value) != Some(name == "network") {
                    let (value, line) = (name.to_owned(), file.line(value));
                    self.limit_keys.push(Text { value, line });
                }
            }
            // Entries are pasted from other programs, which have keys of their own.
            _ => {
                let cause = format!("the key `{}` is unknown, and ignored", key.escape_debug());
                self.warnings.push(file.error(value, &cause).cause);
            }
        }
        Ok(())
    }
}
