//! Expands placeholders as a client would.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use regex::regex;

use super::clients::Client;
use super::document;
use super::placeholder::{self, Form, Placeholder};

const MAX_INCLUDED_BYTES: u64 = 1 << 20;
/// A file counts each time that it is named.
const MAX_INCLUDED_BYTES_IN_ALL: u64 = 16 << 20;
const MAX_EXPANDED_BYTES: usize = 16 << 20;

pub type Environment = BTreeMap<String, String>;

/// What the editor would know while it reads the file.
pub struct Scope {
    pub client: &'static Client,
    pub environment: Environment,
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// The ids that `${input:id}` may name.
    pub inputs: HashSet<String>,
    /// What Continue finds in `.env` files.
    secrets: Environment,
    expanded_bytes: Cell<usize>,
    included_bytes: Cell<u64>,
}

#[derive(Default)]
pub struct Expansion {
    pub value: String,
    /// Each value put in, with the placeholder to show in its place.
    pub substitutions: Vec<(String, String)>,
    /// Each a message and its fix.
    pub problems: Vec<(String, String)>,
    /// A placeholder whose value only the running editor has.
    pub unknowable: Option<String>,
}

enum Lookup {
    Found(String),
    Unknowable,
    Missing { cause: String, fix: String },
}

impl Scope {
    pub fn new(
        client: &'static Client,
        environment: Environment,
        home: PathBuf,
        workspace: PathBuf,
    ) -> Self {
        let folders = [
            home.join(".continue"),
            workspace.join(".continue"),
            workspace.clone(),
        ];
        let mut scope = Self {
            client,
            environment,
            home,
            workspace,
            inputs: HashSet::new(),
            secrets: Environment::new(),
            expanded_bytes: Cell::new(0),
            included_bytes: Cell::new(0),
        };
        if client.forms.contains(&Form::Template) {
            for folder in folders {
                let secrets = scope.read_env_file(&folder.join(".env"));
                scope.secrets.extend(secrets.unwrap_or_default());
            }
        }
        scope
    }

    /// `report_foreign` is false where something after the editor, such as a shell, may expand a name.
    pub fn expand(&self, text: &str, report_foreign: impl Fn(&Placeholder) -> bool) -> Expansion {
        let mut expansion = Expansion::default();
        let mut end = 0;
        for found in placeholder::find(text) {
            let mut value = None;
            if found.form == Form::Unclosed {
                let fix = "add the `}`; placeholders do not nest";
                expansion
                    .problems
                    .push(("a `${` is never closed".to_owned(), fix.to_owned()));
            } else if self.client.forms.contains(&found.form) {
                value = self.substitute(&found, &mut expansion);
            } else if found.deliberate && report_foreign(&found) {
                let message = format!("{} does not expand {}", self.client.title, found.shown());
                expansion.problems.push((message, self.respelling(&found)));
            }
            if let Some(value) = value {
                expansion.value += &text[end..found.range.start];
                expansion.value += &value;
                end = found.range.end;
            }
        }
        expansion.value += &text[end..];
        expansion
    }

    /// `None` leaves the placeholder as typed.
    fn substitute(&self, found: &Placeholder, expansion: &mut Expansion) -> Option<String> {
        match self.look_up(found) {
            Lookup::Found(value) => {
                self.expanded_bytes
                    .set(self.expanded_bytes.get() + value.len());
                expansion.substitutions.push((value.clone(), found.shown()));
                Some(value)
            }
            Lookup::Unknowable => {
                expansion.unknowable = Some(found.shown());
                None
            }
            Lookup::Missing { cause, fix } => {
                let becomes_empty = found.form == Form::Env && self.client.empties_unset;
                let outcome = match found.form {
                    _ if becomes_empty => "becomes empty",
                    Form::Env | Form::Input => "has no value",
                    _ => "is left as typed",
                };
                if found.deliberate {
                    expansion
                        .problems
                        .push((format!("{} {outcome}, as {cause}", found.shown()), fix));
                }
                becomes_empty.then(String::new)
            }
        }
    }

