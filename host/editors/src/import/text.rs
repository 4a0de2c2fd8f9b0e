//! Rewrites a string from an editor's placeholders to a plugin's, and finds the secrets in it.

use std::path::Path;

use super::plugin::Plugin;
use crate::editor::Inherits;
use crate::expand::{Expander, Substitutions};
use crate::placeholder::{self, Form, Placeholder};
use crate::server::Server;
use crate::{lints, redact, secrets};

/// Where one plugin's secrets can go. A `label` is what its entry calls one: a variable, a header or an input.
pub trait SecretStore {
    /// Returns the placeholder of a secret that the store has or will take. `value` is `None` if only the editor has it.
    fn placeholder(&mut self, label: &str, value: Option<&str>) -> Option<String>;

    /// The name under which the user would have to set it.
    fn name_for(&self, label: &str) -> String;
}

/// Escapes `text`, so that a plugin's file does not expand any part of it.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// Each method fails with the reason why a plugin cannot give the server the same value.
pub struct Translator<'a> {
    pub server: &'a Server,
    pub expander: &'a Expander,
    /// The project that the plugin is bound to.
    pub project: Option<&'a Path>,
    pub store: &'a mut dyn SecretStore,
    /// Gathers the notes and the variables.
    pub plugin: Plugin,
}

