//! Reads an entry's fields: checks their types, and expands their placeholders.

use std::collections::HashSet;
use std::path::Path;

use crate::document::{Node, Value};
use crate::entries::warn_of_repeated_keys;
use crate::expand::{Expander, Substitutions};
use crate::lints;
use crate::placeholder::{Form, Placeholder, is_variable_name};
use crate::report::Report;
use crate::{redact, secrets};

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "fish"];

/// A string from the file. `typed` and `value` may hold secrets, so neither may be printed.
pub struct StringField {
    /// Where it is in the entry, such as `args[1]` or `env.TOKEN`.
    pub path: String,
    pub line: usize,
    /// As written in the file.
    pub typed: String,
    /// With its placeholders expanded.
    pub value: String,
    /// Whether every placeholder in it got a value.
    pub is_complete: bool,
}

impl StringField {
    fn new(path: &str, node: &Node, typed: &str, value: &str) -> Self {
        Self {
            path: path.to_owned(),
            line: node.line,
            typed: typed.to_owned(),
            value: value.to_owned(),
            is_complete: true,
        }
    }
}

/// Each method reports a field of the wrong type, and then treats it as absent.
pub struct FieldReader<'a> {
    pub entry: &'a Node,
    pub expander: &'a Expander,
    pub report: &'a mut Report,
    pub is_local: bool,
    /// Whether the command is a shell, which expands `$X` and `~` in its script.
    pub runs_shell: bool,
    pub substitutions: Substitutions,
    env_names: HashSet<&'a str>,
}

impl<'a> FieldReader<'a> {
    pub fn new(entry: &'a Node, expander: &'a Expander, report: &'a mut Report) -> Self {
        let editor = expander.editor;
        let command = entry.get(editor.command_key);
        let command = command.and_then(|node| node.items().first().unwrap_or(node).text());
        let program = command.and_then(|command| Path::new(command).file_name()?.to_str());
        let env = entry
            .get(editor.env_key)
            .map(Node::entries)
            .unwrap_or_default();
        Self {
            entry,
            expander,
            report,
            is_local: entry.has(editor.command_key),
            runs_shell: program.is_some_and(|program| SHELLS.contains(&program)),
            substitutions: Substitutions::default(),
            env_names: env.iter().map(|(name, _)| name.as_str()).collect(),
        }
    }

    pub fn string(&mut self, key: &str) -> Option<StringField> {
        self.expand(key, self.entry.get(key)?)
    }

    pub fn strings(&mut self, key: &str) -> Vec<StringField> {
        let items = self.list(key).iter().enumerate();
        let fields =
            items.filter_map(|(index, item)| self.expand(&format!("{key}[{index}]"), item));
        fields.collect()
    }

    /// Reads a list of names, in which no editor expands placeholders.
    pub fn names(&mut self, key: &str) -> Vec<String> {
        let items = self.list(key).iter().enumerate();
        let names = items.filter_map(|(index, item)| self.text(&format!("{key}[{index}]"), item));
        names.map(str::to_owned).collect()
    }

    /// Reads the object under `keys` as names and strings.
    pub fn string_map(&mut self, keys: &[&str]) -> Vec<(String, StringField)> {
        let is_loose = self.expander.editor.allows_non_string_env && keys == ["env"];
        let pairs = self.object(keys).iter().filter_map(|(name, node)| {
            let path = format!("{}.{}", keys.join("."), redact::name(name));
            let field = match &node.value {
                Value::Null if is_loose => return None,
                Value::Number(number) if is_loose => StringField::new(&path, node, number, number),
                _ => self.expand(&path, node)?,
            };
            Some((name.clone(), field))
        });
        pairs.collect()
    }

