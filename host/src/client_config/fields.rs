//! Reads an entry's fields: checks their types, expands their placeholders and notes what went in.

use std::collections::HashSet;

use super::document::{Node, Value};
use super::placeholder::{Form, is_variable_name};
use super::report::Findings;
use super::variables::Scope;
use super::{entries, redact, secrets};

/// A string from the file. Neither `typed` nor `value` may be printed.
pub struct Text {
    /// Such as `args[1]` or `env.TOKEN`.
    pub field: String,
    pub line: usize,
    pub typed: String,
    pub value: String,
    /// Whether every placeholder in it got a value.
    pub is_complete: bool,
}

pub struct Fields<'a> {
    pub entry: &'a Node,
    pub scope: &'a Scope,
    pub findings: &'a mut Findings,
    /// Whether the server is started by a shell, which expands `$X` in its script.
    pub through_shell: bool,
    pub is_local: bool,
    /// The keys of `env`.
    pub env_names: HashSet<&'a str>,
    pub substitutions: Vec<(String, String)>,
    pub unknowable: Option<String>,
}

impl<'a> Fields<'a> {
    pub fn text(&mut self, key: &str) -> Option<Text> {
        self.expand(key, self.entry.get(key)?)
    }

    pub fn texts(&mut self, key: &str) -> Vec<Text> {
        let items = self.list(key).iter().enumerate();
        items
            .filter_map(|(index, item)| self.expand(&format!("{key}[{index}]"), item))
            .collect()
    }

    /// A list of names, which are not expanded.
    pub fn names(&mut self, key: &str) -> Vec<String> {
        let items = self.list(key).iter().enumerate();
        items
            .filter_map(|(index, item)| self.string(&format!("{key}[{index}]"), item))
            .map(str::to_owned)
            .collect()
    }

    /// The names and values of the object at `path`.
    pub fn pairs(&mut self, path: &[&str]) -> Vec<(String, Text)> {
        let field = path.join(".");
        let pairs = self.object(path).iter().filter_map(|(name, node)| {
            let field = format!("{field}.{}", redact::name(name));
            let text = match &node.value {
                Value::Null if self.scope.client.loose_env && path == ["env"] => None,
                Value::Number(number) if self.scope.client.loose_env && path == ["env"] => {
                    Some(Text {
                        field,
                        line: node.line,
                        typed: number.clone(),
                        value: number.clone(),
                        is_complete: true,
                    })
                }
                _ => self.expand(&field, node),
            };
            Some((name.clone(), text?))
        });
        pairs.collect()
    }

    pub fn object(&mut self, path: &[&str]) -> &'a [(String, Node)] {
        let mut node = self.entry;
        for key in path {
            let Some(inner) = node.get(key) else {
                return &[];
            };
            if !inner.is_object() {
                self.wrong_type(key, inner, "an object", "write it as names and values");
                return &[];
            }
            node = inner;
        }
        entries::repeated_keys(node, self.findings);
        node.entries()
    }

    /// The value of the environment variable that `node` names.
    pub fn variable(&mut self, field: &str, node: &Node) -> Option<Text> {
        let name = self.string(field, node)?;
        let Some(value) = self.scope.environment.get(name) else {
            if is_variable_name(name)
                && name == name.to_uppercase()
                && !secrets::has_random_run(name)
            {
                let fix = "set it in the environment that the editor starts from";
                self.findings.warning(
                    node.line,
                    format!("{field}: the variable {name} is not set"),
                    fix,
                );
            } else {
                let fix = "write only the name of a variable that is set, not its value";
                self.findings.warning(
                    node.line,
                    format!("{field}: no variable has that name"),
                    fix,
                );
            }
            return None;
        };
        self.substitutions.push((value.clone(), format!("${name}")));
        Some(Text {
            field: field.to_owned(),
            line: node.line,
            typed: name.to_owned(),
            value: value.clone(),
            is_complete: true,
        })
    }

    pub fn list(&mut self, key: &str) -> &'a [Node] {
        let Some(node) = self.entry.get(key) else {
            return &[];
        };
        if !matches!(node.value, Value::List(_)) {
            self.wrong_type(key, node, "a list", r#"write it as ["first", "second"]"#);
        }
        node.items()
    }

    pub fn string<'n>(&mut self, field: &str, node: &'n Node) -> Option<&'n str> {
        let fix = match node.value {
            Value::Text(_) => return node.text(),
            Value::Number(_) | Value::Bool(_) => "write the value in quotes",
            Value::Null => "give it a value in quotes, or remove it",
            Value::List(_) | Value::Object(_) if field == "command" => {
                "write only the program there, with its arguments in `args` beside it"
            }
            Value::List(_) | Value::Object(_) => "write one value, in quotes",
        };
        self.wrong_type(field, node, "a string", fix);
        None
    }

    pub fn flag(&mut self, key: &str) -> Option<bool> {
        let node = self.entry.get(key)?;
        if let Value::Bool(flag) = node.value {
            return Some(flag);
        }
        self.wrong_type(
            key,
            node,
            "a boolean",
            "write true or false, with no quotes",
        );
        None
    }

    fn wrong_type(&mut self, field: &str, node: &Node, wanted: &str, fix: &str) {
        self.findings.error(
            node.line,
            format!("{field} must be {wanted}, not {}", node.kind()),
            fix,
        );
    }

    fn expand(&mut self, field: &str, node: &Node) -> Option<Text> {
        let typed = self.string(field, node)?;
        // A shell expands its script, and bridges such as mcp-remote the names that `env` gives them.
        let in_env = |name: &str| self.env_names.contains(name);
        let unchecked = self.is_local && !self.scope.client.local_forms_known;
        let expansion = self.scope.expand(typed, |found| {
            let for_server =
                field.starts_with("args") && matches!(found.form, Form::Braces | Form::Bare);
            !(unchecked || for_server && (self.through_shell || in_env(found.name)))
        });
        let is_complete = expansion.problems.is_empty() && expansion.unknowable.is_none();
        for (message, fix) in expansion.problems {
            self.findings
                .warning(node.line, format!("{field}: {message}"), fix);
        }
        self.substitutions.extend(expansion.substitutions);
        self.unknowable = self.unknowable.take().or(expansion.unknowable);
        Some(Text {
            field: field.to_owned(),
            line: node.line,
            typed: typed.to_owned(),
            value: expansion.value,
            is_complete,
        })
    }
}