impl Translator<'_> {
    /// Translates a field that can take no secret, since other programs can see it.
    pub fn plain(&mut self, path: &str, typed: &str) -> Result<String, String> {
        let text = self.translate(path, typed)?;
        Ok(match text.strip_prefix('~') {
            Some(rest)
                if self.expander.editor.expands_tilde
                    && (rest.is_empty() || rest.starts_with('/')) =>
            {
                format!("${{userHome}}{rest}")
            }
            _ => text,
        })
    }

    /// Translates a variable, a header or a URL, called `name`, and offers its secrets to the store.
    pub fn private(&mut self, path: &str, name: &str, typed: &str) -> Result<String, String> {
        let text = self.translate(path, typed)?;
        let has_key_in_path = name == "url" && lints::has_key(typed);
        if !secrets::is_plaintext(name, typed) && !has_key_in_path {
            return Ok(text);
        }
        // `Bearer ` and the rest of a URL stay in the file, where they can be read.
        let can_stand_alone = |part: &str| {
            // A `$` before the placeholder would escape it.
            !part.is_empty() && !part.starts_with("-----") && !typed.contains(&format!("${part}"))
        };
        let part = match secrets::embedded(typed)[..] {
            [part] if !has_key_in_path && can_stand_alone(part) => part,
            _ => typed,
        };
        let is_literal = text == literal(typed);
        let label = redact::name(name);
        let Some(placeholder) = is_literal
            .then(|| self.store.placeholder(&label, Some(part)))
            .flatten()
        else {
            let advice = if is_literal {
                "; --move-secrets moves it to the secret store"
            } else {
                ""
            };
            self.plugin
                .notes
                .push(format!("{path} holds a secret in plain text{advice}"));
            return Ok(text);
        };
        Ok(Vec::from_iter(typed.split(part).map(literal)).join(&placeholder))
    }

    /// The placeholder for a variable. With `may_be_unset`, the editor takes an unset one for empty.
    pub fn variable(&mut self, name: &str, may_be_unset: bool) -> Result<String, String> {
        if !placeholder::is_variable_name(name) || secrets::has_random_run(name) {
            return Err("it has a value where the name of a variable belongs".to_owned());
        }
        self.require(name);
        let is_set = self.expander.environment.contains_key(name);
        if !is_set {
            self.plugin.notes.push(format!(
                "it needs the variable {name}, which is not set here"
            ));
        }
        let default = if may_be_unset && !is_set { ":-" } else { "" };
        Ok(format!("${{env:{name}{default}}}"))
    }

    /// Notes that the plugin reads the variable `name`, if the editor would withhold that from bx-mcp.
    pub fn require(&mut self, name: &str) {
        let inherited = self.expander.inherited.as_ref();
        if inherited.is_some_and(|it| !it.contains_key(name)) {
            self.plugin.variables.insert(name.to_owned());
        }
    }

    /// One of the variables that a Goose entry declares, in its file or in its keyring.
    pub fn declared_variable(&mut self, name: &str) -> Result<String, String> {
        let (entry, editor) = (&self.server.entry, self.expander.editor);
        if let Some(typed) = entry.at(&[editor.env_key, name]).and_then(|it| it.text()) {
            let path = format!("{}.{}", editor.env_key, redact::name(name));
            return self.private(&path, name, typed);
        }
        match self.expander.environment.contains_key(&name.to_uppercase()) {
            true => self.variable(&name.to_uppercase(), false),
            false => self.secret(&redact::name(name), name, None),
        }
    }

    fn translate(&mut self, path: &str, typed: &str) -> Result<String, String> {
        let forms = self.expander.editor.forms_at(path);
        let (mut text, mut end) = (String::new(), 0);
        for found in placeholder::find(typed).filter(|it| forms.contains(&it.form)) {
            let spelling = &typed[found.range.clone()];
            // In a plugin's file, `$${` is a plain `${`. That is right only if the editor leaves it too.
            let follows_dollar = typed[end..found.range.start].ends_with('$');
            if follows_dollar && self.is_left_as_typed(path, spelling, &found) {
                continue;
            }
            if let Some(new) = self.placeholder(path, spelling, &found)? {
                if follows_dollar && new.starts_with("${") {
                    return Err(format!(
                        "{path} has a `$` right before a placeholder, which a plugin would read as plain text; move the `$` into the placeholder's value"
                    ));
                }
                text += &literal(&typed[end..found.range.start]);
                text += &new;
                end = found.range.end;
            }
        }
        Ok(text + &literal(&typed[end..]))
    }

    fn is_left_as_typed(&self, path: &str, typed: &str, found: &Placeholder) -> bool {
        let expand =
            || (self.expander).expand(path, typed, &mut Substitutions::default(), |_| false);
        found.form == Form::Braces
            && self.expander.editor.keyring_key.is_none()
            && self.expander.editor.project_variable != Some(found.name)
            && expand().value == typed
    }

    fn project_folder(&self) -> String {
        match self.project {
            Some(project) => literal(&project.to_string_lossy()),
            None => "${workspaceFolder}".to_owned(),
        }
    }

    /// Returns `None` for text that the editor would leave as it is.
    fn placeholder(
        &mut self,
        path: &str,
        typed: &str,
        found: &Placeholder,
    ) -> Result<Option<String>, String> {
        let Expander {
            editor,
            environment,
            dotenv,
            ..
        } = self.expander;
        let (name, shown) = (found.name.trim_start_matches("secrets."), found.redacted());
        let takes_secrets = !["args", "command", "cwd", "envFile"]
            .iter()
            .any(|it| path.starts_with(it));
        let is_gemini = editor.inherits == Inherits::GeminiRules;
        let is_expanded_twice =
            is_gemini && (path.starts_with("env.") || path.starts_with("headers."));
        let is_in_dotenv =
            dotenv.contains_key(name) && !(is_gemini && environment.contains_key(name));
        let is_secret = match found.form {
            Form::File | Form::PlainFile | Form::Input => true,
            Form::Template => is_in_dotenv || found.name == name || !environment.contains_key(name),
            _ => is_in_dotenv,
        };
        let new = match (found.form, name) {
            _ if editor.keyring_key.is_some() => {
                match self.server.substitutions.declared.contains_key(name) {
                    true => self.declared_variable(name)?,
                    false => return Ok(None),
                }
            }
            (Form::Builtin, "workspaceFolder" | "workspaceRoot") => self.project_folder(),
            (Form::Builtin, "userHome") => typed.to_owned(),
            (Form::Builtin, "pathSeparator" | "/") => "/".to_owned(),
            (Form::Builtin, _) => return Err(format!("only the editor has the value of {shown}")),
            _ if editor.project_variable == Some(name) => self.project_folder(),
            _ if name == "PWD" && self.project.is_some() && !is_secret => self.project_folder(),
            _ if is_secret && !takes_secrets => {
                return Err(format!(
                    "{path} takes {shown}, which a plugin can get only as a secret, and no secret goes into a command line"
                ));
            }
            _ if is_secret => {
                let expansion =
                    self.expander
                        .expand(path, typed, &mut Substitutions::default(), |_| false);
                let value = expansion.is_complete.then_some(expansion.value.as_str());
                self.secret(&shown, name.rsplit('/').next().unwrap_or(name), value)?
            }
            (Form::Bare, _) if !found.is_deliberate && !environment.contains_key(name) => {
                return Ok(None);
            }
            _ if found.default.is_some() => {
                self.require(name);
                typed.to_owned()
            }
            _ => self.variable(name, editor.empties_unset || is_expanded_twice)?,
        };
        Ok(Some(new))
    }

    /// A value from outside the file, which a plugin can get only from the store.
    fn secret(&mut self, shown: &str, name: &str, value: Option<&str>) -> Result<String, String> {
        let label = redact::name(name);
        self.store.placeholder(&label, value).ok_or_else(|| match value {
            Some(_) => format!("a plugin cannot read {shown}; --move-secrets copies its value to the secret store"),
            None => {
                let name = self.store.name_for(&label);
                format!("only the editor has the value of {shown}; run `bx-mcp secret set {name}`, and import again")
            }
        })
    }
}