    pub fn object(&mut self, keys: &[&str]) -> &'a [(String, Node)] {
        let mut node = self.entry;
        for key in keys {
            match node.get(key) {
                Some(inner) if inner.is_object() => node = inner,
                Some(inner) => {
                    self.wrong_type(key, inner, "an object", "write it as names and values");
                    return &[];
                }
                None => return &[],
            }
        }
        warn_of_repeated_keys(node, self.report);
        node.entries()
    }

    /// Notes the variables that this entry's placeholders may name, if the editor has a keyring.
    pub fn declare_variables(&mut self) {
        let Expander {
            editor,
            environment,
            ..
        } = self.expander;
        let Some(key) = editor.keyring_key else {
            return;
        };
        for name in self.names(key) {
            let value = environment.get(&name.to_uppercase()).cloned();
            let shown = format!("${}", redact::name(&name));
            match &value {
                Some(value) => self.substitutions.values.push((value.clone(), shown)),
                None => self.substitutions.editor_only = Some(shown),
            }
            self.substitutions.declared.insert(name, value);
        }
        let own = self.entry.get(editor.env_key).map(Node::entries);
        let own = own.unwrap_or_default().iter();
        let own = own.map(|(name, node)| (name.clone(), node.text().map(str::to_owned)));
        self.substitutions.declared.extend(own);
    }

    /// Reads the name of an environment variable, and looks up its value.
    pub fn variable(&mut self, path: &str, node: &Node) -> Option<StringField> {
        let name = self.text(path, node)?;
        if let Some(value) = self.expander.environment.get(name) {
            let substitution = (value.clone(), format!("${name}"));
            self.substitutions.values.push(substitution);
            return Some(StringField::new(path, node, name, value));
        }
        // People paste the secret itself here, so only what looks like a name is printed.
        if is_variable_name(name) && name == name.to_uppercase() && !secrets::has_random_run(name) {
            let message = format!("{path}: the variable {name} is not set");
            let fix = "set it in the environment that the editor starts from";
            self.report.warning(node.line, &message, fix);
        } else {
            let message = format!("{path}: no variable has that name");
            let fix = "write only the name of a variable that is set, not its value";
            self.report.warning(node.line, &message, fix);
        }
        None
    }

    pub fn list(&mut self, key: &str) -> &'a [Node] {
        let node = self.entry.get(key);
        if let Some(node) = node.filter(|node| !matches!(node.value, Value::List(_))) {
            self.wrong_type(key, node, "a list", r#"write it as ["first", "second"]"#);
        }
        node.map(Node::items).unwrap_or_default()
    }

    pub fn boolean(&mut self, key: &str) -> Option<bool> {
        let node = self.entry.get(key)?;
        if let Value::Bool(flag) = node.value {
            return Some(flag);
        }
        self.wrong_type(key, node, "a boolean", "write true or false, unquoted");
        None
    }

    pub fn check_number(&mut self, key: &str) {
        let node = self.entry.get(key);
        if let Some(node) = node.filter(|node| !matches!(node.value, Value::Number(_))) {
            self.wrong_type(key, node, "a number", "write it with no quotes or unit");
        }
    }

    fn text<'n>(&mut self, path: &str, node: &'n Node) -> Option<&'n str> {
        let fix = match node.value {
            Value::Text(_) => return node.text(),
            Value::Number(_) | Value::Bool(_) => "write the value in quotes",
            Value::Null => "give it a value in quotes, or remove it",
            _ if path == self.expander.editor.command_key => {
                "write only the program there, with its arguments in `args`"
            }
            _ => "write one value, in quotes",
        };
        self.wrong_type(path, node, "a string", fix);
        None
    }

    fn wrong_type(&mut self, path: &str, node: &Node, wanted: &str, fix: &str) {
        let message = format!("{path} must be {wanted}, not {}", node.kind());
        self.report.error(node.line, &message, fix);
    }

    fn expand(&mut self, path: &str, node: &Node) -> Option<StringField> {
        let typed = self.text(path, node)?;
        let expander = self.expander;
        let is_unchecked = self.is_local && !expander.editor.local_forms_known;
        // A shell expands its own script, and bridges such as mcp-remote expand the names in `env`.
        let is_exempt = |found: &Placeholder| {
            let is_for_server = (path.starts_with("args") || path.starts_with("command["))
                && matches!(found.form, Form::Braces | Form::Bare)
                && (self.runs_shell || self.env_names.contains(found.name));
            is_unchecked || is_for_server
        };
        let expansion = expander.expand(path, typed, &mut self.substitutions, is_exempt);
        lints::mistyped_placeholders(path, node, expander, self.report);
        for (message, fix) in &expansion.warnings {
            let message = format!("{path}: {message}");
            self.report.warning(node.line, &message, fix);
        }
        Some(StringField {
            is_complete: expansion.is_complete,
            ..StringField::new(path, node, typed, &expansion.value)
        })
    }
}
