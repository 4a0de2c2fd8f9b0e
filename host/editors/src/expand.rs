//! Expands placeholders as the editor would.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use regex::regex;

use self::LookupError::{EditorOnly, Missing};
use crate::document::{self, Node};
use crate::editor::{Editor, Inherits};
use crate::gemini;
use crate::placeholder::{self, Form, Placeholder};

const MAX_INCLUDED_FILE_BYTES: u64 = 1 << 20;
/// A file counts each time that it is named.
const MAX_INCLUDED_TOTAL_BYTES: u64 = 16 << 20;
const MAX_EXPANDED_BYTES: usize = 16 << 20;
/// What the MCP SDKs pass on to a server.
const BASIC_VARIABLES: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];

pub type Environment = BTreeMap<String, String>;

/// Holds what the editor would know while it reads the file.
pub struct Expander {
    pub editor: &'static Editor,
    pub environment: Environment,
    /// The variables that a local server inherits. `None` stands for the whole environment.
    pub inherited: Option<Environment>,
    /// The ids that `${input:id}` may name.
    inputs: HashSet<String>,
    home: PathBuf,
    pub workspace: PathBuf,
    /// The folder from which a relative `{file:path}` is taken.
    pub config_folder: PathBuf,
    /// The variables that the editor reads from its own `.env` files.
    pub dotenv: Environment,
    expanded_bytes: Cell<usize>,
    included_bytes: Cell<u64>,
}

pub struct Expansion {
    pub value: String,
    /// Each is a message and its fix.
    pub warnings: Vec<(String, String)>,
    /// Whether every placeholder got a value.
    pub is_complete: bool,
}

/// What became of the placeholders of one entry.
#[derive(Default)]
pub struct Substitutions {
    /// Each value that was put in, and the placeholder to print in its place.
    pub values: Vec<(String, String)>,
    /// A placeholder whose value only the running editor has.
    pub editor_only: Option<String>,
    /// The entry's own variables, for an editor with a `keyring_key`. `None` is a value in the keyring.
    pub declared: BTreeMap<String, Option<String>>,
}

enum LookupError {
    EditorOnly,
    /// Holds the cause and the fix.
    Missing(String, &'static str),
}

impl Expander {
    pub fn new(
        editor: &'static Editor,
        environment: Environment,
        home: &Path,
        workspace: &Path,
    ) -> Self {
        Self {
            editor,
            environment,
            inherited: None,
            inputs: HashSet::new(),
            home: home.to_owned(),
            workspace: workspace.to_owned(),
            config_folder: workspace.to_owned(),
            dotenv: Environment::new(),
            expanded_bytes: Cell::new(0),
            included_bytes: Cell::new(0),
        }
    }

    /// Reads the `.env` files, and those of the file's top-level `settings` that affect variables.
    pub fn read_settings(&mut self, settings: &Node) {
        let editor = self.editor;
        let inputs = settings.get("inputs").map(Node::items).unwrap_or_default();
        let ids = inputs.iter().filter_map(|input| input.get("id")?.text());
        self.inputs = ids.map(str::to_owned).collect();
        let mut env_files = Vec::new();
        if editor.forms.contains(&Form::Template) {
            env_files.push(editor.locate("~/.continue/.env", &self.home));
            env_files.extend([".continue/.env", ".env"].map(|it| self.workspace.join(it)));
        } else if editor.inherits == Inherits::GeminiRules {
            let home = editor.locate("~", &self.home);
            env_files.extend(gemini::env_file(&self.workspace, &home));
        }
        let variables = env_files.iter().flat_map(|file| self.read_env_file(file));
        self.dotenv = variables.flatten().collect();
        let own = self.environment.clone().into_iter();
        self.inherited = match editor.inherits {
            Inherits::All => None,
            Inherits::BasicsAnd(more) => {
                let is_passed =
                    |name: &str| BASIC_VARIABLES.contains(&name) || more.contains(&name);
                Some(own.filter(|(name, _)| is_passed(name)).collect())
            }
            Inherits::GeminiRules => {
                let all = self.dotenv.clone().into_iter().chain(own);
                Some(gemini::inherited(all.collect(), settings))
            }
        };
    }

