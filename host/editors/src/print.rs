//! Writes an entry, or a whole config file with one entry in it, in an editor's own shape.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value, json};
use url::Url;

use crate::document::Syntax;
use crate::editor::{Editor, Inherits, Layout, ProjectHint};
use crate::placeholder::{self, Form};
use crate::secrets;

/// Stands for the open project, in the entries of an editor with [`ProjectHint::Placeholder`].
pub const WORKSPACE_FOLDER: &str = "${workspaceFolder}";

/// How the editor is to start the server.
#[derive(Default)]
pub struct Launch {
    pub command: String,
    pub args: Vec<String>,
    /// Variables to set, if the editor would withhold them.
    pub env: Vec<(String, String)>,
    /// Variables to pass on from the editor's environment, if it would withhold them.
    pub passed_variables: BTreeSet<String>,
}

/// How the editor is to reach the server.
pub enum Endpoint {
    Stdio(Launch),
    /// `key_variable` names the environment variable that will hold the bearer token.
    Http {
        url: String,
        key_variable: Option<String>,
    },
}

pub fn config_file(editor: &Editor, name: &str, endpoint: &Endpoint) -> anyhow::Result<String> {
    let (key, entry) = (editor.servers_key, entry(editor, name, endpoint)?);
    let file = match editor.layout {
        Layout::List => {
            json!({"name": name, "version": env!("CARGO_PKG_VERSION"), "schema": "v1", key: [entry]})
        }
        _ => json!({key: {name: entry}}),
    };
    Ok(match editor.syntax {
        Syntax::Yaml => serde_saphyr::to_string(&file)?,
        Syntax::Toml => toml::to_string(&file)?,
        _ => format!("{file:#}\n"),
    })
}

pub fn entry(
    editor: &Editor,
    name: &str,
    endpoint: &Endpoint,
) -> anyhow::Result<Map<String, Value>> {
    if let Some((message, fix)) = editor.name_error(name) {
        bail!("{message}; {fix}");
    }
    let mut entry = Map::new();
    if editor.layout == Layout::List || editor.keyring_key.is_some() {
        entry.insert("name".into(), name.into());
    }
    if editor.keyring_key.is_some() {
        entry.insert("enabled".into(), true.into());
        // Older versions of Goose skip an entry that has none.
        entry.insert(
            "description".into(),
            "The tools of bx-mcp and its plugins".into(),
        );
    }
    let is_local = matches!(endpoint, Endpoint::Stdio(_));
    if let Some((kind, _)) = editor.types_for(is_local).next() {
        entry.insert("type".into(), kind.into());
    }
    match endpoint {
        Endpoint::Stdio(launch) => entry.extend(launch.keys(editor)?),
        Endpoint::Http { url, key_variable } => {
            let url_key = editor.url_keys.first().with_context(|| {
                format!("{} takes no URL in its config file; leave out --http and --url for a stdio entry", editor.title)
            })?;
            check_url(url)?;
            ensure_literal(editor, url_key, url)?;
            entry.insert((*url_key).into(), json!(url));
            if let Some(variable) = key_variable {
                entry.extend(authorization(editor, variable)?);
            }
        }
    }
    Ok(entry)
}

impl Launch {
    fn keys(&self, editor: &Editor) -> anyhow::Result<Map<String, Value>> {
        let Self { command, args, .. } = self;
        for word in args.iter().chain([command]) {
            if editor.project_hint != ProjectHint::Placeholder || word != WORKSPACE_FOLDER {
                ensure_literal(editor, "args", word)?;
            }
        }
        let mut keys = Map::new();
        match editor.args_key {
            Some(args_key) => {
                keys.insert(editor.command_key.into(), json!(command));
                keys.insert(args_key.into(), json!(args));
            }
            None => {
                let words = [command].into_iter().chain(args);
                keys.insert(editor.command_key.into(), words.cloned().collect());
            }
        }
        if editor.inherits == Inherits::All {
            return Ok(keys);
        }
        let mut env: Map<_, _> = self
            .env
            .iter()
            .map(|(name, value)| (name.clone(), json!(value)))
            .collect();
        for name in &self.passed_variables {
            env.extend(editor.placeholder(name).map(|it| (name.clone(), it.into())));
        }
        if editor.names_variables && !self.passed_variables.is_empty() {
            keys.insert("env_vars".into(), json!(self.passed_variables));
        }
        if !env.is_empty() {
            keys.insert(editor.env_key.into(), env.into());
        }
        Ok(keys)
    }
}

/// Refuses text that the editor would expand, since no editor can escape a placeholder.
fn ensure_literal(editor: &Editor, key: &str, word: &str) -> anyhow::Result<()> {
    let forms = editor.forms_at(key);
    let is_expanded = placeholder::find(word).any(|found| match found.form {
        Form::Bare | Form::PlainEnv | Form::PlainFile => forms.contains(&found.form),
        _ => !forms.is_empty(),
    });
    ensure!(
        !is_expanded,
        "{} would take a part of a path or value of this entry for a variable; use one without `$` or braces, such as a symlink",
        editor.title
    );
    Ok(())
}

/// The errors leave the URL out, since it may hold a secret.
fn check_url(typed: &str) -> anyhow::Result<()> {
    let url = Url::parse(typed).ok();
    let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.context("--url must be a URL such as http://127.0.0.1:9192/mcp")?;
    let has_user = !url.username().is_empty() || url.password().is_some();
    ensure!(
        !has_user && secrets::embedded(typed).is_empty(),
        "--url holds credentials; leave them out, and name a variable that holds the key with --key-env"
    );
    Ok(())
}

fn authorization(editor: &Editor, variable: &str) -> anyhow::Result<Map<String, Value>> {
    ensure!(
        placeholder::is_variable_name(variable) && !secrets::has_random_run(variable),
        "--key-env takes the name of an environment variable, such as BX_MCP_KEY, and not the key itself"
    );
    let object = |key: &str, value: Value| Map::from_iter([(key.to_owned(), value)]);
    if editor.names_variables {
        return Ok(object("bearer_token_env_var", variable.into()));
    }
    let key = editor.placeholder(variable).with_context(|| {
        format!("{} expands no variables in headers; leave out --key-env, and add the Authorization header by hand", editor.title)
    })?;
    let headers = object("Authorization", format!("Bearer {key}").into());
    let keys = editor.headers_path.iter();
    let mut keys = keys.rfold(headers, |inner, key| object(key, inner.into()));
    keys.extend(
        editor
            .keyring_key
            .map(|key| (key.to_owned(), json!([variable]))),
    );
    Ok(keys)
}