    fn look_up(&self, found: &Placeholder) -> Lookup {
        let missing = |cause: &str, fix: &str| Lookup::Missing {
            cause: cause.to_owned(),
            fix: fix.to_owned(),
        };
        let path = |path: &Path| Lookup::Found(path.to_string_lossy().into_owned());
        if self.expanded_bytes.get() > MAX_EXPANDED_BYTES {
            return missing(
                "the check expands 16 MiB at most",
                "use fewer or smaller values",
            );
        }
        match (found.form, found.name) {
            (Form::File, file) => match self.read_included(&self.path(file)) {
                Ok(text) => Lookup::Found(text.trim().to_owned()),
                Err(error) => missing(
                    &format!("the file cannot be read: {error}"),
                    "create the file, or correct the path",
                ),
            },
            (Form::Input, id) if self.inputs.contains(id) => Lookup::Unknowable,
            (Form::Input, _) => missing(
                "no entry of `inputs` has that id",
                "declare it in the top-level `inputs` list",
            ),
            (Form::Editor, "userHome") => path(&self.home),
            (Form::Editor, "workspaceFolder" | "workspaceRoot") => path(&self.workspace),
            (Form::Editor, "workspaceFolderBasename") => {
                path(self.workspace.file_name().unwrap_or_default().as_ref())
            }
            (Form::Editor, "pathSeparator" | "/") => {
                Lookup::Found(std::path::MAIN_SEPARATOR.to_string())
            }
            (Form::Editor, _) => Lookup::Unknowable,
            (Form::Template, name) => match name.strip_prefix("secrets.") {
                Some(name) => match self.secrets.get(name).or(self.environment.get(name)) {
                    Some(value) => Lookup::Found(value.clone()),
                    None => missing(
                        "the secret is not set",
                        "set it in ~/.continue/.env or the workspace's .env",
                    ),
                },
                None => Lookup::Unknowable,
            },
            (_, name) => match self
                .environment
                .get(name)
                .map(String::as_str)
                .or(found.default)
            {
                Some(value) => Lookup::Found(value.to_owned()),
                None => missing(
                    "the variable is not set",
                    "set it in the environment that the editor starts from",
                ),
            },
        }
    }

    fn respelling(&self, found: &Placeholder) -> String {
        let name = match found.form {
            Form::Editor if found.name == "userHome" => "HOME",
            Form::Editor => return "write the absolute path".to_owned(),
            Form::Env | Form::Braces | Form::Bare | Form::Template
                if found.shown().contains(found.name) =>
            {
                found.name.trim_start_matches("secrets.")
            }
            _ => "NAME",
        };
        match self.client.placeholder(name) {
            Some(spelling) => format!("write {spelling}"),
            None if self.client.names_variables => {
                "name the variable in `env_vars`, `env_http_headers` or `bearer_token_env_var`"
                    .to_owned()
            }
            None => {
                "write the value itself, or start the server from a script that sets it".to_owned()
            }
        }
    }

    /// Resolves `~`, and a relative path against the workspace.
    pub fn path(&self, typed: &str) -> PathBuf {
        match Path::new(typed).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.workspace.join(typed),
        }
    }

    fn read_included(&self, file: &Path) -> io::Result<String> {
        let metadata = file.metadata()?;
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let total = self.included_bytes.get() + metadata.len().min(MAX_INCLUDED_BYTES);
        if total > MAX_INCLUDED_BYTES_IN_ALL {
            return Err(io::Error::other(format!(
                "the check reads {} MiB of such files at most",
                MAX_INCLUDED_BYTES_IN_ALL >> 20
            )));
        }
        self.included_bytes.set(total);
        let bytes = document::read_up_to(file, MAX_INCLUDED_BYTES)?;
        Ok(String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .to_owned())
    }

    pub fn read_env_file(&self, file: &Path) -> io::Result<Environment> {
        let assignment =
            regex!(r#"(?mR)^[ \t]*(?:export +)?([\w.-]+) *= *(?:"([^"]*)"|'([^']*)'|([^#\r\n]*))"#);
        let text = self.read_included(file)?;
        let pairs = assignment.captures_iter(&text).map(|found| found.extract());
        Ok(pairs
            .map(|(_, [name, value])| (name.to_owned(), value.trim().to_owned()))
            .collect())
    }
}