    /// Expands `text`, the value of the field at `path`.
    ///
    /// A placeholder in another editor's syntax gets a warning, unless `is_exempt` says that
    /// something after the editor, such as a shell, may expand it.
    pub fn expand(
        &self,
        path: &str,
        text: &str,
        substitutions: &mut Substitutions,
        is_exempt: impl Fn(&Placeholder) -> bool,
    ) -> Expansion {
        let (mut value, mut warnings, mut is_known) = (String::new(), Vec::new(), true);
        let is_expanded_twice = self.editor.inherits == Inherits::GeminiRules
            && (path.starts_with("env.") || path.starts_with("headers."));
        let mut end = 0;
        for found in placeholder::find(text) {
            value += &text[end..found.range.start];
            // Unless the placeholder is replaced below, it is copied with the text that follows.
            end = found.range.start;
            if !self.editor.forms_at(path).contains(&found.form) {
                if found.form == Form::Unclosed || found.is_deliberate && !is_exempt(&found) {
                    warnings.push(self.wrong_syntax(path, &found));
                }
                continue;
            }
            match self.look_up(&found, is_expanded_twice, substitutions) {
                Ok(replacement) => {
                    self.expanded_bytes.update(|sum| sum + replacement.len());
                    value += &replacement;
                    substitutions.values.push((replacement, found.redacted()));
                    end = found.range.end;
                }
                Err(EditorOnly) => {
                    substitutions.editor_only.get_or_insert(found.redacted());
                    is_known = false;
                }
                Err(Missing(cause, fix)) => {
                    let is_variable = matches!(found.form, Form::Env | Form::PlainEnv);
                    let becomes_empty =
                        is_expanded_twice || is_variable && self.editor.empties_unset;
                    if becomes_empty {
                        end = found.range.end;
                    }
                    let outcome = match found.form {
                        _ if becomes_empty => "becomes empty",
                        Form::Env | Form::Input | Form::PlainFile => "has no value",
                        _ => "is left as typed",
                    };
                    let message = format!("{} {outcome}, as {cause}", found.redacted());
                    if found.is_deliberate || becomes_empty {
                        warnings.push((message, fix.to_owned()));
                    }
                }
            }
        }
        Expansion {
            value: value + &text[end..],
            is_complete: is_known && warnings.is_empty(),
            warnings,
        }
    }

    fn look_up(
        &self,
        found: &Placeholder,
        is_expanded_twice: bool,
        substitutions: &Substitutions,
    ) -> Result<String, LookupError> {
        let missing = |cause: &str, fix| Missing(cause.to_owned(), fix);
        let path = |path: &Path| Ok(path.to_string_lossy().into_owned());
        if self.expanded_bytes.get() > MAX_EXPANDED_BYTES {
            let cause = "the check expands 16 MiB at most";
            return Err(missing(cause, "use fewer or smaller values"));
        }
        match (found.form, found.name) {
            (Form::File | Form::PlainFile, file) => {
                let text = self.read_included(&match found.form {
                    Form::PlainFile if !file.starts_with("~/") => self.config_folder.join(file),
                    _ => self.resolve_path(file),
                });
                let fix = "create the file, or correct the path";
                text.map(|text| text.trim().to_owned())
                    .map_err(|error| missing(&format!("the file cannot be read: {error}"), fix))
            }
            (Form::Input, id) if !self.inputs.contains(id) => {
                let fix = "declare it in the top-level `inputs` list";
                Err(missing("no entry of `inputs` has that id", fix))
            }
            (Form::Builtin, "userHome") => path(&self.home),
            (Form::Builtin, "workspaceFolder" | "workspaceRoot") => path(&self.workspace),
            (Form::Builtin, "workspaceFolderBasename") => {
                path(self.workspace.file_name().unwrap_or_default().as_ref())
            }
            (Form::Builtin, "pathSeparator" | "/") => Ok(MAIN_SEPARATOR_STR.to_owned()),
            (Form::Builtin | Form::Input, _) => Err(EditorOnly),
            (Form::Template, name) => {
                let name = name.strip_prefix("secrets.").ok_or(EditorOnly)?;
                let value = self.dotenv.get(name).or(self.environment.get(name));
                let fix = "set it in ~/.continue/.env or the workspace's .env";
                value.cloned().ok_or(missing("the secret is not set", fix))
            }
            (_, name) if self.editor.keyring_key.is_some() => {
                match substitutions.declared.get(name) {
                    Some(value) => value.clone().ok_or(EditorOnly),
                    None => Err(missing(
                        "the entry has no such variable",
                        "list it in `env_keys`",
                    )),
                }
            }
            (_, name) => {
                let value = self.environment.get(name).map(String::as_str);
                let inherited = self.inherited.as_ref().filter(|_| is_expanded_twice);
                let second_pass = inherited.and_then(|it| it.get(name)).map(String::as_str);
                let cause = match (self.dotenv.contains_key(name), is_expanded_twice) {
                    (false, _) => "the variable is not set",
                    (true, false) => "`.env` is loaded only after this field has been expanded",
                    (true, true) => "what looks like a secret is not taken from `.env`",
                };
                let value = value.or(found.default).or(second_pass).map(str::to_owned);
                let fix = "set it in the environment that the editor starts from";
                value.ok_or(missing(cause, fix))
            }
        }
    }

    /// Returns the message and the fix for a placeholder that this editor does not expand.
    fn wrong_syntax(&self, path: &str, found: &Placeholder) -> (String, String) {
        let shown = found.redacted();
        let message = format!("{} does not expand {shown}", self.editor.title);
        let name = match found.form {
            Form::Unclosed => {
                let fix = "add the `}`; placeholders do not nest";
                return ("a `${` is never closed".to_owned(), fix.to_owned());
            }
            _ if self.editor.forms_at(path).len() < self.editor.forms.len() => {
                return (
                    message + " in this field",
                    "write the value itself".to_owned(),
                );
            }
            Form::PlainEnv | Form::PlainFile if self.editor.forms.contains(&Form::Env) => {
                return (
                    format!("{shown} lacks its `$`, so it is left as typed"),
                    format!("write ${shown}"),
                );
            }
            Form::File if self.editor.forms.contains(&Form::PlainFile) => {
                return (message, "leave out the `$`".to_owned());
            }
            Form::Builtin if found.name == "userHome" => "HOME",
            Form::Builtin => return (message, "write the absolute path".to_owned()),
            Form::Env | Form::PlainEnv | Form::Braces | Form::Bare | Form::Template
                if shown.contains(found.name) =>
            {
                found.name.trim_start_matches("secrets.")
            }
            _ => "NAME",
        };
        let fix = match self.editor.placeholder(name) {
            Some(spelling) => &format!("write {spelling}"),
            None if self.editor.names_variables => {
                "name the variable in `env_vars`, `env_http_headers` or `bearer_token_env_var`"
            }
            None => "write the value itself, or start the server from a script that sets it",
        };
        (message, fix.to_owned())
    }

    /// Resolves `~` to the home folder, and a relative path against the workspace.
    pub fn resolve_path(&self, typed: &str) -> PathBuf {
        match Path::new(typed).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.workspace.join(typed),
        }
    }

    fn read_included(&self, file: &Path) -> io::Result<String> {
        let metadata = file.metadata()?;
        // Opening a named pipe would block forever.
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let total = self.included_bytes.get() + metadata.len().min(MAX_INCLUDED_FILE_BYTES);
        if total > MAX_INCLUDED_TOTAL_BYTES {
            let message = "the check reads 16 MiB of such files at most";
            return Err(io::Error::other(message));
        }
        self.included_bytes.set(total);
        let bytes = document::read_up_to(file, MAX_INCLUDED_FILE_BYTES)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    pub fn read_env_file(&self, file: &Path) -> io::Result<Environment> {
        let assignment =
            regex!(r#"(?mR)^[ \t]*(?:export +)?([\w.-]+) *= *(?:"([^"]*)"|'([^']*)'|([^#\r\n]*))"#);
        let text = self.read_included(file)?;
        let pairs = assignment.captures_iter(&text).map(|it| it.extract().1);
        let pairs = pairs.map(|[name, value]| (name.to_owned(), value.trim().to_owned()));
        Ok(pairs.collect())
    }
}
